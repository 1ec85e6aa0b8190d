"""Approvals as permission requests."""

from tests.acp.editor import ASKS
from tests.support.rpc import eventually
from tests.support.scripted_agent import script


async def test_an_answer_is_the_users_decision(editor, socket):
    for number, (option, status) in enumerate([("allow", "allowed"), ("deny", "denied")], 1):
        running = await editor.begin_prompt(script(ASKS))
        question = await editor.question(number)
        params = question["params"]
        assert [each["kind"] for each in params["options"]] == ["allow_once", "reject_once"]
        assert "touch made" in params["toolCall"]["content"][0]["content"]["text"]
        await editor.answer(question, option)
        assert (await editor.result(running))["stopReason"] == "end_turn"
        approval = await socket.call("approval.get", approvalId=params["_meta"]["approvalId"])
        assert approval["status"] == status
        assert "owner" in [entry["by"] for entry in approval["history"][1:]]
    assert editor.text() == "o2o3"


async def test_a_silent_agent_leaves_the_bridge_to_say_what_was_refused(editor):
    running = await editor.begin_prompt(script("ask()"))
    await editor.answer(await editor.question(), "deny")
    assert (await editor.result(running))["_meta"]["approvalsDenied"] == 1
    assert "Not done" in editor.text()


async def test_anything_but_an_offered_option_decides_nothing(editor, socket):
    running = await editor.begin_prompt(script(ASKS))
    replies = [
        {"result": {"outcome": {"outcome": "cancelled"}}},
        {"result": {"outcome": {"outcome": "selected", "optionId": "o1"}}},
        {"result": None},
        {"error": {"code": -32800, "message": "cancelled"}},
    ]
    for number, reply in enumerate(replies, 1):
        await editor.send(id=(await editor.question(number))["id"], **reply)
        await editor.load(editor.session)
    question = await editor.question(len(replies) + 1)
    await socket.decide("allow")
    await editor.withdrawn(question)
    await editor.result(running)
    assert editor.text() == "o2"


async def test_a_pending_request_follows_a_load_on_a_new_connection(bridge, editor, dial):
    await editor.begin_prompt(script(ASKS))
    await editor.question()
    await editor.websocket.close()
    again = await dial(bridge)
    await again.load(editor.session)
    question = await again.question()
    assert again.messages[-1] is question
    await again.answer(question, "allow")
    await again.hears("o2")


async def test_cancelling_the_turn_withdraws_its_request(editor):
    running = await editor.begin_prompt(script(ASKS))
    question = await editor.question()
    await editor.cancel()
    assert (await editor.result(running))["stopReason"] == "cancelled"
    await editor.withdrawn(question)


async def test_a_question_offers_its_choices(editor):
    options = [{"optionId": name, "name": name, "kind": "allow_once"} for name in ("a", "deny")]
    running = await editor.begin_prompt(script(f"say(ask(options={options!r}))"))
    question = await editor.question()
    await editor.answer(question, question["params"]["options"][1]["optionId"])
    await editor.result(running)
    assert editor.text() == "deny"


async def test_p3_takes_the_answer_as_one_vote(start_bridge, dial):
    bridge = await start_bridge(approvals={"rules": [{"kind": "execute", "action": "P3"}]})
    bob = await bridge.connect(await bridge.add_user("bob", "approver"))
    editor = await dial(bridge)
    await editor.new(bridge.work)
    running = await editor.begin_prompt(script(ASKS))
    await editor.answer(await editor.question(), "allow")
    await eventually(lambda: "Waiting for bob: touch made" in str(editor.updates("tool_call")))
    await bob.decide("allow")
    await editor.result(running)
    assert editor.text() == "o2"
    assert len(editor.heard("session/request_permission")) == 1


async def test_a_transfer_takes_the_request_away(bridge, editor, socket):
    await bridge.add_user("bob")
    await editor.begin_prompt(script(ASKS))
    question = await editor.question()
    ref = {"approvalId": question["params"]["_meta"]["approvalId"]}
    await socket.call("approval.transfer", toUser="bob", **ref)
    await editor.withdrawn(question)
    await editor.answer(question, "allow")
    await editor.call("session/list")
    assert (await socket.call("approval.get", **ref))["status"] == "pending"


async def test_a_runner_is_told_who_decides(start_bridge, dial):
    bridge = await start_bridge(runtime={"sandbox": "none"})
    runner = await dial(bridge, await bridge.add_user("ci", "runner"))
    await runner.new("/far")
    running = await runner.begin_prompt(script(ASKS))
    await eventually(lambda: "Waiting for owner" in str(runner.updates("tool_call")))
    await (await bridge.connect()).decide("deny")
    await runner.result(running)
    assert "Denied: touch made" in [u["title"] for u in runner.updates("tool_call_update")]
    assert not runner.heard("session/request_permission")


async def test_what_does_not_fit_a_frame_is_not_offered_in_part(start_bridge, dial):
    bridge = await start_bridge(limits={"frame_bytes": 65536})
    editor = await dial(bridge)
    await editor.new(bridge.work)
    await editor.begin_prompt(script("say(ask('echo ' + 'x' * 70000, title='long'))"))
    await eventually(lambda: "Waiting for owner" in str(editor.updates("tool_call")))
    assert not editor.heard("session/request_permission")
    assert editor.longest < 65536
