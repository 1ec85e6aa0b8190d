"""Idle agents go, busy ones stay, and slots are shared."""

import asyncio
from pathlib import Path

import psutil

from tests.support.rpc import eventually
from tests.support.scripted_agent import script

PID = script("say(str(os.getpid()))")


async def test_nothing_is_reaped_until_it_has_really_been_idle(start_bridge, clock):
    bridge = await start_bridge(runtime={"idle_ttl": 60})
    socket = await bridge.connect()
    slow = script("""
        say(str(os.getpid())); wait_for('turn'); ask()
        threading.Thread(target=lambda: (wait_for('late'), say('late'))).start()
    """)
    turn = socket.begin_turn(slow, workingDirectory=str(bridge.work))
    pid = int((await socket.event(type="delta"))["delta"])
    await socket.call("session.subscribe", sessionId="s")
    clock.advance(300)
    (bridge.work / "turn").touch()
    await socket.pending_approval()
    clock.advance(300)
    await socket.decide("allow")
    assert (await turn)["success"]

    await eventually(lambda: clock.has_timer(60))
    clock.advance(40)
    (bridge.work / "late").touch()
    await socket.event(delta="late")
    clock.advance(40)
    await eventually(lambda: clock.has_timer(20))
    assert psutil.pid_exists(pid)
    clock.advance(21)
    await eventually(lambda: not psutil.pid_exists(pid))


async def test_a_message_that_races_the_reaper_runs_with_its_model_and_mode(start_bridge, clock):
    bridge = await start_bridge(runtime={"idle_ttl": 60})
    socket = await bridge.connect()
    await socket.turn("first", model="two", agentMode="plan")
    for delay in range(8):
        await eventually(lambda: clock.has_timer(60))
        clock.advance(61)
        await asyncio.sleep(delay / 1000)
        assert (await socket.turn(script("say(state['model'])")))["output"] == "two"
    loads = len(bridge.received("session/load"))
    assert loads and len(bridge.received("session/set_mode")) == loads + 1


async def test_the_longest_idle_agent_makes_room(start_bridge):
    socket = await (await start_bridge(runtime={"max_live": 2})).connect()
    pids = {name: int((await socket.turn(PID, name))["output"]) for name in "abc"}
    assert [psutil.pid_exists(pid) for pid in pids.values()] == [False, True, True]
    assert (await socket.turn("back", "a"))["output"] == "echo: back"


async def test_users_take_turns_when_every_slot_is_busy(start_bridge):
    bridge = await start_bridge(runtime={"max_live": 1})
    greedy, alice = await bridge.connect(), await bridge.connect(await bridge.add_user("alice"))
    first = await greedy.turn(script("wait_for('go'); say('x')"), "a", wait=False)
    for session in "aabc":
        await greedy.turn("greedy", session, wait=False)
    await alice.turn("modest", wait=False)
    await alice.session_with(waitingOn="slot")
    await greedy.session_with("a", waitingOn="agent")
    Path(first["workingDirectory"], "go").touch()
    await alice.call("session.wait", sessionId="s")
    assert "modest" in str(bridge.received("session/prompt")[1])
    for session in "abc":
        assert (await greedy.call("session.wait", sessionId=session))["success"]


async def test_agents_that_wait_for_a_person_have_a_limit_of_their_own(start_bridge):
    socket = await (await start_bridge(runtime={"max_live": 1, "max_waiting": 1})).connect()
    for session in "ab":
        await socket.turn(script("say(ask())"), session, wait=False)
        await socket.session_with(session, waitingOn="approval")
    third = socket.begin_turn("hi", "c")
    await socket.session_with("c", waitingOn="slot")
    await socket.decide("allow")
    assert (await third)["success"]
