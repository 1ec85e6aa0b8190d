"""Gateways that misbehave, and bridges that have none."""

import asyncio
import json
from http import HTTPStatus

import pytest

from catalog.gateways import gateway_providers
from compat.gateway.link import NEEDED_METHODS, POWERS, retry_pause
from contract.errors import SetupError
from contract.settings import GatewaySettings, Settings
from orchestrator.gateways import MAX_QUEUED_PUSHES, MAX_RUNTIMES
from tests.gateway.support import Server, ask, health, relay
from tests.support.openclaw import free_port
from tests.support.rpc import eventually


def hello(scopes=POWERS.scopes, methods=NEEDED_METHODS, tick=30_000):
    payload = {
        "server": {"bootId": "boot"},
        "auth": {"scopes": scopes},
        "features": {"methods": methods},
        "policy": {"tickIntervalMs": tick},
    }
    return {"ok": True, "payload": payload}


def refusal(code, **details):
    return {"ok": False, "error": {"code": "INVALID_REQUEST", "details": {"code": code} | details}}


class Scripted(Server):
    """Answers the handshake with `greeting`, and then only the methods in `answers`."""

    def __init__(self, greeting):
        self.greeting = greeting
        self.answers = {}
        self.calls = []
        self.socket = None

    def received(self, method):
        return [call["params"] for call in self.calls if call["method"] == method]

    async def emit(self, event, **payload):
        await self.socket.send(json.dumps({"type": "event", "event": event, "payload": payload}))

    async def attend(self, socket):
        self.socket = socket
        await self.emit("connect.challenge", nonce="n", ts=1)
        async for text in socket:
            self.calls.append(call := json.loads(text))
            answers = {name: {"ok": True, "payload": each} for name, each in self.answers.items()}
            if reply := (answers | {"connect": self.greeting}).get(call["method"]):
                await socket.send(json.dumps({"type": "res", "id": call["id"]} | reply))


@pytest.fixture
async def gateway(bridges):
    return await bridges.enter_async_context(Scripted(hello()))


def config_for(gateway):
    return {"gateways": {"openclaw": {"url": gateway.url, "users": ["alice"]}}}


async def test_each_way_of_being_kept_out_has_its_own_reason_and_remedy(start_bridge, gateway):
    """A handshake that succeeds is not readiness."""
    cases = [
        (hello(scopes=[]), "unauthenticated", "without the scopes operator.read", "Grant them"),
        (refusal("PAIRING_REQUIRED", requestId="r7"), "unauthenticated", "paired", "approve r7"),
        (refusal("PROTOCOL_MISMATCH"), "broken", "protocol version 4", "Upgrade whichever"),
        (hello(methods=["chat.send"]), "broken", "methods agent.wait", "Upgrade OpenClaw"),
    ]
    bridge = await start_bridge(**config_for(gateway))
    for gateway.greeting, status, reason, remedy in cases:
        await bridge.restart()
        summary = await health(bridge, status)
        assert reason in summary["reason"]
        assert remedy in summary["remedy"]
        socket = await bridge.connect()
        named = await ask(socket, "hello", reason)
        assert (named["status"], reason in named["error"]) == ("unavailable", True)
        routed = await socket.turn("search the web for today's news", remedy, provider=None)
        assert routed["resolvedProviderId"] == "scripted"
        connected = await socket.call("gateway.connect")
        assert (connected["ok"], connected["snapshot"]["status"]) == (False, "error")
    assert len({params["device"]["id"] for params in gateway.received("connect")}) == 1
    assert {call["method"] for call in gateway.calls} <= {"connect", "models.list"}


async def test_retries_back_off_until_the_gateway_relents(start_bridge, gateway, monkeypatch):
    pauses = []

    def noted(failures, **how):
        pauses.append(retry_pause(failures, **how))
        return 0.01

    monkeypatch.setattr("compat.gateway.link.retry_pause", noted)
    gateway.greeting = refusal("PAIRING_REQUIRED")
    bridge = await start_bridge(**config_for(gateway))
    await eventually(lambda: len(pauses) >= 9)
    assert pauses[:9] == [0.25, 0.5, 1, 2, 4, 8, 16, 30, 30]
    gateway.greeting = hello()
    await health(bridge, "ok")


async def test_a_silent_link_is_given_up_and_its_calls_fail(start_bridge, gateway):
    gateway.greeting = hello(tick=200)
    socket = await (await start_bridge(**config_for(gateway))).connect()
    await socket.call("gateway.connect")
    assert (await relay(socket, "health"))["error"]["code"] == "SOCKET_CLOSED"

    def seen():
        return [n["snapshot"]["status"] for n in socket.notifications("gateway.snapshot")]

    await eventually(lambda: "connecting" in seen() and seen()[-1] == "connected")
    assert len(gateway.received("connect")) > 1


async def test_a_call_with_no_answer_times_out_and_holds_up_no_other(start_bridge, gateway):
    gateway.answers["status"] = {"runtimeVersion": "1"}
    socket = await (await start_bridge(**config_for(gateway))).connect()
    unanswered = socket.begin("gateway.request", method="health", timeoutMs=300)
    assert (await relay(socket, "status"))["payload"] == {"runtimeVersion": "1"}
    assert (await unanswered)["error"]["code"] == "RPC_TIMEOUT"


async def test_a_run_that_the_gateway_forgets_is_interrupted(start_bridge, gateway):
    gateway.answers = {name: {} for name in NEEDED_METHODS}
    socket = await (await start_bridge(**config_for(gateway))).connect()
    turn = await ask(socket, "hello")
    assert (turn["status"], "lost track" in turn["error"]) == ("interrupted", True)
    assert len(gateway.received("chat.send")) == 1


@pytest.fixture
async def after_a_turn(start_bridge, gateway):
    """A socket, and the gateway's key for its idle session."""
    gateway.answers = {name: {} for name in NEEDED_METHODS}
    gateway.answers["agent.wait"] = {"status": "ok", "terminalReply": {"text": "hi"}}
    socket = await (await start_bridge(**config_for(gateway))).connect()
    assert (await ask(socket, "hello"))["output"] == "hi"
    return socket, gateway.received("chat.send")[0]["sessionKey"]


async def test_a_command_asked_for_between_turns_is_denied(gateway, after_a_turn):
    _, key = after_a_turn
    for approval_id, session in (("theirs", "agent:main:main"), ("ours", key)):
        await gateway.emit(
            "exec.approval.requested", id=approval_id, request={"sessionKey": session}
        )
    answers = await eventually(lambda: gateway.received("exec.approval.resolve"))
    assert answers == [{"id": "ours", "decision": "deny"}]


async def test_a_flood_of_events_reaches_a_watcher_in_order_or_as_a_gap(gateway, after_a_turn):
    socket, key = after_a_turn
    await socket.call("gateway.connect")
    count = 2 * MAX_QUEUED_PUSHES
    for seq in range(count):
        await gateway.emit("agent", sessionKey=key, stream="assistant", seq=seq)

    def pushes():
        return [notice["event"] for notice in socket.notifications("gateway.push")]

    await eventually(lambda: pushes() and pushes()[-1]["sequence"] == count)
    heard = 0
    for push in pushes():
        first = push["payload"]["expected"] if push["event"] == "seqGap" else push["sequence"]
        assert first == heard + 1
        heard = push["sequence"]


async def test_a_stream_ends_with_its_runtime(start_bridge, gateway):
    """By a disconnect, or when the user has started too many since."""
    bridge = await start_bridge(**config_for(gateway))
    socket = await bridge.connect()

    async def follow(runtime):
        call = {"jsonrpc": "2.0", "id": 1, "method": "gateway.connect"}
        call["params"] = {"runtimeId": runtime}
        headers = {"Accept": "text/event-stream"}
        client = bridge.http()
        post = client.build_request("POST", "/acp/rpc", json=call, headers=headers)
        lines = (await client.send(post, stream=True)).aiter_lines()
        assert "gateway.snapshot" in await anext(lines)
        return lines

    oldest, disconnected = await follow("oldest"), await follow("disconnected")
    assert await socket.call("gateway.disconnect", runtimeId="disconnected") == {"accepted": True}
    assert "data: [DONE]" in [line async for line in disconnected]
    await asyncio.gather(
        *(socket.call("gateway.connect", runtimeId=str(n)) for n in range(MAX_RUNTIMES))
    )
    assert "data: [DONE]" in [line async for line in oldest]


async def test_a_user_who_is_not_listed_gets_nothing(start_bridge, gateway):
    bridge = await start_bridge(**config_for(gateway))
    socket = await bridge.connect(await bridge.add_user("carol"))
    assert (await socket.call("gateway.connect"))["error"]["code"] == "FORBIDDEN"
    assert (await relay(socket, "health"))["error"]["code"] == "FORBIDDEN"
    assert (await relay(socket, "skills.status"))["payload"] == {"skills": []}
    assert gateway.url.removeprefix("ws://") not in json.dumps(socket.messages)
    assert gateway.received("health") + gateway.received("skills.status") == []


async def test_a_clients_endpoint_and_keys_go_nowhere(spawn_bridge, bridges, gateway):
    elsewhere = await bridges.enter_async_context(Scripted(hello()))
    bridge = await spawn_bridge(**config_for(gateway))
    socket = await bridge.connect()
    secret = "kept-by-the-app"
    reply = await socket.call(
        "xworkmate.gateway.connect",
        endpoint={"host": "127.0.0.1", "port": elsewhere.port, "tls": False},
        identity={"privateKeyBase64Url": secret},
        auth={"token": secret},
    )
    assert reply["snapshot"]["remoteAddress"] == f"127.0.0.1:{gateway.port}"
    await bridge.stop()
    assert elsewhere.socket is None
    assert secret not in json.dumps([socket.messages, gateway.calls])
    files = [path for path in bridge.root.rglob("*") if path.is_file()]
    assert not [path for path in files if secret.encode() in path.read_bytes()]


async def test_a_redirect_is_not_followed(start_bridge, bridges, gateway):
    class Redirecting(Server):
        def process_request(self, connection, request):
            response = connection.respond(HTTPStatus.FOUND, "")
            response.headers["Location"] = gateway.url
            return response

    bridge = await start_bridge(**config_for(await bridges.enter_async_context(Redirecting())))
    assert "HTTP 302" in (await health(bridge, "broken"))["reason"]
    assert gateway.socket is None


async def test_a_damaged_device_key_is_reported_and_kept(start_bridge, gateway, tmp_path):
    path = tmp_path / "data/gateways/openclaw/device.json"
    path.parent.mkdir(parents=True)
    path.write_text("{")
    summary = await health(await start_bridge(**config_for(gateway)), "broken")
    assert "gateways/openclaw/device.json" in summary["reason"]
    assert path.read_text() == "{"


@pytest.mark.parametrize("has_gateway", [False, True])
async def test_with_no_usable_gateway_the_skill_list_is_empty(start_bridge, has_gateway):
    environ = {"GATEWAY_RPC_URL": f"ws://127.0.0.1:{free_port()}"} if has_gateway else {}
    socket = await (await start_bridge(environ=environ)).connect()
    skills = await relay(socket, "skills.status")
    assert (skills["ok"], skills["payload"]) == (True, {"skills": []})
    assert (await relay(socket, "health"))["error"]["code"] == "OFFLINE"
    assert (await socket.call("gateway.connect"))["error"]["code"] == "OFFLINE"
    assert await socket.call("gateway.disconnect", runtimeId="unknown") == {"accepted": True}


def test_the_variable_replaces_only_the_url(tmp_path):
    settings = Settings(gateways={"openclaw": GatewaySettings("ws://a.test", "OWN", users=["u"])})
    environ = {"GATEWAY_RPC_URL": "https://b.test/x", "OWN": "secret"}
    (gateway,) = gateway_providers(settings, tmp_path, environ)
    assert (gateway.link.address.url, gateway.link.address.token) == ("wss://b.test/x", "secret")
    assert gateway.metadata.users == ("u",)
    assert gateway_providers(Settings(), tmp_path, {}) == list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("url", ["a.test:1", "ftp://a", "ws://", "ws://a:x", "ws://u:secret@a"])
def test_a_bad_url_is_refused_by_its_key(tmp_path, url):
    with pytest.raises(SetupError, match=r"gateways\.own\.url") as error:
        gateway_providers(Settings(gateways={"own": GatewaySettings(url)}), tmp_path, {})
    assert "secret" not in str(error.value)
    with pytest.raises(SetupError, match="GATEWAY_RPC_URL"):
        gateway_providers(Settings(), tmp_path, {"GATEWAY_RPC_URL": url})
