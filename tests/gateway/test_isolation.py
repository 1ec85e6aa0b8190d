"""What the real gateway's model can reach in the session of a user who is not an admin."""

import asyncio
import base64
import json
import shutil
from pathlib import Path

import pytest

from compat.gateway.sessions import PARENT_SESSION
from tests.gateway.support import ask, health, marker, relay, sign_in, tool
from tests.support.openclaw import OpenClaw
from tests.support.rpc import eventually, statuses

pytestmark = [pytest.mark.real, pytest.mark.timeout(600)]


def last_key(wire):
    return wire.calls("chat.send")[-1]["sessionKey"]


async def directory_of(admin, key):
    return Path((await relay(admin, "sessions.files.list", sessionKey=key))["payload"]["root"])


async def test_the_model_cannot_reach_another_session(bridge, socket, wire):
    (bob,) = await sign_in(bridge, "bob")
    mark = marker()
    await ask(socket, f"[[say pineapple {mark}]]")
    key = last_key(wire)
    calls = {
        "sessions_list": {},
        "sessions_history": {"sessionKey": key},
        "sessions_search": {"query": "pineapple"},
        "sessions_send": {"sessionKey": key, "message": "hello"},
        "sessions_spawn": {"task": "hello"},
        "session_status": {"sessionKey": key},
        "sessions": {"action": "patch", "sessionKey": key, "label": "x"},
    }
    for name, args in calls.items():
        turn = await ask(bob, tool("tool_call", id=name, args=args))
        assert f"Unknown tool id: {name}" in turn["output"]
    assert mark not in json.dumps(bob.messages)
    parent = await relay(socket, "chat.history", sessionKey=PARENT_SESSION)
    assert parent["payload"]["messages"] == []
    admins = await ask(
        socket, tool("tool_call", id="sessions_history", args={"sessionKey": key}), "b"
    )
    assert "say pineapple" in admins["output"]


async def test_the_model_cannot_read_the_files_of_others(bridge, socket, wire, openclaw):
    alice, bob = await sign_in(bridge, "alice", "bob")
    mark, name = marker(), marker()
    attachment = {"name": f"{name}.csv", "content": base64.b64encode(mark.encode()).decode()}
    await ask(socket, tool("write", path=name, content=mark))
    await ask(alice, tool("write", path=name, content=mark), inlineAttachments=[attachment])
    hers = await directory_of(socket, last_key(wire)) / name
    assert mark in (await ask(alice, tool("read", path=str(hers))))["output"]
    copies = list(openclaw.root.rglob(f"*{name}*"))
    assert {hers, openclaw.workspace / name} < set(copies)
    for path in (name, *copies):
        assert (await ask(bob, tool("read", path=str(path))))["status"] == "completed"
    await ask(bob, tool("write", path=str(hers), content="spoilt"))
    assert mark not in json.dumps(bob.messages)
    assert hers.read_text() == mark


async def test_only_a_restricted_session_is_resumed_for_a_listed_user(start_bridge, config, wire):
    listed = config["gateways"]
    bridge = await start_bridge(**config | {"gateways": {"openclaw": {"url": wire.url}}})
    token = await bridge.add_user("alice", "admin")

    async def turn():
        await health(bridge, "ok")
        alice = await bridge.connect(token)
        assert (await ask(alice, "[[say hello]]"))["output"] == "hello"
        return last_key(wire), "context_rebuilt" in statuses(alice.events)

    unrestricted, _ = await turn()
    bridge.configure(gateways=listed)
    await bridge.restart()
    restricted, rebuilt = await turn()
    assert rebuilt and "subagent" in restricted and "subagent" not in unrestricted
    await bridge.restart()
    assert await turn() == (restricted, False)


async def test_a_directory_that_the_gateway_has_put_away_comes_back(bridge, socket, wire):
    """It does that to idle ones. The session must not carry on in the shared workspace."""
    (alice,) = await sign_in(bridge, "alice")
    await ask(alice, tool("write", path="kept.txt", content="kept"))
    key = last_key(wire)
    directory = await directory_of(socket, key)
    session = (await relay(socket, "sessions.describe", key=key))["payload"]["session"]
    assert (await relay(socket, "worktrees.remove", id=session["worktree"]["id"]))["ok"]
    assert not directory.exists()
    await alice.call("session.close", sessionId="s")
    turn = await ask(alice, tool("read", path="kept.txt"))
    assert (turn["output"], turn["artifacts"]) == ("tool result: kept", [])


async def test_retiring_a_session_removes_its_directory(bridge, socket, wire, clock):
    (alice,) = await sign_in(bridge, "alice")
    turn = ask(alice, "[[slow 900]]")
    await alice.event(type="delta")
    directory = await directory_of(socket, last_key(wire))
    assert directory.is_dir()
    wire.cut(stay_down=True)
    cancelling = alice.begin("session.cancel", sessionId="s")
    await eventually(lambda: clock.advance(10) or turn.done())
    await cancelling
    wire.down = False
    await eventually(lambda: not directory.exists())
    await eventually(lambda: not list((bridge.data_dir / "gateways/openclaw/open-runs").iterdir()))


async def test_a_gateway_without_git_serves_only_admins(start_bridge, config, tmp_path, model):
    (programs := tmp_path / "bin").mkdir()
    (programs / "node").symlink_to(shutil.which("node"))
    # Without the second, the gateway adds the system's directories to its PATH.
    environ = {"PATH": str(programs), "OPENCLAW_PATH_BOOTSTRAPPED": "1"}
    gateway = OpenClaw(tmp_path / "gateway", model.url, **environ)
    try:
        await asyncio.to_thread(gateway.start)
        config["gateways"]["openclaw"]["url"] = gateway.url
        bridge = await start_bridge(**config)
        await health(bridge, "ok")
        (alice,) = await sign_in(bridge, "alice")
        mark = marker()
        turn = await ask(alice, mark)
        assert (turn["status"], model.requests(mark)) == ("unavailable", [])
        assert "needs git" in turn["error"] and str(gateway.root) not in turn["error"]
        assert (await ask(await bridge.connect(), "[[say fine]]"))["output"] == "fine"
    finally:
        gateway.kill()
