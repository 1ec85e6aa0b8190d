"""Several users on the real gateway, and `gateway.*` as the desktop app calls it."""

import asyncio
import json
import stat

import pytest

from compat.gateway.views import HARMLESS
from tests.gateway.support import ask, health, marker, relay, shell, sign_in
from tests.support.rpc import eventually, request, sse_messages, text_of

pytestmark = [pytest.mark.real, pytest.mark.timeout(400)]


def pushed(socket, event):
    pushes = [notice["event"] for notice in socket.notifications("gateway.push")]
    return [push["payload"] for push in pushes if push["event"] == event]


async def test_two_users_each_see_only_their_own_runs(bridge, openclaw):
    sockets = alice, bob = await sign_in(bridge, "alice", "bob")
    marks = marker(), marker()
    for socket in sockets:
        assert (await socket.call("gateway.connect", runtimeId="same"))["ok"]
    await asyncio.gather(ask(alice, f"[[say {marks[0]}]]"), ask(bob, f"[[say {marks[1]}]]"))
    keys = []
    for socket, mark in zip(sockets, marks, strict=True):
        assert text_of(socket.events) == mark
        ends = await eventually(
            lambda s=socket: [p for p in pushed(s, "chat.run") if p["terminal"]]
        )
        assert ends[0]["assistantText"] == mark
        (session,) = (await relay(socket, "sessions.list"))["payload"]["sessions"]
        keys.append(session["key"])
        history = await relay(socket, "chat.history", sessionKey=session["key"])
        assert mark in json.dumps(history["payload"]["messages"])
        for method in set(HARMLESS) - {"chat.history"}:
            assert (await relay(socket, method))["ok"]
    for key in (keys[0], "main"):
        assert (await relay(bob, "chat.history", sessionKey=key))["error"]["code"] == "NOT_FOUND"
    for socket, mark, key in zip((bob, alice), marks, keys, strict=True):
        heard = json.dumps(socket.messages)
        assert mark not in heard
        assert key not in heard
        assert str(openclaw.root) not in heard
        assert "node_modules" not in heard


async def test_an_approval_goes_only_to_the_user_whose_run_asked(bridge):
    alice, bob = await sign_in(bridge, "alice", "bob")
    assert (await bob.call("gateway.connect"))["snapshot"]["mainSessionKey"] == ""
    mark = marker()
    turn = ask(alice, shell(f"touch {mark}"))
    await alice.pending_approval()
    assert (await bob.call("approval.list"))["approvals"] == []
    assert (await relay(bob, "exec.approval.list"))["error"]["code"] == "FORBIDDEN"
    await alice.decide("deny")
    await turn
    assert mark not in json.dumps(bob.messages)


async def test_only_admins_call_the_rest_and_turns_get_none_of_their_power(bridge, socket, wire):
    (alice,) = await sign_in(bridge, "alice")
    for method in ("config.get", "exec.approvals.get", "device.pair.list"):
        assert (await relay(alice, method))["error"]["code"] == "FORBIDDEN"
        assert (await relay(socket, method))["ok"]
        assert len(wire.calls(method)) == 1
    assert (await relay(socket, "no.such.method"))["error"]["code"] == "INVALID_REQUEST"
    assert "operator.admin" not in (await alice.call("gateway.connect"))["auth"]["scopes"]


async def test_the_app_connects_and_lists_skills_over_sse(bridge):
    async def call(method, /, **params):
        response = await bridge.http().post(
            "/acp/rpc",
            json=request(f"xworkmate.gateway.{method}", {"runtimeId": "r"} | params),
            headers={"Accept": "text/event-stream"},
        )
        return sse_messages(response.text)

    *_, skills, _ = await call("request", method="skills.status", params={})
    assert {"skillKey", "name", "eligible"} <= skills["result"]["payload"]["skills"][0].keys()
    notice, reply, done = await call("connect", connectAuthMode="shared-token", unknown=1)
    snapshot = reply["result"]["snapshot"]
    assert (reply["result"]["ok"], done) == (True, "[DONE]")
    assert (snapshot["status"], snapshot["mainSessionKey"]) == ("connected", "agent:main:main")
    assert snapshot["connectAuthMode"] == "shared-token"
    assert notice["method"] == "xworkmate.gateway.snapshot"
    assert notice["params"] == {"runtimeId": "r", "snapshot": snapshot}


async def test_a_paired_device_needs_no_shared_token(bridge, wire):
    device = bridge.data_dir / "gateways/openclaw/device.json"
    assert stat.S_IMODE(device.stat().st_mode) == 0o600
    del bridge.environ["OPENCLAW_GATEWAY_SERVICE_TOKEN"]
    await bridge.restart()
    assert (await health(bridge, "ok"))["version"] == "2026.9.6"
    first, second = wire.calls("connect")
    assert first["device"]["id"] == second["device"]["id"]
    assert list(second["auth"]) == ["deviceToken"]


async def test_a_wrong_token_names_the_variable_to_set(start_bridge, config):
    config["environ"] = {"OPENCLAW_GATEWAY_SERVICE_TOKEN": "wrong"}
    summary = await health(await start_bridge(**config), "unauthenticated")
    assert "AUTH_TOKEN_MISMATCH" in summary["reason"]
    assert "OPENCLAW_GATEWAY_SERVICE_TOKEN" in summary["remedy"]
