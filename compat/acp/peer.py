"""The client's end of a JSON-RPC connection. It does not know what carries the bytes."""

import asyncio
import itertools
from collections.abc import Callable
from typing import Any, Protocol

import msgspec

from compat.acp.framing import Run, decode
from contract.turns import Failure
from contract.wire import Json

AUTH_REQUIRED = -32000
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

RequestId = int | str


class AgentFailure(Exception):
    """Why a turn or a start cannot go on, in words fit for a client."""

    def __init__(self, failure: Failure, reason: str) -> None:
        super().__init__(reason)
        self.failure = failure
        self.reason = reason


class RpcError(Exception):
    """An error reply, from the agent or for it."""

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    @property
    def explanation(self) -> str:
        """The message with the cause, which agents tend to put in `data`."""
        match self.data:
            case {"details": str(cause)} | {"message": str(cause)} | str(cause) if (
                cause not in self.message
            ):
                return f"{self.message}: {cause}"
        return self.message


class Link(Protocol):
    """What carries messages. It reports to the peer's `feed` and `lose`."""

    def write(self, message: bytes) -> None:
        """Send one message without blocking. A closed link drops it."""

    def pause_reading(self) -> None: ...

    def resume_reading(self) -> None: ...

    async def close(self) -> None:
        """End the link and whatever is behind it, in bounded time. Safe to repeat."""


class Handler(Protocol):
    def text_received(self, run: Run) -> None: ...

    def notification_received(self, method: str, params: Json) -> None: ...

    def request_received(self, request_id: RequestId, method: str, params: Json) -> None:
        """Call the peer's `reply`, now or later, or raise `RpcError`."""

    def noise_received(self, line: str) -> None: ...

    def backlog(self) -> asyncio.Future[None] | None: ...

    def connection_lost(self) -> None: ...


class Peer:
    """Matches replies to requests, and hands all else to the handler in the order it came."""

    def __init__(self, handler: Handler, connect: Callable[["Peer"], Link]) -> None:
        self._handler = handler
        self._ids = itertools.count(1)
        self._waiting: dict[RequestId, asyncio.Future[Json | Exception]] = {}
        self.lost: AgentFailure | None = None
        self._link = connect(self)

    async def request(self, method: str, params: Json) -> Json:
        """Return the result, or raise `RpcError` or, if the link is lost, `AgentFailure`.

        The request is written before the first suspension.
        """
        if self.lost:
            raise self.lost
        request_id = next(self._ids)
        reply = self._waiting[request_id] = asyncio.get_running_loop().create_future()
        try:
            self._write(id=request_id, method=method, params=params)
            result: Json | Exception = await reply
        finally:
            del self._waiting[request_id]
        if isinstance(result, Exception):
            raise result
        return result

    def send_request(self, method: str, params: Json) -> None:
        """Send a request whose reply is of no interest."""
        self._write(id=next(self._ids), method=method, params=params)

    def notify(self, method: str, params: Json) -> None:
        self._write(method=method, params=params)

    def reply(self, request_id: RequestId, result: Json) -> None:
        self._write(id=request_id, result=result)

    def refuse(self, request_id: RequestId, error: RpcError) -> None:
        self._write(id=request_id, error={"code": error.code, "message": error.message})

    def feed(self, lines: bytes) -> None:
        """Take whole messages, one a line."""
        for item in decode(lines):
            if isinstance(item, Run):
                self._handler.text_received(item)
            elif isinstance(item, str):
                self._handler.noise_received(item)
            else:
                self._dispatch(item)
        if (backlog := self._handler.backlog()) is not None:
            self._link.pause_reading()
            backlog.add_done_callback(lambda _: self._link.resume_reading())

    def lose(self, cause: AgentFailure) -> None:
        """Fail every request, present and future. The first cause is the one that counts."""
        if self.lost:
            return
        self.lost = cause
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_result(cause)
        self._handler.connection_lost()

    async def close(self) -> None:
        self.lose(AgentFailure(Failure.AGENT_EXITED, "The agent was stopped."))
        await self._link.close()

    def _write(self, **message: Any) -> None:
        if not self.lost:
            self._link.write(msgspec.json.encode({"jsonrpc": "2.0", **message}))

    def _dispatch(self, message: Json) -> None:
        params = as_object(message.get("params"))
        match message:
            case {"method": str(method), "id": int(request_id) | str(request_id)}:
                try:
                    self._handler.request_received(request_id, method, params)
                except RpcError as error:
                    self.refuse(request_id, error)
            case {"method": str(method)}:
                self._handler.notification_received(method, params)
            case {"id": int(request_id)} if request_id in self._waiting:
                if not (reply := self._waiting[request_id]).done():
                    reply.set_result(_read_reply(message))


def as_object(value: Any) -> Json:
    return value if isinstance(value, dict) else {}


def _read_reply(message: Json) -> Json | RpcError:
    match message.get("error"):
        case None:
            return as_object(message.get("result"))
        case {"code": int(code), "message": str(text)} as error:
            return RpcError(code, text, error.get("data"))
        case malformed:
            return RpcError(INTERNAL_ERROR, str(malformed))
