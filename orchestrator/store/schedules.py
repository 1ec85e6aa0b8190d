"""Queries on schedules."""

from orchestrator.store.queries import Sql


class ScheduleQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql
