"""What ties a method to the code that answers it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from bridge.server.connection import Connection
from bridge.server.streams import Streams
from contract.accounts import Caller
from contract.methods import Method
from contract.wire import Params
from orchestrator.core import Orchestrator

P = TypeVar("P", bound=Params)


@dataclass(frozen=True, slots=True)
class Request:
    """What a handler knows of a call besides its params."""

    core: Orchestrator
    caller: Caller
    connection: Connection
    streams: Streams
    method: str
    id: object
    # The client wants `payload` on its notifications.
    payload: bool


@dataclass(frozen=True, slots=True)
class Route:
    method: Method[Any, Any]
    handle: Callable[[Request, Any], Awaitable[object]]


def direct(method: Method[P, Any], answer: Callable[[Caller, P], Awaitable[object]]) -> Route:
    return Route(method, lambda request, params: answer(request.caller, params))
