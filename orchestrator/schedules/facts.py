"""What schedules tell other domains."""

from dataclasses import dataclass

from orchestrator.facts import Fact
from orchestrator.store.schedules import OccurrenceRow, ScheduleRow


@dataclass(frozen=True, slots=True)
class OccurrenceFailed(Fact):
    """Its turn failed or was cut off, or the schedule has begun to be refused."""

    schedule: ScheduleRow
    occurrence: OccurrenceRow
