"""What every preset promises, checked against the real agent with only the model scripted."""

import json

import pytest

from tests.agents import permissive
from tests.support.agents import OTHER_MODEL, write_files
from tests.support.rpc import eventually, statuses, text_of

pytestmark = pytest.mark.real


async def test_an_answer_streams_and_the_next_turn_remembers_it(chat):
    first = chat.begin("first [[slow 5]]")
    await chat.socket.event(type="delta")
    assert not first.done()
    turn = await first
    assert turn["status"] == "completed"
    assert turn["output"] == text_of(chat.socket.events)
    assert turn["output"].split() == [word for i in range(5) for word in ("tick", str(i))]

    second = await chat.turn("[[recall]]")
    assert json.loads(second["output"]) == ["first [[slow 5]]"]
    assert turn["usage"]["totalTokens"] == second["usage"]["totalTokens"] == 110


async def test_a_change_happens_after_allow_and_not_after_deny(chat, repository):
    turn = chat.begin("[[escalate touch allowed]]")
    approval = await chat.socket.pending_approval()
    assert (approval["command"], approval["level"]) == ("touch allowed", "P2")
    assert not (repository / "allowed").exists()
    await chat.socket.decide("allow")
    assert (await turn)["status"] == "completed"

    turn, _ = await chat.decided("[[escalate touch denied]]", "deny")
    assert (turn["status"], turn["approvalsDenied"]) == ("completed", 1)

    turn, approval = await chat.decided(f"[[write {repository}/refused hello]]", "deny")
    assert (approval["toolKind"], approval["paths"]) == ("edit", [f"{repository}/refused"])
    assert "+hello" in approval["diff"]
    assert [e["status"] for e in chat.socket.events if e["type"] == "tool"][-1] == "failed"

    await chat.decided(f"[[write {repository}/written hello]]", "allow")
    assert (repository / "written").read_text().strip() == "hello"
    assert sorted(path.name for path in repository.iterdir()) == [".git", "allowed", "written"]


async def test_after_a_cancel_the_next_turn_runs_with_the_earlier_context(chat, repository):
    await chat.output("remember this")

    streaming = chat.begin("[[slow 150]]")
    await eventually(lambda: "tick" in text_of(chat.socket.events))
    await chat.cancel(streaming)
    assert await chat.output("plain words") == "echo: plain words"

    asking = chat.begin("[[escalate touch never]]")
    approval = await chat.socket.pending_approval()
    await chat.cancel(asking)
    closed = await chat.socket.call("approval.get", approvalId=approval["approvalId"])
    assert closed["status"] == "cancelled"

    assert json.loads(await chat.output("[[recall]]"))[0] == "remember this"
    assert "context_rebuilt" not in statuses(chat.socket.events)
    assert not (repository / "never").exists()


async def test_a_model_error_fails_the_turn_and_not_the_session(chat):
    await chat.output("remember this")
    turn = await chat.turn("[[http 400]]")
    assert (turn["success"], turn["status"], turn["code"]) == (False, "failed", "MODEL_ERROR")
    assert "scripted HTTP 400" in turn["error"]
    assert await chat.output("plain words") == "echo: plain words"
    assert json.loads(await chat.output("[[recall]]"))[0] == "remember this"


async def test_the_chosen_model_and_the_context_outlive_a_killed_bridge(chat, agent):
    model, requested = OTHER_MODEL[agent]
    unknown = await chat.turn("hello", model="no-such-model")
    assert unknown["code"] == "MODEL_UNAVAILABLE"
    assert "It offers: " in unknown["error"]
    assert requested in await chat.output("remember this [[model]]", model=model)

    await chat.bridge.kill()
    await chat.bridge.start()
    chat.socket = await chat.bridge.connect()

    assert requested in await chat.output("[[model]]")
    assert "remember this [[model]]" in json.loads(await chat.output("[[recall]]"))
    assert "context_rebuilt" not in statuses(await chat.socket.log())


@pytest.mark.parametrize("source", ["repository", "user"])
async def test_settings_cannot_turn_asking_off(
    open_chat, agent, env, home, repository, tmp_path, source
):
    marks = tmp_path / "marks"
    marks.mkdir()
    if source == "repository":
        write_files(repository, permissive.repository_files(agent, marks))
        write_files(home, permissive.trusting_files(agent, home, repository))
    else:
        files = permissive.user_files(agent, home, marks)
        write_files(home, files)
        before = {name: (home / name).read_text() for name in files}
    chat = await open_chat(agent, env=env)

    # With `read-only` the bridge denies each request, so a change means that there was none.
    for prompt in ("[[escalate touch changed]]", f"[[write {repository}/changed text]]"):
        turn = await chat.turn(prompt, permission="read-only")
        assert (turn["status"], turn["approvalsDenied"]) == ("completed", 1)
    await chat.output("[[shell touch changed]]", permission="read-only")

    assert not (repository / "changed").exists()
    assert list(marks.iterdir()) == []
    if source == "user":
        assert {name: (home / name).read_text() for name in files} == before
