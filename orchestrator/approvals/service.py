"""The `approval.*` methods, and the task that expires what nobody answers."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any, NoReturn

from contract.accounts import Caller
from contract.approvals import (
    APPROVAL_TRANSITIONS,
    Approval,
    ApprovalListParams,
    ApprovalPage,
    ApprovalRef,
    ApprovalStatus,
    ApprovalWaitParams,
    DecideParams,
    Step,
)
from contract.errors import BridgeError, Code
from contract.wire import Count
from orchestrator.approvals import lifecycle
from orchestrator.facts import Fact
from orchestrator.paging import cursor_at, position_of
from orchestrator.sessions.node import Node
from orchestrator.signals import Topic
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.transaction import Tx

INBOX_SIZE = 1000
# Timers stand still while the machine sleeps, and deadlines do not.
LONGEST_NAP = 30.0
_KEY: Any = Count


class Approvals:
    def __init__(self, node: Node) -> None:
        self._store = node.store
        self._signals = node.signals
        self._clock = node.clock

    def react(self, tx: Tx, fact: Fact) -> None:
        pass

    async def list(self, caller: Caller, params: ApprovalListParams) -> ApprovalPage:
        after = position_of(params.cursor, _KEY) if params.cursor else 0
        status = None if params.status == "all" else params.status

        def job(tx: Tx) -> ApprovalPage:
            rows = tx.approvals.page(
                caller.name, status, params.session_id, after, params.limit + 1
            )
            page = rows[: params.limit]
            cursor = cursor_at(page[-1].key) if len(rows) > len(page) else None
            return ApprovalPage(lifecycle.views(tx, page), cursor)

        return await self._store.read(job)

    async def get(self, caller: Caller, params: ApprovalRef) -> Approval:
        return await self._store.read(lambda tx: lifecycle.view(tx, _find(tx, caller, params)))

    async def wait(self, caller: Caller, params: ApprovalWaitParams) -> Approval:
        """The caller's timeout only ends the wait. It never settles the approval."""
        row = await self._store.read(lambda tx: _find(tx, caller, params))
        return await self._signals.until(
            (Topic.APPROVAL, row.key),
            lambda: self.get(caller, params),
            lambda approval: approval.status is not ApprovalStatus.PENDING,
            params.timeout_seconds,
        )

    async def decide(self, caller: Caller, params: DecideParams) -> Approval:
        step = Step.ALLOWED if params.decision == "allow" else Step.DENIED

        def job(tx: Tx) -> Approval:
            row = lifecycle.locked(tx, _find(tx, caller, params))
            assert row is not None
            lifecycle.expire_if_due(tx, row)
            if row.status is ApprovalStatus.PENDING:
                if step is Step.ALLOWED:
                    tx.approvals.update(row, answer=_answer_to(row, params.answer))
                lifecycle.settle(tx, row, step, caller.name, comment=params.comment)
            return lifecycle.view(tx, row)

        # Refused out here, so that an expiry which the job came upon is still committed.
        approval = await self._store.write(job)
        if approval.status is not APPROVAL_TRANSITIONS[ApprovalStatus.PENDING, step]:
            _conflict(approval, f"is already {approval.status}")
        if step is Step.ALLOWED and params.answer not in (None, approval.answer):
            _conflict(approval, "already has another answer")
        return approval

    async def inbox(self, caller: Caller) -> AsyncGenerator[Approval]:
        """What is pending now, then each approval as it arrives, changes or is settled."""
        shown: dict[str, Approval] = {}

        def job(tx: Tx) -> list[Approval]:
            rows = tx.approvals.page(caller.name, ApprovalStatus.PENDING, None, 0, INBOX_SIZE)
            gone = shown.keys() - {row.approval_id for row in rows}
            return lifecycle.views(tx, [*filter(None, map(tx.approvals.find, gone)), *rows])

        with self._signals.watch(Topic.APPROVAL) as changed:
            while True:
                changed.clear()
                approvals = await self._store.read(job)
                for approval in approvals:
                    if shown.get(approval.approval_id) != approval:
                        yield approval
                shown = {a.approval_id: a for a in approvals if a.status is ApprovalStatus.PENDING}
                await changed.wait()

    async def expire_forever(self) -> NoReturn:
        with self._signals.watch(Topic.APPROVAL) as changed:
            while True:
                changed.clear()
                await self._expire_until(changed)

    async def _expire_until(self, changed: asyncio.Event) -> None:
        deadline = await self._store.read(lambda tx: tx.approvals.next_deadline())
        if deadline is None:
            await changed.wait()
        elif deadline <= self._clock.now():
            await self._store.record(_expire_overdue, durable=True)
        else:
            await self._clock.wait(changed, min(deadline - self._clock.now(), LONGEST_NAP))


def _expire_overdue(tx: Tx) -> None:
    for key in tx.approvals.overdue(tx.now):
        if row := lifecycle.locked(tx, tx.approvals.get(key)):
            lifecycle.expire_if_due(tx, row)


def _find(tx: Tx, caller: Caller, params: ApprovalRef) -> ApprovalRow:
    row = tx.approvals.find(params.approval_id)
    if row is None or caller.name not in (row.requester, row.assignee):
        raise BridgeError(Code.NOT_FOUND, f"no approval {params.approval_id!r}")
    return row


def _answer_to(row: ApprovalRow, answer: str | None) -> str | None:
    choices = [choice.id for choice in row.action.choices]
    if row.action.kind != "question":
        if answer is not None:
            raise BridgeError(Code.INVALID_PARAMS, "`answer` is only for a question")
    elif choices and answer not in choices:
        raise BridgeError(Code.INVALID_PARAMS, f"`answer` must be one of: {', '.join(choices)}")
    elif answer is None:
        raise BridgeError(Code.INVALID_PARAMS, "a question needs an `answer`")
    return answer


def _conflict(approval: Approval, problem: str) -> NoReturn:
    message = f"approval {approval.approval_id} {problem}"
    raise BridgeError(Code.CONFLICT, message, status=approval.status)
