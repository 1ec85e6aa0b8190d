"""The methods as the app calls them."""

import msgspec

from bridge.desktop import turns
from bridge.desktop.turns import GATEWAY_ID, AppTurnParams
from bridge.routes.route import Request, Route
from bridge.server.logs import recent_lines
from bridge.server.streams import SESSION_UPDATE
from bridge.version import build_info
from contract.capabilities import Capabilities
from contract.errors import BridgeError
from contract.methods import Method, NoParams
from contract.sessions import CancelParams, WaitParams
from contract.settings import DesktopSettings
from contract.turns import Turn, TurnStatus
from contract.wire import Json, Name, Params
from orchestrator.core import Orchestrator
from orchestrator.gateways import default_agents

# The app pauses two seconds between polls. Holding one briefly gets a short answer to it sooner.
POLL_HOLD_SECONDS = 1.5


class RunParams(Params):
    run_id: Name
    app_thread_key: Name
    openclaw_session_key: str = ""


APP_TURN = Method("session.start", AppTurnParams, Json, "A turn from the desktop app.")
TASKS_GET = Method("xworkmate.tasks.get", RunParams, Json, "For the desktop app: poll a run.")
TASKS_CANCEL = Method("xworkmate.tasks.cancel", RunParams, Json, "For the desktop app: stop a run.")
SYSTEM_LOGS = Method(
    "system.logs", NoParams, Json, "The end of the bridge's log: the caller's part."
)
HEALTH = Method("health", NoParams, Json, "Says that the bridge is up.")


def routes(core: Orchestrator) -> list[Route]:
    return [
        Route(TASKS_GET, _get_task),
        Route(TASKS_CANCEL, _cancel_task),
        Route(SYSTEM_LOGS, _system_logs),
        Route(HEALTH, _health),
    ]


def app_routes() -> dict[str, Route]:
    """What answers in place of the usual route, when a call comes from the app."""
    return dict.fromkeys(("session.start", "session.message"), Route(APP_TURN, _turn))


def offer_gateway(found: Capabilities, desktop: DesktopSettings) -> None:
    """List what serves the app's gateway target under the one id that the app accepts."""
    gateways = found.gateway_providers
    entries = [*found.provider_catalog, *gateways]
    serving = (
        [e for e in entries if e.provider_id == desktop.provider] if desktop.provider else gateways
    )
    if not serving or (not desktop.provider and GATEWAY_ID in [e.provider_id for e in gateways]):
        return
    alias = msgspec.structs.replace(serving[0], provider_id=GATEWAY_ID, targets=["gateway"])
    # In place, because `capabilities` holds these same lists.
    gateways[:] = [alias, *(entry for entry in gateways if entry.provider_id != GATEWAY_ID)]
    if "gateway" not in found.available_execution_targets:
        found.available_execution_targets.append("gateway")


async def _turn(request: Request, app: AppTurnParams) -> Json:
    """A gateway turn is answered with a handle at once, and an agent turn with its result."""
    if app.agent_id and app.target == "gateway":
        defaults = default_agents(request.core.catalog, request.caller)
        if app.agent_id not in defaults:
            return turns.no_such_agent(defaults)
    sessions = request.core.sessions
    params, execution = turns.translate(app, request.id, request.core.settings.desktop)
    admitted, turn = await sessions.admit(request.caller, params, execution)
    assert turn is not None
    keys = turns.handle(turn.turn_id, app.app_thread_key, app.session_key)
    ids = {"sessionId": turn.session_id, "threadId": turn.thread_id}
    if app.target == "gateway":
        accepted = {"method": request.method, "path": "/acp/rpc", "acceptedAt": turn.created_at}
        await _notify(request, b"xworkmate.bridge.accepted", ids | accepted)
        return turns.running(turn, keys)
    # An update with the keys lets the app fetch the result if this stream drops.
    armed = {"turnId": turn.turn_id, "type": "status", "event": "running"}
    await _notify(request, SESSION_UPDATE, ids | keys | armed)
    return turns.result(await request.streams.relay_turn(admitted, payload=request.payload))


async def _notify(request: Request, method: bytes, params: Json) -> None:
    if request.connection.can_stream:
        body = msgspec.json.encode(params)
        await request.connection.notify(method, [body], payload=request.payload)


async def _get_task(request: Request, run: RunParams) -> Json:
    """Always a result: on an error the app would forget the run."""
    keys = turns.handle(run.run_id, run.app_thread_key, run.openclaw_session_key)
    try:
        turn = await _run(request, run, 0)
        if turn.status is TurnStatus.RUNNING and not turn.stopping:
            turn = await _run(request, run, POLL_HOLD_SECONDS)
    except BridgeError as error:
        if error.data.get("retryable"):
            return keys | {"success": True, "status": "running", "transportDegraded": True}
        lost = {"code": error.code, "error": "The bridge has no record of this run."}
        return keys | {"success": False, "status": "failed"} | lost
    return turns.polled(turn, keys)


async def _run(request: Request, run: RunParams, patience: float) -> Turn:
    params = WaitParams(run.app_thread_key, turn_id=run.run_id, timeout_seconds=patience)
    return await request.core.sessions.wait(request.caller, params)


async def _cancel_task(request: Request, run: RunParams) -> Json:
    """Stop is for the whole thread. The run that it names may have ended, or be queued."""
    cancel = CancelParams(run.app_thread_key, clear_queue=True)
    cancelled = (await request.core.sessions.cancel(request.caller, cancel)).cancelled
    return {"accepted": True, "cancelled": cancelled, "runId": run.run_id}


async def _system_logs(request: Request, params: NoParams) -> Json:
    caller, core = request.caller, request.core
    connected = any(
        state.health.status == "ok"
        and (state.metadata.target == "gateway" or state.id == core.settings.desktop.provider)
        for state in core.catalog.states_for(caller)
    )
    return {
        "bridgeStatus": "ok",
        "gatewayStatus": "connected" if connected else "disconnected",
        "bridgeLogs": recent_lines(None if caller.role == "admin" else caller.name),
    }


async def _health(request: Request, params: NoParams) -> Json:
    return {"status": "ok", "version": build_info().version, "role": "acp-bridge"}
