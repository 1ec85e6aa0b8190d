"""A proxy that cuts quiet connections must not cut a quiet turn."""

import asyncio
import json

import pytest

from tests.support.rpc import eventually, request, result_of, sse_messages
from tests.support.scripted_agent import script


class Relay:
    """Cuts a connection after two seconds of silence. Once `frozen`, it forwards nothing."""

    def __init__(self, bridge):
        self.bridge = bridge
        self.frozen = False
        self.closed_by_bridge = asyncio.Event()
        self._writers = []

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for writer in self._writers:
            writer.transport.abort()

    async def _serve(self, client_reader, client):
        bridge_reader, bridge = await asyncio.open_connection(*self.bridge.listen.split(":"))
        self._writers += [client, bridge]
        upward = asyncio.create_task(self._copy(client_reader, bridge, None))
        if await self._copy(bridge_reader, client, 2):
            self.closed_by_bridge.set()
        upward.cancel()
        client.close()
        bridge.close()

    async def _copy(self, reader, writer, patience):
        try:
            while data := await asyncio.wait_for(
                reader.read(65536), None if self.frozen else patience
            ):
                if not self.frozen:
                    writer.write(data)
        except (TimeoutError, ConnectionError):
            return False
        return True


@pytest.fixture
async def relay(start_bridge):
    async with Relay(await start_bridge(runtime={"heartbeat": 0.5})) as relay:
        yield relay


async def test_every_transport_survives_a_silent_agent(relay):
    silent = script("time.sleep(6); say('at last')")
    start = request("session.start", {"taskPrompt": silent, "provider": "scripted"})
    socket = await relay.bridge.connect(url=f"ws://{relay.address}/acp", ping_interval=None)
    client = relay.bridge.http(base_url=f"http://{relay.address}")
    over_socket, plain, streamed = await asyncio.gather(
        socket.turn(silent),
        client.post("/acp/rpc", json=start),
        client.post("/acp/rpc", json=start, headers={"Accept": "text/event-stream"}),
    )
    *notifications, reply, _ = sse_messages(streamed.text)
    results = [over_socket, result_of(plain.json()), result_of(reply)]
    assert [result["output"] for result in results] == ["at last"] * 3
    assert "xworkmate.bridge.keepalive" in [each["method"] for each in notifications]


async def test_a_dead_link_is_freed_and_its_turn_goes_on(relay):
    bridge = relay.bridge
    gate = bridge.work / "gate"
    websocket = await bridge.dial(url=f"ws://{relay.address}/acp", ping_interval=None)
    params = {"sessionId": "s", "taskPrompt": script(f"wait_for({str(gate)!r}); say('done')")}
    await websocket.send(json.dumps(request("session.start", params)))
    await eventually(lambda: bridge.received("session/prompt"))
    relay.frozen = True
    await asyncio.wait_for(relay.closed_by_bridge.wait(), 30)
    gate.touch()
    assert (await bridge.post("session.wait", sessionId="s"))["output"] == "done"
