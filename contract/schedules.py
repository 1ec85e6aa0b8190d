"""Schedules."""

from contract.wire import Table


class ScheduleSettings(Table):
    """The `[schedules]` table."""
