"""What stands between, or in place of, a remote provider. All of it listens on loopback."""

import asyncio
import base64
import json
import socket
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

from websockets.asyncio.server import serve
from websockets.exceptions import ConnectionClosed

from tests.support.harness import scripted

FAR_TOKEN = "token-for-the-far-side"
# Its probe would start a process for each bridge.
NO_DEMO = {"demo": {"enabled": False}}


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def attachment(name, content, mime_type):
    return {"name": name, "mimeType": mime_type, "content": base64.b64encode(content).decode()}


class Cable:
    """A TCP relay that can be cut, unplugged or made to go silent. It records what it carries."""

    def __init__(self, target_url):
        self._target = urlsplit(target_url).port
        self._writers = set()
        self._handlers = set()
        self.connections = 0
        self.sent = b""
        self.received = b""
        # While unplugged, it drops each new connection.
        self.unplugged = False
        # When the server sends these bytes, they are dropped and the cable is cut, once.
        self.cut_at = None
        self._muted = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        self.cut()
        await asyncio.gather(*self._handlers)

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    def unplug(self):
        self.unplugged = True
        self.cut()

    def go_silent(self):
        """The connections that exist stay open, and carry nothing more."""
        self._muted |= self._writers

    async def _join(self, client_reader, client_writer):
        self._handlers.add(asyncio.current_task())
        self._writers.add(client_writer)
        try:
            if not self.unplugged:
                reader, writer = await asyncio.open_connection("127.0.0.1", self._target)
                self.connections += 1
                self._writers.add(writer)
                await asyncio.gather(
                    self._copy(client_reader, writer, "sent"),
                    self._copy(reader, client_writer, "received"),
                )
        except ConnectionRefusedError:
            pass
        client_writer.close()

    async def _copy(self, reader, writer, record):
        with suppress(ConnectionError):
            while (data := await reader.read(65536)) and not writer.is_closing():
                if record == "received" and self.cut_at and self.cut_at in data:
                    self.cut_at = None
                    self.cut()
                elif writer not in self._muted:
                    setattr(self, record, getattr(self, record) + data)
                    writer.write(data)
        writer.close()


@asynccontextmanager
async def socket_server(handler, **options):
    """Yields its address."""

    async def quietly(websocket):
        with suppress(ConnectionClosed):
            await handler(websocket)

    async with serve(quietly, "127.0.0.1", 0, close_timeout=1, **options) as server:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"


def agent_relay(record, cut=lambda line: [line.rstrip()], setup=""):
    """Runs the scripted agent for each socket. `cut` makes the messages for a line of output."""

    async def relay(websocket):
        pipe = asyncio.subprocess.PIPE
        command = scripted(setup, record)["command"]
        agent = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe, limit=2**24)

        async def pump():
            with suppress(ConnectionClosed):
                async for line in agent.stdout:
                    for piece in cut(line):
                        await websocket.send(piece, text=True)
                await websocket.close()

        pumping = asyncio.create_task(pump())
        try:
            async for message in websocket:
                agent.stdin.write(message.encode())
        finally:
            agent.stdin.close()
            await pumping
            await agent.communicate()

    return relay


@asynccontextmanager
async def http_server(respond):
    """`respond(head, body)` gives a status line, headers and a body. Yields its address."""
    writers, handlers = set(), set()

    async def handle(reader, writer):
        writers.add(writer)
        handlers.add(asyncio.current_task())
        with suppress(asyncio.IncompleteReadError, ConnectionError):
            while True:
                head = (await reader.readuntil(b"\r\n\r\n")).decode()
                length = head.lower().partition("content-length: ")[2].partition("\r")[0]
                request = json.loads(await reader.readexactly(int(length or 0)) or "{}")
                status, headers, body = await respond(head, request)
                writer.write(f"HTTP/1.1 {status}\r\n{headers}".encode())
                writer.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        writer.close()

    server = await asyncio.start_server(handle, "127.0.0.1", 0)
    try:
        yield f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
    finally:
        server.close()
        for writer in writers:
            writer.transport.abort()
        await asyncio.gather(*handlers)
