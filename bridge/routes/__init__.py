"""Which code answers each method, one file to a domain. The rules are in the orchestrator."""

from bridge.routes import approvals, gateway, routing, sessions, system
from bridge.routes.route import Route
from orchestrator.core import Orchestrator


def all_routes(core: Orchestrator) -> list[Route]:
    table: list[Route] = []
    table += system.routes(table)
    for domain in (routing, sessions, approvals, gateway):
        table += domain.routes(core)
    return table
