"""Daylight saving, restarts and sleep, on a controlled clock."""

import asyncio
import sqlite3
from contextlib import closing

import pytest

from contract.errors import SetupError
from orchestrator.schedules import rules
from orchestrator.schedules.tasks import Tasks
from tests.schedules.support import (
    DAY,
    HOUR,
    create,
    held_until,
    prompts,
    seconds,
    set_clock,
    stamp,
)
from tests.support.rpc import eventually, statuses

NEW_YORK = {"timezone": "America/New_York"}
START = seconds("2027-06-01T00:10:00Z")
HOURLY = {"cron": "0 * * * *", "timezone": "UTC"}
ONE = seconds("2027-06-01T01:00:00Z")


async def test_autumn_fires_a_fixed_time_once_and_keeps_the_pace_of_a_frequent_one(socket, clock):
    start = seconds("2027-11-07T04:45:00Z")
    set_clock(clock, start + 5)
    daily = await create(socket, clock, cron="30 1 * * *", task={"sessionId": "a"}, **NEW_YORK)
    paced = await create(socket, clock, cron="*/15 * * * *", task={"sessionId": "b"}, **NEW_YORK)
    quarters = [start + 900 * step for step in range(1, 11)]
    for quarter in quarters:
        await daily.reach(quarter)
        await paced.reach(quarter)
        await paced.settled()
    assert [(e["plannedAt"], e["status"]) for e in await daily.settled()] == [
        ("2027-11-07T05:30:00Z", "completed")
    ]
    assert [(e["plannedAt"], e["status"]) for e in await paced.settled()] == [
        (stamp(quarter), "completed") for quarter in quarters
    ]


async def test_spring_fires_a_time_that_does_not_exist_at_three(socket, clock):
    set_clock(clock, seconds("2027-03-14T00:00:00Z"))
    daily = await create(socket, clock, cron="30 2 * * *", **NEW_YORK)
    assert (await daily.tick())["plannedAt"] == "2027-03-14T07:00:00Z"
    assert await daily.outcomes() == [("completed", None)]
    assert (await daily.call("get"))["nextRunAt"] == "2027-03-15T06:30:00Z"


@pytest.fixture
def crash(start_bridge, tmp_path):
    """Goes on in a new bridge, from just what the old one had committed: as `kill -9` leaves it."""

    async def after_crash(bridge, handle):
        root = tmp_path / "again"
        (root / "data").mkdir(parents=True)
        with (
            closing(sqlite3.connect(bridge.data_dir / "bridge.db")) as old,
            closing(sqlite3.connect(root / "data" / "bridge.db")) as new,
        ):
            old.backup(new)
        await bridge.stop()
        again = await start_bridge(root)
        handle.socket = await again.connect()
        return again

    return after_crash


@pytest.mark.sqlite
async def test_a_crash_after_recording_runs_the_turn_once(start_bridge, clock, crash, tmp_path):
    bridge = await start_bridge(runtime={"max_live": 1})
    socket = await bridge.connect()
    await socket.turn(held_until(tmp_path / "never"), wait=False)
    await eventually(lambda: prompts(bridge))
    job = await create(socket, clock)
    recorded = await job.tick()
    again = await crash(bridge, job)
    [entry] = await job.settled()
    assert (entry["status"], entry["turnId"]) == ("completed", recorded["turnId"])
    assert (prompts(bridge) + prompts(again)).count("hello") == 1


@pytest.mark.sqlite
async def test_a_crash_during_the_turn_interrupts_it_for_good(bridge, socket, clock, crash):
    job = await create(socket, clock, held_until(bridge.work / "never"))
    await job.tick()
    await eventually(lambda: prompts(bridge))
    again = await crash(bridge, job)
    [entry] = await job.settled()
    assert (entry["status"], entry["code"]) == ("interrupted", "INTERRUPTED")
    assert statuses(await job.socket.log(entry["sessionId"]))[-1] == "interrupted"
    assert prompts(again) == []


@pytest.mark.sqlite
async def test_a_crash_after_the_turn_repeats_nothing(bridge, socket, clock, crash):
    job = await create(socket, clock)
    await job.tick()
    before = await job.settled()
    again = await crash(bridge, job)
    await job.tick()
    assert (await job.settled())[:-1] == before
    assert prompts(again) == ["hello"]


async def test_a_clock_set_back_repeats_nothing_even_after_an_edit(bridge, socket, clock):
    set_clock(clock, START)
    job = await create(socket, clock, **HOURLY)
    await job.tick()
    await job.settled()
    set_clock(clock, START)
    await job.call("pause")
    assert (await job.call("resume"))["nextRunAt"] == stamp(ONE + HOUR)
    edited = await job.call("update", revision=1, cron="0,30 * * * *")
    assert edited["nextRunAt"] == stamp(ONE + HOUR / 2)
    await job.reach(ONE)
    await job.tick()
    assert [e["plannedAt"] for e in await job.settled()] == [stamp(ONE), stamp(ONE + HOUR / 2)]
    assert len(prompts(bridge)) == 2


async def test_a_second_bridge_on_the_same_data_does_not_start(bridge, start_bridge):
    with pytest.raises(SetupError, match="another bridge"):
        await start_bridge()


async def test_two_schedulers_on_one_store_fire_a_time_once(bridge, socket, clock):
    jobs = [await create(socket, clock, task={"provider": "demo"}, **HOURLY) for _ in range(3)]
    second = asyncio.create_task(bridge.core.schedules.fire_forever())
    await jobs[0].tick()
    for job in jobs:
        assert await job.outcomes() == [("completed", None)]
    second.cancel()
    await asyncio.wait([second])


async def test_three_days_asleep_are_one_entry_and_at_most_one_run(bridge, socket, clock):
    set_clock(clock, START)
    skipping = await create(socket, clock, "skipping", **HOURLY)
    making_up = await create(socket, clock, "making up", missed="latest", **HOURLY)
    # The wall clock moves, and the monotonic one does not.
    await skipping.reach(START + 3 * DAY)
    await making_up.reach(START + 3 * DAY)

    def brief(history):
        return [(e["status"], e["count"], e["plannedAt"], e["lastPlannedAt"]) for e in history]

    last = ONE + 71 * HOUR
    assert brief(await skipping.settled()) == [("missed", 72, stamp(ONE), stamp(last))]
    assert brief(await making_up.settled()) == [
        ("missed", 71, stamp(ONE), stamp(last - HOUR)),
        ("completed", 1, stamp(last), stamp(last)),
    ]
    assert prompts(bridge) == ["making up"]


async def test_a_short_outage_across_a_due_time_runs_it_once(bridge, socket, clock):
    set_clock(clock, ONE - 30)
    job = await create(socket, clock, **HOURLY)
    await bridge.stop()
    set_clock(clock, ONE + 10)
    await bridge.start()
    job.socket = await bridge.connect()
    assert [(e["plannedAt"], e["status"]) for e in await job.settled()] == [
        (stamp(ONE), "completed")
    ]


async def test_what_falls_due_while_the_bridge_shuts_down_is_left_for_the_next_start(
    bridge, socket, clock
):
    job = await create(socket, clock)
    at_once = asyncio.Event()
    at_once.set()
    await bridge.core.drain(at_once)
    set_clock(clock, seconds(job.created["nextRunAt"]))
    assert (await job.refusal("run")).code == "OVERLOADED"
    assert await job.history() == []
    await bridge.restart()
    job.socket = await bridge.connect()
    assert await job.outcomes() == [("completed", None)]


async def test_a_fault_in_one_schedule_does_not_stop_the_others(start_bridge, clock, monkeypatch):
    admit = Tasks.admit

    def breaking(self, tx, owner, job):
        admitted = admit(self, tx, owner, job)
        if job.task.task_prompt == "bad":
            raise RuntimeError("half-way")
        return admitted

    monkeypatch.setattr(Tasks, "admit", breaking)
    bridge = await start_bridge()
    socket = await bridge.connect()
    set_clock(clock, START)
    bad, good = [await create(socket, clock, prompt, **HOURLY) for prompt in ("bad", "good")]
    await good.tick()
    assert await bad.outcomes() == [("skipped", "INTERNAL")]
    assert await good.outcomes() == [("completed", None)]
    assert len((await socket.call("session.list"))["sessions"]) == 1


async def test_a_zone_that_the_machine_has_lost_pauses_its_schedule(socket, clock, monkeypatch):
    job = await create(socket, clock, cron="@hourly", timezone="Asia/Tokyo")
    real = rules.ZoneInfo
    monkeypatch.setattr(rules, "ZoneInfo", lambda name: real(name.replace("Tokyo", "Gone")))
    rules._zone.cache_clear()
    rules._cron.cache_clear()
    assert "no longer known" in (await job.tick())["reason"]
    assert (await job.call("get"))["status"] == "paused"
    await job.call("update", revision=1, timezone="UTC")
    assert (await job.call("resume"))["status"] == "active"
