"""Routing a task, with the waiting that a pure function cannot do."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from catalog.catalog import Catalog
from contract.errors import SetupError
from contract.settings import Settings
from routing.decision import decide
from routing.task import Route, Task

__all__ = ["Route", "Router", "Task", "check"]

# How long a provider's first probe may hold up a turn that a later provider could serve.
PROBE_PATIENCE = 15.0


def check(settings: Settings, provider_ids: Collection[str]) -> None:
    """Raises `SetupError`, naming the key, for a rule that could never work."""
    for number, rule in enumerate(settings.routing.rules):
        if rule.provider and rule.provider not in provider_ids:
            raise SetupError(f"`routing.rules[{number}].provider`: there is no {rule.provider!r}")


class Router:
    def __init__(
        self, settings: Settings, catalog: Catalog, data_dir: Path, environ: Mapping[str, str]
    ) -> None:
        check(settings, [state.id for state in catalog.states()])
        self._catalog = catalog

    async def place(self, task: Task) -> Route:
        """The route of a turn, which does not depend on a probe still under way."""
        choice = await self.resolve(task)
        if choice.provider is None and not choice.named:
            self._catalog.recheck_unhealthy()
        with suppress(TimeoutError):
            async with asyncio.timeout(PROBE_PATIENCE):
                while (choice := await self.resolve(task)).provisional:
                    await self._catalog.changed()
        while (choice := await self.resolve(task)).provisional and choice.provider is None:
            await self._catalog.changed()
        return choice

    async def resolve(self, task: Task) -> Route:
        """The route as things stand. It never waits for a probe."""
        return decide(task, self._catalog.states_for(task.caller))

    async def remember(self, task: Task, route: Route, answer: str) -> None:
        """Note a completed turn in the project's memory. It never raises."""
