"""The `session.*` methods."""

from bridge.routes.route import Request, Route, direct
from contract import methods as m
from contract import terminals
from contract.sessions import SessionRef, Subscribed, SubscribeParams
from contract.turns import Turn, TurnParams
from orchestrator.core import Orchestrator
from orchestrator.store.rows import Execution


def routes(core: Orchestrator) -> list[Route]:
    sessions = core.sessions
    return [
        Route(m.SESSION_START, _turn),
        Route(m.SESSION_MESSAGE, _turn),
        direct(m.SESSION_WAIT, sessions.wait),
        direct(m.SESSION_GET, sessions.get),
        direct(m.SESSION_LIST, sessions.list),
        direct(m.SESSION_LOGS, core.on_site.logs),
        direct(m.SESSION_DIFF, core.on_site.diff),
        direct(terminals.SESSION_TERMINALS, core.on_site.terminals),
        direct(terminals.SESSION_STOP_TERMINAL, core.on_site.stop_terminal),
        direct(m.SESSION_EVENTS, sessions.events),
        direct(m.SESSION_EVENT, sessions.event),
        Route(m.SESSION_SUBSCRIBE, _subscribe),
        Route(m.SESSION_UNSUBSCRIBE, _unsubscribe),
        direct(m.SESSION_CONFIGURE, sessions.configure),
        direct(m.SESSION_CANCEL, sessions.cancel),
        direct(m.SESSION_CLOSE, sessions.close),
        direct(m.SESSION_DELETE, core.on_site.delete),
    ]


async def _turn(request: Request, params: TurnParams) -> Turn:
    admitted, unawaited = await request.core.sessions.admit(request.caller, params, Execution())
    return unawaited or await request.streams.relay_turn(admitted, payload=request.payload)


async def _subscribe(request: Request, params: SubscribeParams) -> Subscribed:
    return Subscribed(True, await request.streams.subscribe(params, payload=request.payload))


async def _unsubscribe(request: Request, params: SessionRef) -> Subscribed:
    request.streams.unsubscribe(params.session_id)
    return Subscribed(False)
