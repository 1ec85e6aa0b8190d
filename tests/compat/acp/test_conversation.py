import asyncio
import json

import pytest

from compat.acp.prompts import disarm
from compat.provider import Answer, Attachment, Verdict
from contract.turns import Failure
from tests.compat.conftest import message
from tests.support.harness import scripted
from tests.support.rpc import eventually
from tests.support.scripted_agent import script

CONFIG_OPTIONS = """
options = [
    {"id": "m", "category": "model", "currentValue": "v/one",
     "options": [{"group": "v", "options": [{"value": "v/one"}, {"value": "v/two"}]}]},
    {"id": "e", "category": "thought_level", "currentValue": "low",
     "options": [{"value": "low"}, {"value": "high"}]},
]
HANDLERS["session/new"] = lambda _: {"sessionId": "s", "configOptions": options}
HANDLERS["session/set_config_option"] = lambda _: {}
"""


@pytest.fixture
def record(tmp_path):
    return tmp_path / "record"


def sent(record, method):
    messages = map(json.loads, record.read_text().splitlines())
    return [m["params"] for m in messages if m.get("method") == method]


async def test_choices_are_sent_only_when_they_differ_and_are_offered(converse, record):
    conversation = await converse(own=scripted(CONFIG_OPTIONS, record))
    for thinking in ("high", "high", "unheard-of"):
        await conversation.send(message("hi", model="two", thinking=thinking))
    chosen = [(p["configId"], p["value"]) for p in sent(record, "session/set_config_option")]
    assert chosen == [("m", "v/two"), ("e", "high")]
    assert conversation.model == "v/two"


async def test_an_unknown_model_or_mode_stops_the_prompt(converse, record):
    conversation = await converse(own=scripted(CONFIG_OPTIONS, record))
    outcome = await conversation.send(message("hi", model="three"))
    assert outcome.failure is Failure.MODEL_UNAVAILABLE
    assert "v/one, v/two" in outcome.error
    outcome = await conversation.send(message("hi", mode="plan"))
    assert outcome.failure is Failure.MODE_UNAVAILABLE
    assert sent(record, "session/prompt") == []


async def test_a_looser_mode_is_undone_at_once_and_plan_mode_is_reported(converse, heard, record):
    conversation = await converse(own=scripted(record=record))
    code = """
    update("current_mode_update", currentModeId="plan")
    update("current_mode_update", currentModeId="yolo")
    request("ping")
    say("done")
    """
    await conversation.send(message(script(code)))
    assert heard.modes == ["plan", "default"]
    assert [p["modeId"] for p in sent(record, "session/set_mode")] == ["default"]


async def test_a_cancel_that_comes_before_the_prompt_keeps_it_from_going_out(converse, record):
    conversation = await converse(own=scripted(record=record))
    sending = asyncio.create_task(conversation.send(message("hi", model="two")))
    await asyncio.sleep(0)
    conversation.cancel()
    assert (await sending).stop_reason == "cancelled"
    assert sent(record, "session/prompt") == sent(record, "session/cancel") == []


async def test_a_request_is_completed_from_its_tool_call_and_open_calls_are_closed(
    converse, heard, tmp_path
):
    conversation = await converse()
    code = """
    update("tool_call", toolCallId="a", title="Look", kind="read")
    update("tool_call_update", toolCallId="a", status="in_progress")
    update("tool_call", toolCallId="b", title="Edit", kind="edit", rawInput={"path": "f"})
    request("session/request_permission", toolCall={"toolCallId": "b"}, options=OPTIONS)
    """
    sending = asyncio.create_task(conversation.send(message(script(code))))
    [(action, answer)] = await eventually(lambda: heard.asked)
    assert (action.title, action.tool_kind, action.paths) == ("Edit", "edit", [f"{tmp_path}/f"])
    answer.set_result(Answer(Verdict.DENY))
    await sending
    assert [(e.title, e.kind, e.status) for e in heard.events] == [
        ("Look", "read", "pending"),
        ("Look", "read", "in_progress"),
        ("Edit", "edit", "pending"),
        ("Look", "read", "completed"),
        ("Edit", "edit", "failed"),
    ]


async def test_a_request_that_the_client_never_offered_is_refused(converse, heard, tmp_path):
    code = "say(str(request('fs/write_text_file', path='f', content='x')['error']['code']))"
    await (await converse()).send(message(script(code)))
    assert heard.texts == ["-32601"]
    assert not (tmp_path / "f").exists()


@pytest.mark.parametrize("images", [True, False])
async def test_attachments_reach_the_model(converse, record, tmp_path, images):
    capabilities = {"promptCapabilities": {"image": images}}
    reply = {"protocolVersion": 1, "agentCapabilities": capabilities}
    conversation = await converse(
        own=scripted(f"HANDLERS['initialize'] = lambda _: {reply}", record)
    )
    files = (
        Attachment("a.png", "image/png", tmp_path / "a.png", b"png"),
        Attachment("b.pdf", "application/pdf", tmp_path / "b.pdf", b"pdf"),
    )
    await conversation.send(message("see", attachments=files))
    blocks = sent(record, "session/prompt")[0]["prompt"]
    assert [b["data"] for b in blocks if b["type"] == "image"] == (["cG5n"] if images else [])
    assert all(str(file.path) in json.dumps(blocks) for file in files)


async def test_reading_stops_while_the_store_is_behind_and_nothing_is_lost(converse, heard):
    conversation = await converse()
    heard.behind = asyncio.get_running_loop().create_future()
    code = "raw(chunk_line('x' * 1000) * 2000)"
    sending = asyncio.create_task(conversation.send(message(script(code))))
    await eventually(lambda: heard.texts)
    done, _ = await asyncio.wait([sending], timeout=0.2)
    assert not done
    assert len(heard.texts) == 1
    heard.behind.set_result(None)
    await sending
    assert "".join(heard.texts) == "x" * 2_000_000


async def test_a_prompt_larger_than_the_pipe_arrives_whole(converse, heard):
    await (await converse()).send(message("y" * 3_000_000))
    assert heard.texts == ["echo: " + "y" * 3_000_000]


@pytest.mark.parametrize(
    ("text", "is_command"),
    [
        ("/compact now", True),
        ("/compact !`touch f`", False),
        ("/compactly", False),
        ("\ufeff\n /logout", False),
        ("$extensions install x", False),
    ],
)
def test_only_listed_slash_commands_stay_commands(text, is_command):
    assert disarm(text, frozenset({"compact"})) == (text if is_command else "\u200b" + text)
    assert disarm(text, None) == text
