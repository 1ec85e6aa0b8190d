"""The real gateway, through dropped sockets and restarts of either side."""

import asyncio

import pytest

from tests.gateway.support import ask, health, marker, relay, shell, sign_in
from tests.support.openclaw import TOKEN
from tests.support.rpc import eventually, statuses, text_of

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


@pytest.fixture
async def onlooker(start_bridge, tmp_path, openclaw):
    """An admin's socket to a second bridge, whose way to the gateway is never cut."""
    environ = {"GATEWAY_RPC_URL": openclaw.url, "OPENCLAW_GATEWAY_SERVICE_TOKEN": TOKEN}
    return await (await start_bridge(tmp_path / "onlooker", environ=environ)).connect()


async def gateway_session(onlooker, wire, **fields):
    """Wait until the gateway's row for the first session that was used has these fields."""
    key = wire.calls("chat.send")[0]["sessionKey"]

    async def matching():
        await asyncio.sleep(0.1)
        reply = await relay(onlooker, "chat.history", sessionKey=key, limit=1)
        return reply["ok"] and fields.items() <= reply["payload"]["sessionInfo"].items()

    await eventually(matching)


def ticks(count):
    return " ".join(f"tick {n}" for n in range(count))


async def test_a_dropped_socket_loses_and_repeats_no_text(socket, wire, model):
    mark = marker()
    wire.cut_at = "tick 3 tick 4"
    turn = await ask(socket, f"{mark} [[slow 15]]")
    assert (turn["status"], text_of(socket.events).strip()) == ("completed", ticks(15))
    assert (len(wire.calls("connect")), len(model.requests(mark))) == (2, 1)


@pytest.mark.parametrize("lost", ['"method":"chat.send"', '"status":"started"'])
async def test_a_prompt_whose_fate_is_unknown_runs_once(socket, wire, model, lost):
    mark = marker()
    wire.cut_at = lost
    assert (await ask(socket, f"[[say {mark}]]"))["output"] == mark
    assert (len(wire.calls("connect")), len(model.requests(mark))) == (2, 1)


async def test_a_run_that_ends_unheard_gives_its_result_and_its_tools(socket, wire, onlooker):
    turn = ask(socket, shell(f"touch {marker()}; sleep 1; echo done"))
    await socket.decide("allow")
    await eventually(lambda: wire.calls("exec.approval.resolve"))
    wire.cut(stay_down=True)
    await gateway_session(onlooker, wire, status="done")
    wire.down = False
    assert (await turn)["output"] == "tool result: done"
    assert (await socket.event(type="tool", status="completed"))["output"] == "done"


async def test_an_approval_survives_a_drop_before_and_after_it_is_heard(socket, wire, openclaw):
    made = openclaw.workspace / marker()
    wire.cut_at = '"event":"exec.approval.requested"'
    turn = ask(socket, shell(f"touch {made}"))
    await socket.pending_approval()
    wire.cut(stay_down=True)
    await socket.decide("allow")
    wire.down = False
    assert (await turn)["status"] == "completed"
    assert made.exists()
    assert len((await socket.call("approval.list", status="all"))["approvals"]) == 1


async def test_a_run_cancelled_in_an_outage_is_stopped_afterwards(socket, wire, clock, onlooker):
    turn = ask(socket, "[[slow 900]]")
    await socket.event(type="delta")
    wire.cut(stay_down=True)
    cancelling = socket.begin("session.cancel", sessionId="s")
    await eventually(lambda: clock.advance(10) or turn.done())
    await cancelling
    assert (await turn)["status"] == "cancelled"
    wire.down = False
    await gateway_session(onlooker, wire, hasActiveRun=False, archived=True)


async def test_a_run_left_by_a_killed_bridge_is_stopped(spawn_bridge, config, wire, onlooker):
    bridge = await spawn_bridge(**config)
    socket = await bridge.connect()
    await ask(socket, "[[slow 900]]", wait=False)
    await socket.call("session.subscribe", sessionId="s", after=0)
    await socket.event(type="delta")
    await bridge.kill()
    await gateway_session(onlooker, wire, hasActiveRun=True)
    await bridge.start()
    await gateway_session(onlooker, wire, hasActiveRun=False, archived=True)
    socket = await bridge.connect()
    assert (await ask(socket, "[[say again]]"))["output"] == "again"
    assert "context_rebuilt" in statuses(socket.events)
    assert TOKEN not in bridge.stderr() + bridge.stdout()


async def test_a_gateway_that_stops_in_good_order_loses_no_result(bridge, socket, openclaw):
    turn = ask(socket, "[[slow 15]]")
    await socket.event(type="delta")
    openclaw.ask_to_stop()
    try:
        assert (await turn)["output"].strip() == ticks(15)
        await health(bridge, "broken")
        assert (await ask(socket, "hello", "other"))["status"] == "unavailable"
    finally:
        await openclaw.come_back()
    await health(bridge, "ok")
    assert (await ask(socket, "[[turns]]"))["output"] == "turns=1"


async def test_a_gateway_crash_runs_nothing_twice(bridge, socket, wire, openclaw, model, onlooker):
    made = openclaw.workspace / marker()
    cut_off = ask(socket, shell(f"touch {made}"), "cut-off")
    approval = await socket.pending_approval()
    mark, resumable = marker(), marker()
    streaming = ask(socket, f"{resumable} [[slow 900]]", "streaming")
    await socket.event(type="delta", sessionId="streaming")
    (alice,) = await sign_in(bridge, "alice")
    restricted = ask(alice, "[[slow 900]]")
    await alice.event(type="delta")
    unheard = ask(socket, f"{mark} [[slow 10]]", "unheard")
    await socket.event(type="delta", sessionId="unheard")
    wire.cut(stay_down=True)
    sent = wire.calls("chat.send")[-1]

    async def is_done():
        reply = await relay(onlooker, "chat.history", sessionKey=sent["sessionKey"])
        return reply["payload"]["sessionInfo"]["status"] == "done"

    await eventually(is_done)
    openclaw.kill()
    wire.down = False
    await openclaw.come_back()

    assert (await unheard)["output"].strip() == ticks(10)
    assert [(await turn)["status"] for turn in (cut_off, streaming, restricted)] == [
        "interrupted"
    ] * 3
    settled = await socket.call("approval.get", approvalId=approval["approvalId"])
    assert settled["status"] == "cancelled"
    await gateway_session(onlooker, wire, hasActiveRun=False, archived=True)
    await eventually(lambda: openclaw.reported("restart recovery startup complete"))
    await gateway_session(onlooker, wire, hasActiveRun=False)
    assert (len(wire.calls("chat.send")), len(model.requests(mark))) == (4, 1)
    # The gateway may get as far as one more request before its resumed run is stopped.
    keys = [call["sessionKey"] for call in wire.calls("chat.send")]
    assert (await relay(onlooker, "sessions.describe", key=keys[1]))["payload"]["session"][
        "archived"
    ]
    assert len(model.requests(resumable)) <= 2
    assert not made.exists()
    assert (await ask(alice, "[[say again]]"))["output"] == "again"
    assert wire.calls("chat.send")[-1]["sessionKey"] not in keys
    assert (await ask(socket, "[[say again]]", "cut-off"))["output"] == "again"
    assert "context_rebuilt" in statuses(socket.events)
