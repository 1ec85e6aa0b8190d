"""Time rules: reading one, finding its times, and deciding which of those that are past to run."""

import difflib
from bisect import bisect_right
from collections.abc import Iterator
from datetime import UTC, datetime
from functools import cache, lru_cache
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from msgspec.structs import replace

from contract.errors import BridgeError, Code
from contract.schedules import Missed, RuleParams
from contract.wire import moment
from orchestrator.schedules.cron import Cron, Span, first_instant
from orchestrator.store.schedules import Rule

PARSED_RULES = 1024
# Well inside what `datetime` can hold, in any zone.
YEARS = range(1970, 9000)
_END = int(datetime(YEARS.stop, 1, 1, tzinfo=UTC).timestamp())
_UNITS = (("day", 86400), ("hour", 3600), ("minute", 60), ("second", 1))


class Stretch(NamedTuple):
    """Planned times that follow one another."""

    first: float
    last: float
    length: int


class Plan(NamedTuple):
    missed: Stretch | None
    run: float | None
    next: float | None


def times_after(rule: Rule, after: float) -> Iterator[float]:
    return (span.base + offset for span in _spans(rule, after) for offset in span.offsets)


def next_time(rule: Rule, after: float) -> float | None:
    return next(times_after(rule, after), None)


def plan(rule: Rule, due: float, now: float, policy: Missed, grace: float) -> Plan:
    """Account for `due` and each later time up to `now`. Only the newest of them can run."""
    count, previous, newest, upcoming = 1, due, due, None
    for base, offsets in _spans(rule, due):
        past = bisect_right(offsets, now - base)
        count += past
        for offset in offsets[max(past - 2, 0) : past]:
            previous, newest = newest, base + offset
        if past < len(offsets):
            upcoming = base + offsets[past]
            break
    if policy == "skip" and now - newest > grace:
        return Plan(Stretch(due, newest, count), None, upcoming)
    return Plan(Stretch(due, previous, count - 1) if count > 1 else None, newest, upcoming)


def describe(rule: Rule) -> str:
    if rule.cron is not None:
        return f"{_cron(rule.cron, rule.zone).describe()} ({rule.zone})"
    if rule.every is not None:
        unit, size = next(each for each in _UNITS if rule.every % each[1] == 0)
        interval = unit if rule.every == size else f"{rule.every // size} {unit}s"
        return f"Every {interval}, counted from {_spelt(rule.anchor, rule.zone)}"
    return f"Once, at {_spelt(rule.at or 0, rule.zone)}"


def read_rule(params: RuleParams, now: float, current: Rule | None = None) -> Rule:
    """The rule that the params give, with whatever they leave out taken from `current`."""
    kinds = sum(each is not None for each in (params.cron, params.every_seconds, params.at))
    if kinds > 1 or (kinds == 0 and current is None):
        raise BridgeError(Code.INVALID_PARAMS, "give one of `cron`, `everySeconds` and `at`")
    rule = current or Rule()
    zone = _zone_name(params.timezone) if params.timezone else rule.zone
    if params.cron is not None:
        rule = Rule(cron=" ".join(params.cron.split()))
    elif params.at is not None:
        rule = Rule(at=instant_of("at", params.at, zone))
    elif params.every_seconds not in (None, rule.every):
        rule = Rule(every=params.every_seconds, anchor=int(now))
    if params.anchor is not None:
        if rule.every is None:
            raise _invalid("anchor", "is only for `everySeconds`")
        rule = replace(rule, anchor=int(instant_of("anchor", params.anchor, zone)))
    return replace(rule, zone=zone)


def first_time(rule: Rule, after: float) -> float:
    """Refuses a rule that is wrong, or that has no time to come."""
    if (first := next_time(rule, after)) is not None:
        return first
    if rule.at is not None:
        raise _invalid("at", f"is in the past: it must be after {_spelt(after, rule.zone)}")
    raise _invalid("cron" if rule.cron else "everySeconds", "never fires: no date matches it")


def instant_of(param: str, value: datetime, zone: str | None) -> float:
    if value.year not in YEARS:
        raise _invalid(param, f"must be in the years {YEARS[0]} to {YEARS[-1]}")
    if value.tzinfo is not None:
        return value.timestamp()
    if zone is None:
        raise _invalid(param, "has no time zone: end it with Z or an offset, or give `timezone`")
    return first_instant(value.replace(microsecond=0), _zone(zone))


def _spans(rule: Rule, after: float) -> Iterator[Span]:
    if rule.cron is not None:
        spans = _cron(rule.cron, rule.zone).spans(after)
        yield from takewhile(lambda span: span.base < _END, spans)
    elif rule.every is not None:
        steps = max((int(after) - rule.anchor) // rule.every + 1, 0)
        if times := range(rule.anchor + steps * rule.every, _END, rule.every):
            yield Span(0, times)
    elif rule.at is not None and rule.at > after:
        yield Span(rule.at, [0])


@lru_cache(PARSED_RULES)
def _cron(expression: str, zone: str | None) -> Cron:
    if zone is None:
        raise _invalid("timezone", "is required with `cron`, such as Europe/Berlin or UTC")
    try:
        return Cron(expression, _zone(zone))
    except ValueError as error:
        raise _invalid("cron", str(error)) from None


@cache
def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except KeyError:
        raise _invalid("timezone", f"{name!r} is no longer known on this machine") from None


@cache
def _zone_names() -> dict[str, str]:
    # Some systems list their own setting among the zones.
    return {name.lower(): name for name in available_timezones() - {"localtime", "Factory"}}


def _zone_name(asked: str) -> str:
    names, wanted = _zone_names(), asked.strip().lower()
    if wanted in names:
        return names[wanted]
    cities = [name for name in names if name.endswith(f"/{wanted.replace(' ', '_')}")]
    close = cities or difflib.get_close_matches(wanted, names, 1, 0.8)
    hint = f"did you mean {names[close[0]]}?" if close else "use one such as Europe/Berlin or UTC"
    raise _invalid("timezone", f"{asked!r} is not an IANA time zone: {hint}")


def _spelt(instant: float, zone: str | None) -> str:
    local = moment(instant).astimezone(_zone(zone or "UTC"))
    return f"{local:%Y-%m-%d %H:%M:%S} {zone or 'UTC'}"


def _invalid(param: str, problem: str) -> BridgeError:
    return BridgeError(Code.INVALID_PARAMS, f"`{param}` {problem}", param=param)
