"""Schedules: when a turn is to run, and what became of each planned time."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

import msgspec
from msgspec import field

from contract.policy import OnTimeout
from contract.turns import TurnParams
from contract.wire import (
    Name,
    PageSize,
    Params,
    PositiveCount,
    PositiveSeconds,
    Record,
    Seconds,
    Table,
)

Missed = Literal["skip", "latest"]
Overlap = Literal["skip", "merge"]
# A schedule is `finished` when it has no time left.
ScheduleStatus = Literal["active", "paused", "finished", "deleted"]


class ScheduleSettings(Table):
    """The `[schedules]` table."""

    # A time that the bridge reaches later than this is missed.
    grace: Annotated[float, msgspec.Meta(ge=1, le=1e9)] = 60
    per_user: PositiveCount = 20_000
    task_bytes: PositiveCount = 256 * 1024
    # Entries kept for each schedule.
    history: PositiveCount = 1000
    # For how long the history of a deleted schedule is kept.
    keep_deleted: PositiveSeconds = 90 * 86400


class OccurrenceStatus(StrEnum):
    # Its time has come. It stays so only if it waits for an earlier turn to end.
    WAITING = "waiting"
    # Its turn has been admitted and has not ended.
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    SKIPPED = "skipped"
    MISSED = "missed"

    @property
    def is_final(self) -> bool:
        return self not in OCCURRENCE_TRANSITIONS


OCCURRENCE_TRANSITIONS = {
    OccurrenceStatus.WAITING: {
        OccurrenceStatus.RUNNING,
        OccurrenceStatus.SKIPPED,
        OccurrenceStatus.MISSED,
    },
    OccurrenceStatus.RUNNING: {
        OccurrenceStatus.COMPLETED,
        OccurrenceStatus.FAILED,
        OccurrenceStatus.CANCELLED,
        OccurrenceStatus.INTERRUPTED,
    },
}


class RuleParams(Params, kw_only=True):
    """A time rule: one of `cron`, `every_seconds` and `at`."""

    cron: Annotated[str, msgspec.Meta(max_length=256)] | None = None
    every_seconds: Annotated[int, msgspec.Meta(ge=1, le=10**9)] | None = None
    # What the interval is counted from. Default: now.
    anchor: datetime | None = None
    at: datetime | None = None
    timezone: Name | None = None


class Patience(Params):
    """How long an approval waits, and what happens then. What is left out is the server's."""

    timeout: Seconds | None = None
    on_timeout: OnTimeout | None = None


class Unattended(Patience):
    plan: Patience = field(default_factory=Patience)
    question: Patience = field(default_factory=Patience)


class CreateParams(RuleParams, kw_only=True):
    name: Name
    task: TurnParams
    missed: Missed = "skip"
    overlap: Overlap = "skip"
    approvals: Unattended = field(default_factory=Unattended)


class UpdateParams(RuleParams, kw_only=True):
    """What is left out stays as it is. `task` and `approvals` are replaced whole."""

    schedule_id: Name
    revision: PositiveCount
    name: Name | None = None
    task: TurnParams | None = None
    missed: Missed | None = None
    overlap: Overlap | None = None
    approvals: Unattended | None = None


class PreviewParams(RuleParams, kw_only=True):
    after: datetime | None = None
    count: PageSize = 5


class ScheduleRef(Params):
    schedule_id: Name


class RunParams(ScheduleRef):
    idempotency_key: Name | None = None


class HistoryParams(ScheduleRef):
    cursor: Name | None = None
    limit: PageSize = 100


class ListParams(Params):
    # Default: all but the deleted.
    status: ScheduleStatus | None = None
    name: Name | None = None
    cursor: Name | None = None
    limit: PageSize = 100


class Preview(Record):
    times: list[datetime]
    description: str


class Occurrence(Record, kw_only=True):
    schedule_id: str
    # Its place in the schedule's history, from 1.
    number: int
    planned_at: datetime
    # One entry stands for a whole run of missed times, from `planned_at` to `last_planned_at`.
    count: int
    last_planned_at: datetime
    # It was asked for with `schedule.run`.
    manual: bool
    revision: int
    status: OccurrenceStatus
    code: str | None
    reason: str | None
    session_id: str | None
    turn_id: str | None
    admitted_at: datetime | None
    ended_at: datetime | None


class Schedule(Record, kw_only=True):
    schedule_id: str
    name: str
    owner: str
    status: ScheduleStatus
    revision: int
    cron: str | None
    every_seconds: int | None
    anchor: datetime | None
    at: datetime | None
    timezone: str | None
    # The rule in words.
    description: str
    next_run_at: datetime | None
    # Erased when the schedule is deleted.
    task: TurnParams | None
    missed: Missed
    overlap: Overlap
    approvals: Unattended
    last_occurrence: Occurrence | None
    created_at: datetime


class SchedulePage(Record):
    schedules: list[Schedule]
    cursor: str | None


class History(Record):
    occurrences: list[Occurrence]
    cursor: str | None


class Deleted(Record):
    deleted: bool
