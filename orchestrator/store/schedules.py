"""Queries on schedules and their occurrences.

A schedule's row guards the schedule and each of its occurrences until one has a turn. From then on
the turn's session guards it, so whoever holds a session never needs a schedule's lock.
"""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec import Struct, structs
from sqlalchemy import bindparam, exists, func, select

from contract.schedules import ListParams, Missed, OccurrenceStatus, Overlap, ScheduleStatus
from orchestrator.store.queries import Mapper, Sql, grouped
from orchestrator.store.tables.schedules import Job, Rule, occurrences, schedules
from orchestrator.store.tables.sessions import turns

__all__ = ["Job", "OccurrenceRow", "Rule", "ScheduleQueries", "ScheduleRow"]


class ScheduleRow(Struct, kw_only=True):
    key: int = 0
    schedule_id: str
    user: str
    name: str
    status: ScheduleStatus = "active"
    revision: int = 1
    rule: Rule
    missed: Missed
    overlap: Overlap
    created_at: float
    deleted_at: float | None = None
    # The first planned time that history does not account for. Set only while it is active.
    next_run_at: float | None
    # The last that it does account for. None is planned at or before it, whatever the clock says.
    last_planned_at: float | None = None
    last_number: int = 0
    # None once it is deleted.
    job: Job | None


class OccurrenceRow(Struct, kw_only=True):
    key: int = 0
    schedule_key: int
    number: int
    planned_at: float
    last_planned_at: float
    count: int = 1
    manual: bool = False
    idempotency_key: str | None = None
    revision: int
    status: OccurrenceStatus = OccurrenceStatus.WAITING
    code: str | None = None
    reason: str | None = None
    session_id: str | None = None
    turn_key: int | None = None
    turn_id: str | None = None
    admitted_at: float | None = None
    ended_at: float | None = None
    # While it waits: the turn in its way, and what it will run, which no later edit changes.
    blocked_by: int | None = None
    job: Job | None = None


_schedules = Mapper(schedules, ScheduleRow)
_occurrences = Mapper(occurrences, OccurrenceRow)
_s = schedules.c
_o = occurrences.c
_keys: Any = bindparam("keys", expanding=True)
_open = _o.ended_at.is_(None)
_of_schedule = _o.schedule_key == bindparam("schedule")
_held = select(_o.schedule_key).where(_o.blocked_by.is_not(None))
_by_id = select(schedules).where(_s.schedule_id == bindparam("id"), _s.user == bindparam("user"))
_BY_ID = {False: _by_id, True: _by_id.with_for_update()}
_BY_KEY = select(schedules).where(_s.key == bindparam("key"))
_COUNT = select(func.count()).where(_s.user == bindparam("user"), _s.deleted_at.is_(None))
_NEXT_TIME = select(func.min(_s.next_run_at)).where(_s.next_run_at.is_not(None))
_DUE = (
    select(_s.key)
    .where(_s.next_run_at <= bindparam("now"))
    .order_by(_s.next_run_at)
    .limit(bindparam("limit"))
)
_ANY_HELD = _held.limit(1)
_FREED = _held.where(
    ~exists().where(turns.c.key == _o.blocked_by, turns.c.ended_at.is_(None))
).limit(bindparam("limit"))
_CLAIM = select(schedules).where(_s.key.in_(_keys)).with_for_update(skip_locked=True)
_MOVE_ON = schedules.update().where(_s.key == bindparam("schedule"))
_PROGRESS = ("status", "next_run_at", "last_planned_at", "last_number")
_RECORD = occurrences.insert()
_OPEN = select(occurrences).where(_o.schedule_key.in_(_keys), _open)
_OF_TURN = select(occurrences).where(_o.turn_key == bindparam("turn"), _open)
_BY_IDEMPOTENCY_KEY = select(occurrences).where(_of_schedule, _o.idempotency_key == bindparam("id"))
_HISTORY = (
    select(occurrences)
    .where(_of_schedule, _o.number < bindparam("before"))
    .order_by(_o.number.desc())
    .limit(bindparam("limit"))
)
_LATEST = (
    select(occurrences)
    .join(schedules, (_s.key == _o.schedule_key) & (_s.last_number == _o.number))
    .where(_s.key.in_(_keys))
)
_runs = occurrences.alias("runs").c
_OLDEST_KEPT_RUN = (
    select(_runs.number)
    .where(_runs.schedule_key == bindparam("schedule"), _runs.turn_id.is_not(None))
    .order_by(_runs.number.desc())
    .limit(1)
    .offset(bindparam("newer"))
    .scalar_subquery()
)
_TRIM = occurrences.delete().where(
    # Skipped times must not push the runs out.
    _o.turn_id.is_(None) | (_o.number < _OLDEST_KEPT_RUN),
    _of_schedule,
    _o.number <= bindparam("through"),
    ~_open,
    _o.idempotency_key.is_(None) | (_o.planned_at < bindparam("keyed_before")),
)


class ScheduleQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def find(self, user: str, schedule_id: str) -> ScheduleRow | None:
        """In a writing transaction this locks it."""
        return _schedules.first(self._sql, _BY_ID[self._sql.writing], user=user, id=schedule_id)

    def peek(self, key: int) -> ScheduleRow | None:
        """Takes no lock."""
        return _schedules.first(self._sql, _BY_KEY, key=key)

    def claim(self, keys: Collection[int]) -> list[ScheduleRow]:
        """Lock these schedules, passing over any that another node has locked."""
        return _schedules.all(self._sql, _CLAIM, keys=list(keys))

    def count(self, user: str) -> int:
        return int(self._sql.fetch(_COUNT, user=user).scalar_one())

    def page(self, user: str, filters: ListParams, after: int, limit: int) -> list[ScheduleRow]:
        query = select(schedules).where(_s.user == user, _s.key > after)
        if filters.status != "deleted":
            query = query.where(_s.deleted_at.is_(None))
        if filters.status:
            query = query.where(_s.status == filters.status)
        if filters.name:
            query = query.where(_s.name == filters.name)
        return _schedules.all(self._sql, query.order_by(_s.key).limit(limit))

    def add(self, schedule: ScheduleRow) -> None:
        _schedules.add(self._sql, schedule)

    def update(self, schedule: ScheduleRow, **changes: Any) -> None:
        _schedules.update(self._sql, schedule, changes)

    def purge(self, deleted_before: float) -> None:
        self._sql.change(schedules.delete().where(_s.deleted_at < deleted_before))

    def next_time(self) -> float | None:
        return self._sql.fetch(_NEXT_TIME).scalar()

    def due(self, now: float, limit: int) -> list[int]:
        return list(self._sql.fetch(_DUE, now=now, limit=limit).scalars())

    def any_held(self) -> bool:
        """Whether any occurrence waits for a turn to end."""
        return self._sql.fetch(_ANY_HELD).first() is not None

    def freed(self, limit: int) -> list[int]:
        """The schedules with an occurrence that waits for a turn which is over."""
        return list(self._sql.fetch(_FREED, limit=limit).scalars())

    def record(self, moved: Sequence[ScheduleRow], new: Sequence[OccurrenceRow]) -> None:
        """Store new occurrences and how far their schedules have got, in two statements."""
        progress = [
            {"schedule": row.key} | {name: getattr(row, name) for name in _PROGRESS}
            for row in moved
        ]
        self._sql.change(_MOVE_ON, progress)
        values = [structs.asdict(row) for row in new]
        for each in values:
            del each["key"]
        self._sql.change(_RECORD, values)

    def change(self, occurrence: OccurrenceRow, **changes: Any) -> None:
        """One that has not been recorded yet changes only in memory."""
        if occurrence.key:
            _occurrences.update(self._sql, occurrence, changes)
        for name, value in changes.items():
            setattr(occurrence, name, value)

    def open(self, keys: Collection[int]) -> dict[int, list[OccurrenceRow]]:
        """By schedule, the occurrences that have not ended."""
        found = _occurrences.all(self._sql, _OPEN, keys=list(keys))
        return grouped((row.schedule_key, row) for row in found)

    def of_turn(self, turn_key: int) -> OccurrenceRow | None:
        return _occurrences.first(self._sql, _OF_TURN, turn=turn_key)

    def with_idempotency_key(self, schedule: ScheduleRow, key: str) -> OccurrenceRow | None:
        return _occurrences.first(self._sql, _BY_IDEMPOTENCY_KEY, schedule=schedule.key, id=key)

    def history(self, schedule: ScheduleRow, before: int, limit: int) -> list[OccurrenceRow]:
        """Newest first, from the one before the number `before`."""
        return _occurrences.all(
            self._sql, _HISTORY, schedule=schedule.key, before=before, limit=limit
        )

    def latest(self, keys: Collection[int]) -> dict[int, OccurrenceRow]:
        found = _occurrences.all(self._sql, _LATEST, keys=list(keys))
        return {row.schedule_key: row for row in found}

    def trim(self, rows: Sequence[ScheduleRow], keep: int, keyed_before: float) -> None:
        """Keep the newest `keep` entries and `keep` runs, open ones and fresh idempotency keys."""
        shared = {"newer": keep - 1, "keyed_before": keyed_before}
        cuts = [
            {"schedule": row.key, "through": row.last_number - keep, **shared}
            for row in rows
            if row.last_number > keep
        ]
        if cuts:
            self._sql.change(_TRIM, cuts)
