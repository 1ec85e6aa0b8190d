"""Approvals and their history."""

from sqlalchemy import (
    Column,
    Double,
    ForeignKey,
    Index,
    Table,
    Text,
)

from contract.approvals import Action, ApprovalContext, ApprovalStatus, HistoryEntry
from orchestrator.store.tables.columns import Key, Packed, Word, metadata, numbered_key, required

# No foreign key leads to a session: approvals outlive it.
approvals = Table(
    "approvals",
    metadata,
    numbered_key(),
    required("approval_id", Text),
    required("status", Word(ApprovalStatus)),
    required("level", Text),
    required("reason", Packed(str)),
    required("requester", Text),
    Column("assignee", Text),
    Column("session_key", Key),
    Column("session_id", Text),
    Column("turn_key", Key),
    Column("turn_id", Text),
    required("created_at", Double),
    required("expires_at", Double),
    required("on_timeout", Text),
    Column("answer", Packed(str)),
    required("context", Packed(ApprovalContext)),
    required("action", Packed(Action)),
    Index("approvals_by_id", "approval_id", unique=True),
    Index("approvals_by_status", "status", "key"),
    Index("approvals_by_requester", "requester", "key"),
    Index("approvals_by_session", "session_key", "status"),
    sqlite_autoincrement=True,
)

approval_history = Table(
    "approval_history",
    metadata,
    numbered_key(),
    required("approval_key", Key, ForeignKey("approvals.key")),
    required("entry", Packed(HistoryEntry)),
    Index("history_by_approval", "approval_key", "key"),
    sqlite_autoincrement=True,
)
