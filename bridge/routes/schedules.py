"""The `schedule.*` methods."""

from bridge.routes.route import Route, direct
from contract import schedule_methods as m
from orchestrator.core import Orchestrator


def routes(core: Orchestrator) -> list[Route]:
    schedules = core.schedules
    return [
        direct(m.CREATE, schedules.create),
        direct(m.PREVIEW, schedules.preview),
        direct(m.GET, schedules.get),
        direct(m.LIST, schedules.list),
        direct(m.UPDATE, schedules.update),
        direct(m.PAUSE, schedules.pause),
        direct(m.RESUME, schedules.resume),
        direct(m.DELETE, schedules.delete),
        direct(m.RUN, schedules.run),
        direct(m.HISTORY, schedules.history),
    ]
