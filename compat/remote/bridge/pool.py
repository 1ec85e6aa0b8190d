"""The connections to one bridge, which all of a provider's sessions share."""

import asyncio
import itertools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from http import HTTPStatus

from compat.acp.peer import RpcError, as_object
from compat.remote.bridge.lines import Call, HttpLine, Line, Sink, SocketLine, encode
from compat.remote.bridge.wire import Dialect, code_of
from compat.remote.endpoint import Endpoint, LinkError
from contract.wire import Json

MAX_IDLE_LINES = 32
_PASSING_REFUSALS = ("OVERLOADED", "STORE_UNAVAILABLE")


class Pool:
    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self.dialect = Dialect()
        # Set when a connection is lost or cannot be made.
        self.troubled = asyncio.Event()
        self._http = endpoint.parts.scheme.startswith("http")
        self._ids = itertools.count(1)
        self._calls: dict[Line, int] = {}
        self._idle_room = 0

    async def call(
        self,
        method: str,
        params: Json,
        sink: Sink | None = None,
        until: asyncio.Future[None] | None = None,
    ) -> Json:
        """Send one request, once. Raises `RpcError` for a refusal, or else `LinkError`."""
        call_id = next(self._ids)
        request = encode(id=call_id, method=method, params=params)
        if len(request) > self.dialect.request_bytes:
            # It would close the socket, which other turns are using.
            raise self.endpoint.refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        silent = sink is not None and not self.dialect.durable
        call = Call(call_id, request, params.get("sessionId", ""), sink, until, silent)
        line = self._line_with_room()
        self._calls[line] += 1
        try:
            result = await line.run(call)
        except LinkError:
            self.troubled.set()
            raise
        finally:
            await self._release(line)
        if not isinstance(result, RpcError):
            return result
        if code_of(result) in _PASSING_REFUSALS or as_object(result.data).get("retryable"):
            raise self.endpoint.lost(result.message)
        raise result

    @asynccontextmanager
    async def kept_open(self) -> AsyncIterator[None]:
        """Outside this, a connection has no owner but its calls, and ends with them."""
        self._idle_room = MAX_IDLE_LINES
        try:
            yield
        finally:
            self._idle_room = 0
            idle = self._idle()
            for line in idle:
                del self._calls[line]
            await asyncio.gather(*(line.close() for line in idle))

    def _line_with_room(self) -> Line:
        room = 1 if self._http else self.dialect.calls_a_socket
        for line, calls in list(self._calls.items()):
            if line.lost and not calls:
                del self._calls[line]
            elif calls < room and not line.lost:
                return line
        endpoint = self.endpoint
        line = HttpLine(endpoint) if self._http else SocketLine(endpoint, self._dropped)
        self._calls[line] = 0
        return line

    def _dropped(self) -> None:
        # Only a bridge like this one is known to keep an idle socket open.
        if self.dialect.durable:
            self.troubled.set()

    def _idle(self) -> list[Line]:
        return [line for line, calls in self._calls.items() if not calls]

    async def _release(self, line: Line) -> None:
        self._calls[line] -= 1
        if not self._calls[line] and (line.lost or len(self._idle()) > self._idle_room):
            del self._calls[line]
            await line.close()
