"""What the gateway's tests share."""

import asyncio
import json
import secrets
from contextlib import suppress

from websockets.asyncio.client import connect
from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support.rpc import eventually

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmM"
    "IQAAAABJRU5ErkJggg=="
)


def marker():
    return f"mark{secrets.token_hex(6)}"


def tool(name, /, **arguments):
    return f"[[tool {name} {json.dumps(arguments)}]]"


def shell(command):
    return tool("exec", command=command)


async def sign_in(bridge, *names):
    return [await bridge.connect(await bridge.add_user(name)) for name in names]


def ask(socket, prompt, session="s", **params):
    """A task for a gateway turn."""
    return socket.begin_turn(prompt, session, provider="openclaw", **params)


async def relay(socket, method, **params):
    return await socket.call("gateway.request", method=method, params=params, timeoutMs=60_000)


async def health(bridge, status):
    """Wait until the gateway has this status. Returns its summary."""

    async def matching():
        summaries = (await bridge.post("acp.capabilities"))["providerProbeSummary"]
        return [s for s in summaries if (s["providerId"], s["status"]) == ("openclaw", status)]

    return (await eventually(matching))[0]


class Server:
    """A WebSocket server on loopback, whose sockets go to `attend`."""

    process_request = None

    async def __aenter__(self):
        self._server = await serve(
            self._attend, "127.0.0.1", 0, max_size=None, process_request=self.process_request
        )
        self.port = self._server.sockets[0].getsockname()[1]
        self.url = f"ws://127.0.0.1:{self.port}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await self._server.wait_closed()

    async def _attend(self, socket):
        with suppress(ConnectionClosed, OSError):
            await self.attend(socket)


class Wire(Server):
    """Passes frames between a bridge and the real gateway, unchanged, until it is cut."""

    def __init__(self, port):
        self._target = f"ws://127.0.0.1:{port}"
        self._sockets = set()
        self.down = False
        # The first frame, either way, that has this text is dropped, and the wire is cut.
        self.cut_at = None
        self.sent = []

    def cut(self, *, stay_down=False):
        self.down = stay_down
        while self._sockets:
            self._sockets.pop().transport.abort()

    def calls(self, method):
        return [frame["params"] for frame in self.sent if frame["method"] == method]

    async def attend(self, bridge):
        if not self.down:
            async with connect(self._target, proxy=None, max_size=None) as gateway:
                self._sockets |= {bridge, gateway}
                await asyncio.gather(self._copy(bridge, gateway), self._copy(gateway, bridge))

    async def _copy(self, source, sink):
        with suppress(ConnectionClosed):
            async for text in source:
                if self.cut_at and self.cut_at in text:
                    self.cut_at = None
                    self.cut()
                    break
                if (frame := json.loads(text))["type"] == "req":
                    self.sent.append(frame)
                await sink.send(text)
        sink.transport.abort()
