"""Nodes that die, freeze and drain, and a database that goes away."""

import asyncio
import random
import signal
import time
from collections import Counter
from datetime import UTC, datetime, timedelta

import psutil
import pytest

from tests.cluster.conftest import LEASE
from tests.support.harness import scripted
from tests.support.rpc import RpcError, eventually, statuses, text_of
from tests.support.scripted_agent import script

pytestmark = [pytest.mark.real, pytest.mark.timeout(300)]

CHATTER = script("say(f'{os.getpid()} ')\nwhile not cancelled.wait(0.02): say('.')")
FORGETFUL = "del HANDLERS['session/load']"


async def test_when_a_node_dies_its_turn_is_interrupted_and_its_queue_moves(cluster):
    config = {"runtime": {"lease": None}, "providers": {"scripted": scripted(FORGETFUL)}}
    owner, *others = await cluster.start("a", "b", "c", **config)
    socket, watcher = await owner.connect(), await others[0].connect()
    here = {"workingDirectory": str(cluster.shared)}
    await socket.turn("remember this", **here)
    cut = await socket.turn(script("say(ask())"), wait=False)
    approval = await watcher.pending_approval()
    queued = await watcher.turn(script("say(state['prompt'])"), wait=False)
    await owner.kill()
    died = datetime.now(UTC)

    ended = await watcher.call("session.wait", sessionId="s", turnId=cut["turnId"])
    assert ended["status"] == "interrupted"
    # The promise is made for the default lease, so this is its value and no guess at speed.
    assert datetime.fromisoformat(ended["endedAt"]) - died < timedelta(seconds=15)
    closed = await watcher.call("approval.get", approvalId=approval["approvalId"])
    assert closed["status"] == "cancelled"
    moved = await watcher.call("session.wait", sessionId="s", turnId=queued["turnId"])
    assert moved["success"] and "remember this" in moved["output"]
    assert "context_rebuilt" in statuses(await watcher.log())


async def test_if_no_node_has_the_directory_the_caller_is_told(cluster):
    owner, other = await cluster.start("a", "b")
    scratch = (await (await owner.connect()).turn("hi"))["workingDirectory"]
    await owner.stop()
    owner.data_dir.rename(owner.root / "gone")
    turn = await (await other.connect()).turn("again")
    assert turn["code"] == "WORKSPACE_NOT_FOUND" and scratch in turn["error"]


async def test_a_node_frozen_past_its_lease_writes_nothing_more_and_stops_its_agents(cluster):
    owner, *others = await cluster.start("a", "b", "c")
    socket, watcher = await owner.connect(), await others[0].connect()
    cut = await socket.turn(CHATTER, wait=False, workingDirectory=str(cluster.shared))
    await watcher.call("session.subscribe", sessionId="s", after=0)
    agent = int((await watcher.event(type="delta"))["delta"].split()[0])
    owner.process.send_signal(signal.SIGSTOP)
    try:
        assert (await watcher.call("session.wait", sessionId="s"))["status"] == "interrupted"
        assert (await watcher.turn("moved"))["output"] == "echo: moved"
        before = await watcher.log()
    finally:
        owner.process.send_signal(signal.SIGCONT)
    await eventually(lambda: not psutil.pid_exists(agent))
    await eventually(lambda: "lease renewed" in owner.stderr())
    assert await watcher.log() == await socket.log() == before == watcher.events
    assert [e for e in before if e["turnId"] == cut["turnId"]][-1]["event"] == "interrupted"
    assert (await socket.turn("back", "fresh"))["success"]


async def test_a_draining_node_hands_over_without_loss(cluster):
    owner, other = await cluster.start("a", "b", runtime={"shutdown_grace": 60})
    socket, watcher = await owner.connect(), await other.connect()
    finishing = script("say('a'); wait_for('go'); say('b')")
    await socket.turn(finishing, wait=False, workingDirectory=str(cluster.shared))
    await watcher.session_with(waitingOn="agent")
    queued = watcher.begin_turn("next")
    await watcher.session_with(queued=1)
    owner.process.terminate()

    async def draining():
        return any(node["draining"] for node in (await watcher.call("system.status"))["nodes"])

    await eventually(draining)
    (cluster.shared / "go").touch()
    assert (await queued)["success"] and await owner.process.wait() == 0
    assert text_of(await watcher.log()) == "abecho: next"
    assert len(other.received("session/load")) == 1


async def test_a_short_outage_loses_nothing_and_a_long_one_interrupts(fragile_cluster):
    cluster = fragile_cluster
    nodes = await cluster.start("a", "b", "c", runtime={"lease": 10})
    socket, watcher = await nodes[0].connect(), await nodes[1].connect()
    counting = script("for n in range(300): say(f'{n} '); time.sleep(0.01)")
    turn = socket.begin_turn(counting)
    await watcher.session_with(status="running")
    await watcher.call("session.subscribe", sessionId="s", after=0)
    await watcher.event(type="delta")
    await asyncio.to_thread(cluster.server.stop)
    for method, params in [("session.list", {}), ("session.start", {"taskPrompt": "x"})]:
        error = await watcher.refusal(method, **params)
        assert (error.code, error.data["retryable"]) == ("STORE_UNAVAILABLE", True)
    await asyncio.to_thread(cluster.server.start)
    expected = "".join(f"{n} " for n in range(300))
    assert (await turn)["output"] == expected
    await watcher.event(event="completed")
    assert text_of(watcher.events) == expected

    await socket.turn(CHATTER, wait=False)
    await eventually(lambda: text_of(watcher.events).endswith("."))
    await asyncio.to_thread(cluster.server.stop)
    await eventually(lambda: all("lease lost" in node.stderr() for node in nodes))
    await asyncio.to_thread(cluster.server.start)
    await watcher.event(event="interrupted")
    await eventually(lambda: all("lease renewed" in node.stderr() for node in nodes))
    assert (await watcher.turn("after"))["output"] == "echo: after"


async def test_connections_cut_in_mid_commit_neither_lose_nor_repeat_text(cluster):
    (node,) = await cluster.start("a", runtime={"lease": 60})
    # Every commit that adds events lingers, and then succeeds although its client has been cut off.
    cluster.query("ALTER SYSTEM SET synchronous_standby_names = 'nobody'")
    socket = await node.connect()
    await socket.turn(
        script("wait_for('go'); say('once '); say('only')"),
        wait=False,
        workingDirectory=str(cluster.shared),
    )
    await socket.session_with(waitingOn="agent")
    await eventually(lambda: node.received("session/prompt"))
    try:
        cluster.query("SELECT pg_reload_conf()")
        await asyncio.sleep(0.5)
        (cluster.shared / "go").touch()
        cut = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
        await eventually(lambda: cluster.query(cut))
    finally:
        cluster.query("ALTER SYSTEM RESET synchronous_standby_names")
        cluster.query("SELECT pg_reload_conf()")
    assert (await socket.call("session.wait", sessionId="s"))["output"] == "once only"


async def test_two_hundred_occurrences_run_at_most_once_while_nodes_are_killed(cluster):
    nodes = await cluster.start("a", "b", "c", runtime={"max_live": 4})
    chance, socket = random.Random(200), await nodes[0].connect()
    schedules = []
    for number in range(200):
        noting = script(f"with open('ran', 'a') as file: file.write('{number} ')\nsay('done')")
        task = {
            "taskPrompt": noting,
            "provider": "scripted",
            "workingDirectory": str(cluster.shared),
        }
        at = (datetime.now(UTC) + timedelta(seconds=5 + number // 10)).isoformat(timespec="seconds")
        schedules.append(await socket.call("schedule.create", name=str(number), at=at, task=task))
    until = time.monotonic() + 25
    while time.monotonic() < until:
        # The oldest node is the one that fires, and each is that in turn.
        await asyncio.sleep(chance.uniform(1, 3))
        nodes.append(victim := nodes.pop(0))
        await victim.kill()
        await asyncio.sleep(chance.choice([0, LEASE + 1]))
        await victim.start()

    async def history(schedule):
        try:
            found = await nodes[0].post("schedule.history", scheduleId=schedule["scheduleId"])
        except RpcError:
            return None
        return all(each["endedAt"] for each in found["occurrences"]) and found["occurrences"]

    outcomes = {}
    for schedule in schedules:
        (occurrence,) = await eventually(lambda: history(schedule))  # noqa: B023
        outcomes[schedule["name"]] = occurrence["status"]
    runs = Counter((cluster.shared / "ran").read_text().split())
    assert max(runs.values()) == 1
    assert set(outcomes.values()) <= {"completed", "interrupted"}, Counter(outcomes.values())
    assert {name for name, status in outcomes.items() if status == "completed"} <= runs.keys()
    assert len(runs) > 100
