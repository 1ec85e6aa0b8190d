"""One session with each server, read as cheaply as possible.

While a turn runs, a client only keeps what arrives and notes when. It is parsed afterwards, so
that no server looks slow, or drops text, because of its reader.
"""

import asyncio
import itertools
import time
from contextlib import AsyncExitStack

import httptools
import msgspec
from websockets.asyncio.client import connect

from tests.bench.servers import TOKEN

# sandbox-agent answers a prompt on one connection and streams on another.
QUIET_SECONDS = 0.5

_ids = itertools.count(1)


def request(method, **params):
    call = {"jsonrpc": "2.0", "id": next(_ids), "method": method, "params": params}
    return msgspec.json.encode(call)


class Exchange(asyncio.Protocol):
    """One HTTP request, whose response body is appended to `arrivals` piece by piece."""

    def __init__(self, arrivals):
        self.arrivals = arrivals
        self.parser = httptools.HttpResponseParser(self)
        self.begun = asyncio.Event()
        self.ended = asyncio.Event()

    def data_received(self, data):
        self.now = time.monotonic()
        self.parser.feed_data(data)

    def on_headers_complete(self):
        self.begun.set()

    def on_body(self, body):
        self.arrivals.append((self.now, body))

    def on_message_complete(self):
        self.ended.set()

    def connection_lost(self, error):
        self.begun.set()
        self.ended.set()


class Session(AsyncExitStack):
    """Subclasses give `open()`, `prompt(text)`, `messages()` and `text_of(message)`."""

    def __init__(self, server, name):
        super().__init__()
        self.server = server
        self.name = name
        self.arrivals = []

    def texts(self):
        """(time of arrival, the agent's text) for what has arrived since the last call."""
        found = [
            (at, self.text_of(message["params"]))
            for at, message in self.messages()
            if message.get("method") in ("session.update", "session/update")
        ]
        self.arrivals.clear()
        return found


class OverWebSocket(Session):
    async def connect(self, path, **options):
        url = f"ws://127.0.0.1:{self.server.port}{path}"
        opening = connect(url, compression=None, max_size=None, ping_interval=None, **options)
        self.socket = await self.enter_async_context(opening)

    async def call(self, method, **params):
        await self.socket.send(request(method, **params) + b"\n", text=True)
        while True:
            frame = await self.socket.recv(decode=False)
            if b'"method":' not in frame[:200]:
                return msgspec.json.decode(frame)["result"]
            self.arrivals.append((time.monotonic(), frame))

    def messages(self):
        return [(at, msgspec.json.decode(frame)) for at, frame in self.arrivals]


class OverHttp(Session):
    async def send(self, verb, path, body, accept, arrivals):
        transport, exchange = await asyncio.get_running_loop().create_connection(
            lambda: Exchange(arrivals), "127.0.0.1", self.server.port
        )
        self.callback(transport.close)
        head = (
            f"{verb} {path} HTTP/1.1\r\nHost: 127.0.0.1:{self.server.port}\r\n"
            f"Authorization: Bearer {TOKEN}\r\nAccept: {accept}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        transport.write(head.encode() + body)
        await exchange.begun.wait()
        if (status := exchange.parser.get_status_code()) != 200:
            raise RuntimeError(f"{verb} {path} gave {status}: {arrivals}")
        return exchange

    def messages(self):
        unfinished = b""
        for at, piece in self.arrivals:
            *lines, unfinished = (unfinished + piece).split(b"\n")
            for line in lines:
                if line.startswith(b"data: {"):
                    yield at, msgspec.json.decode(line.removeprefix(b"data: "))


class BridgeDialect:
    def turn(self, text):
        return {"sessionId": self.name, "provider": "bench", "taskPrompt": text}

    def text_of(self, params):
        return params["delta"] if params["type"] == "delta" else ""


class AcpDialect:
    async def begin(self):
        await self.call("initialize", protocolVersion=1, clientCapabilities={})
        made = await self.call("session/new", cwd=str(self.server.home), mcpServers=[])
        self.session_id = made["sessionId"]

    async def prompt(self, text):
        blocks = [{"type": "text", "text": text}]
        await self.call("session/prompt", sessionId=self.session_id, prompt=blocks)

    def text_of(self, params):
        return params["update"]["content"]["text"]


class BridgeWebSocket(BridgeDialect, OverWebSocket):
    async def open(self):
        await self.connect("/acp", additional_headers={"Authorization": f"Bearer {TOKEN}"})

    async def prompt(self, text):
        await self.call("session.start", **self.turn(text))


class BridgeSse(BridgeDialect, OverHttp):
    async def open(self):
        """Each turn is a request of its own."""

    async def prompt(self, text):
        body = request("session.start", **self.turn(text))
        exchange = await self.send("POST", "/acp/rpc", body, "text/event-stream", self.arrivals)
        await exchange.ended.wait()


class StdioToWs(AcpDialect, OverWebSocket):
    async def open(self):
        await self.connect("/")
        await self.begin()


class SandboxAgent(AcpDialect, OverHttp):
    async def open(self):
        await self.begin()
        await self.send("GET", f"/v1/acp/{self.name}", b"", "text/event-stream", self.arrivals)

    async def call(self, method, **params):
        pieces = []
        path = f"/v1/acp/{self.name}?agent=codex"
        body = request(method, **params)
        await (await self.send("POST", path, body, "application/json", pieces)).ended.wait()
        return msgspec.json.decode(b"".join(piece for _, piece in pieces))["result"]

    async def prompt(self, text):
        await super().prompt(text)
        seen = None
        while seen != len(self.arrivals):
            seen = len(self.arrivals)
            await asyncio.sleep(QUIET_SECONDS)
