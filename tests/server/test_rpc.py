"""The envelope, batches and bad input, on both transports."""

import asyncio
import json

import pytest
from websockets.exceptions import ConnectionClosed

from contract import methods
from tests.support.rpc import eventually, request, sse_messages, text_of
from tests.support.scripted_agent import script

SSE = {"Accept": "text/event-stream"}
TURN = {"sessionId": "s", "taskPrompt": "hi", "provider": "scripted"}


def start_with(**params):
    return json.dumps(request("session.start", {"taskPrompt": "x"} | params))


@pytest.fixture(params=["socket", "http", "sse"])
async def exchange(request, bridge):
    """Sends raw text or bytes over one of the transports, and returns the reply."""
    if request.param == "socket":
        return (await bridge.connect()).exchange
    client = bridge.http()

    async def post(raw):
        streamed = request.param == "sse"
        response = await client.post("/acp/rpc", content=raw, headers=SSE if streamed else {})
        assert response.status_code == 200
        return sse_messages(response.text)[-2] if streamed else response.json()

    return post


BAD_INPUT = [
    ("{", -32700, None, "not valid JSON"),
    ("", -32700, None, "not valid JSON"),
    ('{"id": 1, "method": "health", "params": {"a": NaN}}', -32700, None, "not valid JSON"),
    (b'{"method": "\xff"}', -32700, None, "UTF-8"),
    ("7", -32600, None, "must be an object"),
    ("[]", -32600, None, "empty"),
    ('{"id": 1}', -32600, 1, "`method` is required"),
    ('{"id": {}, "method": "health"}', -32600, None, "`id`"),
    ('{"id": 1, "jsonrpc": "1.0", "method": "health"}', -32600, 1, "`jsonrpc`"),
    ('{"id": "a", "method": "nope"}', -32601, "a", "unknown method: nope"),
    ('{"id": 1, "method": "session.get", "params": ["s"]}', -32602, 1, "must be an object"),
    ('{"id": 1, "method": "session.get"}', -32602, 1, "`sessionId` is required"),
    (start_with(taskPromt="x"), -32602, 1, "`taskPromt` is not known: did you mean `taskPrompt`"),
    (start_with(wait="yes"), -32602, 1, "`wait` is wrong: expected `bool`"),
    (start_with(ifBusy="later"), -32602, 1, "`ifBusy` must be one of interrupt, queue, reject"),
    (start_with(routing={"x": 1}), -32602, 1, "`routing.x` is not known"),
    (start_with(sessionId="a\n"), -32602, 1, "`sessionId` holds a character"),
    (start_with(taskPrompt=" \n"), -32602, 1, "`taskPrompt` is blank"),
    (start_with(user="root"), -32602, 1, "`user` is not known"),
    (start_with(source="schedule"), -32602, 1, "`source` is not known"),
    (start_with(metadata={"a": json.loads("[" * 62 + "]" * 62)}), -32013, 1, "64 levels"),
    (start_with(metadata={"a": [[]] * 100_000}), -32013, None, "100000 values"),
    (start_with(taskPrompt='\\",[{' * 100_000, x=1), -32602, 1, "`x` is not known"),
    ("[" * 90_000, -32013, None, "64 levels"),
    (json.dumps([request("health")] * 101), -32013, None, "at most 100 calls"),
]


async def test_bad_input_gets_an_error_that_names_the_cause(exchange):
    for raw, number, request_id, cause in BAD_INPUT:
        reply = await exchange(raw)
        assert (reply["error"]["code"], reply["id"], reply["ok"]) == (number, request_id, False), (
            raw
        )
        assert cause in reply["error"]["message"]
        assert reply["error"]["data"]["code"].isupper()
    assert (await exchange(json.dumps(request("session.list"))))["result"]["sessions"] == []


async def test_a_request_as_people_save_it_works(exchange):
    saved = '\ufeff{\r\n  "id": "é",\r\n  "method": "health"\r\n}\r\n'
    assert (await exchange(saved.encode()))["id"] == "é"


async def test_replies_have_the_hybrid_keys_and_payload_on_request(exchange):
    plain = await exchange(json.dumps(request("session.list")))
    page = {"sessions": [], "cursor": None}
    assert plain == {"jsonrpc": "2.0", "id": 1, "result": page, "type": "res", "ok": True}
    hybrid = await exchange('{"type": "req", "id": 1, "method": "session.list"}')
    assert hybrid == plain | {"payload": page}


async def test_one_bad_member_does_not_spoil_a_batch(exchange):
    batch = [request("health", request_id="a"), 5, {"method": "health"}, request("nope", None, 0)]
    replies = await exchange(json.dumps(batch))
    assert [(r["id"], r["ok"]) for r in replies] == [("a", True), (None, False), (0, False)]


async def test_no_exception_text_reaches_a_client(bridge, exchange, monkeypatch):
    def broken(*_):
        raise RuntimeError("secret detail")

    monkeypatch.setattr(bridge.core.catalog, "refresh", broken)
    reply = await exchange(json.dumps(request("acp.capabilities")))
    assert reply["error"]["code"] == -32603
    assert "secret" not in json.dumps(reply) and "RuntimeError" not in json.dumps(reply)


async def test_notifications_have_the_hybrid_keys(socket):
    await socket.websocket.send(json.dumps(request("session.start", TURN) | {"type": "req"}))
    await eventually(lambda: [m for m in socket.messages if "id" in m])
    first = socket.messages[0]
    assert (first["type"], first["event"], first["seq"]) == ("event", "session.update", 1)
    assert first["payload"] == first["params"]


async def test_a_notification_runs_and_gets_no_reply_even_if_the_client_leaves(bridge, socket):
    response = await bridge.http().post("/acp/rpc", json={"method": "health"})
    assert (response.status_code, response.content) == (204, b"")
    hasty = await bridge.dial()
    await hasty.send(json.dumps([{"method": "session.start", "params": TURN}]))
    await hasty.close()
    await socket.session_with(status="idle")
    assert text_of(await socket.log()) == "echo: hi"


async def test_sse_takes_a_chunked_body_and_sends_updates_then_the_reply(bridge):
    async def pieces():
        for byte in json.dumps(request("session.start", TURN)).encode():
            yield bytes([byte])

    response = await bridge.http().post("/acp/rpc", content=pieces(), headers=SSE)
    assert response.headers["content-type"].startswith("text/event-stream")
    assert response.headers["cache-control"] == "no-cache"
    *updates, reply, done = sse_messages(response.text)
    assert text_of([update["params"] for update in updates]) == reply["result"]["output"]
    assert (reply["result"]["output"], done) == ("echo: hi", "[DONE]")


async def test_a_subscription_goes_on_over_sse_and_is_refused_over_plain_json(bridge, socket):
    await socket.turn("first")
    subscribe = request("session.subscribe", {"sessionId": "s", "after": 0})
    refused = (await bridge.http().post("/acp/rpc", json=subscribe)).json()
    assert "text/event-stream" in refused["error"]["message"]
    async with bridge.http().stream("POST", "/acp/rpc", json=subscribe, headers=SSE) as response:
        await socket.turn("second")
        await socket.call("session.delete", sessionId="s")
        messages = sse_messages((await response.aread()).decode())
    events = [m["params"] for m in messages[:-1] if m.get("method") == "session.update"]
    assert text_of(events) == "echo: firstecho: second"


async def test_an_oversized_request_is_refused_and_the_socket_stays_usable(start_bridge):
    bridge = await start_bridge(limits={"request_bytes": 1000})
    socket = await bridge.connect()
    fits = json.dumps(request("health")).ljust(1000)
    assert (await socket.exchange(fits + " "))["error"]["data"]["limit"] == "requestBytes"
    assert (await socket.exchange(fits))["ok"]

    async def chunked():
        yield fits.encode() + b" "

    for content in (fits + " ", chunked()):
        response = await bridge.http().post("/acp/rpc", content=content)
        assert response.status_code == 413
        assert response.json()["error"]["data"]["code"] == "LIMIT_EXCEEDED"
    flooding = await bridge.dial()
    await flooding.send(fits * 3)
    with pytest.raises(ConnectionClosed, match="1009"):
        await flooding.recv()


async def test_calls_in_flight_are_bounded(start_bridge):
    bridge = await start_bridge(limits={"calls_in_flight": 3})
    socket = await bridge.connect()
    await socket.turn(script("cancelled.wait()"), wait=False)
    waits = [socket.begin("session.wait", sessionId="s") for _ in range(3)]
    await asyncio.sleep(0)
    assert (await socket.refusal("health")).data["limit"] == "callsInFlight"
    await bridge.post("session.cancel", sessionId="s")
    await asyncio.gather(*waits)
    assert (await socket.call("health"))["status"] == "ok"


async def test_discover_describes_every_method(socket):
    document = await socket.call("rpc.discover")
    described = {method["name"]: method for method in document["methods"]}
    declared = {m.name for m in vars(methods).values() if isinstance(m, methods.Method)}
    assert declared <= described.keys()
    required = [p["name"] for p in described["session.message"]["params"] if p["required"]]
    assert sorted(required) == ["sessionId", "taskPrompt"]
    references = {part.split('"')[0] for part in json.dumps(document).split("/schemas/")[1:]}
    assert references <= document["components"]["schemas"].keys()
