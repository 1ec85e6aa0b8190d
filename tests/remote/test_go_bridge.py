"""The `bridge` protocol, against servers that answer in the Go bridge's shapes."""

import asyncio
import json

import pytest

from tests.remote.servers import NO_DEMO, Cable, http_server, socket_server
from tests.support.rpc import eventually, statuses, text_of

CAPABILITIES = {"singleAgent": True, "providers": ["opencode"]}


@pytest.fixture
def calls():
    return []


@pytest.fixture
def over_http(bridges, start_bridge, calls):
    """`reply` is the body of the answer to each turn."""

    async def start(reply, delay=0):
        async def respond(_, request):
            calls.append(request)
            body = {"result": CAPABILITIES}
            if "taskPrompt" in request["params"]:
                await asyncio.sleep(delay)
                body = reply
            document = json.dumps({"id": request["id"], **body}).encode()
            return "200 OK", "Content-Type: application/json\r\n", document

        address = await bridges.enter_async_context(http_server(respond))
        environ = {"OPENCODE_RPC_URL": f"http://{address}"}
        providers = NO_DEMO | {"scripted": None}
        near = await start_bridge(providers=providers, environ=environ, runtime={"heartbeat": 0.1})
        return await near.connect()

    return start


@pytest.fixture
def over_socket(bridges, start_near, calls):
    """`work(websocket)` runs a turn. As in the Go bridge, nothing is read in the meantime."""

    async def start(work):
        async def handle(websocket):
            async for text in websocket:
                calls.append(request := json.loads(text))
                working = "taskPrompt" in request["params"]
                result = await work(websocket) if working else CAPABILITIES
                await websocket.send(json.dumps({"id": request["id"], "result": result}))

        address = await bridges.enter_async_context(socket_server(handle))
        cable = await bridges.enter_async_context(Cable(f"ws://{address}"))
        url, runtime = f"ws://{cable.address}", {"heartbeat": 0.1}
        return (await start_near(url, protocol="bridge", runtime=runtime))[1], cable

    return start


def turn_methods(calls):
    return [call["method"] for call in calls if call["method"] != "acp.capabilities"]


@pytest.mark.parametrize(
    "reply",
    [
        {"result": {"success": True, "output": "Done."}},
        {"result": {"summary": "Done.", "error": None}},
        {"type": "res", "ok": True, "payload": {"message": "Done."}},
    ],
)
async def test_a_plain_reply_is_the_answer(over_http, calls, reply):
    socket = await over_http(reply)
    for _ in range(2):
        turn = await socket.turn("hi", provider="opencode")
        assert (turn["status"], turn["output"]) == ("completed", "Done.")
    assert text_of(socket.events) == "Done.Done."
    assert turn_methods(calls) == ["session.start", "session.message"]
    assert calls[-1]["params"]["routing"]["explicitProviderId"] == "opencode"


@pytest.mark.parametrize(
    ("reply", "code", "words"),
    [
        ({"result": {"success": True}}, "NO_OUTPUT", "without saying"),
        ({"result": {"success": False, "error": "boom"}}, "AGENT_ERROR", "boom"),
        ({"result": {"error": "boom", "output": "half"}}, "AGENT_ERROR", "boom"),
        ({"result": {"success": True, "status": "running"}}, "AGENT_ERROR", "no finished answer"),
        (
            {"result": {"success": False, "status": "unavailable", "unavailableMessage": "off"}},
            "PROVIDER_UNAVAILABLE",
            "off",
        ),
        ({"error": {"code": -32002, "message": "EXECUTION_FAILED: boom"}}, "AGENT_ERROR", "boom"),
        ({"result": ["odd"]}, "AGENT_ERROR", "no result"),
    ],
)
async def test_a_failure_in_any_shape_is_not_a_success(over_http, reply, code, words):
    turn = await (await over_http(reply)).turn("hi", provider="opencode")
    assert (turn["success"], turn["code"]) == (False, code)
    assert words in turn["error"]


async def test_a_session_that_it_has_lost_is_started_again_from_our_log(over_http, calls):
    reply = {"result": {"output": "Noted."}}
    socket = await over_http(reply)
    await socket.turn("remember plums", provider="opencode")
    reply["error"] = {"code": -32002, "message": "SESSION_CONTINUATION_UNAVAILABLE: gone"}
    assert (await socket.turn("two", provider="opencode"))["code"] == "CONTEXT_LOST"
    del reply["error"]
    await socket.turn("three", provider="opencode")
    assert calls[-1]["method"] == "session.start"
    assert "remember plums" in calls[-1]["params"]["taskPrompt"]
    assert "context_rebuilt" in statuses(socket.events)


async def test_a_reply_may_take_many_heartbeats(over_http):
    socket = await over_http({"result": {"output": "Done."}}, delay=0.6)
    assert (await socket.turn("hi", provider="opencode"))["output"] == "Done."


async def test_updates_with_no_ids_stream_untrimmed_and_the_result_has_the_last_word(over_socket):
    async def work(websocket):
        chunk = {"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "c"}}
        for method, params in [
            ("session.update", {"type": "status", "event": "started", "message": "x"}),
            ("session.update", {"type": "delta", "delta": "a "}),
            ("acp.session.update", {"type": "delta", "text": " b"}),
            ("session/update", {"update": chunk}),
        ]:
            await websocket.send(json.dumps({"method": method, "params": params}))
        websocket.transport.pause_reading()
        await asyncio.sleep(0.6)
        websocket.transport.resume_reading()
        return {"output": "The whole answer."}

    socket, _ = await over_socket(work)
    assert (await socket.turn("hi", provider="far"))["output"] == "The whole answer."
    assert text_of(socket.events) == "a  bc"


@pytest.mark.parametrize(("decision", "approved"), [("allow", True), ("deny", False)])
async def test_a_permission_request_waits_for_a_person(over_socket, decision, approved):
    async def work(websocket):
        params = {"command": "rm -r x"}
        request = {"id": "p", "method": "session/request_permission", "params": params}
        await websocket.send(json.dumps(request))
        return {"output": str(json.loads(await websocket.recv())["result"]["approved"])}

    socket, _ = await over_socket(work)
    turn = socket.begin_turn("hi", provider="far")
    assert (await socket.decide(decision))["command"] == "rm -r x"
    assert (await turn)["output"] == str(approved)


async def test_a_cancel_does_not_wait_behind_its_turn(over_socket, calls):
    async def work(_):
        await eventually(lambda: "session.cancel" in turn_methods(calls))
        return {"output": "late"}

    socket, _ = await over_socket(work)
    turn = socket.begin_turn("hi", provider="far")
    await eventually(lambda: turn_methods(calls))
    await socket.call("session.cancel", sessionId="s")
    assert ((await turn)["status"], (await turn)["output"]) == ("cancelled", "")


async def test_a_turn_is_not_sent_again_after_a_dropped_link(over_socket, calls):
    async def work(_):
        return {"output": "Done."}

    socket, cable = await over_socket(work)
    cable.cut_at = b"Done."
    assert (await socket.turn("hi", provider="far"))["code"] == "AGENT_EXITED"
    assert turn_methods(calls) == ["session.start", "session.close"]
