"""Schedules and their occurrences."""

from typing import Any

from msgspec import Struct
from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Index, Table, Text, text

from contract.schedules import OccurrenceStatus, Unattended
from contract.turns import TurnParams
from orchestrator.store.tables.columns import (
    Key,
    Packed,
    Word,
    child_of,
    metadata,
    numbered_key,
    required,
)


class Rule(Struct, frozen=True, omit_defaults=True):
    """Exactly one of `cron`, `every` and `at` is set. Times are Unix seconds."""

    cron: str | None = None
    every: int | None = None
    anchor: int = 0
    at: float | None = None
    zone: str | None = None


class Job(Struct, frozen=True):
    """What an occurrence runs."""

    task: TurnParams
    approvals: Unattended


def _only(condition: str) -> dict[str, Any]:
    return {"sqlite_where": text(condition), "postgresql_where": text(condition)}


schedules = Table(
    "schedules",
    metadata,
    numbered_key(),
    required("schedule_id", Text),
    required("user", Text, ForeignKey("users.name")),
    required("name", Text),
    required("status", Text),
    required("revision", BigInteger),
    required("rule", Packed(Rule)),
    required("missed", Text),
    required("overlap", Text),
    required("created_at", Double),
    Column("deleted_at", Double),
    Column("next_run_at", Double),
    Column("last_planned_at", Double),
    required("last_number", BigInteger),
    Column("job", Packed(Job)),
    Index("schedules_by_id", "schedule_id", unique=True),
    Index("schedules_by_user", "user", "deleted_at", "key"),
    Index("schedules_by_name", "user", "name"),
    Index("schedules_by_time", "next_run_at", **_only("next_run_at IS NOT NULL")),
    Index("deleted_schedules", "deleted_at", **_only("deleted_at IS NOT NULL")),
    sqlite_autoincrement=True,
)

# No foreign key leads to a session or a turn: history outlives them.
occurrences = Table(
    "occurrences",
    metadata,
    numbered_key(),
    required("schedule_key", Key, child_of("schedules")),
    required("number", BigInteger),
    required("planned_at", Double),
    required("last_planned_at", Double),
    required("count", BigInteger),
    required("manual", Boolean),
    Column("idempotency_key", Text),
    required("revision", BigInteger),
    required("status", Word(OccurrenceStatus)),
    Column("code", Text),
    Column("reason", Packed(str)),
    Column("session_id", Text),
    Column("turn_key", Key),
    Column("turn_id", Text),
    Column("admitted_at", Double),
    Column("ended_at", Double),
    Column("blocked_by", Key),
    Column("job", Packed(Job)),
    Index("occurrences_by_number", "schedule_key", "number", unique=True),
    Index("occurrences_by_time", "schedule_key", "planned_at", unique=True, **_only("NOT manual")),
    Index(
        "occurrences_by_idempotency_key",
        "schedule_key",
        "idempotency_key",
        unique=True,
        **_only("idempotency_key IS NOT NULL"),
    ),
    Index("open_occurrences", "schedule_key", **_only("ended_at IS NULL")),
    Index("open_occurrences_by_turn", "turn_key", **_only("ended_at IS NULL")),
    Index("blocked_occurrences", "blocked_by", **_only("blocked_by IS NOT NULL")),
)
