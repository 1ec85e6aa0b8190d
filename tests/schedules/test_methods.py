"""The `schedule.*` methods."""

import asyncio

import pytest

from tests.schedules.support import DAY, HOUR, create, prompts, seconds, set_clock, stamp, stored
from tests.support.rpc import eventually

START = seconds("2027-06-01T00:10:00Z")


async def test_preview_gives_the_times_and_the_rule_in_words(socket):
    found = await socket.call(
        "schedule.preview", cron="@daily", timezone="Asia/Tokyo", after=stamp(START), count=2
    )
    assert found == {
        "times": ["2027-06-01T15:00:00Z", "2027-06-02T15:00:00Z"],
        "description": "At 00:00 every day (Asia/Tokyo)",
    }
    found = await socket.call("schedule.preview", everySeconds=60, after=stamp(START))
    assert found["times"] == [stamp(START + 60 * step) for step in range(1, 6)]
    error = await socket.refusal("schedule.preview", cron="@daily")
    assert (error.number, error.data["param"]) == (-32602, "timezone")


async def test_a_task_is_checked_when_it_is_created_or_edited(bridge, clock):
    socket = await bridge.connect(await bridge.add_user("ci", "runner"))
    job = await create(socket, clock)
    for task, code, words in [
        ({"taskPrompt": " "}, "INVALID_PARAMS", "blank"),
        ({"promt": "x"}, "INVALID_PARAMS", "task.promt"),
        ({"provider": "codx"}, "INVALID_PARAMS", "scripted"),
        ({"idempotencyKey": "k"}, "INVALID_PARAMS", "same turn"),
        ({"ifBusy": "interrupt"}, "INVALID_PARAMS", "overlap"),
        ({"permission": "full"}, "FORBIDDEN", "maxPermission"),
        ({"workingDirectory": str(bridge.work)}, "WORKSPACE_NOT_FOUND", "workspace"),
        ({"timeoutSeconds": 10**6}, "LIMIT_EXCEEDED", "timeoutSeconds"),
        ({"taskPrompt": "x" * 300_000}, "LIMIT_EXCEEDED", "`task`"),
    ]:
        task = {"taskPrompt": "hello"} | task
        for error in (
            await socket.refusal("schedule.create", name="n", everySeconds=60, task=task),
            await job.refusal("update", revision=1, task=task),
        ):
            assert (error.code, words in error.message) == (code, True), error.message
    assert (await socket.call("schedule.list"))["schedules"] == [job.created]


async def test_of_two_edits_at_one_revision_one_wins(socket, clock):
    job = await create(socket, clock)
    edits = [job.call("update", revision=1, name=name) for name in ("a", "b")]
    results = await asyncio.gather(*edits, return_exceptions=True)
    [lost] = [each for each in results if isinstance(each, Exception)]
    [won] = [each for each in results if each is not lost]
    assert (lost.code, lost.data["revision"]) == ("CONFLICT", 2)
    assert won == job.created | {"name": won["name"], "revision": 2} == await job.call("get")


async def test_an_edit_first_deals_with_a_time_that_has_already_come(bridge, socket, clock):
    job = await create(socket, clock)
    clock.jump(HOUR)
    task = {"taskPrompt": "edited", "provider": "scripted"}
    await job.call("update", revision=1, everySeconds=DAY, task=task)
    [entry] = await job.settled()
    assert (entry["plannedAt"], entry["revision"]) == (job.created["nextRunAt"], 1)
    assert prompts(bridge) == ["hello"]


async def test_a_finished_schedule_is_revived_by_a_new_time(socket, clock):
    job = await create(socket, clock, at=stamp(clock.now() + 100))
    await job.reach(clock.now() + DAY)
    assert (await job.call("update", revision=1, name="renamed"))["status"] == "finished"
    assert "past" in (await job.refusal("update", revision=2, at=stamp(clock.now() - 1))).message
    assert (await job.call("update", revision=2, at=stamp(clock.now() + 100)))["status"] == "active"
    await job.tick()
    assert await job.outcomes() == [("missed", "MISSED"), ("completed", None)]


async def test_a_pause_plans_nothing_and_an_interval_keeps_its_anchor(socket, clock):
    job = await create(socket, clock, missed="latest")
    once = await create(socket, clock, at=stamp(clock.now() + HOUR))
    for each in (job, job, once):
        paused = await each.call("pause")
        assert (paused["status"], paused["nextRunAt"]) == ("paused", None)
    clock.advance(5.5 * HOUR)
    resumed = await job.call("resume")
    assert seconds(resumed["nextRunAt"]) == seconds(job.created["anchor"]) + 6 * HOUR
    assert await job.history() == []
    assert (await once.call("resume"))["status"] == "finished"
    assert await once.outcomes() == [("skipped", "PAUSED")]


async def test_run_now_happens_once_for_a_key_and_moves_no_planned_time(bridge, socket, clock):
    job = await create(socket, clock)
    first, second = await asyncio.gather(*(job.call("run", idempotencyKey="k") for _ in range(2)))
    assert (first["manual"], first["turnId"]) == (True, second["turnId"])
    [entry] = await job.settled()
    await bridge.restart()
    job.socket = await bridge.connect()
    assert await job.call("run", idempotencyKey="k") == entry
    assert (await job.call("get"))["nextRunAt"] == job.created["nextRunAt"]
    await job.call("pause")
    await job.call("run")
    await job.settled()
    assert prompts(bridge) == ["hello"] * 2


async def test_nobody_else_sees_or_changes_a_schedule(bridge, clock):
    job = await create(await bridge.connect(await bridge.add_user("alice")), clock)
    own, job.socket = job.socket, await bridge.connect()
    assert (await job.socket.call("schedule.list"))["schedules"] == []
    for verb in ("get", "pause", "resume", "delete", "run", "history"):
        assert (await job.refusal(verb)).code == "NOT_FOUND"
    assert (await job.refusal("update", revision=1, name="mine")).code == "NOT_FOUND"
    assert (await own.call("schedule.list"))["schedules"] == [job.created]


async def test_lists_come_in_pages_and_a_user_has_a_limit(start_bridge, clock):
    socket = await (await start_bridge(schedules={"per_user": 3})).connect()
    jobs = [await create(socket, clock, name=name) for name in "abc"]

    async def names(**filters):
        page = await socket.call("schedule.list", **filters)
        return "".join(each["name"] for each in page["schedules"]), page["cursor"]

    first, cursor = await names(limit=2)
    assert (first, await names(cursor=cursor)) == ("ab", ("c", None))
    extra = {"name": "d", "everySeconds": 60, "task": {"taskPrompt": "x"}}
    assert (await socket.refusal("schedule.create", **extra)).code == "LIMIT_EXCEEDED"
    assert [(await jobs[0].call("delete"))["deleted"] for _ in range(2)] == [True, False]
    assert (await jobs[0].refusal("run")).code == "NOT_FOUND"
    await socket.call("schedule.create", **extra)
    assert [await names(), await names(status="deleted"), await names(name="c")] == [
        ("bcd", None),
        ("a", None),
        ("c", None),
    ]


@pytest.mark.sqlite
async def test_history_is_bounded_but_keeps_a_fresh_idempotency_key(start_bridge, clock):
    bridge = await start_bridge(schedules={"history": 2, "keep_deleted": DAY})
    set_clock(clock, START)
    job = await create(await bridge.connect(), clock, cron="@hourly", timezone="UTC")
    await job.call("run", idempotencyKey="k")
    await job.settled()
    for _ in range(4):
        await job.call("run")
        await job.settled()
    assert [entry["number"] for entry in await job.history()] == [1, 4, 5]
    cursor = (await job.call("history", limit=1))["cursor"]
    assert [e["number"] for e in (await job.call("history", cursor=cursor))["occurrences"]] == [
        4,
        1,
    ]
    await job.reach(START + 2 * DAY)
    # The key is stale by now, and the missed times do not push a run out.
    assert [entry["number"] for entry in await job.history()] == [4, 5, 6]

    await job.call("delete")
    assert stored(bridge, "SELECT job FROM schedules") == [(None,)]
    clock.advance(2 * DAY)
    await bridge.restart()
    await eventually(lambda: not stored(bridge, "SELECT * FROM occurrences"))


async def test_a_preview_stops_at_the_end_of_the_calendar(socket):
    rule = {"cron": "0 0 29 2 *", "timezone": "UTC", "after": "8990-01-01T00:00:00Z"}
    preview = await socket.call("schedule.preview", count=1000, **rule)
    assert len(preview["times"]) == 2
