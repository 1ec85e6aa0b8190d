"""A conversation with an agent that runs in a cell on this machine."""

import asyncio
from contextlib import suppress
from functools import partial

from compat.acp.conversation import AcpConversation
from compat.acp.terminals import Terminals
from compat.presets.preset import Preset
from compat.process.child import Launch
from compat.process.stdio import StdioLink
from compat.provider import Listener, SessionSpec
from compat.sandbox.cell import Cell
from compat.sandbox.confinement import located
from contract.settings import Limits
from contract.terminals import Terminal
from contract.wire import Json

FORGET_SECONDS = 10


class LocalConversation(AcpConversation):
    """Also a `HasTerminals`."""

    def __init__(
        self,
        spec: SessionSpec,
        preset: Preset,
        cell: Cell,
        launch: Launch,
        limits: Limits,
        listener: Listener,
    ) -> None:
        """Starts the agent. Raises `OSError` or `ValueError` if that cannot be done."""
        self._spec = spec
        self._preset = preset
        self._cell = cell
        self._launch = launch
        self._terminals = Terminals(cell, spec.directory, limits, listener)
        connect = partial(
            StdioLink,
            spawn=partial(cell.spawn, launch),
            line_bytes=limits.agent_line_bytes,
            secrets=cell.secrets,
            log=listener.log,
        )
        super().__init__(
            connect, spec.directory, listener, preset, cell.secrets.mask, self._terminals
        )

    @property
    def usable(self) -> bool:
        return super().usable and self._cell.breach() is None

    async def open(self, resume: str | None) -> None:
        await super().open(resume)
        await self._preset.verify(self._launch, self._cell, self)

    def terminals(self) -> list[Terminal]:
        return self._terminals.views()

    async def stop_terminal(self, terminal_id: str) -> bool:
        return await self._terminals.stop(terminal_id)

    async def discard(self) -> None:
        await super().discard()
        if self.ref and not self.restored:
            with suppress(TimeoutError, OSError, ValueError):
                async with asyncio.timeout(FORGET_SECONDS):
                    await self._preset.forget(self._launch, self._cell, self.ref)

    async def close(self) -> None:
        await super().close()
        await self._terminals.close()

    def _mcp_servers(self) -> list[Json]:
        servers = []
        for name, server in self._spec.mcp.items():
            program, *arguments = located(server.command, self._cell.env)
            # Most agents hand a server little of their own environment.
            variables = {k: self._cell.env[k] for k in self._spec.env if k in self._cell.env}
            env = [{"name": k, "value": v} for k, v in (variables | server.env).items()]
            servers.append({"name": name, "command": program, "args": arguments, "env": env})
        return servers
