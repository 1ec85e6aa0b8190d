"""Schedules and occurrences as their owner sees them."""

from datetime import datetime

from contract.errors import BridgeError
from contract.schedules import Occurrence, OccurrenceStatus, Schedule, Unattended
from contract.wire import moment
from orchestrator.schedules import rules
from orchestrator.store.schedules import OccurrenceRow, Rule, ScheduleRow
from orchestrator.store.transaction import Tx

_WAITING = "overlap: it runs when an earlier turn has ended"


def schedule_views(tx: Tx, rows: list[ScheduleRow]) -> list[Schedule]:
    latest = tx.schedules.latest([row.key for row in rows])
    return [_schedule(row, latest.get(row.key)) for row in rows]


def schedule_view(tx: Tx, row: ScheduleRow) -> Schedule:
    return schedule_views(tx, [row])[0]


def occurrence_view(schedule: ScheduleRow, row: OccurrenceRow) -> Occurrence:
    return Occurrence(
        schedule_id=schedule.schedule_id,
        number=row.number,
        planned_at=moment(row.planned_at),
        count=row.count,
        last_planned_at=moment(row.last_planned_at),
        manual=row.manual,
        revision=row.revision,
        status=row.status,
        code=row.code,
        reason=_WAITING if row.status is OccurrenceStatus.WAITING else row.reason,
        session_id=row.session_id,
        turn_id=row.turn_id,
        admitted_at=_moment(row.admitted_at),
        ended_at=_moment(row.ended_at),
    )


def _schedule(row: ScheduleRow, latest: OccurrenceRow | None) -> Schedule:
    rule = row.rule
    return Schedule(
        schedule_id=row.schedule_id,
        name=row.name,
        owner=row.user,
        status=row.status,
        revision=row.revision,
        cron=rule.cron,
        every_seconds=rule.every,
        anchor=moment(rule.anchor) if rule.every else None,
        at=_moment(rule.at),
        timezone=rule.zone,
        description=_description(rule),
        next_run_at=_moment(row.next_run_at),
        task=row.job.task if row.job else None,
        missed=row.missed,
        overlap=row.overlap,
        approvals=row.job.approvals if row.job else Unattended(),
        last_occurrence=occurrence_view(row, latest) if latest else None,
        created_at=moment(row.created_at),
    )


def _description(rule: Rule) -> str:
    """A schedule whose zone has gone from the machine must still be listed, to be put right."""
    try:
        return rules.describe(rule)
    except BridgeError as unreadable:
        return unreadable.message


def _moment(timestamp: float | None) -> datetime | None:
    return None if timestamp is None else moment(timestamp)
