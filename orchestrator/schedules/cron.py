"""Five-field cron in a time zone. cronsim reads the fields and picks the days.

Turning a day's times into instants is done here, a whole day at once, so that a year of missed
times can be counted in milliseconds, and so that daylight saving follows one rule:

- An expression that matches every hour keeps its pace: it runs in both passes of a repeated hour,
  and has nothing to make up after a gap.
- Any other has fixed hours: a repeated time runs on its first pass, and the times in a gap run
  once, at the gap's end.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from datetime import datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_DAY = timedelta(days=1)
_SOME_DAY = datetime(2000, 1, 1)  # noqa: DTZ001
_SHORTHANDS = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FULL_NAME = re.compile(
    r"\b(?:(?:sun|mon|tues|wednes|thurs|fri|satur)day|(?:janu|febru)ary|march|april|june|july"
    r"|august|(?:septem|octo|novem|decem)ber)\b"
)
# Sunday is day 0 to cronsim, which would make `fri-sun` run backwards.
_UP_TO_SUNDAY = re.compile(r"(?<!sun)(?<!0)-sun\b")
_FIELDS = ("minute", "hour", "day-of-month", "month", "day-of-week")


class Span(NamedTuple):
    """Instants in rising order: `base` plus each of `offsets`, of which there is at least one."""

    base: float
    offsets: Sequence[int]


class Cron:
    def __init__(self, expression: str, zone: ZoneInfo) -> None:
        """Raises `ValueError`, worded for whoever wrote the expression."""
        fields = _fields(expression)
        self._parsed = _parse(fields)
        self._days = " ".join(["0", "0", *fields[2:]])
        self._zone = zone
        hours, minutes = sorted(self._parsed.hours), sorted(self._parsed.minutes)
        self._keeps_pace = len(hours) == 24
        self._times = [hour * 3600 + minute * 60 for hour in hours for minute in minutes]

    def describe(self) -> str:
        return self._parsed.explain()

    def spans(self, after: float) -> Iterator[Span]:
        """Every instant later than `after`, each once."""
        today = datetime.combine(datetime.fromtimestamp(after, self._zone).date(), time())
        # From yesterday, whose last times a gap may have moved into today.
        for day in CronSim(self._days, today - _DAY - timedelta(seconds=1)):
            base, offsets = self._span_of(day)
            if later := offsets[bisect_right(offsets, after - base) :]:
                after = base + later[-1]
                yield Span(base, later)

    def _span_of(self, day: datetime) -> Span:
        zone = self._zone
        ends = (day, day.replace(fold=1), day + _DAY, (day + _DAY).replace(fold=1))
        if len({zone.utcoffset(end) for end in ends}) == 1:
            return Span(day.replace(tzinfo=zone).timestamp(), self._times)
        walls = [day + timedelta(seconds=seconds) for seconds in self._times]
        if self._keeps_pace:
            return Span(0, sorted(each for wall in walls for each in _passes(wall, zone)))
        return Span(0, sorted({first_instant(wall, zone) for wall in walls}))


def first_instant(wall: datetime, zone: ZoneInfo) -> int:
    """The first second at which the zone's clocks show this time or a later one."""
    if passes := _passes(wall, zone):
        return passes[0]
    late, early = _readings(wall, zone)

    def reached(instant: int) -> bool:
        return datetime.fromtimestamp(instant, zone).replace(tzinfo=None) >= wall

    return early + bisect_left(range(early, late), True, key=reached)


def _passes(wall: datetime, zone: ZoneInfo) -> list[int]:
    """When the zone's clocks show this time: once, twice or, in a gap, never."""
    first, second = _readings(wall, zone)
    return [] if first > second else sorted({first, second})


def _readings(wall: datetime, zone: ZoneInfo) -> tuple[int, int]:
    """By the offset before any change of the clocks, and by the offset after it."""
    before, after = (int(wall.replace(tzinfo=zone, fold=fold).timestamp()) for fold in (0, 1))
    return before, after


def _fields(expression: str) -> list[str]:
    text = expression.strip().lower()
    if text.startswith("@") and text not in _SHORTHANDS:
        raise ValueError(f"is not one of {', '.join(_SHORTHANDS)}")
    text = _FULL_NAME.sub(lambda name: name[0][:3], _SHORTHANDS.get(text, text))
    fields = _UP_TO_SUNDAY.sub("-7", text).split()
    if len(fields) != len(_FIELDS):
        raise ValueError(f"needs 5 fields ({', '.join(_FIELDS)}), and has {len(fields)}")
    return fields


def _parse(fields: list[str]) -> CronSim:
    # Each field alone first, to tell a mistake in one from two that exclude each other.
    for place, (name, field) in enumerate(zip(_FIELDS, fields, strict=True)):
        alone = ["*"] * place + [field] + ["*"] * (len(fields) - place - 1)
        try:
            CronSim(" ".join(alone), _SOME_DAY)
        except CronSimError:
            raise ValueError(f"has a bad {name} field: {field!r}") from None
    try:
        return CronSim(" ".join(fields), _SOME_DAY)
    except CronSimError:
        raise ValueError("never fires: none of its months has that day") from None
