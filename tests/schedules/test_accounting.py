"""Whatever the rule, the zone, the outages and the clock: each time is accounted for once."""

import tempfile
from pathlib import Path

import pytest
import uvloop
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from contract.schedules import RuleParams
from orchestrator.schedules import rules
from tests.schedules import oracle
from tests.schedules.support import DAY, HOUR, create, seconds, set_clock
from tests.support.clock import ManualClock
from tests.support.harness import LocalBridge
from tests.support.rpc import eventually

GRACE = 60
RULES = oracle.crons() | st.sampled_from([7, 900, 1000, HOUR, DAY])
MISSED = st.sampled_from(["skip", "latest"])
# How far the clock moves, and how long after a quarter of an hour it lands.
MOVES = st.tuples(
    st.sampled_from([-DAY, -HOUR, -900, 0, 900, 900, 900, HOUR, 5 * HOUR, DAY]),
    st.sampled_from([0, 20, 400]),
)


def params_of(rule, zone):
    return (
        {"everySeconds": rule} if isinstance(rule, int) else {"cron": rule.text, "timezone": zone}
    )


def planned(rule, zone, created, until):
    if isinstance(rule, int):
        return list(range(int(created) + rule, int(until) + 1, rule))
    return rule.times(zone, created, until)


def moved(now, move):
    distance, lateness = move
    return now // 900 * 900 + distance + lateness


def unfold(entries, times):
    """The times that history's (first, last, count) entries stand for."""
    found = []
    for first, last, count in entries:
        within = [time for time in times if first <= time <= last]
        assert (within[0], within[-1], len(within)) == (first, last, count)
        found += within
    return found


@given(RULES, oracle.changes(), MISSED, st.lists(MOVES, min_size=1, max_size=12))
def test_plans_cover_each_time_once_and_run_only_what_the_policy_allows(
    rule, change, missed, moves
):
    zone, changed_at = change
    created = now = furthest = changed_at - HOUR
    given = {"every_seconds": rule} if isinstance(rule, int) else {"cron": rule.text}
    stored = rules.read_rule(RuleParams(timezone=zone, **given), created)
    due, entries = rules.next_time(stored, created), []
    for move in moves:
        now = moved(now, move)
        furthest = max(furthest, now)
        if due <= now:
            plan = rules.plan(stored, due, now, missed, GRACE)
            newest = planned(rule, zone, created, now)[-1]
            assert plan.run == (newest if missed == "latest" or now - newest <= GRACE else None)
            entries += filter(None, [plan.missed, plan.run and (plan.run, plan.run, 1)])
            due = plan.next
    times = planned(rule, zone, created, furthest)
    assert unfold(entries, times) == times


# Long, because it starts many bridges. Shrinking would start hundreds more.
@pytest.mark.real
@settings(max_examples=settings().max_examples // 5, phases=[Phase.generate])
@given(
    st.lists(st.tuples(RULES, MISSED, st.sampled_from(["skip", "merge"])), min_size=4, max_size=6),
    oracle.changes(),
    st.lists(st.tuples(MOVES, st.sampled_from(["up"] * 4 + ["down"])), min_size=6, max_size=10),
)
def test_a_bridge_records_each_time_once_and_admits_at_most_one_turn_for_it(specs, change, steps):
    with tempfile.TemporaryDirectory() as root:
        uvloop.run(live_through(Path(root), specs, change, steps))


async def live_through(root, specs, change, steps):
    (zone, changed_at), clock = change, ManualClock()
    now = changed_at - HOUR + 300
    set_clock(clock, now)
    # With no agent a turn is admitted like any other, and ends without starting a process.
    async with LocalBridge(root, {"providers": {"scripted": None}}, clock) as bridge:
        socket = await bridge.connect()
        handles = []
        for rule, missed, overlap in specs:
            params = params_of(rule, zone) | {"missed": missed, "overlap": overlap}
            handles.append(await create(socket, clock, task={"provider": None}, **params))
        for move, state in steps:
            now = moved(now, move)
            if state == "down":
                await bridge.stop()
                set_clock(clock, now)
                await bridge.start()
                socket = await bridge.connect()
            for handle in handles:
                handle.socket = socket
                await handle.reach(now)

        sessions = []
        for (rule, _, _), handle in zip(specs, handles, strict=True):
            # A clock that is far behind leaves the schedule still while it is checked.
            set_clock(clock, changed_at - 30 * DAY)
            await eventually(lambda handle=handle: nothing_waits(handle))
            upcoming = seconds((await handle.call("get"))["nextRunAt"])
            history = await handle.history()
            anchor = handle.created["anchor"] or handle.created["createdAt"]
            times = planned(rule, zone, seconds(anchor), upcoming - 1)
            entries = [
                (seconds(each["plannedAt"]), seconds(each["lastPlannedAt"]), each["count"])
                for each in history
            ]
            assert unfold(entries, times) == times
            assert all(each["count"] == 1 for each in history if each["turnId"])
            sessions += [each["sessionId"] for each in history if each["turnId"]]
        listed = (await socket.call("session.list", limit=1000))["sessions"]
        assert sorted(each["sessionId"] for each in listed) == sorted(sessions)


async def nothing_waits(handle):
    return all(each["status"] != "waiting" for each in await handle.history())
