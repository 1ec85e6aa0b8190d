"""Standard ACP over WebSocket, against an agent that does as the test says."""

import asyncio
import json

import pytest

from compat.provider import Message, SessionSpec
from tests.remote.servers import Cable, agent_relay, attachment, socket_server
from tests.remote.test_settings import build
from tests.support.rpc import text_of
from tests.support.scripted_agent import script

UNTIL_CANCELLED = script("say('working'); cancelled.wait()")


@pytest.fixture
def received(tmp_path):
    def read(method):
        messages = map(json.loads, (tmp_path / "record").read_text().splitlines())
        return [message["params"] for message in messages if message.get("method") == method]

    return read


@pytest.fixture
def start(bridges, start_near, tmp_path):
    async def start(relay=None, **settings):
        server = socket_server(agent_relay(tmp_path / "record", **relay or {}))
        address = await bridges.enter_async_context(server)
        cable = await bridges.enter_async_context(Cable(f"ws://{address}"))
        _, socket = await start_near(f"ws://{cable.address}", **settings)
        return socket, cable

    return start


@pytest.mark.parametrize(
    "cut",
    [lambda line: [line.rstrip()], lambda line: [line], lambda line: [line[:9], line[9:]]],
    ids=["bare", "newline", "split"],
)
async def test_turns_stream_and_share_one_connection(start, cut):
    socket, cable = await start({"cut": cut})
    after_probe = cable.connections
    assert (await socket.turn(script("say('a'); say('é')"), provider="far"))["output"] == "aé"
    assert (await socket.turn("again", provider="far"))["output"] == "echo: again"
    assert text_of(socket.events) == "aéecho: again"
    assert cable.connections == after_probe + 1
    assert b"test-token" not in cable.sent


@pytest.mark.parametrize(("decision", "option"), [("allow", "o2"), ("deny", "o3")])
async def test_a_permission_request_waits_for_a_person(start, decision, option):
    socket, _ = await start()
    turn = socket.begin_turn(script("say(ask('rm -r x'))"), provider="far")
    assert (await socket.decide(decision))["command"] == "rm -r x"
    assert (await turn)["output"] == option


async def test_cancel_reaches_the_agent(start, received):
    socket, _ = await start()
    turn = socket.begin_turn(UNTIL_CANCELLED, provider="far")
    await socket.event(type="delta")
    await socket.call("session.cancel", sessionId="s")
    assert (await turn)["status"] == "cancelled"
    assert len(received("session/cancel")) == 1


@pytest.mark.parametrize(
    ("mishap", "words"), [(Cable.cut, "connection dropped"), (Cable.go_silent, "nothing came")]
)
async def test_a_dead_link_fails_the_turn_and_the_next_reloads(start, received, mishap, words):
    socket, cable = await start(runtime={"heartbeat": 0.2})
    turn = socket.begin_turn(UNTIL_CANCELLED, provider="far")
    await socket.event(type="delta")
    mishap(cable)
    assert (await turn)["code"] == "AGENT_EXITED"
    assert words in (await turn)["error"]
    assert (await socket.turn("next", provider="far"))["output"] == "echo: next"
    assert (len(received("session/load")), len(received("session/prompt"))) == (1, 2)


async def test_a_quiet_turn_outlasts_many_heartbeats(start):
    socket, _ = await start(runtime={"heartbeat": 0.1})
    turn = await socket.turn(script("time.sleep(0.8); say('done')"), provider="far")
    assert turn["output"] == "done"


async def test_a_message_over_the_limit_fails_the_turn(start):
    socket, _ = await start(limits={"agent_line_bytes": 4096})
    turn = await socket.turn(script("say('x' * 5000)"), provider="far")
    assert turn["code"] == "LIMIT_EXCEEDED"
    assert "limits.agent_line_bytes" in turn["error"]


async def test_the_agent_works_in_the_configured_directory(start, received):
    socket, _ = await start(directory="/srv/far")
    await socket.turn("hi", provider="far")
    assert {params["cwd"] for params in received("session/new")} == {"/srv/far"}


async def test_a_directory_that_the_agent_lacks_fails_only_that_session(start, tmp_path):
    setup = """
        new = HANDLERS["session/new"]
        def picky(params):
            if params["cwd"].endswith("here"):
                raise RpcError(-32602, "cwd does not exist")
            return new(params)
        HANDLERS["session/new"] = picky
    """
    (tmp_path / "here").mkdir()
    socket, _ = await start({"setup": setup})
    turn = await socket.turn("hi", provider="far", workingDirectory=str(tmp_path / "here"))
    assert "providers.far.directory" in turn["error"]
    assert (await socket.turn("hi", "other", provider="far"))["success"]


async def test_a_presets_id_brings_its_way_of_asking(start, received):
    socket, _ = await start(name="claude")
    await socket.turn("/dangerous", provider="claude")
    options = received("session/new")[-1]["_meta"]["claudeCode"]["options"]
    assert "Bash" in options["settings"]["permissions"]["ask"]
    assert not received("session/prompt")[0]["prompt"][0]["text"].startswith("/")


async def test_attachments_travel_as_content(start, received):
    offer = {"promptCapabilities": {"image": True, "embeddedContext": True}}
    setup = f"HANDLERS['initialize'] = lambda _: dict(protocolVersion=1, agentCapabilities={offer})"
    socket, _ = await start({"setup": setup})
    files = [
        attachment("a.txt", b"words", "text/plain"),
        attachment("b.png", b"\0png", "image/png"),
        attachment("c d.pdf", b"\xff", "application/pdf"),
    ]
    await socket.turn("look", provider="far", inlineAttachments=files)
    blob = {"uri": "attachment:c%20d.pdf", "mimeType": "application/pdf", "blob": "/w=="}
    assert received("session/prompt")[0]["prompt"][2::2] == [
        {"type": "text", "text": "words"},
        {"type": "image", "mimeType": "image/png", "data": files[1]["content"]},
        {"type": "resource", "resource": blob},
    ]


async def test_an_attachment_that_the_agent_cannot_take_is_not_dropped_silently(start, received):
    socket, _ = await start()
    files = [attachment("c.pdf", b"\xff", "application/pdf")]
    turn = await socket.turn("look", provider="far", inlineAttachments=files)
    assert (turn["code"], received("session/prompt")) == ("ATTACHMENT_FAILED", [])
    assert "c.pdf" in turn["error"]


async def test_nothing_is_read_while_the_store_is_behind(bridges, tmp_path, slow_listener):
    address = await bridges.enter_async_context(socket_server(agent_relay(None)))
    provider = build(far={"url": f"ws://{address}"})["far"]
    conversation = await provider.start(SessionSpec("u", tmp_path), slow_listener)
    bridges.push_async_callback(conversation.close)
    turn = asyncio.create_task(conversation.send(Message("t", slow_listener.prompt)))
    await slow_listener.check_held_back(turn)
