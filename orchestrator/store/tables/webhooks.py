"""Webhook deliveries that are still owed."""

from sqlalchemy import Double, Index, Integer, LargeBinary, Table, Text

from orchestrator.store.tables.columns import metadata, numbered_key, required

deliveries = Table(
    "deliveries",
    metadata,
    numbered_key(),
    # A digest, because an address may be a secret.
    required("endpoint", Text),
    required("message_id", Text),
    required("attempts", Integer),
    required("due_at", Double),
    required("body", LargeBinary),
    Index("deliveries_by_time", "endpoint", "due_at", "key"),
    Index("deliveries_by_age", "endpoint", "key"),
    # A sender holds a key while it posts, so the key of a dropped row must never come back.
    sqlite_autoincrement=True,
)
