"""The `approval.*` methods. Each reads who may do what inside the transaction that does it."""

import asyncio
from collections.abc import AsyncGenerator, Callable
from functools import partial
from typing import Any, NoReturn

from contract import approvals as wire
from contract.accounts import Caller
from contract.approvals import Approval, ApprovalRef, ApprovalStatus, Outcome, Outcomes, Refusal
from contract.errors import BridgeError, Code
from contract.wire import Count, Params, new_id
from orchestrator.approvals import decisions, delegations, gates, lifecycle, upkeep
from orchestrator.approvals.explain import explain
from orchestrator.approvals.inbox import Inbox
from orchestrator.approvals.team import Team
from orchestrator.approvals.views import records, view, views_for
from orchestrator.facts import Fact, UserChanged
from orchestrator.paging import cursor_at, position_of
from orchestrator.sessions.node import Node
from orchestrator.signals import Topic
from orchestrator.store.approvals import ApprovalRow, Window
from orchestrator.store.transaction import Tx

Change = Callable[[Tx, ApprovalRow], None]
_KEY: Any = Count


class Approvals:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._store = node.store

    def react(self, tx: Tx, fact: Fact) -> None:
        if isinstance(fact, UserChanged):
            lifecycle.follow_user(tx, fact.user)

    async def expire_forever(self) -> NoReturn:
        await upkeep.keep_up(self._node)

    def inbox(self, caller: Caller) -> AsyncGenerator[Approval]:
        return Inbox(self._store, caller.name).follow(self._node.signals)

    async def list(self, caller: Caller, params: wire.ApprovalListParams) -> wire.ApprovalPage:
        return await self._store.read(lambda tx: _page(tx, caller.name, params, all_users=False))

    async def export(self, caller: Caller, params: wire.ExportParams) -> wire.HistoryPage:
        def job(tx: Tx) -> wire.HistoryPage:
            if params.all_users and not Team(tx).is_admin(caller.name):
                raise BridgeError(Code.FORBIDDEN, "`allUsers` is only for admins")
            page = _page(tx, caller.name, params, all_users=params.all_users)
            flat = [record for approval in page.approvals for record in records(approval)]
            return wire.HistoryPage(flat, page.cursor)

        return await self._store.read(job)

    async def get(self, caller: Caller, params: ApprovalRef) -> Approval:
        return await self._store.read(
            lambda tx: view(tx, decisions.find(tx, caller.name, params.approval_id))
        )

    async def wait(self, caller: Caller, params: wire.ApprovalWaitParams) -> Approval:
        """The caller's timeout only ends the wait. It never settles the approval."""
        row = await self._store.read(lambda tx: decisions.find(tx, caller.name, params.approval_id))
        return await self._node.signals.until(
            (Topic.APPROVAL, row.key),
            lambda: self.get(caller, params),
            lambda approval: approval.status is not ApprovalStatus.PENDING,
            params.timeout_seconds,
        )

    async def explain(self, caller: Caller, params: wire.ExplainParams) -> wire.Explanation:
        return await self._store.read(lambda tx: explain(tx, caller.name, params, self._node))

    async def stage(self, caller: Caller, params: wire.StageParams) -> Approval:
        approval_id, settings = new_id("apr"), self._node.settings
        return await self._store.write(
            lambda tx: view(tx, gates.stage(tx, approval_id, caller.name, params, settings))
        )

    async def decide(self, caller: Caller, params: wire.DecideParams) -> Approval | Outcomes:
        if params.decision is None:
            raise BridgeError(Code.INVALID_PARAMS, "`decision` is required", param="decision")
        change = partial(decisions.decide, name=caller.name, params=params)
        return await self._change_each(caller, params, change)

    async def transfer(self, caller: Caller, params: wire.TransferParams) -> Approval | Outcomes:
        change = partial(decisions.transfer, name=caller.name, params=params)
        return await self._change_each(caller, params, change)

    async def cancel(self, caller: Caller, params: wire.ApprovalCancelParams) -> Approval:
        change = partial(decisions.cancel, name=caller.name, comment=params.comment)
        return await self._change(caller, params.approval_id, change, as_admin=True)

    async def consume(self, caller: Caller, params: ApprovalRef) -> Approval:
        change = partial(decisions.consume, name=caller.name)
        return await self._change(caller, params.approval_id, change)

    async def delegate(self, caller: Caller, params: wire.DelegateParams) -> wire.Delegation:
        return await self._store.write(lambda tx: delegations.delegate(tx, caller.name, params))

    async def revoke(self, caller: Caller, params: wire.RevokeParams) -> wire.DelegationRevoked:
        return wire.DelegationRevoked(
            await self._store.write(lambda tx: delegations.revoke(tx, caller.name, params.to_user))
        )

    async def delegations(self, caller: Caller, params: Params) -> wire.Delegations:
        return wire.Delegations(
            await self._store.read(lambda tx: delegations.standing(tx, caller.name))
        )

    async def _change(
        self, caller: Caller, approval_id: str, change: Change, *, as_admin: bool = False
    ) -> Approval:
        result = await self._store.write(
            lambda tx: decisions.attempt(tx, caller.name, approval_id, change, as_admin=as_admin)
        )
        if isinstance(result, BridgeError):
            raise result
        return result

    async def _change_each(
        self, caller: Caller, params: wire.DecideParams | wire.TransferParams, change: Change
    ) -> Approval | Outcomes:
        async def outcome(approval_id: str) -> Outcome:
            try:
                approval = await self._change(caller, approval_id, change)
            except BridgeError as error:
                refusal = Refusal(error.code, error.message)
                return Outcome(approval_id=approval_id, ok=False, error=refusal)
            return Outcome(approval_id=approval_id, ok=True, approval=approval)

        if params.approval_ids and not params.approval_id:
            return Outcomes(await asyncio.gather(*map(outcome, params.approval_ids)))
        if params.approval_id and not params.approval_ids:
            return await self._change(caller, params.approval_id, change)
        message = "give either `approvalId` or `approvalIds`"
        raise BridgeError(Code.INVALID_PARAMS, message, param="approvalId")


def _page(
    tx: Tx, name: str, params: wire.ApprovalListParams, *, all_users: bool
) -> wire.ApprovalPage:
    window = Window(
        statuses=[status for status in ApprovalStatus if params.status in (status, "all")],
        after=position_of(params.cursor, _KEY) if params.cursor else 0,
        limit=params.limit + 1,
        session_id=params.session_id,
    )
    keys = tx.approvals.keys_for_anyone(window) if all_users else Team(tx).keys_for(name, window)
    rows = tx.approvals.several(keys[: params.limit])
    cursor = cursor_at(keys[-2]) if len(keys) > params.limit else None
    return wire.ApprovalPage(views_for(tx, name, rows), cursor)
