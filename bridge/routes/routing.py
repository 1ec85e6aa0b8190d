"""The `routing.*` methods."""

from contextlib import suppress
from pathlib import Path

from bridge.routes.route import Request, Route
from contract.errors import BridgeError
from contract.methods import Method
from contract.routing import Resolution, ResolveParams, RoutingParams
from orchestrator.core import Orchestrator
from orchestrator.workspaces import defaults_for, resolve_directory
from routing.task import Task

RESOLVE = Method(
    "routing.resolve", ResolveParams, Resolution, "Where a task would run now, and why."
)


def routes(core: Orchestrator) -> list[Route]:
    return [Route(RESOLVE, _resolve)]


async def _resolve(request: Request, params: ResolveParams) -> Resolution:
    caller, workspaces = request.caller, request.core.settings.workspaces
    directory = workspace = None
    if params.working_directory:
        # The desktop app sends paths on its own machine, so a bad one only means no directory.
        with suppress(BridgeError):
            directory = resolve_directory(caller, params.working_directory, workspaces)
            workspace = defaults_for(caller.name, directory, workspaces)
    task = Task(
        caller=caller,
        prompt=params.task_prompt,
        directory=Path(directory) if directory else None,
        routing=params.routing or RoutingParams(),
        provider=params.provider,
        model=params.model,
        skills=tuple(params.selected_skills),
        default_provider=workspace.provider if workspace else None,
        default_model=workspace.model if workspace else None,
    )
    return (await request.core.router.resolve(task)).resolution()
