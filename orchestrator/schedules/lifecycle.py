"""The state changes of an occurrence."""

from typing import Any, NamedTuple

from contract.schedules import OCCURRENCE_TRANSITIONS, OccurrenceStatus
from contract.turns import Failure, TurnStatus
from orchestrator.schedules.facts import OccurrenceFailed
from orchestrator.store.rows import TurnRow
from orchestrator.store.schedules import OccurrenceRow
from orchestrator.store.transaction import Tx


class Outcome(NamedTuple):
    status: OccurrenceStatus
    code: str | None = None
    reason: str | None = None


def skipped(code: str, reason: str) -> Outcome:
    return Outcome(OccurrenceStatus.SKIPPED, code, reason)


MISSED = Outcome(
    OccurrenceStatus.MISSED, "MISSED", "missed: the bridge was stopped, asleep or behind"
)
OVERLAP = skipped("OVERLAP", "overlap: an earlier turn was still busy")
MERGED = skipped("MERGED", "overlap: merged into a newer occurrence while it waited")
PAUSED = skipped("PAUSED", "the schedule was paused")
DELETED = skipped("DELETED", "the schedule was deleted")
SESSION_GONE = Outcome(OccurrenceStatus.CANCELLED, Failure.CANCELLED, "its session was deleted")
_EXPIRED = Outcome(
    OccurrenceStatus.FAILED, Failure.APPROVAL_EXPIRED, "an approval expired: nobody answered it"
)

_STATUS_OF = {
    TurnStatus.COMPLETED: OccurrenceStatus.COMPLETED,
    TurnStatus.FAILED: OccurrenceStatus.FAILED,
    TurnStatus.UNAVAILABLE: OccurrenceStatus.FAILED,
    TurnStatus.CANCELLED: OccurrenceStatus.CANCELLED,
    TurnStatus.INTERRUPTED: OccurrenceStatus.INTERRUPTED,
}
REASON_CHARS = 500


def outcome_of(turn: TurnRow) -> Outcome:
    """What a turn's ending means for its occurrence."""
    assert turn.ending is not None
    status = _STATUS_OF[turn.status]
    if turn.approvals_expired and turn.status in (TurnStatus.COMPLETED, TurnStatus.CANCELLED):
        return _EXPIRED
    denied = f"approvals denied: {turn.approvals_denied}" if turn.approvals_denied else None
    return Outcome(status, turn.ending.code, turn.ending.error or denied)


def start(tx: Tx, occurrence: OccurrenceRow, session_id: str, turn: TurnRow) -> None:
    _move(
        tx,
        occurrence,
        OccurrenceStatus.RUNNING,
        session_id=session_id,
        turn_key=turn.key,
        turn_id=turn.turn_id,
        admitted_at=tx.now,
    )


def end(tx: Tx, occurrence: OccurrenceRow, outcome: Outcome) -> None:
    reason = outcome.reason and outcome.reason[:REASON_CHARS]
    _move(tx, occurrence, outcome.status, code=outcome.code, reason=reason, ended_at=tx.now)


def turn_ended(tx: Tx, turn: TurnRow) -> None:
    occurrence = tx.schedules.of_turn(turn.key)
    if occurrence is None:
        return
    end(tx, occurrence, outcome_of(turn))
    failed = occurrence.status in (OccurrenceStatus.FAILED, OccurrenceStatus.INTERRUPTED)
    if failed and (schedule := tx.schedules.peek(occurrence.schedule_key)):
        tx.tell(OccurrenceFailed(schedule, occurrence))


def _move(tx: Tx, occurrence: OccurrenceRow, status: OccurrenceStatus, **changes: Any) -> None:
    if status not in OCCURRENCE_TRANSITIONS.get(occurrence.status, ()):
        raise AssertionError(f"an occurrence cannot go from {occurrence.status} to {status}")
    tx.schedules.change(occurrence, status=status, blocked_by=None, job=None, **changes)
