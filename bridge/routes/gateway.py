"""The `gateway.*` methods."""

from contextlib import aclosing, suppress

import msgspec

from bridge.desktop.leniency import APP_PREFIX
from bridge.routes.route import Request, Route, direct
from contract import gateway as m
from contract.errors import BridgeError
from contract.frames import body_budget, shorten
from contract.gateway import Connected, ConnectParams, PushNotice, Snapshot, SnapshotNotice
from orchestrator.core import Orchestrator
from orchestrator.gateways import Gateways, Notice, Runtime


def routes(core: Orchestrator) -> list[Route]:
    gateways = Gateways(core.catalog)

    async def connect(request: Request, params: ConnectParams) -> Connected:
        result, runtime = await gateways.connect(request.caller, params)
        if request.connection.can_stream:
            await _notify(request, SnapshotNotice(params.runtime_id, result.snapshot))
            # The app listens only during a call, and a subscription would hold its stream open.
            on_socket = request.connection.hang_up is not None
            if runtime and (on_socket or not request.method.startswith(APP_PREFIX)):
                request.connection.spawn(_serve(request, runtime, result.snapshot))
        return result

    return [
        Route(m.CONNECT, connect),
        direct(m.REQUEST, gateways.request),
        direct(m.DISCONNECT, gateways.disconnect),
    ]


async def _serve(request: Request, runtime: Runtime, told: Snapshot) -> None:
    async def pump() -> None:
        async with aclosing(runtime.notices(told)) as notices:
            async for notice in notices:
                await _notify(request, notice)

    with suppress(BridgeError):
        await request.connection.while_open(pump())


async def _notify(request: Request, notice: Notice) -> None:
    # Named like the call, so with the app's prefix if that had it.
    kind = "push" if isinstance(notice, PushNotice) else "snapshot"
    method = request.method.removesuffix("connect") + kind
    budget = body_budget(request.core.settings.limits.frame_bytes)
    body = msgspec.json.encode(notice)
    body = body if len(body) <= budget else shorten(body, budget)
    await request.connection.notify(method.encode(), [body], payload=request.payload)
