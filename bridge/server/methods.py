"""Which code answers each method. The rules are in the orchestrator."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from bridge.server.discover import openrpc
from bridge.server.streams import Streams
from catalog.capabilities import capabilities
from contract import methods as m
from contract.accounts import Caller
from contract.capabilities import Capabilities
from contract.methods import Method, NoParams
from contract.sessions import SessionRef, Subscribed, SubscribeParams
from contract.turns import Turn, TurnParams
from contract.wire import Json, Params
from orchestrator.core import Orchestrator
from orchestrator.sessions.admission import Execution

P = TypeVar("P", bound=Params)


@dataclass(frozen=True, slots=True)
class Request:
    """What a handler knows of a call besides its params."""

    core: Orchestrator
    caller: Caller
    streams: Streams
    # The client wants `payload` on its notifications.
    payload: bool


@dataclass(frozen=True, slots=True)
class Route:
    method: Method[Any, Any]
    handle: Callable[[Request, Any], Awaitable[object]]


def routes(core: Orchestrator) -> list[Route]:
    sessions, approvals = core.sessions, core.approvals

    async def discover(request: Request, params: NoParams) -> Json:
        return openrpc([route.method for route in table])

    table = [
        Route(m.CAPABILITIES, _capabilities),
        Route(m.DISCOVER, discover),
        Route(m.SESSION_START, _turn),
        Route(m.SESSION_MESSAGE, _turn),
        _direct(m.SESSION_WAIT, sessions.wait),
        _direct(m.SESSION_GET, sessions.get),
        _direct(m.SESSION_LIST, sessions.list),
        _direct(m.SESSION_LOGS, sessions.logs),
        _direct(m.SESSION_EVENTS, sessions.events),
        _direct(m.SESSION_EVENT, sessions.event),
        Route(m.SESSION_SUBSCRIBE, _subscribe),
        Route(m.SESSION_UNSUBSCRIBE, _unsubscribe),
        _direct(m.SESSION_CONFIGURE, sessions.configure),
        _direct(m.SESSION_CANCEL, sessions.cancel),
        _direct(m.SESSION_CLOSE, sessions.close),
        _direct(m.SESSION_DELETE, sessions.delete),
        _direct(m.APPROVAL_LIST, approvals.list),
        _direct(m.APPROVAL_GET, approvals.get),
        _direct(m.APPROVAL_WAIT, approvals.wait),
        _direct(m.APPROVAL_DECIDE, approvals.decide),
        Route(m.APPROVAL_SUBSCRIBE, _subscribe_inbox),
    ]
    return table


def _direct(method: Method[P, Any], answer: Callable[[Caller, P], Awaitable[object]]) -> Route:
    return Route(method, lambda request, params: answer(request.caller, params))


async def _capabilities(request: Request, params: NoParams) -> Capabilities:
    request.core.catalog.refresh()
    return capabilities(request.core.catalog.states(), request.core.settings)


async def _turn(request: Request, params: TurnParams) -> Turn:
    sessions = request.core.sessions
    admitted = await sessions.admit(request.caller, params, Execution())
    if params.wait:
        return await request.streams.relay_turn(admitted, payload=request.payload)
    return await sessions.turn(admitted.session_key, admitted.turn_key)


async def _subscribe(request: Request, params: SubscribeParams) -> Subscribed:
    return Subscribed(True, await request.streams.subscribe(params, payload=request.payload))


async def _unsubscribe(request: Request, params: SessionRef) -> Subscribed:
    request.streams.unsubscribe(params.session_id)
    return Subscribed(False)


async def _subscribe_inbox(request: Request, params: NoParams) -> Subscribed:
    request.streams.subscribe_inbox(payload=request.payload)
    return Subscribed(True)
