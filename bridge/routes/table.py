"""Every route of the bridge."""

from bridge.desktop import routes as desktop
from bridge.routes import accounts, approvals, gateway, routing, schedules, sessions, system
from bridge.routes.route import Route
from orchestrator.core import Orchestrator


def all_routes(core: Orchestrator) -> list[Route]:
    table: list[Route] = []
    table += system.routes(table)
    for domain in (routing, sessions, approvals, accounts, schedules, gateway, desktop):
        table += domain.routes(core)
    return table
