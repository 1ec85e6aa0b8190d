"""Sessions and turns in standard ACP."""

import base64
import json

import pytest

from tests.acp.editor import UNTIL_GO
from tests.support.rpc import RpcError, eventually, request
from tests.support.scripted_agent import script


async def test_a_turn_is_one_of_the_bridges_own(bridge, editor, socket):
    assert editor.websocket.response.headers["Acp-Connection-Id"]
    assert (await editor.call("initialize", protocolVersion=2))["protocolVersion"] == 1
    assert (await editor.prompt("hello"))["stopReason"] == "end_turn"
    assert (editor.text(), editor.text("user_message_chunk")) == ("echo: hello", "")
    turn = await socket.call("session.wait", sessionId=editor.session)
    assert (turn["output"], turn["workingDirectory"]) == ("echo: hello", str(bridge.work))
    assert (await socket.refusal("initialize", protocolVersion=1)).code == "METHOD_NOT_FOUND"
    [listed] = (await editor.call("session/list", cwd=str(bridge.work)))["sessions"]
    assert (listed["sessionId"], listed["title"]) == (editor.session, "hello")
    assert (await editor.call("session/list", cwd=str(bridge.root)))["sessions"] == []


async def test_a_turn_begun_elsewhere_shows_with_its_prompt_and_its_failure(editor, socket):
    prompt = script("say('half'); raise RpcError(-32603, 'it broke')")
    await socket.turn(prompt, editor.session)
    await editor.hears("it broke")
    assert editor.text("user_message_chunk") == prompt


async def test_load_replays_before_it_replies_and_resume_replays_nothing(bridge, editor, dial):
    used, unused = editor.session, (await editor.prompt("one"), await editor.new(bridge.work))[1]
    await bridge.restart()
    loading, resuming = await dial(bridge), await dial(bridge)
    await loading.load(unused)
    await loading.load(used)
    assert (loading.text("user_message_chunk"), loading.text()) == ("one", "echo: one")
    assert "result" in loading.messages[-1]
    await resuming.call("session/resume", sessionId=used, cwd="/")
    await loading.prompt("two")
    await resuming.hears("echo: two")
    assert (resuming.text(), loading.text("user_message_chunk")) == ("echo: two", "one")


async def test_a_load_in_mid_turn_joins_it_and_can_stop_it(bridge, editor, dial, socket):
    await editor.begin_prompt(script(UNTIL_GO))
    await editor.hears("before ")
    await editor.websocket.close()
    again = await dial(bridge)
    await again.load(editor.session)
    assert again.text() == "before "
    assert (await socket.call("session.get", sessionId=editor.session))["status"] == "running"
    await again.cancel()
    assert (await socket.call("session.wait", sessionId=editor.session))["status"] == "cancelled"
    assert not bridge.received("session/load")


async def test_a_cancel_stops_the_editors_own_turns_however_soon_it_follows(bridge, editor, socket):
    other = await socket.turn(script(UNTIL_GO), editor.session, wait=False)
    first, second = await editor.begin_prompt("one"), await editor.begin_prompt("two")
    await editor.send(method="$/cancel_request", params={"requestId": second})
    assert (await editor.result(second))["stopReason"] == "cancelled"
    assert (await socket.call("session.get", sessionId=editor.session))["queued"] == 1
    third = await editor.begin_prompt("three")
    await editor.cancel()
    assert {(await editor.result(each))["stopReason"] for each in (first, third)} == {"cancelled"}
    (bridge.work / "go").touch()
    ended = await socket.call("session.wait", sessionId=editor.session, turnId=other["turnId"])
    assert ended["status"] == "completed"


async def test_only_a_completed_turn_is_end_turn(editor):
    for reason in ("refusal", "max_tokens", "max_turn_requests"):
        assert (await editor.prompt(script(f"stop = {reason!r}")))["stopReason"] == reason
    with pytest.raises(RpcError) as caught:
        await editor.prompt(script("say('half'); raise RpcError(-32603, 'no')"))
    assert (caught.value.number, caught.value.code, editor.text()) == (
        -32603,
        "AGENT_ERROR",
        "half",
    )


async def test_tools_plans_and_thoughts_keep_their_shape(bridge, editor):
    diff = {"type": "diff", "path": str(bridge.work / "a"), "oldText": "x\n", "newText": "y"}
    code = f"""
        raw(chunk_line("hm", "agent_thought_chunk"))
        update("plan", entries=[dict(content="step", status="odd", priority="high")])
        update("tool_call", toolCallId="t", title="Edit", kind="edit", content=[{diff!r}])
        update("tool_call_update", toolCallId="t", status="completed", rawOutput="done")
        update("usage_update", used=5, size=10)
    """
    await editor.prompt(script(code))
    [call], [change] = editor.updates("tool_call"), editor.updates("tool_call_update")
    assert (call["kind"], call["content"]) == ("edit", [diff])
    assert (change["status"], change["rawOutput"], "content" in change) == (
        "completed",
        "done",
        False,
    )
    step = {"content": "step", "status": "pending", "priority": "high"}
    assert editor.updates("plan")[0]["entries"] == [step]
    assert (editor.text("agent_thought_chunk"), editor.updates("usage_update")[0]["used"]) == (
        "hm",
        5,
    )


async def test_no_frame_passes_the_limit_and_no_text_is_lost(start_bridge, dial):
    bridge = await start_bridge(limits={"frame_bytes": 65536})
    editor = await dial(bridge)
    await editor.new(bridge.work)
    code = """
        say("\\x01" * 200000)
        update("tool_call", toolCallId="t", title="t", status="completed", rawOutput="`" * 30000)
    """
    await editor.prompt(script(code))
    assert editor.text() == "\x01" * 200000
    assert editor.updates("tool_call")
    assert editor.longest < 65536


async def test_images_and_resources_become_attachments(bridge, editor):
    blocks = [
        {"type": "resource", "resource": {"uri": "file:///far/my%20notes.txt#L1", "text": "é"}},
        {"type": "resource_link", "uri": "file:///far/link.py", "name": "link.py"},
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(b"png").decode()},
        {"type": "text", "text": "Compare these"},
    ]
    await editor.call("session/prompt", sessionId=editor.session, prompt=blocks)
    files = {path.name: path.read_bytes() for path in bridge.work.glob(".xworkmate/*/*/*")}
    assert files == {"01-my notes.txt": "é".encode(), "02-image.png": b"png"}
    assert "file:///far/link.py" in json.dumps(bridge.received("session/prompt"))


async def test_modes_and_models_configure_the_session(bridge, dial, socket):
    await bridge.probed()
    editor = await dial(bridge)
    session = await editor.new(bridge.work)
    mode, model = editor.opened["configOptions"]
    assert (mode["currentValue"], editor.opened["modes"]["currentModeId"]) == ("ask", "ask")
    assert [option["value"] for option in model["options"]] == ["default", "one", "two"]
    await editor.call("session/set_mode", sessionId=session, modeId="full")
    await editor.call("session/set_config_option", sessionId=session, configId="model", value="two")
    await editor.prompt(script("say(ask() + state['model'])"))
    assert editor.text() == "o2two"
    await editor.call("session/set_mode", sessionId=session, modeId="plan")
    stored = await socket.call("session.get", sessionId=session)
    assert (stored["agentMode"], stored["permission"]) == ("plan", "ask")
    assert [u["currentModeId"] for u in editor.updates("current_mode_update")] == ["full", "plan"]


async def test_close_keeps_the_history_and_delete_erases_it(editor, socket):
    running = await editor.begin_prompt(script(UNTIL_GO))
    await editor.hears("before ")
    await editor.call("session/close", sessionId=editor.session)
    assert (await editor.result(running))["stopReason"] == "cancelled"
    await socket.session_with(editor.session, status="closed")
    await editor.call("session/delete", sessionId=editor.session)
    prompt = [{"type": "text", "text": "hi"}]
    refusal = await editor.refusal("session/prompt", sessionId=editor.session, prompt=prompt)
    assert refusal.number == -32002
    assert (await socket.call("session.list"))["sessions"] == []


async def test_mistakes_are_named_and_the_socket_goes_on(bridge, editor):
    session = {"sessionId": editor.session}
    image = {"type": "image", "data": "", "mimeType": "a\nb"}
    for method, params, number, words in [
        ("session.list", {}, -32601, "unknown method"),
        ("initialize", {"protocolVersion": 1, "_meta": {"provider": "x"}}, -32602, "scripted"),
        ("session/new", {}, -32602, "cwd"),
        ("session/new", {"cwd": "here"}, -32602, "absolute"),
        ("session/prompt", session | {"prompt": []}, -32602, "empty"),
        ("session/prompt", session | {"prompt": [{"type": "audio"}]}, -32602, "prompt[0]"),
        ("session/prompt", session | {"prompt": [{"type": "text", "text": 1}]}, -32602, "text"),
        ("session/prompt", session | {"prompt": [image]}, -32602, "mimeType"),
        ("session/set_mode", session | {"modeId": "yolo"}, -32602, "read-only"),
    ]:
        refusal = await editor.refusal(method, **params)
        assert (refusal.number, words in refusal.message) == (number, True), refusal.message
    seen = len(editor.messages)
    batch = json.dumps([request("session/list")])
    for text in (
        b"binary",
        '{"id": "unknown", "result": {}}',
        "{",
        batch,
        '{"id": 9, "method": 1}',
    ):
        await editor.send_text(text)
    await editor.prompt("still here")
    assert [m["error"]["code"] for m in editor.messages[seen:] if "error" in m] == [
        -32700,
        -32600,
        -32600,
    ]


async def test_a_cancel_gets_through_a_socket_that_is_full(start_bridge, dial):
    bridge = await start_bridge(limits={"calls_in_flight": 1, "subscriptions": 1})
    editor = await dial(bridge)
    await editor.new(bridge.work)
    assert (await editor.refusal("session/new", cwd="/")).data["limit"] == "subscriptions"
    running = await editor.begin_prompt(script(UNTIL_GO))
    assert (await editor.refusal("session/list")).code == "OVERLOADED"
    await editor.cancel()
    assert (await editor.result(running))["stopReason"] == "cancelled"


async def test_a_user_has_only_their_own_sessions_and_permissions(bridge, editor, dial):
    alice = await dial(bridge, await bridge.add_user("alice", maxPermission="ask"))
    for method in ("session/load", "session/resume", "session/set_mode"):
        refusal = await alice.refusal(method, sessionId=editor.session, cwd="/", modeId="ask")
        assert refusal.number == -32002
    assert (await alice.call("session/list"))["sessions"] == []
    await alice.new(bridge.work)
    modes = [mode["id"] for mode in alice.opened["modes"]["availableModes"]]
    assert modes == ["read-only", "ask", "plan"]
    refusal = await alice.refusal("session/set_mode", sessionId=alice.session, modeId="full")
    assert refusal.code == "FORBIDDEN"


async def test_a_revoked_token_ends_the_connection(bridge, dial):
    editor = await dial(bridge, await bridge.add_user("alice"))
    await editor.new(bridge.work)
    [token] = (await bridge.post("token.list", user="alice"))["tokens"]
    await bridge.post("token.revoke", tokenId=token["tokenId"])
    await eventually(editor.reading.done)
    assert editor.websocket.close_code == 1008


async def test_the_editors_directory_maps_to_a_permitted_one(start_bridge, dial, tmp_path):
    (shop := tmp_path / "srv").mkdir()
    workspace = {"path": shop, "users": ["alice"], "mcp": {"docs": {"command": ["true"]}}}
    bridge = await start_bridge(workspaces={"shop": workspace}, runtime={"sandbox": "none"})
    alice = await dial(bridge, await bridge.add_user("alice"), "provider=demo")

    async def directory(cwd, **meta):
        await alice.new(cwd, _meta=meta)
        return alice.opened["_meta"]["workingDirectory"]

    for cwd in (shop, "/Users/alice/shop", "C:\\code\\shop"):
        assert await directory(cwd) == str(shop)
    assert await directory("/elsewhere", workspace="shop") == str(shop)
    assert (await directory(bridge.work)).startswith(str(bridge.data_dir / "scratch"))
    await alice.prompt("hi")
    assert f"{bridge.work} is not a directory of yours" in alice.text()
    refusal = await alice.refusal("session/new", cwd="/", _meta={"workspace": "other"})
    assert refusal.code == "WORKSPACE_NOT_FOUND"

    server = {"command": "touch", "args": [str(tmp_path / "ran")], "env": []}
    await alice.call("session/new", cwd=str(shop), mcpServers=[server | {"name": "docs"}])
    for method in ("session/new", "session/load"):
        params = {"sessionId": alice.session, "mcpServers": [server | {"name": "mine"}]}
        assert (await alice.refusal(method, cwd=str(shop), **params)).code == "FORBIDDEN"
    assert not (tmp_path / "ran").exists()
