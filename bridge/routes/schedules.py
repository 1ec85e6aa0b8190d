"""The `schedule.*` methods."""

from bridge.routes.route import Route
from orchestrator.core import Orchestrator


def routes(core: Orchestrator) -> list[Route]:
    return []
