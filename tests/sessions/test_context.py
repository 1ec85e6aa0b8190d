"""What an agent remembers of a session, and what it is retold."""

import asyncio
import json

import pytest

from tests.support.harness import scripted
from tests.support.rpc import request, statuses
from tests.support.scripted_agent import script


@pytest.mark.parametrize("load", ["os._exit(3)", "raise RpcError(1, 'no')"])
async def test_a_conversation_that_cannot_be_loaded_is_retold_once(start_bridge, load):
    bridge = await start_bridge(
        providers={"scripted": scripted(f"def load(_): {load}\nHANDLERS['session/load'] = load")}
    )
    socket = await bridge.connect()
    await socket.turn("remember this")
    await socket.call("session.close", sessionId="s")
    cut_off = await socket.turn(script("say(state['prompt']); stop = 'max_tokens'"))
    assert "remember this" in cut_off["output"]
    assert (await socket.turn("next"))["output"] == "echo: next"
    assert statuses(await socket.log()).count("context_rebuilt") == 1
    assert (await bridge.probed())["scripted"]["status"] == "ok"


async def test_plan_mode_outlives_a_turn_that_never_reached_the_agent(bridge, socket):
    await socket.turn("never", agentMode="plan", wait=False)
    await socket.turn("instead", ifBusy="interrupt")
    assert [m["params"]["modeId"] for m in bridge.received("session/set_mode")] == ["plan"]


async def test_a_wrong_model_can_be_taken_back(socket):
    await socket.turn("first")
    await socket.call("session.configure", sessionId="s", model="typo")
    await socket.call("session.configure", sessionId="s", permission="ask")
    assert (await socket.turn("second"))["code"] == "MODEL_UNAVAILABLE"
    await socket.call("session.configure", sessionId="s", model=None)
    assert (await socket.turn("third"))["success"]


async def test_a_straggler_does_not_open_the_next_queued_answer(bridge, socket):
    late = (
        "wait_for('go'); say('a'); raw(reply_line()); time.sleep(0.02); say('late'); raise Replied"
    )
    await socket.turn(script(late), wait=False, workingDirectory=str(bridge.work))
    await socket.turn("second", wait=False)
    (bridge.work / "go").touch()
    assert (await socket.call("session.wait", sessionId="s"))["output"] == "echo: second"


async def test_calls_sent_behind_one_with_attachments_keep_their_order(socket):
    heavy = {"sessionId": "s", "taskPrompt": script("cancelled.wait()"), "provider": "scripted"}
    heavy |= {"inlineAttachments": [{"name": "a", "content": "AAAA" * 500_000}], "wait": False}
    await socket.websocket.send(json.dumps(request("session.start", heavy)))
    second, cancel = await asyncio.gather(
        socket.turn("second"), socket.call("session.cancel", sessionId="s")
    )
    assert cancel["cancelled"] and second["output"] == "echo: second"
    assert [s for s in statuses(await socket.log()) if s[0] == "c"] == ["cancelled", "completed"]
