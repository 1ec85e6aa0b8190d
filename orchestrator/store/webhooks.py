"""Queries on webhooks."""

from orchestrator.store.queries import Sql


class WebhookQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql
