"""Putting one session's approvals to an editor, for as long as they are its user's to decide."""

import asyncio
from functools import partial

from bridge.acp import permissions
from bridge.acp.editor import Editor
from bridge.acp.updates import remark
from contract import methods
from contract.approvals import Approval, ApprovalRef, ApprovalStatus
from contract.errors import BridgeError, Code
from orchestrator.core import Orchestrator


class Votes:
    def __init__(self, core: Orchestrator, editor: Editor, session_id: str) -> None:
        self._approvals = core.approvals
        self._editor = editor
        self._session_id = session_id
        # The id of the open request, by approval.
        self._asked: dict[str, str] = {}
        self._shown_as_waiting: set[str] = set()
        # Held from reading an approval to acting on it, so that nothing acts on an older state.
        self._acting = asyncio.Lock()

    async def review(self, approval_id: str, *, pending: bool) -> None:
        """Bring the editor up to date with an approval that has appeared or changed."""
        async with self._acting:
            if pending or approval_id in self._asked or approval_id in self._shown_as_waiting:
                caller = self._editor.caller_of(methods.APPROVAL_GET)
                await self._present(await self._approvals.get(caller, ApprovalRef(approval_id)))

    async def withdraw_all(self) -> None:
        async with self._acting:
            while self._asked:
                await self._editor.withdraw(self._asked.popitem()[1])

    async def _present(self, approval: Approval) -> None:
        editor, key = self._editor, approval.approval_id
        params = permissions.request_params(approval)
        theirs = editor.connection.caller.name in approval.deciders
        # Nobody is asked to allow what they could see only in part.
        if theirs and editor.fits(params) and not permissions.needs_typing(approval):
            if key not in self._asked:
                on_reply = partial(self._vote, approval)
                self._asked[key] = await editor.ask("session/request_permission", params, on_reply)
            return
        if request_id := self._asked.pop(key, None):
            await editor.withdraw(request_id)
        first = key not in self._shown_as_waiting
        if approval.status is ApprovalStatus.PENDING:
            self._shown_as_waiting.add(key)
        elif first:
            return
        else:
            self._shown_as_waiting.remove(key)
        await editor.tell(self._session_id, [permissions.notice(approval, first=first)])

    async def _vote(self, approval: Approval, result: object) -> None:
        async with self._acting:
            self._asked.pop(approval.approval_id, None)
            if (vote := permissions.vote_of(approval, result)) is None:
                return
            try:
                await self._approvals.decide(self._editor.caller_of(methods.APPROVAL_DECIDE), vote)
            except BridgeError as error:
                if error.code is not Code.NOT_FOUND:
                    refusal = remark(f"Your answer was not taken: {error.message}.")
                    await self._editor.tell(self._session_id, [refusal])
