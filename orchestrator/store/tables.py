"""The schema as it is today. `migrations/` gets a database there; a test compares the two."""

from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    text,
)

from contract.approvals import Action, ApprovalContext, ApprovalStatus, HistoryEntry
from contract.turns import TurnParams, TurnStatus, Usage
from contract.wire import Json
from orchestrator.store.rows import Artifacts, Ending, Execution, Stop

# SQLite numbers rows by itself only if the column is spelt INTEGER.
Key = BigInteger().with_variant(Integer, "sqlite")


class Packed(TypeDecorator[Any]):
    """A typed value kept as JSON text. Free text goes here too: PostgreSQL refuses a raw NUL."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind
        self._decoder = msgspec.json.Decoder(kind)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._decoder.decode(value)


class Word(TypeDecorator[Any]):
    """A member of a string enum."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return self.kind(value)


def _key() -> Column[int]:
    return Column("key", Key, primary_key=True)


def _required(name: str, kind: Any, *constraints: Any) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False)


def _child_of(parent: str) -> ForeignKey:
    return ForeignKey(f"{parent}.key", ondelete="CASCADE")


metadata = MetaData()

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    _required("role", Text),
    _required("created_at", Double),
)

tokens = Table(
    "tokens",
    metadata,
    Column("token_id", Text, primary_key=True),
    _required("user", Text, ForeignKey("users.name")),
    _required("digest", Text),
    _required("created_at", Double),
    Index("tokens_by_digest", "digest", unique=True),
)

sessions = Table(
    "sessions",
    metadata,
    _key(),
    _required("user", Text, ForeignKey("users.name")),
    _required("session_id", Text),
    _required("thread_id", Text),
    _required("title", Packed(str)),
    _required("directory", Text),
    _required("scratch", Boolean),
    _required("created_at", Double),
    _required("last_turn_at", Double),
    _required("last_activity_at", Double),
    Column("provider", Text),
    Column("model", Text),
    Column("permission", Text),
    _required("agent_mode", Text),
    Column("agent_ref", Packed(str)),
    _required("context_owed", Boolean),
    _required("unfinished", Boolean),
    _required("closed", Boolean),
    _required("usage", Packed(Usage)),
    _required("trimmed_offset", BigInteger),
    _required("last_offset", BigInteger),
    Index("sessions_by_id", "user", "session_id", unique=True),
    Index("sessions_by_use", "user", "last_turn_at", "key"),
    Index("sessions_by_directory", "directory", "last_turn_at"),
    # Cursors and runners hold keys, so the key of a deleted session must never come back.
    sqlite_autoincrement=True,
)

agent_logs = Table(
    "agent_logs",
    metadata,
    Column("session_key", Key, _child_of("sessions"), primary_key=True, autoincrement=False),
    _required("tail", Packed(str)),
)

_OPEN = text("ended_at IS NULL")

turns = Table(
    "turns",
    metadata,
    _key(),
    _required("turn_id", Text),
    _required("session_key", Key, _child_of("sessions")),
    _required("user", Text),
    _required("thread_id", Text),
    _required("source", Text),
    _required("status", Word(TurnStatus)),
    _required("rank", Integer),
    _required("first_offset", BigInteger),
    _required("created_at", Double),
    _required("timeout", Double),
    Column("idempotency_key", Text),
    Column("fingerprint", Text),
    Column("metadata", Packed(Json)),
    _required("target", Text),
    Column("provider", Text),
    Column("model", Text),
    Column("permission", Text),
    Column("agent_mode", Text),
    _required("skills", Packed(list[str])),
    _required("has_attachments", Boolean),
    _required("dispatched", Boolean),
    _required("approvals_denied", Integer),
    _required("approvals_expired", Integer),
    Column("stop", Packed(Stop)),
    Column("ending", Packed(Ending)),
    Column("last_offset", BigInteger),
    Column("ended_at", Double),
    Index("turns_by_id", "turn_id", unique=True),
    Index("turns_by_session", "session_key", "key"),
    Index("turns_by_idempotency_key", "user", "idempotency_key", unique=True),
    Index("open_turns", "session_key", sqlite_where=_OPEN, postgresql_where=_OPEN),
    sqlite_autoincrement=True,
)

# Apart from `turns`, so that a change of state never rewrites a long prompt.
requests = Table(
    "requests",
    metadata,
    Column("turn_key", Key, _child_of("turns"), primary_key=True, autoincrement=False),
    _required("params", Packed(TurnParams)),
    _required("execution", Packed(Execution)),
)

# Kept from admission until the turn ends.
attachments = Table(
    "attachments",
    metadata,
    Column("turn_key", Key, _child_of("turns"), primary_key=True, autoincrement=False),
    Column("place", Integer, primary_key=True, autoincrement=False),
    _required("name", Text),
    _required("mime_type", Text),
    _required("content", LargeBinary),
)

artifacts = Table(
    "artifacts",
    metadata,
    Column("turn_key", Key, _child_of("turns"), primary_key=True, autoincrement=False),
    _required("found", Packed(Artifacts)),
)

events = Table(
    "events",
    metadata,
    Column("session_key", Key, _child_of("sessions"), primary_key=True, autoincrement=False),
    Column("offset", BigInteger, primary_key=True, autoincrement=False),
    Column("turn_key", Key),
    _required("kind", Text),
    # The event exactly as clients get it, so that replay encodes nothing.
    _required("body", LargeBinary),
    # The event in full, if `body` had to be shortened.
    Column("whole", LargeBinary),
)

# No foreign key leads to a session: approvals outlive it.
approvals = Table(
    "approvals",
    metadata,
    _key(),
    _required("approval_id", Text),
    _required("status", Word(ApprovalStatus)),
    _required("level", Text),
    _required("reason", Packed(str)),
    _required("requester", Text),
    Column("assignee", Text),
    Column("session_key", Key),
    Column("session_id", Text),
    Column("turn_key", Key),
    Column("turn_id", Text),
    _required("created_at", Double),
    _required("expires_at", Double),
    _required("on_timeout", Text),
    Column("answer", Packed(str)),
    _required("context", Packed(ApprovalContext)),
    _required("action", Packed(Action)),
    Index("approvals_by_id", "approval_id", unique=True),
    Index("approvals_by_status", "status", "key"),
    Index("approvals_by_requester", "requester", "key"),
    Index("approvals_by_session", "session_key", "status"),
    sqlite_autoincrement=True,
)

approval_history = Table(
    "approval_history",
    metadata,
    _key(),
    _required("approval_key", Key, ForeignKey("approvals.key")),
    _required("entry", Packed(HistoryEntry)),
    Index("history_by_approval", "approval_key", "key"),
    sqlite_autoincrement=True,
)
