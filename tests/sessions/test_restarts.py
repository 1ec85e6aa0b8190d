"""What a retry, a crash and a shutdown do to turns."""

import asyncio
from pathlib import Path

from tests.support.rpc import eventually, statuses, text_of
from tests.support.scripted_agent import script

FOREVER = script("say('working'); cancelled.wait()")


async def test_a_retry_returns_the_same_turn_and_runs_nothing_twice(spawn_bridge):
    bridge = await spawn_bridge()
    gate = bridge.work / "gate"
    params = {"taskPrompt": script(f"wait_for({str(gate)!r}); say('once')")}
    params |= {"provider": "scripted", "idempotencyKey": "k"}
    socket = await bridge.connect()
    lost = socket.begin("session.start", **params)
    await eventually(lambda: bridge.received("session/prompt"))
    await socket.drop()
    await asyncio.gather(lost, return_exceptions=True)

    during = await bridge.post("session.start", **params, wait=False)
    assert during["status"] == "running"
    gate.touch()
    after = await bridge.post("session.start", **params)
    await bridge.kill()
    await bridge.start()
    restarted = await bridge.post("session.start", **params)

    assert after == restarted
    assert (after["turnId"], after["output"]) == (during["turnId"], "once")
    assert len(bridge.received("session/prompt")) == 1
    changed = await (await bridge.connect()).refusal(
        "session.start", **params | {"taskPrompt": "x"}
    )
    assert (changed.code, changed.data["turnId"]) == ("CONFLICT", after["turnId"])


async def test_keys_belong_to_their_user_and_hold_under_a_race(bridge, socket):
    racing = await asyncio.gather(*(socket.turn("hi", idempotencyKey="k") for _ in range(20)))
    assert len({turn["turnId"] for turn in racing}) == 1
    alice = await bridge.connect(await bridge.add_user("alice"))
    assert (await alice.turn("other", idempotencyKey="k"))["output"] == "echo: other"


async def test_after_a_crash_the_running_turn_is_interrupted_and_the_queue_runs(spawn_bridge):
    bridge = await spawn_bridge()
    socket = await bridge.connect()
    running = await socket.turn(FOREVER, wait=False)
    await socket.call("session.subscribe", sessionId="s", after=0)
    await socket.event(delta="working")
    queued = await socket.turn("queued", wait=False)
    await bridge.kill()
    await bridge.start()

    after = await bridge.connect()
    done = await after.call("session.wait", sessionId="s", turnId=queued["turnId"])
    cut = await after.call("session.wait", sessionId="s", turnId=running["turnId"])
    assert (cut["status"], cut["success"], cut["output"]) == ("interrupted", False, "working")
    assert done["output"] == "echo: queued"
    assert (await after.log())[: len(socket.events)] == socket.events
    assert len(bridge.received("session/prompt")) == 2


async def test_a_turn_that_waited_for_a_slot_runs_after_a_crash(spawn_bridge):
    bridge = await spawn_bridge(runtime={"max_live": 1})
    socket = await bridge.connect()
    await socket.turn(FOREVER, "first", wait=False)
    await socket.session_with("first", waitingOn="agent")
    await socket.turn("patient", "second", wait=False)
    await bridge.kill()
    await bridge.start()
    assert (await bridge.post("session.wait", sessionId="second"))["output"] == "echo: patient"


async def test_sigterm_lets_a_turn_finish_and_admits_no_more(spawn_bridge):
    bridge = await spawn_bridge(runtime={"shutdown_grace": 600})
    socket = await bridge.connect()
    turn = socket.begin_turn(script("say('a'); wait_for('gate'); say('b')"))
    await socket.event(delta="a")
    directory = (await socket.call("session.get", sessionId="s"))["workingDirectory"]
    bridge.process.terminate()

    async def refused():
        error = await socket.refusal(
            "session.start", sessionId="s", taskPrompt="x", ifBusy="reject"
        )
        return error.code == "OVERLOADED" and error.data["retryable"]

    await eventually(refused)
    Path(directory, "gate").touch()
    assert (await turn)["output"] == "ab"
    assert await bridge.process.wait() == 0


async def test_a_hurried_shutdown_tells_every_caller_and_keeps_the_queue(spawn_bridge):
    bridge = await spawn_bridge(runtime={"shutdown_grace": 600})
    socket = await bridge.connect()
    running = socket.begin_turn(FOREVER)
    await socket.event(delta="working")
    queued = asyncio.create_task(socket.refusal("session.start", sessionId="s", taskPrompt="next"))
    await socket.session_with(queued=1)
    assert await bridge.stop() == 0
    assert (await running)["status"] == "interrupted"
    assert (await queued).code == "OVERLOADED"
    await bridge.start()
    after = await bridge.connect()
    await after.call("session.wait", sessionId="s")
    assert text_of(await after.log()) == "workingecho: next"
    assert statuses(await after.log())[-3:] == ["interrupted", "started", "completed"]
