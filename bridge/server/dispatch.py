"""Running the calls of a frame. This is the only module that knows jsonrpcserver.

The library would put exception text in a reply, so nothing that it calls may raise.
"""

import asyncio
import inspect
from typing import Any

import msgspec
import structlog
from jsonrpcserver.async_dispatcher import dispatch_request
from jsonrpcserver.dispatcher import not_notification, to_response
from jsonrpcserver.request import Request as RpcRequest
from jsonrpcserver.response import to_serializable_one
from jsonrpcserver.result import Error, Success
from jsonrpcserver.sentinels import NOID

from bridge.desktop.leniency import APP_PREFIX, is_from_app, known_fields
from bridge.desktop.routes import app_routes
from bridge.routes.route import Request, Route
from bridge.routes.table import all_routes
from bridge.server.connection import Connection
from bridge.server.envelope import Call, Frame, Refused, error_reply, result_reply
from bridge.server.streams import Streams
from contract.errors import RPC_NUMBERS, BridgeError, Code
from contract.mistakes import explain
from contract.roles import METHOD_ROLES
from contract.wire import new_id
from orchestrator.core import Orchestrator

logger = structlog.get_logger()

_QUOTED_CHARS = 100
_ALSO_PREFIXED = ("routing.", "gateway.")


class Client:
    """A connection with its streams."""

    def __init__(self, core: Orchestrator, connection: Connection) -> None:
        self.connection = connection
        self.streams = Streams(core, connection)


class Dispatcher:
    def __init__(self, core: Orchestrator) -> None:
        self._core = core
        self._methods = {route.method.name: self._guarded(route) for route in all_routes(core)}
        for name in [name for name in self._methods if name.startswith(_ALSO_PREFIXED)]:
            self._methods[APP_PREFIX + name] = self._methods[name]

    async def answer(self, frame: Frame, client: Client) -> bytes | None:
        """The reply, or None if the frame held only notifications. A batch runs concurrently."""
        if not frame.is_batch:
            return await self._answer(frame.members[0], client)
        replies = await asyncio.gather(*(self._answer(each, client) for each in frame.members))
        joined = b",".join(filter(None, replies))
        return b"[%b]" % joined if joined else None

    async def _answer(self, call: Call | Refused, client: Client) -> bytes | None:
        if isinstance(call, Refused):
            return error_reply(call.id, call.error)
        request = RpcRequest(call.method, [call], NOID if call.id is msgspec.UNSET else call.id)
        dispatched = await dispatch_request(self._methods, client, request)
        if not not_notification(dispatched):
            return None
        reply: Any = to_serializable_one(to_response(*dispatched))
        if "result" in reply:
            return result_reply(request.id, reply["result"], payload=call.wants_payload)
        error = reply["error"]["data"]
        if not isinstance(error, BridgeError):
            message = f"unknown method: {call.method[:_QUOTED_CHARS]}"
            error = BridgeError(Code.METHOD_NOT_FOUND, message)
        return error_reply(request.id, error, payload=call.wants_payload)

    def _guarded(self, route: Route) -> Any:
        roles = METHOD_ROLES.get(route.method.name, ())
        for_app = app_routes().get(route.method.name, route)

        async def method(client: Client, call: Call) -> Any:
            connection = client.connection
            try:
                connection.check_token()
                if connection.caller.role not in roles:
                    role = connection.caller.role
                    raise BridgeError(Code.FORBIDDEN, f"the role {role} may not call {call.method}")
                chosen, params = _resolve(call, route, for_app)
                request = Request(
                    self._core,
                    connection.caller,
                    connection,
                    client.streams,
                    call.method,
                    call.id,
                    call.wants_payload,
                )
                result = await connection.while_open(chosen.handle(request, params))
                return Success(msgspec.json.encode(result))
            except BridgeError as refusal:
                error = refusal
            except Exception:
                incident = new_id("err")
                logger.exception(
                    "call failed", method=call.method, user=connection.caller.name, id=incident
                )
                error = BridgeError(Code.INTERNAL, f"the bridge failed: see {incident} in its log")
            return Error(RPC_NUMBERS[error.code], error.message, error)

        # Otherwise the library works the signature out again for every call.
        method.__signature__ = inspect.signature(method)  # type: ignore[attr-defined]
        return method


def _resolve(call: Call, route: Route, for_app: Route) -> tuple[Route, Any]:
    """The route for this client, and the params as its type."""
    given = {} if call.params in (None, []) else call.params
    if not isinstance(given, dict):
        raise BridgeError(Code.INVALID_PARAMS, "`params` must be an object")
    if is_from_app(call.method, given):
        route = for_app
        given = known_fields(given, route.method.params)
    try:
        return route, msgspec.convert(given, route.method.params)
    except msgspec.ValidationError as error:
        mistake = explain(error, given, route.method.params)
        raise BridgeError(Code.INVALID_PARAMS, str(mistake), param=mistake.key) from None
