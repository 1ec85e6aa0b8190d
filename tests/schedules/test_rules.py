"""Time rules, with no bridge."""

from datetime import datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from contract.errors import BridgeError
from contract.schedules import RuleParams
from orchestrator.schedules import rules
from tests.schedules import oracle
from tests.schedules.support import DAY, HOUR, seconds, stamp

NOW = seconds("2027-01-01T00:00:00Z")


def read(current=None, now=NOW, **fields):
    rule = rules.read_rule(msgspec.convert(fields, RuleParams), now, current)
    rules.first_time(rule, now)
    return rule


def times(after, count, **fields):
    return list(map(stamp, islice(rules.times_after(read(**fields), seconds(after)), count)))


def in_new_york(cron, after, count):
    return times(after, count, cron=cron, timezone="America/New_York")


def test_a_repeated_time_fires_once_on_its_first_pass():
    assert in_new_york("30 1 * * *", "2027-11-06T12:00:00Z", 2) == [
        "2027-11-07T05:30:00Z",
        "2027-11-08T06:30:00Z",
    ]


def test_asking_from_inside_the_second_pass_does_not_find_the_first():
    assert in_new_york("30 1 * * *", "2027-11-07T06:10:00Z", 1) == ["2027-11-08T06:30:00Z"]


def test_a_fixed_hour_fires_once_even_if_its_minutes_have_a_star():
    assert in_new_york("*/30 1 * * *", "2027-11-07T00:00:00Z", 3) == [
        "2027-11-07T05:00:00Z",
        "2027-11-07T05:30:00Z",
        "2027-11-08T06:00:00Z",
    ]


@pytest.mark.parametrize("cron", ["30 2 * * *", "*/10 2 * * *", "0 2,3 * * *"])
def test_times_in_a_gap_fire_once_at_its_end(cron):
    first, second = in_new_york(cron, "2027-03-14T00:00:00Z", 2)
    assert first == "2027-03-14T07:00:00Z"
    assert second.startswith("2027-03-15")


@pytest.mark.parametrize("day", ["2027-03-14", "2027-11-07"])
def test_a_rule_for_every_hour_keeps_its_pace(day):
    found = list(map(seconds, in_new_york("*/15 * * * *", f"{day}T00:00:00Z", 96)))
    assert found == [seconds(f"{day}T00:00:00Z") + 900 * step for step in range(1, 97)]


def test_a_gap_that_ends_at_midnight_does_not_double_the_next_days_first_time():
    found = times("2027-03-27T12:00:00Z", 2, cron="0 0,23 * * *", timezone="America/Nuuk")
    assert found == ["2027-03-28T01:00:00Z", "2027-03-29T00:00:00Z"]


@given(oracle.crons(), oracle.changes(), st.integers(-DAY, HOUR))
def test_cron_agrees_with_a_watch_on_the_wall_clock(cron, change, lead):
    zone, changed_at = change
    start, end = changed_at + lead, changed_at + DAY
    rule = rules.read_rule(RuleParams(cron=cron.text, timezone=zone), start)
    found = takewhile(lambda time: time <= end, rules.times_after(rule, start))
    assert list(found) == cron.times(zone, start, end)


@pytest.mark.parametrize(
    ("written", "plain"),
    [
        ("@daily", "0 0 * * *"),
        (" @Weekly ", "0 0 * * 0"),
        ("  0   9\t* *  Mon-FRI ", "0 9 * * 1-5"),
        ("0 9 1 January,sep *", "0 9 1 1,9 *"),
        ("0 9 * * wednesday,Saturday", "0 9 * * 3,6"),
        ("0 9 * * fri-sun", "0 9 * * 0,5,6"),
        ("0 9 * * sun-sun", "0 9 * * 7"),
    ],
)
def test_names_case_spaces_and_shorthands_work(written, plain):
    after = "2027-01-01T00:00:00Z"
    assert in_new_york(written, after, 10) == in_new_york(plain, after, 10)


def test_the_31st_passes_over_short_months_and_day_and_weekday_combine_with_or():
    def days(cron):
        return [time[5:10] for time in times(stamp(NOW), 3, cron=cron, timezone="UTC")]

    assert days("0 0 31 * *") == ["01-31", "03-31", "05-31"]
    assert days("0 0 L * *") == ["01-31", "02-28", "03-31"]
    assert days("0 0 5 * mon") == ["01-04", "01-05", "01-11"]


def test_an_interval_counts_from_its_anchor_whenever_it_is_asked():
    rule = {"everySeconds": 5400, "anchor": "2027-02-01T00:10:00Z"}
    assert times("2027-01-01T00:00:00Z", 1, **rule) == ["2027-02-01T00:10:00Z"]
    assert times("2027-02-01T00:10:00Z", 1, **rule) == ["2027-02-01T01:40:00Z"]
    assert times("2027-03-03T00:09:59.9Z", 1, **rule) == ["2027-03-03T00:10:00Z"]


def test_a_one_off_time_takes_its_zone_from_itself_or_from_timezone():
    def once(**fields):
        return times(stamp(NOW), 2, **fields)

    assert once(at="2027-06-01T09:00:00+02:00") == ["2027-06-01T07:00:00Z"]
    assert once(at="2027-06-01T09:00:00", timezone="asia/tokyo") == ["2027-06-01T00:00:00Z"]
    assert once(at="2027-03-14T02:30:00", timezone="America/New_York") == ["2027-03-14T07:00:00Z"]


def test_an_edit_keeps_what_it_does_not_name():
    cron, interval = read(cron="@daily", timezone="Asia/Tokyo"), read(everySeconds=60)
    assert read(cron, cron="@hourly").zone == "Asia/Tokyo"
    assert read(cron, timezone="UTC").cron == "@daily"
    assert read(interval, NOW + 7, everySeconds=60) == interval
    assert read(interval, NOW + 7, everySeconds=61).anchor == NOW + 7


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({}, "give one of"),
        ({"cron": "@daily", "everySeconds": 5}, "give one of"),
        ({"cron": "@daily"}, "`timezone` is required"),
        ({"cron": "", "timezone": "UTC"}, "has 0"),
        ({"cron": "* * * * * *", "timezone": "UTC"}, "has 6"),
        ({"cron": "61 * * * *", "timezone": "UTC"}, "bad minute field: '61'"),
        ({"cron": "0 0 * * funday", "timezone": "UTC"}, "bad day-of-week"),
        ({"cron": "@reboot", "timezone": "UTC"}, "not one of @hourly"),
        ({"cron": "0 0 30 2 *", "timezone": "UTC"}, "never fires"),
        ({"cron": "0 0 */31 2 mon#5", "timezone": "UTC"}, "never fires"),
        ({"cron": "@daily", "timezone": "Europe/Berln"}, "did you mean Europe/Berlin"),
        ({"cron": "@daily", "timezone": "new york"}, "did you mean America/New_York"),
        ({"cron": "@daily", "timezone": "../zoneinfo/UTC"}, "not an IANA"),
        ({"cron": "@daily", "timezone": "Europe"}, "not an IANA"),
        ({"cron": "@daily", "timezone": "UTC", "anchor": "2027-01-01T00:00:00Z"}, "only for"),
        ({"at": "2026-12-31T23:59:59Z"}, "in the past"),
        ({"at": "2028-01-01T00:00:00"}, "no time zone"),
        ({"at": "9999-12-31T23:59:59-12:00"}, "in the years"),
    ],
)
def test_a_bad_rule_is_refused_with_the_cause(fields, cause):
    with pytest.raises(BridgeError, match=cause):
        read(**fields)


_ATOMS = ["*", "1", "5", "0", "31", "L", "LW", "5L", "mon", "sun", "feb", "2#5", "٣", "²L", ""]
_FIELDS = st.just("*") | st.builds(
    str.join, st.sampled_from("-/,"), st.lists(st.sampled_from(_ATOMS), min_size=1, max_size=3)
)


@given(st.lists(_FIELDS, min_size=5, max_size=5).map(" ".join))
@example("0 0 * * 5L/2")
@example("0 0 * * 2#5/2")
@example("0 0 L/2 * *")
def test_any_expression_is_either_described_or_refused(cron):
    try:
        rule = read(cron=cron, timezone="Europe/Berlin")
    except BridgeError as refusal:
        assert refusal.data == {"param": "cron"}
    else:
        assert rules.describe(rule).endswith("(Europe/Berlin)")


def test_rules_are_put_in_words():
    weekdays = read(cron="30 9 * * mon-fri", timezone="Europe/Berlin")
    assert rules.describe(weekdays) == "At 09:30 on Monday through Friday (Europe/Berlin)"
    assert rules.describe(read(everySeconds=5400)).startswith("Every 90 minutes, counted from")
    once = read(at="2027-06-01T00:00:00Z", timezone="Asia/Tokyo")
    assert rules.describe(once) == "Once, at 2027-06-01 09:00:00 Asia/Tokyo"


def test_ten_years_of_minutes_are_one_stretch():
    rule = read(cron="* * * * *", timezone="Europe/Berlin")
    later = (datetime.fromtimestamp(NOW, ZoneInfo("UTC")) + timedelta(days=3650)).timestamp()
    plan = rules.plan(rule, NOW, later + 1, "skip", 60)
    assert plan == ((NOW, later - 60, 3650 * 1440), later, later + 60)
