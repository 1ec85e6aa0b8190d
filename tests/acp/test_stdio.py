"""`acp-bridge stdio`, as a real process on a link that can be cut."""

import asyncio
import json
import sys
from contextlib import suppress

import pytest

from bridge.cli.relay import Relay
from tests.acp.editor import ASKS, UNTIL_GO, Editor
from tests.cli.link import Link
from tests.cli.programs import Shell
from tests.support.rpc import RpcError, eventually, request
from tests.support.scripted_agent import script


@pytest.fixture
async def link(bridge):
    async with Link(bridge.url) as link:
        yield link


@pytest.fixture
async def launch(bridge, link, editors):
    processes = []

    async def launch(*flags, **environ):
        process = await asyncio.create_subprocess_exec(
            *(sys.executable, "-m", "bridge", "stdio", "--provider=scripted", f"--url={link.url}"),
            *flags,
            env=bridge.environ | environ,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        processes.append(process)

        async def send(line):
            process.stdin.write(f"{line}\n".encode())

        editors.append(editor := Editor(send, process.stdout))
        editor.process = process
        await editor.call("initialize", protocolVersion=1)
        await editor.new(bridge.work)
        return editor

    yield launch
    for process in processes:
        process.stdin.close()
        with suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), 30)
        if process.returncode is None:
            process.kill()
        assert b"Traceback" not in await process.stderr.read()
        assert await process.wait() in (0, 5)


async def test_a_drop_at_any_point_loses_and_repeats_nothing(bridge, link, launch):
    editor = await launch()
    for number, cut_at in enumerate([b"first", b"second", b"stopReason"], 1):
        link.cut_at = cut_at
        result = await editor.prompt(script("say('first '); time.sleep(0.05); say('second ')"))
        assert (result["stopReason"], link.cut_at) == ("end_turn", None)
        assert editor.text() == "first second " * number
        assert len(bridge.received("session/prompt")) == number
    assert editor.text("user_message_chunk") == ""
    editor.messages.clear()
    link.cut_at = b"configOptions"
    await editor.load(editor.session)
    assert (editor.text(), link.cut_at) == ("first second " * 3, None)
    assert editor.text("user_message_chunk").count("#script") == 3


async def test_an_open_question_outlives_a_drop(bridge, link, launch, socket):
    editor = await launch()
    running = await editor.begin_prompt(script(ASKS))
    question = await editor.question()
    link.cut()
    await eventually(lambda: link.connections == 2)
    await editor.answer(question, "allow")
    await editor.result(running)
    assert (editor.text(), len(editor.heard("session/request_permission"))) == ("o2", 1)

    running = await editor.begin_prompt(script(ASKS))
    question = await editor.question(2)
    link.cut_at = b"$/cancel_request"
    await socket.decide("deny")
    await editor.withdrawn(question)
    await editor.result(running)
    assert (editor.text(), link.cut_at) == ("o2o3", None)


async def test_a_restart_ends_the_turn_truthfully_and_the_session_goes_on(bridge, link, launch):
    editor = await launch()
    running = await editor.begin_prompt(script(UNTIL_GO))
    await editor.hears("before ")
    await bridge.restart()
    with pytest.raises(RpcError, match="INTERRUPTED"):
        await editor.result(running)
    await editor.prompt("again")
    assert editor.text().endswith("again")


async def test_a_long_outage_fails_requests_and_the_relay_recovers(bridge, link, launch):
    editor = await launch("--reconnect-seconds=0.3")
    await bridge.stop()
    with pytest.raises(RpcError, match="may still be running"):
        await editor.prompt("nobody hears")
    await bridge.start()
    await editor.prompt("back")
    assert editor.text() == "echo: back"


async def test_a_revoked_token_ends_the_relay(bridge, launch):
    token = await bridge.post("token.create")
    editor = await launch(BRIDGE_AUTH_TOKEN=token["token"])
    await bridge.post("token.revoke", tokenId=token["tokenId"])
    assert await asyncio.wait_for(editor.process.wait(), 30) == 5


async def test_what_was_piped_in_is_answered_before_the_relay_exits(bridge):
    lines = ["{", json.dumps(request("initialize", {"protocolVersion": 1}))]
    with Shell(bridge.work, bridge.environ) as shell:
        done = await shell.run("stdio", stdin="\n".join(lines).encode())
    refusal, greeting = map(json.loads, done.stdout.text.splitlines())
    assert (refusal["error"]["code"], greeting["result"]["protocolVersion"]) == (-32700, 1)
    assert (done.status, done.stderr.text) == (0, "")


def test_a_cancel_that_may_have_been_lost_follows_its_prompt_again():
    relay = Relay(print)
    [sent] = relay.from_editor(json.dumps(request("session/prompt", {"sessionId": "s"}, 7)))
    relay.from_editor(json.dumps({"method": "session/cancel", "params": {"sessionId": "s"}}))
    relay.lost()
    prompt, cancel = map(json.loads, relay.reopening())
    assert prompt == json.loads(sent)
    assert (cancel["method"], cancel["params"]) == ("$/cancel_request", {"requestId": 7})
