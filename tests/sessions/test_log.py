"""The event log and those who follow it."""

import asyncio
import json
import random

import psutil

from tests.support.rpc import eventually, request, text_of
from tests.support.scripted_agent import script

MIB = 1024 * 1024


def offsets(events):
    return [event["offset"] for event in events]


async def read_until_final(websocket, pause_every=None):
    events = []
    while not events or events[-1].get("event") != "completed":
        message = json.loads(await websocket.recv())
        if message.get("method") == "session.update":
            events.append(message["params"])
            if pause_every and len(events) % pause_every == 0:
                await asyncio.sleep(0.02)
    return events


async def test_a_subscriber_with_no_offset_gets_only_what_is_new(bridge, socket):
    first = await socket.turn("old")
    watcher = await bridge.connect()
    assert (await watcher.call("session.subscribe", sessionId="s"))["offset"] == first["offset"]
    await socket.turn("new")
    await watcher.event(event="completed")
    await watcher.call("session.unsubscribe", sessionId="s")
    await socket.turn("unheard")
    await watcher.call("acp.capabilities")
    assert text_of(watcher.events) == "echo: new"


async def test_a_subscribed_caller_gets_each_event_once_and_before_the_reply(socket):
    await socket.turn("first", wait=False)
    await socket.call("session.subscribe", sessionId="s", after=0)
    turn = await socket.turn(script("for n in range(5): say(f'{n}'); time.sleep(0.02)"))
    assert offsets(socket.events) == list(range(1, turn["offset"] + 1))
    numbers = [m["seq"] for m in socket.messages if "method" in m]
    assert numbers == list(range(1, len(numbers) + 1))


async def test_a_stalled_subscriber_holds_nobody_up_and_loses_nothing(spawn_bridge):
    bridge = await spawn_bridge(limits={"output_chars": 1000})
    reader = await bridge.connect()
    await reader.turn("warm up")
    stalled, keen = await bridge.dial(max_queue=1), await bridge.dial()
    for websocket in (stalled, keen):
        await websocket.send(json.dumps(request("session.subscribe", {"sessionId": "s"})))
        await websocket.recv()
    server = psutil.Process(bridge.process.pid)
    before = server.memory_info().rss
    await reader.turn(script("for n in range(2000): say(f'{n:04}' * 7680)"), wait=False)
    expected = "".join(f"{n:04}" * 7680 for n in range(2000))
    assert text_of(await read_until_final(keen)) == expected
    assert (await reader.call("session.wait", sessionId="s"))["status"] == "completed"
    # Holding the stream for the stalled subscriber would take all of its length and more.
    assert server.memory_info().rss - before < len(expected)
    assert text_of(await read_until_final(stalled)) == expected


async def test_a_long_history_replays_to_a_slow_client_with_a_frame_limit(bridge, socket):
    flood = script("""
        for n in range(10_000):
            raw(chunk_line(f'{n} ') + chunk_line('hm', 'agent_thought_chunk'))
            if n == 5000:
                big = [{'type': 'content', 'content': {'type': 'text', 'text': 'x' * 5 * 2**20}}]
                update('tool_call', toolCallId='t', title='cat', status='completed', content=big)
    """)
    await socket.turn(flood, wait=False)
    last = (await socket.call("session.wait", sessionId="s"))["offset"]
    assert last > 20_000
    slow = await bridge.dial(max_size=MIB, max_queue=1)
    subscribe = request("session.subscribe", {"sessionId": "s", "after": 0}) | {"type": "req"}
    await slow.send(json.dumps(subscribe))
    events = await read_until_final(slow, pause_every=1000)
    assert offsets(events) == list(range(1, last + 1))
    (big,) = [event for event in events if event.get("truncated")]
    whole = await bridge.post("session.event", sessionId="s", offset=big["offset"])
    assert whole["output"] == "x" * 5 * MIB
    assert await (await bridge.connect(max_size=MIB)).log() == events


async def test_long_text_is_split_and_nothing_is_cut(bridge):
    socket = await bridge.connect(max_size=MIB)
    prompt = "\x01é😀" * 200_000 + script("say('\\x01\"' * 400_000)")
    await socket.turn(prompt, wait=False)
    await socket.session_with(status="idle")
    events = await socket.log()
    assert "".join(event.get("prompt", "") for event in events) == prompt
    assert text_of(events) == '\x01"' * 400_000


async def test_reconnecting_gives_each_event_once_across_restarts(spawn_bridge):
    bridge = await spawn_bridge()
    gate = bridge.work / "gate"
    numbered = script(f"""
        for n in range(5000):
            raw(chunk_line(f'{{n}} ', 'agent_message_chunk' if n % 7 else 'agent_thought_chunk'))
            if n % 100 == 99:
                wait_for({str(gate)!r} + str(n // 100))
    """)
    await bridge.post("session.start", sessionId="s", taskPrompt=numbered, wait=False)
    events = []
    chance = random.Random(18)

    async def resume(until):
        socket = await bridge.connect()
        await socket.call("session.subscribe", sessionId="s", after=len(events))
        await eventually(lambda: until(socket.events))
        await socket.drop()
        return socket.events

    for round_ in range(50):
        heard = await resume(bool)
        gate.with_name(f"gate{round_}").touch()
        events += heard[: chance.randint(1, len(heard))]
    await bridge.post("session.wait", sessionId="s")
    await bridge.post("session.close", sessionId="s")
    await bridge.post("session.message", sessionId="s", taskPrompt="new agent")
    await bridge.kill()
    await bridge.start()
    last = (await bridge.post("session.message", sessionId="s", taskPrompt="new bridge"))["offset"]
    events += await resume(lambda heard: last in offsets(heard))

    assert offsets(events) == list(range(1, last + 1))
    said = "".join(event.get("delta", "") for event in events)
    assert said == "".join(f"{n} " for n in range(5000)) + "echo: new agentecho: new bridge"


async def test_a_trimmed_or_future_offset_is_refused_with_the_valid_range(start_bridge):
    socket = await (await start_bridge(retention={"events": 5})).connect()
    first = await socket.turn("first", idempotencyKey="k")
    for _ in range(3):
        last = (await socket.turn("later"))["offset"]
    for method in ("session.events", "session.subscribe"):
        for after in (last - 6, last + 1):
            error = await socket.refusal(method, sessionId="s", after=after)
            assert error.code == "OFFSET_OUT_OF_RANGE"
            assert (error.data["min"], error.data["max"]) == (last - 5, last)
            assert f"from {last - 5} to {last}" in error.message
    assert offsets(await socket.log()) == list(range(last - 4, last + 1))
    repeat = await socket.turn("first", idempotencyKey="k")
    assert (repeat["turnId"], repeat["outputTruncated"]) == (first["turnId"], True)
