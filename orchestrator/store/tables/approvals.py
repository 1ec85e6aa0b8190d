"""Approvals, their history, and standing delegations."""

from sqlalchemy import Boolean, Column, Double, ForeignKey, Index, Table, Text

from contract.approvals import Action, ApprovalContext, ApprovalStatus, HistoryEntry
from orchestrator.store.tables.columns import (
    Key,
    Packed,
    Word,
    child_of,
    metadata,
    numbered_key,
    required,
)

# No foreign key leads to a session: approvals outlive it.
approvals = Table(
    "approvals",
    metadata,
    numbered_key(),
    required("approval_id", Text),
    required("status", Word(ApprovalStatus)),
    required("level", Text),
    required("reason", Packed(str)),
    Column("rule", Text),
    required("requester", Text),
    Column("assignee", Text),
    required("waited", Boolean),
    Column("voter", Text),
    Column("settled_by", Text),
    Column("settled_at", Double),
    required("consumed", Boolean),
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
    Index("approvals_by_deadline", "status", "expires_at"),
    Index("approvals_by_age", "settled_at"),
    Index("approvals_by_requester", "requester", "status", "key"),
    Index("approvals_by_assignee", "assignee", "waited", "status", "key"),
    Index("approvals_by_session", "session_key", "status"),
    sqlite_autoincrement=True,
)

approval_history = Table(
    "approval_history",
    metadata,
    numbered_key(),
    required("approval_key", Key, child_of("approvals")),
    # The person who voted, decided or transferred, and so may look back at the approval.
    Column("actor", Text),
    required("entry", Packed(HistoryEntry)),
    Index("history_by_approval", "approval_key", "key"),
    Index("history_by_actor", "actor", "approval_key"),
    sqlite_autoincrement=True,
)

delegations = Table(
    "delegations",
    metadata,
    Column("from_user", Text, ForeignKey("users.name"), primary_key=True),
    Column("to_user", Text, ForeignKey("users.name"), primary_key=True),
    required("since", Double),
    Column("until", Double),
)
