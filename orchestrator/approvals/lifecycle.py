"""The state changes of an approval. Each commits with its history entry and its event."""

from typing import Any

import msgspec

from contract.accounts import BRIDGE
from contract.approvals import APPROVAL_TRANSITIONS, Approval, ApprovalStatus, HistoryEntry, Step
from contract.events import ApprovalEvent
from contract.turns import Failure
from contract.wire import moment
from orchestrator.signals import Topic
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.rows import Origin, Stop
from orchestrator.store.transaction import Tx


def views(tx: Tx, rows: list[ApprovalRow]) -> list[Approval]:
    histories = tx.approvals.histories([row.key for row in rows])
    return [
        Approval(
            **msgspec.structs.asdict(row.action),
            approval_id=row.approval_id,
            level=row.level,
            status=row.status,
            reason=row.reason,
            requester=row.requester,
            assignee=row.assignee,
            session_id=row.session_id,
            turn_id=row.turn_id,
            context=row.context,
            created_at=moment(row.created_at),
            expires_at=moment(row.expires_at),
            history=histories[row.key],
            answer=row.answer,
        )
        for row in rows
    ]


def view(tx: Tx, row: ApprovalRow) -> Approval:
    return views(tx, [row])[0]


def locked(tx: Tx, row: ApprovalRow | None) -> ApprovalRow | None:
    """The approval as it stands once its session is locked, which guards every change to it."""
    if row is None or row.session_key is None:
        return row
    tx.sessions.get(row.session_key)
    return tx.approvals.get(row.key)


def stage(tx: Tx, row: ApprovalRow, ruled: Step | None) -> None:
    """Record a new approval, settled at once if policy has `ruled` on it."""
    tx.approvals.add(row)
    _record(tx, row, Step.STAGED, row.requester)
    if ruled:
        settle(tx, row, ruled, comment=row.reason)
    elif row.expires_at <= tx.now:
        settle(tx, row, Step.EXPIRED)
    else:
        _announce(tx, row)


def settle(tx: Tx, row: ApprovalRow, step: Step, by: str = BRIDGE, **details: Any) -> None:
    tx.approvals.update(row, status=APPROVAL_TRANSITIONS[row.status, step])
    _record(tx, row, step, by, **details)
    if row.turn_key is not None and (turn := tx.turns.get(row.turn_key)):
        tx.turns.update(
            turn,
            approvals_denied=turn.approvals_denied + (step is Step.DENIED),
            approvals_expired=turn.approvals_expired + (step is Step.EXPIRED),
        )
        if step is Step.EXPIRED and row.on_timeout == "cancel" and turn.stop is None:
            stop = Stop(Failure.APPROVAL_EXPIRED, "Nobody answered an approval in time.")
            tx.turns.update(turn, stop=stop)
            tx.signal(Topic.WORK, turn.session_key)
    _announce(tx, row)


def expire_if_due(tx: Tx, row: ApprovalRow) -> None:
    if row.status is ApprovalStatus.PENDING and row.expires_at <= tx.now:
        settle(tx, row, Step.EXPIRED)


def cancel_pending(tx: Tx, session_key: int, why: str) -> None:
    for row in tx.approvals.pending_in(session_key):
        settle(tx, row, Step.CANCELLED, comment=why)


def _record(tx: Tx, row: ApprovalRow, step: Step, by: str, **details: Any) -> None:
    tx.approvals.record(row, HistoryEntry(event=step, by=by, at=moment(tx.now), **details))


def _announce(tx: Tx, row: ApprovalRow) -> None:
    tx.signal(Topic.APPROVAL, row.key)
    if row.session_key is None or row.turn_key is None:
        return
    if session := tx.sessions.get(row.session_key):
        origin = Origin.of(session, tx.turns.get(row.turn_key))
        tx.log.append(origin, ApprovalEvent(view(tx, row)))
