"""Planned times found the slow way, by watching a wall clock, with none of the product's code."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from hypothesis import strategies as st

from tests.schedules.support import HOUR, seconds

# Every time that these rules and zones can name is a multiple of this.
STEP = 900
MINUTES = {"0": {0}, "30": {30}, "15,45": {15, 45}, "*/15": {0, 15, 30, 45}}
HOURS = {
    "*": set(range(24)),
    "0-23": set(range(24)),
    "*/2": set(range(0, 24, 2)),
    "0,23": {0, 23},
    "1-3": {1, 2, 3},
    **{str(hour): {hour} for hour in (0, 1, 2, 3, 23)},
}
WEEKDAYS = {"*": set(range(1, 8)), "sun": {7}, "Mon-Sat": set(range(1, 7))}
# When the clocks change: by an hour, half an hour or two; at midnight; by a whole day; not at all.
CHANGES = [
    ("America/New_York", "2027-03-14T07:00:00Z"),
    ("America/New_York", "2027-11-07T06:00:00Z"),
    ("Europe/Dublin", "2027-10-31T01:00:00Z"),
    ("Australia/Lord_Howe", "2027-04-03T15:00:00Z"),
    ("Australia/Lord_Howe", "2027-10-02T15:30:00Z"),
    ("Antarctica/Troll", "2027-03-28T01:00:00Z"),
    ("Antarctica/Troll", "2027-10-31T01:00:00Z"),
    ("America/Santiago", "2027-04-04T03:00:00Z"),
    ("America/Santiago", "2027-09-05T04:00:00Z"),
    ("America/Havana", "2027-11-07T05:00:00Z"),
    ("America/Nuuk", "2027-03-28T01:00:00Z"),
    ("Pacific/Apia", "2011-12-30T10:00:00Z"),
    ("Asia/Kathmandu", "2027-06-01T00:00:00Z"),
]


@dataclass(frozen=True)
class Cron:
    minute: str
    hour: str
    weekday: str

    @property
    def text(self):
        return f"{self.minute} {self.hour} * * {self.weekday}"

    def matches(self, wall):
        return (
            wall.minute in MINUTES[self.minute]
            and wall.hour in HOURS[self.hour]
            and wall.isoweekday() in WEEKDAYS[self.weekday]
        )

    def times(self, zone, after, until):
        def wall(instant):
            return datetime.fromtimestamp(instant, ZoneInfo(zone)).replace(tzinfo=None)

        start = int(after) // STEP * STEP - 3 * HOUR
        found, furthest = [], wall(start)
        for instant in range(start + STEP, int(until) + 1, STEP):
            passed = []
            while furthest < wall(instant):
                passed.append(furthest := furthest + timedelta(seconds=STEP))
            paced = len(HOURS[self.hour]) == 24
            if instant > after and any(map(self.matches, [wall(instant)] if paced else passed)):
                found.append(instant)
        return found


def crons():
    return st.builds(Cron, *(st.sampled_from(list(each)) for each in (MINUTES, HOURS, WEEKDAYS)))


def changes():
    return st.sampled_from([(zone, seconds(at)) for zone, at in CHANGES])
