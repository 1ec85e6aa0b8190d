"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

Key = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    op.create_table(
        "approvals",
        sa.Column("key", Key, nullable=False),
        sa.Column("approval_id", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("level", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=True),
        sa.Column("requester", sa.Text(), nullable=False),
        sa.Column("assignee", sa.Text(), nullable=True),
        sa.Column("waited", sa.Boolean(), nullable=False),
        sa.Column("voter", sa.Text(), nullable=True),
        sa.Column("settled_by", sa.Text(), nullable=True),
        sa.Column("settled_at", sa.Double(), nullable=True),
        sa.Column("consumed", sa.Boolean(), nullable=False),
        sa.Column("session_key", Key, nullable=True),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("turn_key", Key, nullable=True),
        sa.Column("turn_id", sa.Text(), nullable=True),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("on_timeout", sa.Text(), nullable=False),
        sa.Column("answer", sa.Text(), nullable=True),
        sa.Column("context", sa.Text(), nullable=False),
        sa.Column("action", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_index("approvals_by_age", "approvals", ["settled_at"])
    op.create_index("approvals_by_assignee", "approvals", ["assignee", "waited", "status", "key"])
    op.create_index("approvals_by_deadline", "approvals", ["status", "expires_at"])
    op.create_index("approvals_by_id", "approvals", ["approval_id"], unique=True)
    op.create_index("approvals_by_requester", "approvals", ["requester", "status", "key"])
    op.create_index("approvals_by_session", "approvals", ["session_key", "status"])
    op.create_table(
        "deliveries",
        sa.Column("key", Key, nullable=False),
        sa.Column("endpoint", sa.Text(), nullable=False),
        sa.Column("message_id", sa.Text(), nullable=False),
        sa.Column("attempts", sa.Integer(), nullable=False),
        sa.Column("due_at", sa.Double(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_index("deliveries_by_age", "deliveries", ["endpoint", "key"])
    op.create_index("deliveries_by_time", "deliveries", ["endpoint", "due_at", "key"])
    op.create_table(
        "errands",
        sa.Column("key", Key, nullable=False),
        sa.Column("node_key", Key, nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("request", sa.LargeBinary(), nullable=False),
        sa.Column("reply", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_index("errands_by_node", "errands", ["node_key"])
    op.create_table(
        "nodes",
        sa.Column("key", Key, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.Column("draining", sa.Boolean(), nullable=False),
        sa.Column("room", sa.Integer(), nullable=False),
        sa.Column("advert", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "users",
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("role", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("disabled", sa.Boolean(), nullable=False),
        sa.Column("max_permission", sa.Text(), nullable=True),
        sa.Column("daily_tokens", sa.BigInteger(), nullable=True),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("name"),
    )
    op.create_table(
        "approval_history",
        sa.Column("key", Key, nullable=False),
        sa.Column("approval_key", Key, nullable=False),
        sa.Column("actor", sa.Text(), nullable=True),
        sa.Column("entry", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["approval_key"], ["approvals.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_index("history_by_actor", "approval_history", ["actor", "approval_key"])
    op.create_index("history_by_approval", "approval_history", ["approval_key", "key"])
    op.create_table(
        "daily_usage",
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("day", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("node_key", Key, autoincrement=False, nullable=False),
        sa.Column("turns", sa.BigInteger(), nullable=False),
        sa.Column("tokens", sa.BigInteger(), nullable=False),
        sa.ForeignKeyConstraint(
            ["user"],
            ["users.name"],
        ),
        sa.PrimaryKeyConstraint("user", "day", "node_key"),
    )
    op.create_table(
        "delegations",
        sa.Column("from_user", sa.Text(), nullable=False),
        sa.Column("to_user", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
        sa.Column("until", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["from_user"],
            ["users.name"],
        ),
        sa.ForeignKeyConstraint(
            ["to_user"],
            ["users.name"],
        ),
        sa.PrimaryKeyConstraint("from_user", "to_user"),
    )
    op.create_table(
        "schedules",
        sa.Column("key", Key, nullable=False),
        sa.Column("schedule_id", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("rule", sa.Text(), nullable=False),
        sa.Column("missed", sa.Text(), nullable=False),
        sa.Column("overlap", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("deleted_at", sa.Double(), nullable=True),
        sa.Column("next_run_at", sa.Double(), nullable=True),
        sa.Column("last_planned_at", sa.Double(), nullable=True),
        sa.Column("last_number", sa.BigInteger(), nullable=False),
        sa.Column("job", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["user"],
            ["users.name"],
        ),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "deleted_schedules",
        "schedules",
        ["deleted_at"],
        sqlite_where=sa.text("deleted_at IS NOT NULL"),
        postgresql_where=sa.text("deleted_at IS NOT NULL"),
    )
    op.create_index("schedules_by_id", "schedules", ["schedule_id"], unique=True)
    op.create_index("schedules_by_name", "schedules", ["user", "name"])
    op.create_index(
        "schedules_by_time",
        "schedules",
        ["next_run_at"],
        sqlite_where=sa.text("next_run_at IS NOT NULL"),
        postgresql_where=sa.text("next_run_at IS NOT NULL"),
    )
    op.create_index("schedules_by_user", "schedules", ["user", "deleted_at", "key"])
    op.create_table(
        "sessions",
        sa.Column("key", Key, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("session_id", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("title", sa.Text(), nullable=False),
        sa.Column(
            "directory",
            sa.Text().with_variant(sa.Text(collation="C"), "postgresql"),
            nullable=False,
        ),
        sa.Column("scratch", sa.Boolean(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("last_turn_at", sa.Double(), nullable=False),
        sa.Column("last_activity_at", sa.Double(), nullable=False),
        sa.Column("provider", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("permission", sa.Text(), nullable=True),
        sa.Column("agent_mode", sa.Text(), nullable=False),
        sa.Column("agent_ref", sa.Text(), nullable=True),
        sa.Column("context_owed", sa.Boolean(), nullable=False),
        sa.Column("unfinished", sa.Boolean(), nullable=False),
        sa.Column("closed", sa.Boolean(), nullable=False),
        sa.Column("usage", sa.Text(), nullable=False),
        sa.Column("trimmed_offset", sa.BigInteger(), nullable=False),
        sa.Column("last_offset", sa.BigInteger(), nullable=False),
        sa.Column("checkout", sa.Text(), nullable=True),
        sa.Column("source", sa.Text(), nullable=True),
        sa.Column("base_commit", sa.Text(), nullable=True),
        sa.Column("node_key", Key, nullable=True),
        sa.Column("declined", sa.Text(), nullable=False),
        sa.Column("host", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(
            ["user"],
            ["users.name"],
        ),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_index("sessions_by_age", "sessions", ["last_turn_at", "key"])
    op.create_index("sessions_by_directory", "sessions", ["directory", "last_turn_at"])
    op.create_index("sessions_by_id", "sessions", ["user", "session_id"], unique=True)
    op.create_index(
        "sessions_by_node",
        "sessions",
        ["node_key"],
        sqlite_where=sa.text("node_key IS NOT NULL"),
        postgresql_where=sa.text("node_key IS NOT NULL"),
    )
    op.create_index("sessions_by_source", "sessions", ["source"])
    op.create_index("sessions_by_use", "sessions", ["user", "last_turn_at", "key"])
    op.create_table(
        "sign_in_links",
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("token_id", sa.Text(), nullable=True),
        sa.Column("expires_at", sa.Double(), nullable=False),
        sa.ForeignKeyConstraint(
            ["user"],
            ["users.name"],
        ),
        sa.PrimaryKeyConstraint("digest"),
    )
    op.create_table(
        "tokens",
        sa.Column("token_id", sa.Text(), nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("digest", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("expires_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(
            ["user"],
            ["users.name"],
        ),
        sa.PrimaryKeyConstraint("token_id"),
    )
    op.create_index("tokens_by_digest", "tokens", ["digest"], unique=True)
    op.create_table(
        "agent_logs",
        sa.Column("session_key", Key, autoincrement=False, nullable=False),
        sa.Column("tail", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["session_key"], ["sessions.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("session_key"),
    )
    op.create_table(
        "events",
        sa.Column("session_key", Key, autoincrement=False, nullable=False),
        sa.Column("offset", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("turn_key", Key, nullable=True),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.Column("whole", sa.LargeBinary(), nullable=True),
        sa.ForeignKeyConstraint(["session_key"], ["sessions.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("session_key", "offset"),
    )
    op.create_table(
        "occurrences",
        sa.Column("key", Key, nullable=False),
        sa.Column("schedule_key", Key, nullable=False),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.Column("planned_at", sa.Double(), nullable=False),
        sa.Column("last_planned_at", sa.Double(), nullable=False),
        sa.Column("count", sa.BigInteger(), nullable=False),
        sa.Column("manual", sa.Boolean(), nullable=False),
        sa.Column("idempotency_key", sa.Text(), nullable=True),
        sa.Column("revision", sa.BigInteger(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("code", sa.Text(), nullable=True),
        sa.Column("reason", sa.Text(), nullable=True),
        sa.Column("session_id", sa.Text(), nullable=True),
        sa.Column("turn_key", Key, nullable=True),
        sa.Column("turn_id", sa.Text(), nullable=True),
        sa.Column("admitted_at", sa.Double(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("blocked_by", Key, nullable=True),
        sa.Column("job", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["schedule_key"], ["schedules.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key"),
    )
    op.create_index(
        "blocked_occurrences",
        "occurrences",
        ["blocked_by"],
        sqlite_where=sa.text("blocked_by IS NOT NULL"),
        postgresql_where=sa.text("blocked_by IS NOT NULL"),
    )
    op.create_index(
        "occurrences_by_idempotency_key",
        "occurrences",
        ["schedule_key", "idempotency_key"],
        unique=True,
        sqlite_where=sa.text("idempotency_key IS NOT NULL"),
        postgresql_where=sa.text("idempotency_key IS NOT NULL"),
    )
    op.create_index("occurrences_by_number", "occurrences", ["schedule_key", "number"], unique=True)
    op.create_index(
        "occurrences_by_time",
        "occurrences",
        ["schedule_key", "planned_at"],
        unique=True,
        sqlite_where=sa.text("NOT manual"),
        postgresql_where=sa.text("NOT manual"),
    )
    op.create_index(
        "open_occurrences",
        "occurrences",
        ["schedule_key"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_index(
        "open_occurrences_by_turn",
        "occurrences",
        ["turn_key"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_table(
        "turns",
        sa.Column("key", Key, nullable=False),
        sa.Column("turn_id", sa.Text(), nullable=False),
        sa.Column("session_key", Key, nullable=False),
        sa.Column("user", sa.Text(), nullable=False),
        sa.Column("thread_id", sa.Text(), nullable=False),
        sa.Column("source", sa.Text(), nullable=False),
        sa.Column("status", sa.Text(), nullable=False),
        sa.Column("rank", sa.Integer(), nullable=False),
        sa.Column("first_offset", sa.BigInteger(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("timeout", sa.Double(), nullable=False),
        sa.Column("token_id", sa.Text(), nullable=True),
        sa.Column("idempotency_key", sa.Text(), nullable=True),
        sa.Column("fingerprint", sa.Text(), nullable=True),
        sa.Column("metadata", sa.Text(), nullable=True),
        sa.Column("target", sa.Text(), nullable=False),
        sa.Column("provider", sa.Text(), nullable=True),
        sa.Column("model", sa.Text(), nullable=True),
        sa.Column("permission", sa.Text(), nullable=True),
        sa.Column("agent_mode", sa.Text(), nullable=True),
        sa.Column("skills", sa.Text(), nullable=False),
        sa.Column("has_attachments", sa.Boolean(), nullable=False),
        sa.Column("dispatched", sa.Boolean(), nullable=False),
        sa.Column("approvals_denied", sa.Integer(), nullable=False),
        sa.Column("approvals_expired", sa.Integer(), nullable=False),
        sa.Column("stop", sa.Text(), nullable=True),
        sa.Column("ending", sa.Text(), nullable=True),
        sa.Column("last_offset", sa.BigInteger(), nullable=True),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.ForeignKeyConstraint(["session_key"], ["sessions.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("key"),
        sqlite_autoincrement=True,
    )
    op.create_index(
        "open_turns",
        "turns",
        ["session_key"],
        sqlite_where=sa.text("ended_at IS NULL"),
        postgresql_where=sa.text("ended_at IS NULL"),
    )
    op.create_index("turns_by_id", "turns", ["turn_id"], unique=True)
    op.create_index("turns_by_idempotency_key", "turns", ["user", "idempotency_key"], unique=True)
    op.create_index("turns_by_session", "turns", ["session_key", "key"])
    op.create_table(
        "artifacts",
        sa.Column("turn_key", Key, autoincrement=False, nullable=False),
        sa.Column("found", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["turn_key"], ["turns.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("turn_key"),
    )
    op.create_table(
        "attachments",
        sa.Column("turn_key", Key, autoincrement=False, nullable=False),
        sa.Column("place", sa.Integer(), autoincrement=False, nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("mime_type", sa.Text(), nullable=False),
        sa.Column("content", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["turn_key"], ["turns.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("turn_key", "place"),
    )
    op.create_table(
        "requests",
        sa.Column("turn_key", Key, autoincrement=False, nullable=False),
        sa.Column("params", sa.Text(), nullable=False),
        sa.Column("execution", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(["turn_key"], ["turns.key"], ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("turn_key"),
    )
