"""JSON-RPC on an accepted WebSocket. Its requests run concurrently."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol

from starlette.types import Receive, Send

from bridge.server.connection import PARTING_SECONDS, Connection
from bridge.server.dispatch import Client, Dispatcher
from bridge.server.envelope import Call, Frame, Refused, read_frame
from contract.errors import BridgeError, Code
from contract.settings import Limits


class SocketWriter:
    def __init__(self, send: Send) -> None:
        self._send = send

    async def __call__(self, messages: list[bytes]) -> None:
        # uvicorn raises these once the socket has closed. The reader hears of it too.
        with suppress(OSError, RuntimeError):
            for message in messages:
                await self._send({"type": "websocket.send", "text": message.decode()})

    async def refuse(self) -> None:
        with suppress(OSError, RuntimeError):
            reason = "the token is no longer valid"
            await self._send({"type": "websocket.close", "code": 1008, "reason": reason})


class Reader(Protocol):
    """One dialect's way with a socket. The next message is not read until `take` returns."""

    reads_binary: bool

    async def take(self, frame: Frame, data: bytes) -> None: ...


async def read_socket(
    receive: Receive, connection: Connection, limits: Limits, choose: Callable[[Frame], Reader]
) -> None:
    """Serve until the client leaves, in the dialect that its first request chooses."""
    reader: Reader | None = None

    # A function of its own, so that an idle socket holds no message.
    async def take_next() -> bool:
        nonlocal reader
        message = await receive()
        if message["type"] != "websocket.receive":
            return False
        text = message.get("text")
        data = message["bytes"] if text is None else text.encode()
        frame = read_frame(data, limits)
        current = reader or choose(frame)
        # What cannot be read is no request, so it leaves the choice open.
        if any(isinstance(member, Call) for member in frame.members):
            reader = current
        if text is not None or current.reads_binary:
            await current.take(frame, data)
        return True

    while await take_next():
        pass
    connection.cut_short(PARTING_SECONDS)
    await connection.finished()


class SocketReader:
    reads_binary = True

    def __init__(
        self, dispatcher: Dispatcher, client: Client, write: SocketWriter, limits: Limits
    ) -> None:
        self._dispatcher = dispatcher
        self._client = client
        self._write = write
        self._limits = limits
        self._in_flight = 0

    async def take(self, frame: Frame, data: bytes) -> None:
        if not self._has_room(frame):
            # Calls that need no waiting may only lack their turn on the event loop.
            await asyncio.sleep(0)
        if self._has_room(frame):
            self._in_flight += len(frame.members)
            self._client.connection.spawn(self._serve(frame))
        else:
            # Awaited here, so that a client which reads no replies is not read from either.
            await self._reply(frame._replace(members=list(map(self._refuse, frame.members))))

    def _has_room(self, frame: Frame) -> bool:
        return self._in_flight + len(frame.members) <= self._limits.calls_in_flight

    def _refuse(self, member: Call | Refused) -> Refused:
        if isinstance(member, Refused):
            return member
        message = f"a socket may have at most {self._limits.calls_in_flight} calls in flight"
        error = BridgeError(Code.OVERLOADED, message, limit="callsInFlight", retryable=True)
        return Refused(member.id if isinstance(member.id, str | int | float) else None, error)

    async def _serve(self, frame: Frame) -> None:
        try:
            await self._reply(frame)
        finally:
            self._in_flight -= len(frame.members)

    async def _reply(self, frame: Frame) -> None:
        if reply := await self._dispatcher.answer(frame, self._client):
            await self._write([reply])
