"""JSON-RPC in one HTTP request, answered with JSON or with server-sent events."""

import asyncio
from collections.abc import Mapping

import msgspec
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Receive, Send

from bridge.server.connection import PARTING_SECONDS, Connection
from bridge.server.envelope import error_reply, too_large
from contract.errors import BridgeError, Code
from contract.settings import Limits

BODY_SECONDS = 300


def error_response(status: int, error: BridgeError, headers: Mapping[str, str]) -> Response:
    return Response(error_reply(None, error), status, headers, "application/json")


async def read_body(request: Request, limits: Limits) -> bytes:
    """Counts bytes as they come, because a chunked body declares no length."""
    if int(request.headers.get("content-length", 0)) > limits.request_bytes:
        raise too_large(limits)
    chunks: list[bytes] = []
    size = 0
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                size += len(chunk)
                if size > limits.request_bytes:
                    raise too_large(limits)
                chunks.append(chunk)
    except TimeoutError:
        message = f"a request must arrive within {BODY_SECONDS} s"
        raise BridgeError(Code.LIMIT_EXCEEDED, message) from None
    return b"".join(chunks)


class JsonReply:
    """One JSON document. A long wait is padded with newlines, so that no proxy cuts it."""

    content_type = "application/json"

    def __init__(self, send: Send, headers: Mapping[str, str], heartbeat: float) -> None:
        self._send = send
        self._headers = headers
        self._heartbeat = heartbeat
        self._started = False

    async def attend(self, receive: Receive, connection: Connection) -> None:
        """Keep the response alive until the client leaves. Cancel this before `finish`."""
        while True:
            try:
                async with asyncio.timeout(self._heartbeat):
                    await receive()
            except TimeoutError:
                await self._beat()
            else:
                connection.cut_short(PARTING_SECONDS)
                return

    async def begin(self) -> None:
        pass

    async def reply(self, reply: bytes | None) -> None:
        if not self._started:
            self._started = True
            length = {"content-length": str(len(reply))} if reply else {}
            await self._start(200 if reply else 204, length)
        await self._write(reply or b"")

    async def finish(self) -> None:
        await self._send({"type": "http.response.body"})

    async def _beat(self) -> None:
        await self._open()
        await self._write(b"\n")

    async def _open(self) -> None:
        if not self._started:
            self._started = True
            await self._start(200, {"cache-control": "no-cache", "x-accel-buffering": "no"})

    async def _start(self, status: int, more: Mapping[str, str]) -> None:
        headers = {"content-type": self.content_type, **self._headers, **more}
        raw = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
        await self._send({"type": "http.response.start", "status": status, "headers": raw})

    async def _write(self, body: bytes) -> None:
        await self._send({"type": "http.response.body", "body": body, "more_body": True})


class EventStream(JsonReply):
    """Notifications, then the reply, then whatever the call subscribed to."""

    content_type = "text/event-stream; charset=utf-8"

    async def begin(self) -> None:
        await self._open()

    async def send_all(self, messages: list[bytes]) -> None:
        await self._write(b"data: %b\n\n" % b"\n\ndata: ".join(messages))

    async def reply(self, reply: bytes | None) -> None:
        if reply:
            await self.send_all([reply])

    async def finish(self) -> None:
        await self._send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})

    async def _beat(self) -> None:
        params = {"intervalMs": round(self._heartbeat * 1000)}
        beat = {"jsonrpc": "2.0", "method": "xworkmate.bridge.keepalive", "params": params}
        await self.send_all([msgspec.json.encode(beat)])
