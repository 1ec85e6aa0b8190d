"""Users, tokens and roles."""

import asyncio
import signal

import pytest
from websockets.exceptions import InvalidStatus

from contract import roles
from contract.errors import SetupError
from tests.support.rpc import eventually, request, sse_messages, statuses
from tests.support.scripted_agent import script

UNTIL_CANCELLED = script("say('working'); cancelled.wait()")


async def test_a_token_is_shown_once_and_says_who_is_asking(bridge, socket):
    created = await socket.call("user.create", name="ci", role="runner", dailyTokens=500)
    ci = await bridge.connect(created["token"])
    me = await ci.call("user.me")
    assert (me["name"], me["role"], me["maxPermission"], me["dailyTokens"]) == (
        "ci",
        "runner",
        "ask",
        500,
    )
    listed = [await socket.call("user.list"), await socket.call("token.list", user="ci")]
    assert created["tokenId"] in str(listed) and created["token"] not in str(listed)
    for store in bridge.data_dir.glob("bridge.db*"):
        assert created["token"].encode() not in store.read_bytes()


async def test_a_name_cannot_pass_for_another(socket):
    await socket.call("user.create", name="alice")
    for name, code in [
        ("Alice", "CONFLICT"),
        ("Owner", "CONFLICT"),
        ("bridge", "CONFLICT"),
        ("аlice", "INVALID_PARAMS"),
        ("../x", "INVALID_PARAMS"),
    ]:
        assert (await socket.refusal("user.create", name=name)).code == code


async def test_every_method_has_its_roles_and_one_without_is_refused(start_bridge, monkeypatch):
    monkeypatch.delitem(roles.METHOD_ROLES, "health")
    socket = await (await start_bridge()).connect()
    served = {method["name"] for method in (await socket.call("rpc.discover"))["methods"]}
    assert served - roles.METHOD_ROLES.keys() == {"health"}
    assert (await socket.refusal("health")).code == "FORBIDDEN"


async def test_only_admins_manage_others_and_only_the_owner_the_owner(bridge, socket):
    alice = await bridge.connect(await bridge.add_user("alice", "approver"))
    root = await bridge.connect(await bridge.add_user("root", "admin"))
    for who, method, params in [
        (alice, "user.create", {"name": "x"}),
        (alice, "user.update", {"name": "alice", "role": "admin"}),
        (alice, "token.create", {"user": "root"}),
        (alice, "token.list", {"user": "root"}),
        (alice, "session.list", {"allUsers": True}),
        (alice, "session.cancel", {"sessionId": "s", "user": "root"}),
        (root, "token.create", {"user": "owner"}),
        (root, "user.disable", {"name": "owner"}),
        (socket, "user.disable", {"name": "owner"}),
        (socket, "user.update", {"name": "owner", "role": "member"}),
    ]:
        assert (await who.refusal(method, **params)).code == "FORBIDDEN", method
    assert (await alice.call("user.list"))["users"][0] == {
        "name": "alice",
        "role": "approver",
        "disabled": False,
    }


async def test_a_new_role_holds_on_an_open_socket(bridge, socket):
    alice = await bridge.connect(await bridge.add_user("alice", "admin"))
    await alice.call("user.create", name="bob")
    await socket.call("user.update", name="alice", role="member")
    assert (await alice.refusal("user.create", name="carol")).code == "FORBIDDEN"


async def test_revoking_a_token_ends_its_connections_and_turns_and_no_others(bridge, socket):
    kept = await bridge.connect(await bridge.add_user("alice"))
    second = await kept.call("token.create", label="laptop")
    lost = await bridge.connect(second["token"])
    await kept.turn(UNTIL_CANCELLED, "kept", wait=False)
    await lost.turn(UNTIL_CANCELLED, "lost", wait=False)
    await lost.turn("queued", "lost", wait=False)
    subscribe = request("session.subscribe", {"sessionId": "kept", "after": 0})
    async with bridge.http(second["token"]).stream(
        "POST", "/acp/rpc", json=subscribe, headers={"Accept": "text/event-stream"}
    ) as stream:
        waiting = asyncio.create_task(lost.refusal("session.wait", sessionId="kept"))
        await lost.call("health")
        await socket.call("token.revoke", tokenId=second["tokenId"])
        assert sse_messages((await stream.aread()).decode())[-1] == "[DONE]"
    assert (await waiting).code == "UNAUTHORIZED"
    await lost.websocket.wait_closed()
    assert lost.websocket.close_code == 1008
    with pytest.raises(InvalidStatus, match="401"):
        await bridge.dial(second["token"])
    await kept.session_with("lost", status="idle")
    assert statuses(await kept.log("lost")).count("cancelled") == 2
    assert (await kept.call("session.get", sessionId="kept"))["status"] == "running"


async def test_disabling_a_user_stops_them_at_once_and_can_be_undone(bridge, socket):
    token = await bridge.add_user("alice")
    alice = await bridge.connect(token)
    await alice.turn(script("say(ask())"), wait=False)
    await alice.pending_approval()
    await socket.call("user.disable", name="alice")
    assert (await bridge.http(token).get("/api/ping")).status_code == 401
    await alice.websocket.wait_closed()
    await socket.call("user.update", name="alice", disabled=False)
    alice = await bridge.connect(token)
    turn = await alice.call("session.wait", sessionId="s")
    assert turn["status"] == "cancelled" and "disabled" in turn["error"]
    assert (await alice.call("approval.list"))["approvals"] == []


async def test_a_token_expires_and_cannot_make_one_that_outlives_it(bridge, socket, clock):
    brief = await socket.call("token.create", expiresInSeconds=100)
    visitor = await bridge.connect(brief["token"])
    assert (await visitor.call("token.create"))["expiresAt"][:18] == brief["expiresAt"][:18]
    made = await visitor.call("user.create", name="heir", role="admin")
    [inherited] = (await socket.call("token.list", user=made["name"]))["tokens"]
    assert inherited["expiresAt"][:18] == brief["expiresAt"][:18]
    clock.advance(101)
    await visitor.websocket.wait_closed()
    assert (await socket.refusal("token.revoke", tokenId="owner")).code == "CONFLICT"


async def test_nobody_goes_above_their_max_permission(start_bridge, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    workspaces = {"shop": {"path": shop, "users": ["alice"], "permission": "full"}}
    bridge = await start_bridge(workspaces=workspaces)
    alice = await bridge.connect(await bridge.add_user("alice", maxPermission="edit"))
    assert (
        await alice.refusal("session.start", taskPrompt="x", permission="full")
    ).code == "FORBIDDEN"
    turn = alice.begin_turn(script("say(ask())"), workingDirectory=str(shop))
    await alice.pending_approval()
    assert (
        await alice.refusal("session.configure", sessionId="s", permission="full")
    ).code == "FORBIDDEN"
    await bridge.post("user.update", name="alice", maxPermission="read-only")
    assert (await turn)["output"] == "o3"


async def test_an_admin_finds_and_stops_a_turn_without_reading_it(bridge, socket):
    alice = await bridge.connect(await bridge.add_user("alice"))
    turn = alice.begin_turn("secret plan" + UNTIL_CANCELLED)
    await alice.event(delta="working")
    found = await socket.call("session.list", allUsers=True, status="running")
    assert [(s["user"], s["sessionId"]) for s in found["sessions"]] == [("alice", "s")]
    assert "secret" not in str(found)
    assert (await socket.call("session.cancel", sessionId="s", user="alice"))["cancelled"]
    assert "cancelled by owner" in (await turn)["error"]


async def test_the_owner_cannot_start_with_another_users_token(bridge):
    bridge.environ["BRIDGE_AUTH_TOKEN"] = await bridge.add_user("alice")
    with pytest.raises(SetupError, match="is alice's"):
        await bridge.restart()


async def test_sighup_reloads_workspaces_and_rules_unless_the_file_is_bad(spawn_bridge, tmp_path):
    (shop := tmp_path / "shop").mkdir()
    bridge = await spawn_bridge()
    alice = await bridge.connect(await bridge.add_user("alice"))

    async def reload(outcome, **config):
        before = bridge.stderr().count(outcome)
        bridge.configure(**config)
        bridge.process.send_signal(signal.SIGHUP)
        await eventually(lambda: bridge.stderr().count(outcome) > before)

    rules = {"rules": [{"kind": "execute", "action": "deny"}]}
    await reload(
        "configuration reloaded",
        workspaces={"shop": {"path": shop, "users": ["alice"]}},
        approvals=rules,
    )
    await reload("`workspacs` is not known", workspacs={})
    assert (await alice.turn(script("say(ask())"), workingDirectory=str(shop)))["output"] == "o3"
    await reload("configuration reloaded")
    error = await alice.refusal("session.message", sessionId="s", taskPrompt="again")
    assert error.code == "WORKSPACE_NOT_FOUND"


async def test_a_sign_in_link_works_once_and_not_for_long(bridge, socket, clock):
    await bridge.add_user("alice")
    stranger = bridge.http(headers={})

    async def link():
        url = (await socket.call("user.link", user="alice"))["url"]
        assert url.startswith(f"{bridge.url}/#")
        return {"code": url.rpartition("/")[2]}

    used, late = await link(), await link()
    assert (await bridge.http(used["code"]).get("/api/ping")).status_code == 401
    token = (await stranger.post("/api/sign-in", json=used)).json()["token"]
    assert (await (await bridge.connect(token)).call("user.me"))["name"] == "alice"
    assert (await stranger.post("/api/sign-in", json=used)).status_code == 401
    clock.advance(601)
    assert (await stranger.post("/api/sign-in", json=late)).status_code == 401
    assert (await stranger.post("/api/sign-in", content="{")).status_code == 400
