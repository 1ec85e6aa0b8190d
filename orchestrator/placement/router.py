"""Routing a task: gathering what the pure function needs, and waiting where it cannot."""

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import structlog

from catalog.catalog import Catalog
from compat.process.environment import Secrets
from contract.settings import Settings
from orchestrator.placement.commands import CommandFailed, SkillCommands
from orchestrator.placement.memory import MemoryFiles
from routing import memory, skills
from routing.decision import Findings, decide
from routing.reading import read_prompt
from routing.rules import Rules
from routing.task import AUTO, Route, SkillChoice, Task

__all__ = ["Route", "Router", "Task"]

logger = structlog.get_logger()

# How long a provider's first probe may hold up a turn that a later provider could serve.
PROBE_PATIENCE = 15.0


class Router:
    def __init__(
        self, settings: Settings, catalog: Catalog, data_dir: Path, environ: Mapping[str, str]
    ) -> None:
        """Touches no file and needs no event loop."""
        self._catalog = catalog
        self._data_dir = data_dir
        self._environ = environ
        self._memory = MemoryFiles(Path(environ.get("HOME") or Path.home()), data_dir)
        self.configure(settings)

    def configure(self, settings: Settings) -> None:
        """Raises `SetupError`, naming the key, for a rule that could never work."""
        rules = Rules(settings.routing.rules, [state.id for state in self._catalog.states()])
        self._commands = SkillCommands(settings, self._data_dir, self._environ)
        self._rules = rules
        own = [each.env for each in settings.providers.values()]
        own += [each.env for each in settings.workspaces.values()]
        self._secrets = [Secrets(env) for env in (self._environ, *own)]

    async def place(self, task: Task) -> Route:
        """The route of a turn, once the probes that could change it have had their time."""
        findings = await self._study(task)
        route = self._decide(task, findings)
        if route.named and not route.provisional:
            return route
        # Someone may have installed an agent, or logged one in, since it was last looked at.
        if route.provider is None:
            self._catalog.recheck_unhealthy()
        else:
            self._catalog.refresh()
        with suppress(TimeoutError):
            async with asyncio.timeout(PROBE_PATIENCE):
                while (route := self._decide(task, findings)).provisional or route.pending:
                    await self._catalog.changed()
        while (route := self._decide(task, findings)).pending:
            await self._catalog.changed()
        return route

    async def resolve(self, task: Task) -> Route:
        """The route as things stand. It never waits for a probe."""
        self._catalog.refresh()
        return self._decide(task, await self._study(task))

    async def remember(self, task: Task, route: Route, answer: str) -> None:
        """Note a completed turn in the project's memory, if its mode is `auto`. Never raises."""
        if task.routing.routing_mode != AUTO or task.directory is None:
            return
        # An online errand says nothing of where, or with what, the project's own work is done.
        if read_prompt(task.prompt).kind == "online":
            return
        try:
            summary = memory.first_line(answer)
            if any(secrets.mask(summary) != summary for secrets in self._secrets):
                summary = ""
            block = memory.block(route, summary, datetime.now(UTC))
            await self._memory.add(task.caller, task.directory, block)
        except Exception:
            logger.exception("memory not written")

    def _decide(self, task: Task, findings: Findings) -> Route:
        return decide(task, self._catalog.states_for(task.caller), findings)

    async def _study(self, task: Task) -> Findings:
        reading, rules = read_prompt(task.prompt), self._rules.matching(task)
        remembered = await self._memory.read(task.caller, task.directory)
        choice = skills.known_skills(task, reading, rules)
        if choice is None:
            found = await self._commands.find(task.prompt)
            choice = await self._install(task, skills.found_skills(task, reading, found))
        return Findings(reading, rules, remembered, skills.or_remembered(choice, remembered))

    async def _install(self, task: Task, choice: SkillChoice) -> SkillChoice:
        if not (approved := skills.approved_installs(task, choice)):
            return choice
        if task.caller.role != "admin":
            return replace(choice, note="Only an admin can approve the install of a skill.")
        try:
            installed = await self._commands.install(approved)
        except CommandFailed as failure:
            logger.warning("skill installer failed", why=str(failure))
            return replace(choice, note=f"The skill installer {failure}.")
        logger.info("skills installed", user=task.caller.name, ids=[c.id for c in installed])
        return skills.after_install(choice, installed)
