"""JSON-RPC on an accepted WebSocket. Its requests run concurrently."""

import asyncio
from contextlib import suppress

from starlette.types import Receive, Send

from bridge.server.connection import PARTING_SECONDS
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


class SocketReader:
    def __init__(
        self, dispatcher: Dispatcher, client: Client, write: SocketWriter, limits: Limits
    ) -> None:
        self._dispatcher = dispatcher
        self._client = client
        self._write = write
        self._limits = limits
        self._in_flight = 0

    async def run(self, receive: Receive) -> None:
        while await self._take_next(receive):
            pass
        self._client.connection.cut_short(PARTING_SECONDS)
        await self._client.connection.finished()

    async def _take_next(self, receive: Receive) -> bool:
        message = await receive()
        if message["type"] != "websocket.receive":
            return False
        text = message.get("text")
        frame = read_frame(message["bytes"] if text is None else text.encode(), self._limits)
        if not self._has_room(frame):
            # Calls that need no waiting may only lack their turn on the event loop.
            await asyncio.sleep(0)
        if self._has_room(frame):
            self._in_flight += len(frame.members)
            self._client.connection.spawn(self._serve(frame))
        else:
            # Awaited here, so that a client which reads no replies is not read from either.
            await self._reply(frame._replace(members=list(map(self._refuse, frame.members))))
        return True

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
