"""The schema as it is today. `migrations/` gets a database there; a test compares the two."""

from orchestrator.store.tables import accounts, approvals, cluster, schedules, sessions, webhooks
from orchestrator.store.tables.columns import metadata

__all__ = ["accounts", "approvals", "cluster", "metadata", "schedules", "sessions", "webhooks"]
