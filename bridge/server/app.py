"""The ASGI application: its routes, and the checks before them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import NamedTuple

import msgspec
from starlette.datastructures import Headers, QueryParams
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import Receive, Scope, Send

from bridge.acp.reader import AcpReader, opens_acp
from bridge.console.pages import console_response
from bridge.desktop import GREETING
from bridge.server import connection as connections
from bridge.server.connection import Connection
from bridge.server.dispatch import Client, Dispatcher
from bridge.server.download import send_artifact
from bridge.server.envelope import Frame, read_frame
from bridge.server.gate import SUBPROTOCOL_PREFIX, Gate, cors_headers, offered_tokens
from bridge.server.http import EventStream, JsonReply, error_response, read_body
from bridge.server.metrics import CONTENT_TYPE, Metrics
from bridge.server.sign_in import SIGN_IN_PATH, sign_in
from bridge.server.socket import Reader, SocketReader, SocketWriter, read_socket
from bridge.version import build_info
from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.files import DOWNLOAD_PATH
from contract.wire import new_id
from orchestrator.accounts.keyring import digest
from orchestrator.core import Orchestrator

# At shutdown: time for the last events and replies to go out.
FAREWELL_SECONDS = 0.2


class Visit(NamedTuple):
    """A request that has passed the checks."""

    scope: Scope
    receive: Receive
    send: Send
    caller: Caller
    token_digest: str
    cors: Mapping[str, str]


# Returns the response, unless it has answered by itself.
Endpoint = Callable[[Visit], Awaitable[Response | None]]


class App:
    def __init__(self, core: Orchestrator, gate: Gate) -> None:
        self._core = core
        self._gate = gate
        self._dispatcher = Dispatcher(core)
        self._metrics = Metrics(core.status)
        self._connections: set[Connection] = set()
        self._keyring = core.accounts.keyring
        self._keyring.on_change.append(lambda: self._recheck(self._connections))
        self._ping = msgspec.json.encode({"status": "ok", **msgspec.to_builtins(build_info())})
        self._endpoints: dict[str, tuple[str, Endpoint]] = {
            "/acp": ("WebSocket", self._socket),
            "/acp/rpc": ("POST", self._rpc),
            "/api/ping": ("GET", self._pong),
            "/metrics": ("GET", self._scrape),
            DOWNLOAD_PATH: ("GET", self._download),
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if response := await self._route(scope, receive, send):
            await response(scope, receive, send)

    async def say_farewell(self) -> None:
        """Give every waiting call its reply, before the server closes the connections."""
        self._metrics.close()
        for connection in self._connections:
            connection.cut_short(FAREWELL_SECONDS)
        if calls := [asyncio.create_task(each.finished()) for each in self._connections]:
            await asyncio.wait(calls, timeout=FAREWELL_SECONDS * 2)
        for call in calls:
            call.cancel()

    async def _route(self, scope: Scope, receive: Receive, send: Send) -> Response | None:
        """Nothing here reads the body, so a stranger can make the bridge hold none of it."""
        headers = Headers(scope=scope)
        if objection := self._gate.objection(headers):
            return error_response(403, BridgeError(Code.FORBIDDEN, objection), {})
        cors = cors_headers(headers.get("origin"))
        path, verb = self._own_path(scope["path"], headers), scope.get("method", "WebSocket")
        if not path and verb in ("GET", "HEAD"):
            # The console's links are relative, so its address must end in a slash.
            return RedirectResponse(f"{self._gate.prefix}/", 308)
        if verb in ("GET", "HEAD") and (page := console_response(path, headers)):
            return page
        if (path, verb) == (SIGN_IN_PATH, "POST"):
            return await sign_in(self._core, Request(scope, receive), cors)
        if path == "/" and verb in ("GET", "HEAD"):
            return PlainTextResponse(GREETING, headers=cors)
        if path not in self._endpoints:
            message = "no such route: use the WebSocket at /acp, or POST to /acp/rpc"
            return error_response(404, BridgeError(Code.NOT_FOUND, message), cors)
        if verb == "OPTIONS":
            return Response(status_code=204, headers=cors)
        wanted, endpoint = self._endpoints[path]
        if verb != wanted:
            error = BridgeError(Code.INVALID_REQUEST, f"{path} takes a {wanted} request")
            allow = "POST" if wanted == "POST" else "GET"
            return error_response(405, error, cors | {"allow": allow})
        tokens = offered_tokens(headers, scope.get("subprotocols", ()))
        if (identity := await self._identify(tokens)) is None:
            problem = "the token is not valid" if tokens else "send `Authorization: Bearer TOKEN`"
            challenge = cors | {"www-authenticate": "Bearer"}
            return error_response(401, BridgeError(Code.UNAUTHORIZED, problem), challenge)
        return await endpoint(Visit(scope, receive, send, *identity, cors))

    def _own_path(self, path: str, headers: Headers) -> str:
        """A proxy may or may not strip its prefix, which may itself look like a route."""
        prefix = self._gate.prefix
        if not prefix or not f"{path}/".startswith(f"{prefix}/"):
            return path
        is_route = path in (*self._endpoints, SIGN_IN_PATH) or console_response(path, headers)
        return path if is_route else path.removeprefix(prefix)

    async def _identify(self, tokens: list[str]) -> tuple[Caller, str] | None:
        digests = [digest(token) for token in tokens]
        if digests and not any(map(self._keyring.caller, digests)):
            # Another process may have made the token a moment ago.
            with suppress(BridgeError):
                await self._keyring.refresh()
        return next(((who, each) for each in digests if (who := self._keyring.caller(each))), None)

    def _recheck(self, connections: Iterable[Connection]) -> None:
        for connection in connections:
            if caller := self._keyring.caller(connection.token_digest):
                connection.caller = caller
            else:
                connection.revoke()

    async def _pong(self, visit: Visit) -> Response:
        return Response(self._ping, headers=visit.cors, media_type="application/json")

    async def _scrape(self, visit: Visit) -> Response:
        try:
            return Response(await self._metrics.scrape(), 200, visit.cors, CONTENT_TYPE)
        except BridgeError as error:
            return error_response(503, error, visit.cors)

    async def _download(self, visit: Visit) -> Response | None:
        scope, receive, send, caller, _, cors = visit
        return await send_artifact(self._core, caller, cors, scope, receive, send)

    async def _socket(self, visit: Visit) -> None:
        await visit.receive()
        accept = {"type": "websocket.accept", "subprotocol": self._subprotocol(visit)}
        with suppress(OSError):
            await visit.send(accept | {"headers": [(b"acp-connection-id", new_id("con").encode())]})
        write, limits = SocketWriter(visit.send), self._core.settings.limits

        def choose(first: Frame) -> Reader:
            if opens_acp(first):
                query = QueryParams(visit.scope["query_string"])
                return AcpReader(self._core, client.connection, write, query)
            return SocketReader(self._dispatcher, client, write, limits)

        with self._serving(visit, write) as client:
            client.connection.hang_up = write.refuse
            await read_socket(visit.receive, client.connection, limits, choose)

    def _subprotocol(self, visit: Visit) -> str | None:
        """A browser insists on getting one of its offers back. Prefer one that is no secret."""

        def is_token(offer: str) -> bool:
            return bool(self._keyring.caller(digest(offer.removeprefix(SUBPROTOCOL_PREFIX))))

        offers: list[str] = visit.scope["subprotocols"]
        return min(offers, key=is_token, default=None)

    async def _rpc(self, visit: Visit) -> Response | None:
        settings = self._core.settings
        request = Request(visit.scope, visit.receive)
        try:
            frame = read_frame(await read_body(request, settings.limits), settings.limits)
        except BridgeError as error:
            return error_response(413, error, visit.cors)
        except ClientDisconnect:
            return None
        streamed = "text/event-stream" in ",".join(request.headers.getlist("accept")).lower()
        kind = EventStream if streamed else JsonReply
        response = kind(visit.send, visit.cors, settings.runtime.heartbeat)
        send = response.send_all if isinstance(response, EventStream) else None
        with self._serving(visit, send) as client:
            await response.begin()
            attending = asyncio.create_task(response.attend(visit.receive, client.connection))
            try:
                await response.reply(await self._dispatcher.answer(frame, client))
                await client.connection.finished()
            finally:
                attending.cancel()
        await response.finish()
        return None

    @contextmanager
    def _serving(self, visit: Visit, send: connections.Send | None) -> Iterator[Client]:
        connection = Connection(visit.caller, visit.token_digest, send)
        # Reading the request took time.
        self._recheck([connection])
        self._connections.add(connection)
        try:
            yield Client(self._core, connection)
        finally:
            self._connections.discard(connection)
            connection.abandon()
