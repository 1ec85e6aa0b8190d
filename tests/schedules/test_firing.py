"""What happens when a time comes: sessions, overlap, rights and approvals."""

import pytest

from contract.policy import ApprovalTimeouts, KindTimeout
from contract.schedules import Patience, Unattended
from orchestrator.schedules import scheduler
from orchestrator.schedules.tasks import timeouts_for
from tests.schedules.support import HOUR, create, held_until, prompts, stamp, stored
from tests.support.rpc import eventually, text_of
from tests.support.scripted_agent import script

ASKS = script("say('got ' + ask())")


async def test_each_occurrence_is_a_turn_in_a_new_session(bridge, socket, clock):
    await socket.turn("mine")
    await socket.call("session.subscribe", sessionId="s")
    job = await create(socket, clock)
    for _ in range(2):
        await job.tick()
        history = await job.settled()
    assert [entry["status"] for entry in history] == ["completed"] * 2
    assert len({entry["sessionId"] for entry in history}) == 2
    log = await socket.log(history[0]["sessionId"])
    assert text_of(log) == "echo: hello"
    assert {(e["source"], e["turnId"]) for e in log} == {("schedule", history[0]["turnId"])}
    assert {event["sessionId"] for event in socket.events} == {"s"}


async def test_a_burst_that_takes_several_transactions_runs_each_once(
    start_bridge, clock, monkeypatch
):
    monkeypatch.setattr(scheduler, "BATCH", 3)
    socket = await (await start_bridge()).connect()
    rule = {"at": stamp(clock.now() + 100), "task": {"provider": "demo"}}
    jobs = [await create(socket, clock, **rule) for _ in range(10)]
    await jobs[0].tick()
    assert [await job.outcomes() for job in jobs] == [[("completed", None)]] * 10


async def test_a_one_off_runs_once_and_is_finished(socket, clock):
    job = await create(socket, clock, at=stamp(clock.now() + 100.5))
    assert (await job.tick())["plannedAt"] == job.created["at"]
    assert await job.outcomes() == [("completed", None)]
    found = await job.call("get")
    assert (found["status"], found["nextRunAt"]) == ("finished", None)
    assert found["lastOccurrence"]["status"] == "completed"


async def test_a_failed_turn_is_explained_after_its_session_and_schedule_are_gone(socket, clock):
    job = await create(socket, clock, script("raise RpcError(-32603, 'out of luck')"))
    await job.tick()
    [entry] = await job.settled()
    assert entry["status"] == "failed"
    assert "out of luck" in entry["reason"]
    await socket.call("session.delete", sessionId=entry["sessionId"])
    await job.call("delete")
    assert await job.history() == [entry]


async def test_overlap_is_skipped_while_the_turn_waits_for_approval(socket, clock):
    job = await create(socket, clock, ASKS, everySeconds=600)
    await job.tick()
    await socket.pending_approval()
    await job.tick()
    await socket.decide("allow")
    assert await job.outcomes() == [("completed", None), ("skipped", "OVERLAP")]


async def test_merge_keeps_the_newest_and_runs_it_as_it_was_planned(bridge, socket, clock):
    first = held_until(bridge.work / "go")
    job = await create(socket, clock, first, everySeconds=600, overlap="merge")
    for _ in range(3):
        newest = await job.tick()
    assert newest["status"] == "waiting"
    await job.call("update", revision=1, task={"taskPrompt": "edited", "provider": "scripted"})
    (bridge.work / "go").touch()
    assert await job.outcomes() == [("completed", None), ("skipped", "MERGED"), ("completed", None)]
    assert (await job.tick())["revision"] == 2
    await job.settled()
    assert prompts(bridge) == [first, first, "edited"]


async def test_a_named_session_that_a_person_is_using_counts_as_busy(bridge, socket, clock):
    await socket.turn(held_until(bridge.work / "go"), wait=False)
    shared = {"task": {"sessionId": "s"}, "at": stamp(clock.now() + 100)}
    skipping = await create(socket, clock, "skipping", **shared)
    merging = await create(socket, clock, "merging", overlap="merge", **shared)
    assert (await merging.tick())["status"] == "waiting"
    assert await skipping.outcomes() == [("skipped", "OVERLAP")]
    (bridge.work / "go").touch()
    [entry] = await merging.settled()
    assert (entry["status"], entry["sessionId"]) == ("completed", "s")
    assert prompts(bridge)[1:] == ["merging"]


async def test_a_waiting_occurrence_survives_a_restart(bridge, socket, clock):
    job = await create(socket, clock, held_until(bridge.work / "go"), overlap="merge")
    await job.call("run")
    await eventually(lambda: prompts(bridge))
    await job.call("run")
    await bridge.stop()
    (bridge.work / "go").touch()
    await bridge.start()
    job.socket = await bridge.connect()
    assert await job.outcomes() == [("interrupted", "INTERRUPTED"), ("completed", None)]


async def test_a_waiting_occurrence_does_not_stand_in_for_newer_missed_ones(bridge, socket, clock):
    prompt = held_until(bridge.work / "never")
    job = await create(socket, clock, prompt, everySeconds=86400, overlap="merge", missed="skip")
    await job.call("run")
    await eventually(lambda: prompts(bridge))
    await job.call("run")
    await bridge.stop()
    clock.advance(86400 * 1.5)
    await bridge.start()
    job.socket = await bridge.connect()
    assert (await job.outcomes())[1] == ("skipped", "MERGED")
    assert prompts(bridge) == [prompt]


@pytest.mark.parametrize(("verb", "code"), [("pause", "PAUSED"), ("delete", "DELETED")])
async def test_pause_and_delete_spare_the_running_turn_only(bridge, socket, clock, verb, code):
    prompt = held_until(bridge.work / "go")
    job = await create(socket, clock, prompt, everySeconds=600, overlap="merge")
    await job.tick()
    await job.tick()
    await job.call(verb)
    clock.advance(1200)
    (bridge.work / "go").touch()
    assert await job.outcomes() == [("completed", None), ("skipped", code)]


async def test_deleting_the_session_cancels_the_occurrence(bridge, socket, clock):
    job = await create(socket, clock, held_until(bridge.work / "never"))
    await socket.call("session.delete", sessionId=(await job.tick())["sessionId"])
    assert await job.outcomes() == [("cancelled", "CANCELLED")]


@pytest.mark.sqlite
async def test_it_runs_with_the_rights_that_its_owner_has_when_it_fires(
    start_bridge, clock, tmp_path
):
    shop = tmp_path / "shop"
    shop.mkdir()
    bridge = await start_bridge(workspaces={"shop": {"path": shop, "users": ["alice"]}})
    token = await bridge.add_user("alice")
    task = {"workingDirectory": str(shop), "permission": "full"}
    job = await create(await bridge.connect(token), clock, task=task)

    await bridge.post("user.update", name="alice", maxPermission="ask")
    job.socket = await bridge.connect(token)
    assert "maxPermission" in (await job.tick())["reason"]

    await bridge.post("user.update", name="alice", maxPermission="full")
    await bridge.post("user.disable", name="alice")
    clock.advance(HOUR)
    await eventually(lambda: len(stored(bridge, "SELECT * FROM occurrences")) == 2)
    await bridge.post("user.update", name="alice", disabled=False)
    job.socket = await bridge.connect(token)
    assert "disabled" in (await job.history())[-1]["reason"]

    bridge.configure(workspaces={"shop": {"path": shop}})
    await bridge.restart()
    job.socket = await bridge.connect(token)
    await job.tick()
    assert await job.outcomes() == [
        ("skipped", "FORBIDDEN"),
        ("skipped", "FORBIDDEN"),
        ("skipped", "WORKSPACE_NOT_FOUND"),
    ]
    assert prompts(bridge) == []


async def test_by_default_an_approval_waits_and_its_expiry_fails_the_occurrence(socket, clock):
    job = await create(socket, clock, ASKS, everySeconds=10 * HOUR)
    await job.tick()
    await socket.pending_approval()
    clock.advance(HOUR)
    assert await job.outcomes() == [("failed", "APPROVAL_EXPIRED")]


@pytest.mark.parametrize(("then", "turn"), [("deny", "completed"), ("cancel", "cancelled")])
async def test_with_no_wait_the_action_is_refused_at_once(socket, clock, then, turn):
    job = await create(socket, clock, ASKS, approvals={"timeout": 0, "onTimeout": then})
    entry = await job.tick()
    assert await job.outcomes() == [("failed", "APPROVAL_EXPIRED")]
    ended = await socket.call("session.wait", sessionId=entry["sessionId"])
    assert ended["status"] == turn
    assert "o2" not in ended["output"]


async def test_a_plan_can_wait_where_a_tool_does_not(socket, clock):
    prompt = script("say(ask() + ask('Plan', kind='switch_mode', toolCallId='t2', rawInput={}))")
    job = await create(socket, clock, prompt, approvals={"timeout": 0, "plan": {"timeout": 500}})
    entry = await job.tick()
    assert (await socket.decide("allow"))["kind"] == "plan"
    assert (await socket.call("session.wait", sessionId=entry["sessionId"]))["output"] == "o3o2"


async def test_a_persons_denial_is_noted_and_is_no_failure(socket, clock):
    job = await create(socket, clock, ASKS)
    await job.tick()
    await socket.decide("deny")
    [entry] = await job.settled()
    assert (entry["status"], entry["reason"]) == ("completed", "approvals denied: 1")


def test_what_a_schedule_says_of_approvals_beats_the_server_and_the_rest_is_inherited():
    server = ApprovalTimeouts(100, "cancel", plan=KindTimeout(200, "deny"))
    assert timeouts_for(Unattended(), server) is None
    assert timeouts_for(Unattended(timeout=0), server) == ApprovalTimeouts(
        0, "cancel", plan=KindTimeout(0, "deny"), question=KindTimeout(0)
    )
    assert timeouts_for(Unattended(question=Patience(5)), server) == ApprovalTimeouts(
        100, "cancel", plan=KindTimeout(200, "deny"), question=KindTimeout(5)
    )
