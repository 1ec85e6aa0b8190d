"""The ACP client on the other end of a socket, as the dialect speaks to it."""

from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec

from bridge.acp import wire
from bridge.server.connection import Connection
from bridge.server.envelope import Id
from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.frames import shorten
from contract.methods import Method
from contract.roles import METHOD_ROLES
from contract.wire import Json, new_id

# What a frame keeps free for the envelope around an update, with its ids fully escaped.
_ENVELOPE_BYTES = 4096

OnReply = Callable[[object], Awaitable[None]]


class Editor:
    def __init__(self, connection: Connection, frame_bytes: int) -> None:
        self.connection = connection
        self._room = frame_bytes - _ENVELOPE_BYTES
        self._asked: dict[Id, OnReply] = {}

    def caller_of(self, method: Method[Any, Any]) -> Caller:
        """The user, if they may call the bridge's own method that does the same."""
        self.connection.check_token()
        caller = self.connection.caller
        if caller.role not in METHOD_ROLES.get(method.name, ()):
            raise BridgeError(Code.FORBIDDEN, f"the role {caller.role} may not call {method.name}")
        return caller

    def frame(self, session_id: str, update: Json, meta: Json | None = None) -> bytes:
        body = msgspec.json.encode(update)
        body = body if len(body) <= self._room else shorten(body, self._room)
        params = {"sessionId": session_id, "update": msgspec.Raw(body)}
        return wire.message(
            method="session/update", params=params | {"_meta": meta} if meta else params
        )

    async def tell(self, session_id: str, updates: Iterable[Json]) -> None:
        await self.connection.send([self.frame(session_id, update) for update in updates])

    def fits(self, params: Json) -> bool:
        return len(msgspec.json.encode(params)) <= self._room

    async def ask(self, method: str, params: Json, on_reply: OnReply) -> str:
        """Send a request and return its id. `on_reply` gets the result, or None for an error."""
        request_id = new_id("ask")
        self._asked[request_id] = on_reply
        await self.connection.send([wire.message(id=request_id, method=method, params=params)])
        return request_id

    async def withdraw(self, request_id: str) -> None:
        if self._asked.pop(request_id, None):
            params = {"requestId": request_id}
            await self.connection.send([wire.message(method="$/cancel_request", params=params)])

    async def hear(self, reply: wire.Reply) -> None:
        if on_reply := self._asked.pop(reply.id, None):
            await on_reply(reply.result)
