"""An agent's request, from the moment that it asks until it has its answer."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import msgspec
import structlog

from compat.provider import Answer, Verdict
from contract.accounts import BRIDGE
from contract.approvals import Action, ApprovalContext, ApprovalStatus, Step
from contract.wire import new_id
from orchestrator.approvals import lifecycle
from orchestrator.approvals.branch import branch_of
from orchestrator.approvals.policy import judge, time_limit
from orchestrator.approvals.reach import reach_of
from orchestrator.approvals.rules import Request, find_rule
from orchestrator.sessions.node import Node
from orchestrator.sessions.work import Work
from orchestrator.signals import Topic
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.rows import Checkout
from orchestrator.store.transaction import Tx

logger = structlog.get_logger()

CONTEXT_CHARS = 2000

_VERDICTS = {
    ApprovalStatus.ALLOWED: Verdict.ALLOW,
    ApprovalStatus.DENIED: Verdict.DENY,
    ApprovalStatus.EXPIRED: Verdict.DENY,
    ApprovalStatus.CANCELLED: Verdict.WITHDRAWN,
}


class TurnRequests:
    """Owns the requests of one running turn."""

    def __init__(
        self,
        node: Node,
        work: Work,
        *,
        local: bool,
        waiting: Callable[[bool], None],
        stopping: Callable[[], None],
    ) -> None:
        """`waiting` hears whether a person is being waited for.

        `stopping` is called before a request is withdrawn from a turn that must end, so that the
        agent does not take the withdrawal for a refusal and go on.
        """
        self._store = node.store
        self._signals = node.signals
        self._settings = node.settings
        self._private = node.private
        self._session, self._turn = work.session, work.turn
        self._prompt = work.params.task_prompt[:CONTEXT_CHARS]
        self._execution = work.execution
        self._local = local
        self._waiting = waiting
        self._stopping = stopping
        self._tasks: set[asyncio.Task[Answer]] = set()
        self._pending = 0

    def ask(self, action: Action, patience: float | None) -> asyncio.Future[Answer]:
        approval_id = new_id("apr")
        # Submitted here, not in the task, so that it keeps its place among the agent's events.
        staged = self._store.record(
            lambda tx: self._stage(tx, approval_id, action, patience), durable=True
        )
        task = asyncio.create_task(self._answer(staged))
        self._tasks.add(task)
        task.add_done_callback(lambda _: self._forget(task, approval_id))
        return task

    async def close(self) -> None:
        """Wait for the answers. Call it once the turn has ended, which settles every request."""
        if self._tasks:
            await asyncio.wait(self._tasks)

    def _forget(self, task: asyncio.Task[Answer], approval_id: str) -> None:
        self._tasks.discard(task)
        if task.cancelled() or task.result().verdict is Verdict.WITHDRAWN:
            self._store.record(lambda tx: _withdraw(tx, approval_id))

    def _stage(
        self, tx: Tx, approval_id: str, action: Action, patience: float | None
    ) -> int | None:
        session = tx.sessions.get(self._session.key)
        turn = tx.turns.get(self._turn.key)
        if session is None or turn is None or turn.stop or turn.status.is_final:
            return None
        # Where a path on another machine leads cannot be known.
        directory = Path(session.directory)
        reach = reach_of(action.paths if self._local else [], directory, self._private)
        request = Request(action, session.user, turn.provider, session.directory, reach)
        if session.checkout:
            request = _as_in_repository(request, session.checkout)
        match = find_rule(request, self._settings)
        ruling = judge(request, match, turn.permission or "ask")
        most = self._settings.limits.pending_approvals
        if ruling.step is None and len(tx.approvals.pending_ids_in(session.key)) >= most:
            ruling = replace(
                ruling, step=Step.DENIED, reason=f"{most} approvals are already pending"
            )
        timeout, on_timeout = time_limit(
            action.kind, self._settings.approvals, patience, match, self._execution
        )
        row = ApprovalRow(
            approval_id=approval_id,
            level=ruling.level,
            reason=ruling.reason,
            rule=ruling.rule,
            requester=session.user,
            session_key=session.key,
            session_id=session.session_id,
            turn_key=turn.key,
            turn_id=turn.turn_id,
            created_at=tx.now,
            expires_at=tx.now + timeout,
            on_timeout=on_timeout,
            action=action,
            context=ApprovalContext(
                prompt=self._prompt,
                last_message=tx.log.answer(session, turn, CONTEXT_CHARS, from_end=True)[0],
                working_directory=session.directory,
                branch=branch_of(directory) if self._local and ruling.step is None else "",
                provider=turn.provider or "",
            ),
        )
        lifecycle.stage(tx, row, ruling.step)
        return row.key

    async def _answer(self, staged: asyncio.Future[int | None]) -> Answer:
        try:
            key = await staged
            answer = None if key is None else await self._decision(key)
        except Exception:
            logger.exception("an approval broke, so its action is refused")
            return Answer(Verdict.WITHDRAWN)
        if answer is None:
            self._stopping()
        return answer or Answer(Verdict.WITHDRAWN)

    async def _decision(self, key: int) -> Answer | None:
        """None if the turn must end first."""
        with self._signals.watch(Topic.APPROVAL, key) as changed:
            while True:
                changed.clear()
                row, turn = await self._store.read_patiently(
                    lambda tx: (tx.approvals.get(key), tx.turns.get(self._turn.key))
                )
                if row is None or turn is None or turn.stop:
                    return None
                # The turn goes on, so to the agent this is a refusal like any other.
                if row.status is ApprovalStatus.CANCELLED and row.settled_by != BRIDGE:
                    return Answer(Verdict.DENY)
                if row.status is not ApprovalStatus.PENDING:
                    return Answer(_VERDICTS[row.status], row.answer)
                self._count_pending(+1)
                try:
                    await changed.wait()
                finally:
                    self._count_pending(-1)

    def _count_pending(self, change: int) -> None:
        self._pending += change
        self._waiting(self._pending > 0)


def _as_in_repository(request: Request, checkout: Checkout) -> Request:
    """A rule about a workspace or its paths holds in the worktrees that are made from it."""

    def there(path: str) -> str:
        inside = Path(path).is_relative_to(checkout.path)
        return checkout.repository + path.removeprefix(checkout.path) if inside else path

    action = msgspec.structs.replace(request.action, paths=list(map(there, request.action.paths)))
    reach = replace(request.reach, real=tuple(map(there, request.reach.real)))
    return replace(request, action=action, directory=checkout.source, reach=reach)


def _withdraw(tx: Tx, approval_id: str) -> None:
    row = lifecycle.locked(tx, tx.approvals.find(approval_id))
    if row and row.status is ApprovalStatus.PENDING:
        lifecycle.settle(tx, row, Step.CANCELLED, comment="the agent no longer waits for it")
