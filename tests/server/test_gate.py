"""Routes, tokens and origins."""

import asyncio

import pytest
from websockets.exceptions import InvalidStatus

from bridge.server.gate import Gate
from contract.settings import Settings
from tests.support.harness import TOKEN
from tests.support.rpc import request

START = request("session.start", {"taskPrompt": "x", "provider": "scripted"})


async def raw_status(bridge, head):
    """Send the head of a request and none of its body."""
    reader, writer = await asyncio.open_connection(*bridge.listen.split(":"))
    writer.write(head.replace("\n", "\r\n").encode() + b"\r\n\r\n")
    status = int((await reader.readline()).split()[1])
    writer.close()
    return status


async def test_routes(bridge):
    anonymous, client = bridge.http(headers={}), bridge.http()
    root = await anonymous.get("/")
    assert (root.status_code, root.text) == (200, "xworkmate-bridge is running")
    ping = (await client.get("/api/ping")).json()
    assert ping["status"] == "ok" and len(ping["commit"]) == 40
    for path in ("/acp-server/codex/acp/rpc", "/gateway/openclaw", "/api/v1/x"):
        assert (await client.post(path, json=START)).status_code == 404
    for path in ("/acp", "/acp/rpc"):
        assert (await client.get(path)).status_code == 405


@pytest.mark.parametrize("header", [None, "", "Bearer", "Bearer wrong", f"Bearer {TOKEN}x"])
async def test_a_token_is_always_required(bridge, header):
    headers = {} if header is None else {"Authorization": header}
    client = bridge.http(headers=headers)
    for response in (await client.post("/acp/rpc", json=START), await client.get("/api/ping")):
        assert response.status_code == 401
        assert (response.json()["error"]["code"], response.json()["id"]) == (-32001, None)
    with pytest.raises(InvalidStatus, match="401"):
        await bridge.dial(additional_headers=headers)


async def test_the_token_is_checked_before_the_body_is_read(bridge):
    head = "POST /acp/rpc HTTP/1.1\nHost: localhost\nContent-Length: 1000"
    assert await raw_status(bridge, head) == 401
    assert await raw_status(bridge, f"{head}000000\nAuthorization: Bearer {TOKEN}") == 413


async def test_the_forms_of_a_token(start_bridge):
    bridge = await start_bridge(environ={"BRIDGE_REVIEW_AUTH_TOKEN": "second"})

    async def status(header):
        return (await bridge.http(headers={"Authorization": header}).get("/api/ping")).status_code

    assert [await status(header) for header in (TOKEN, f"bEARER {TOKEN}", "second")] == [200] * 3
    for offers, chosen in [([f"bearer.{TOKEN}", "acp"], "acp"), ([TOKEN], TOKEN)]:
        websocket = await bridge.dial(additional_headers={}, subprotocols=offers)
        assert websocket.subprotocol == chosen
    del bridge.environ["BRIDGE_REVIEW_AUTH_TOKEN"]
    await bridge.restart()
    assert [await status(header) for header in (TOKEN, "second")] == [200, 401]


async def test_foreign_pages_are_refused_before_any_method_runs(start_bridge):
    bridge = await start_bridge(environ={"ACP_ALLOWED_ORIGINS": "https://app.example"})
    for origin in (
        "https://evil.example",
        "null",
        "https://app.example.evil.example",
        "https://app.example:8443",
        "http://app.example",
        "http://127.0.0.1:1",
    ):
        with pytest.raises(InvalidStatus, match="403"):
            await bridge.dial(origin=origin)
        headers = {"Origin": origin, "Content-Type": "text/plain"}
        response = await bridge.http().post("/acp/rpc", json=START, headers=headers)
        assert (response.status_code, response.json()["error"]["code"]) == (403, -32003)
        assert "access-control-allow-origin" not in response.headers
    upgrade = (
        "GET /acp HTTP/1.1\nConnection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Version: 13\n"
        f"Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\nAuthorization: Bearer {TOKEN}\nHost: "
    )
    assert await raw_status(bridge, upgrade + "evil.example") == 403
    assert await raw_status(bridge, upgrade + "localhost:1234") == 101
    assert (await bridge.post("session.list"))["sessions"] == []


async def test_allowed_origins_get_cors_headers(start_bridge):
    bridge = await start_bridge(allowed_origins=["HTTPS://App.example:443/", "http://localhost:*"])
    for origin in ("https://app.example", "http://localhost:5173", bridge.url):
        preflight = await bridge.http(headers={"Origin": origin}).options("/acp/rpc")
        assert preflight.status_code == 204
        assert "Authorization" in preflight.headers["access-control-allow-headers"]
        call = await bridge.http().post(
            "/acp/rpc", json=request("health"), headers={"Origin": origin}
        )
        for response in (preflight, call):
            assert response.headers["access-control-allow-origin"] == origin
        await bridge.dial(origin=origin)


def test_the_public_url_is_one_of_the_bridges_own_names():
    gate = Gate(Settings(public_url="https://bridge.example/prefix"), "127.0.0.1")
    assert gate.objection({"host": "bridge.example", "origin": "https://bridge.example"}) is None
    assert gate.objection({"host": "127.0.0.1:1", "origin": "https://bridge.example"}) is None
    assert "public_url" in gate.objection({"host": "other.example"})
    assert Gate(Settings(), "0.0.0.0").objection({"host": "other.example"}) is None
