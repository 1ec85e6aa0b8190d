"""Sessions, with their turns and logs."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    Table,
    Text,
    text,
)

from contract.turns import TurnParams, TurnStatus, Usage
from contract.wire import Json
from orchestrator.store.rows import Artifacts, Checkout, Ending, Execution, Stop
from orchestrator.store.tables.columns import (
    Key,
    Packed,
    PathName,
    Word,
    child_of,
    metadata,
    numbered_key,
    required,
)

_HELD = text("node_key IS NOT NULL")

sessions = Table(
    "sessions",
    metadata,
    numbered_key(),
    required("user", Text, ForeignKey("users.name")),
    required("session_id", Text),
    required("thread_id", Text),
    required("title", Packed(str)),
    required("directory", PathName),
    required("scratch", Boolean),
    required("created_at", Double),
    required("last_turn_at", Double),
    required("last_activity_at", Double),
    Column("provider", Text),
    Column("model", Text),
    Column("permission", Text),
    required("agent_mode", Text),
    Column("agent_ref", Packed(str)),
    required("context_owed", Boolean),
    required("unfinished", Boolean),
    required("closed", Boolean),
    required("usage", Packed(Usage)),
    required("trimmed_offset", BigInteger),
    required("last_offset", BigInteger),
    Column("checkout", Packed(Checkout)),
    Column("source", Text),
    Column("base_commit", Text),
    Column("node_key", Key),
    required("declined", Packed(list[int])),
    Column("host", Text),
    Index("sessions_by_node", "node_key", sqlite_where=_HELD, postgresql_where=_HELD),
    Index("sessions_by_id", "user", "session_id", unique=True),
    Index("sessions_by_use", "user", "last_turn_at", "key"),
    Index("sessions_by_age", "last_turn_at", "key"),
    Index("sessions_by_source", "source"),
    Index("sessions_by_directory", "directory", "last_turn_at"),
    # Cursors and runners hold keys, so the key of a deleted session must never come back.
    sqlite_autoincrement=True,
)

agent_logs = Table(
    "agent_logs",
    metadata,
    Column("session_key", Key, child_of("sessions"), primary_key=True, autoincrement=False),
    required("tail", Packed(str)),
)

_OPEN = text("ended_at IS NULL")

turns = Table(
    "turns",
    metadata,
    numbered_key(),
    required("turn_id", Text),
    required("session_key", Key, child_of("sessions")),
    required("user", Text),
    required("thread_id", Text),
    required("source", Text),
    required("status", Word(TurnStatus)),
    required("rank", Integer),
    required("first_offset", BigInteger),
    required("created_at", Double),
    required("timeout", Double),
    Column("token_id", Text),
    Column("idempotency_key", Text),
    Column("fingerprint", Text),
    Column("metadata", Packed(Json)),
    required("target", Text),
    Column("provider", Text),
    Column("model", Text),
    Column("permission", Text),
    Column("agent_mode", Text),
    required("skills", Packed(list[str])),
    required("has_attachments", Boolean),
    required("dispatched", Boolean),
    required("approvals_denied", Integer),
    required("approvals_expired", Integer),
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
    Column("turn_key", Key, child_of("turns"), primary_key=True, autoincrement=False),
    required("params", Packed(TurnParams)),
    required("execution", Packed(Execution)),
)

# Kept from admission until the turn ends.
attachments = Table(
    "attachments",
    metadata,
    Column("turn_key", Key, child_of("turns"), primary_key=True, autoincrement=False),
    Column("place", Integer, primary_key=True, autoincrement=False),
    required("name", Text),
    required("mime_type", Text),
    required("content", LargeBinary),
)

artifacts = Table(
    "artifacts",
    metadata,
    Column("turn_key", Key, child_of("turns"), primary_key=True, autoincrement=False),
    required("found", Packed(Artifacts)),
)

events = Table(
    "events",
    metadata,
    Column("session_key", Key, child_of("sessions"), primary_key=True, autoincrement=False),
    Column("offset", BigInteger, primary_key=True, autoincrement=False),
    Column("turn_key", Key),
    required("kind", Text),
    # The event exactly as clients get it, so that replay encodes nothing.
    required("body", LargeBinary),
    # The event in full, if `body` had to be shortened.
    Column("whole", LargeBinary),
)
