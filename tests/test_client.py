"""The Python client against a real bridge, and against a server that plays a newer one."""

import asyncio
import json
import re
import sys
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

import pytest
from websockets.asyncio.server import serve

from bridge.client import Client, ClientError, TokenRefused, UnknownEvent, Unreachable, socket_url
from contract import methods
from contract.errors import BridgeError, Code
from contract.events import DeltaEvent, StatusEvent, ToolEvent
from contract.sessions import ListParams, SessionRef, WaitParams
from contract.turns import TurnParams
from tests.cli.link import Link
from tests.support.scripted_agent import script


@pytest.fixture
async def client(bridge):
    async with Client(bridge.url, bridge.token) as client:
        yield client


def task(bridge, code, **params):
    return TurnParams(task_prompt=script(code), working_directory=str(bridge.work), **params)


async def answer(client, turn):
    deltas = [event.delta async for event in client.follow(turn) if isinstance(event, DeltaEvent)]
    return turn.output + "".join(deltas)


@asynccontextmanager
async def newer_bridge(*messages):
    """Answers any request with these messages."""

    async def handler(socket):
        async for request in socket:
            for message in messages:
                same_id = {} if "method" in message else {"id": json.loads(request)["id"]}
                await socket.send(json.dumps({"novelty": 1, **same_id, **message}))

    async with serve(handler, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with Client(url, "token") as client:
            yield client


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("http://localhost:1", "ws://localhost:1/acp"),
        ("https://localhost/team/", "wss://localhost/team/acp"),
        ("ws://[::1]:1/acp", "ws://[::1]:1/acp"),
        ("http://localhost/acp/rpc", "ws://localhost/acp"),
    ],
)
def test_any_address_of_a_bridge_leads_to_its_socket(url, expected):
    assert socket_url(url) == expected


async def test_a_waiting_call_does_not_hold_up_others(client, bridge):
    turn = await client.start(task(bridge, "wait_for('go'); say('done')"))
    waiting = asyncio.create_task(client.finish(turn))
    session = await client.call(methods.SESSION_GET, SessionRef(turn.session_id))
    assert (session.status, waiting.done()) == ("running", False)
    (bridge.work / "go").touch()
    assert (await waiting).output == "done"


async def test_turns_of_one_session_are_followed_apart(client, bridge):
    turns = [
        await client.start(task(bridge, f"wait_for('go'); say('{name}')", session_id="s"))
        for name in "ab"
    ]
    (bridge.work / "go").touch()
    assert await asyncio.gather(*(answer(client, turn) for turn in turns)) == ["a", "b"]


async def test_a_reply_may_be_larger_than_a_frame(client, bridge):
    turn = await client.call(methods.SESSION_START, task(bridge, "say('x' * 3_000_000)"))
    assert turn.output == "x" * 3_000_000


async def test_a_truncated_event_is_fetched_whole(client, bridge):
    code = "wait_for('go'); update('tool_call', toolCallId='t', rawOutput='x' * 2_000_000)"
    turn = await client.start(task(bridge, code))
    (bridge.work / "go").touch()
    events = [event async for event in client.follow(turn)]
    cut = next(event for event in events if isinstance(event, ToolEvent))
    assert cut.truncated
    assert (await client.whole(cut)).output == "x" * 2_000_000
    assert (type(events[-1]), events[-1].event) == (StatusEvent, "completed")


async def test_a_refusal_carries_its_code_and_data(client, bridge):
    turn = await client.call(methods.SESSION_START, task(bridge, "say('hi')"))
    with pytest.raises(BridgeError) as raised:
        await anext(client.subscribe(turn.session_id, after=1000))
    assert (raised.value.code, raised.value.data["max"]) == (Code.OFFSET_OUT_OF_RANGE, turn.offset)


@pytest.mark.parametrize(
    "value", ["x" * 100_000, json.loads("[" * 100 + "]" * 100)], ids=["size", "depth"]
)
async def test_a_request_past_a_limit_fails_and_the_client_goes_on(start_bridge, value):
    bridge = await start_bridge(limits={"request_bytes": 10_000})
    async with Client(bridge.url, bridge.token) as client:
        with pytest.raises(BridgeError) as raised:
            await client.start(TurnParams(task_prompt="hi", metadata={"value": value}))
        assert raised.value.code == Code.LIMIT_EXCEEDED
        assert (await client.call_raw("session.list"))["sessions"] == []


async def test_a_subscription_ends_with_an_error_when_its_session_is_deleted(client, bridge):
    turn = await client.call(methods.SESSION_START, task(bridge, "say('hi')"))
    with pytest.raises(BridgeError) as raised:
        async for event in client.subscribe(turn.session_id, after=0):
            if event.offset == turn.offset:
                await client.call(methods.SESSION_DELETE, SessionRef(turn.session_id))
    assert raised.value.code == Code.NOT_FOUND


@pytest.mark.parametrize("token", ["wrong", "two\r\nlines"])
async def test_a_bad_token_is_told_apart_from_an_absent_bridge(bridge, token):
    with pytest.raises(TokenRefused):
        async with Client(bridge.url, token):
            pass


async def test_loopback_never_goes_through_a_proxy(bridge, monkeypatch):
    async with Link(bridge.url) as proxy:
        for name in ("http_proxy", "https_proxy", "ws_proxy"):
            monkeypatch.setenv(name, proxy.url)
        monkeypatch.setenv("no_proxy", "")
        async with Client(bridge.url, bridge.token) as client:
            await client.call(methods.SESSION_LIST, ListParams())
    assert proxy.connections == 0


async def test_a_turn_whose_admission_reply_is_lost_runs_once(bridge):
    async with Link(bridge.url) as link, Client(link.url, bridge.token) as client:
        link.cut_at = b'"turnId"'
        turn = await client.start(task(bridge, "say('once')"))
        assert (await answer(client, turn), link.cut_at) == ("once", None)
    assert len((await bridge.post("session.list"))["sessions"]) == 1
    assert len(bridge.received("session/prompt")) == 1


async def test_a_subscription_resumes_with_no_gap_or_repeat(bridge):
    code = "for n in range(3000): update('tool_call', toolCallId=str(n), status='completed')"
    async with Link(bridge.url) as link, Client(link.url, bridge.token) as client:
        turn = await client.call(methods.SESSION_START, task(bridge, code))
        offsets = []
        link.cut_at = b'"offset":2000,'
        async with aclosing(client.subscribe(turn.session_id, after=0)) as events:
            while len(offsets) < turn.offset:
                offsets.append((await anext(events)).offset)
    assert (offsets, link.cut_at) == (list(range(1, turn.offset + 1)), None)


async def test_an_outage_fails_plain_calls_at_once_and_streams_in_bounded_time(bridge):
    link = Link(bridge.url)
    async with link, Client(link.url, bridge.token, reconnect_seconds=0.2) as client:
        turn = await client.start(task(bridge, "wait_for('never')"))
        waiting = asyncio.create_task(
            client.call(methods.SESSION_WAIT, WaitParams(turn.session_id))
        )
        await client.call(methods.SESSION_LIST, ListParams())
        link.close()
        with pytest.raises(Unreachable):
            await waiting
        with pytest.raises(Unreachable):
            await answer(client, turn)


async def test_events_and_fields_from_a_newer_bridge_are_tolerated():
    updates = [
        {"sessionId": "s", "offset": 1, "type": "hologram", "depth": 3},
        {"sessionId": "s", "offset": 2, "type": "delta", "delta": "hi", "colour": "red"},
    ]
    messages = [{"method": "session.update", "params": update} for update in updates]
    async with (
        newer_bridge({"method": "new.notice", "params": {}}, *messages) as client,
        aclosing(client.subscribe("s", after=0)) as events,
    ):
        assert await anext(events) == UnknownEvent("hologram", "s", 1, fields=updates[0])
        assert await anext(events) == DeltaEvent("hi", session_id="s", offset=2)


async def test_an_error_code_from_a_newer_bridge_is_kept():
    error = {"code": -32099, "message": "no", "data": {"code": "NOVEL"}}
    async with newer_bridge({"error": error}) as client:
        with pytest.raises(BridgeError) as raised:
            await client.call_raw("any")
    assert (raised.value.message, raised.value.data) == ("no", {"code": "NOVEL"})


async def test_a_result_of_another_shape_is_an_error_that_says_so():
    async with newer_bridge({"result": {"sessions": 1}}) as client:
        with pytest.raises(ClientError, match="upgrade"):
            await client.call(methods.SESSION_LIST, ListParams())


async def test_the_example_in_the_manual_runs(start_bridge):
    bridge = await start_bridge(providers={"demo": {"enabled": True}})
    manual = (Path(__file__).parents[1] / "docs/cli.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    process = await asyncio.create_subprocess_exec(
        *[sys.executable, "-c", example],
        env=bridge.environ | {"BRIDGE_URL": bridge.url},
        stdout=asyncio.subprocess.PIPE,
    )
    printed, _ = await process.communicate()
    assert re.fullmatch(
        r"You said: Hello\n.*\ncompleted, \d+ tokens\n", printed.decode(), re.DOTALL
    )


async def test_a_queued_turn_is_followed_through_an_orderly_restart(bridge, socket):
    await socket.turn(script("cancelled.wait()"), wait=False)
    async with Client(bridge.url, bridge.token) as client:
        turn = await client.start(TurnParams(session_id="s", task_prompt="queued"))
        finishing = asyncio.create_task(client.finish(turn))
        async with aclosing(client.follow(turn)) as events:
            first = asyncio.create_task(anext(events))
            await asyncio.sleep(0.1)
            await bridge.restart()
            assert (await first).event == "started"
        assert (await finishing).output == "echo: queued"
