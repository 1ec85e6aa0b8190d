"""The methods that describe the bridge itself."""

from bridge.desktop.routes import offer_gateway
from bridge.routes.discover import openrpc
from bridge.routes.route import Request, Route
from catalog.capabilities import capabilities
from contract import methods as m
from contract.capabilities import Capabilities
from contract.methods import NoParams
from contract.status import SYSTEM_STATUS, BridgeStatus
from contract.wire import Json


def routes(table: list[Route]) -> list[Route]:
    """`table` is to hold every route by the time that anyone asks for the document."""

    async def discover(request: Request, params: NoParams) -> Json:
        return openrpc([route.method for route in table])

    return [
        Route(m.CAPABILITIES, _capabilities),
        Route(m.DISCOVER, discover),
        Route(SYSTEM_STATUS, _status),
    ]


async def _capabilities(request: Request, params: NoParams) -> Capabilities:
    catalog = request.core.catalog
    catalog.refresh()
    found = capabilities(request.core.status.providers(request.caller), request.core.settings)
    offer_gateway(found, request.core.settings.desktop)
    return found


async def _status(request: Request, params: NoParams) -> BridgeStatus:
    return await request.core.status.of(request.caller)
