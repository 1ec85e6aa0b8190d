"""The provider for an ACP agent that runs as a process on this machine."""

import asyncio
import os
import shutil
import tempfile
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from compat.acp.conversation import AcpConversation
from compat.acp.peer import AgentFailure
from compat.presets.preset import Preset, installed_program
from compat.process.environment import Secrets, inherit
from compat.process.stdio import Launch, StdioLink
from compat.provider import Answer, Listener, ProviderError, SessionSpec, Verdict
from contract.approvals import Action
from contract.events import Event, TextEvent
from contract.providers import Health, ProviderMetadata
from contract.settings import ProviderSettings, Settings
from contract.turns import AgentMode, Failure


class LocalAgent:
    """A `Provider` that gives each conversation a process of its own."""

    def __init__(
        self,
        name: str,
        preset: Preset,
        settings: Settings,
        data_dir: Path,
        environ: Mapping[str, str],
        *,
        automatic: bool = True,
    ) -> None:
        self._preset = preset
        self._settings = settings
        self._own = settings.providers.get(name, ProviderSettings())
        self._data_dir = data_dir.absolute()
        self._environ = environ
        self.id = name
        label = self._own.label or preset.label or name
        self.metadata = ProviderMetadata(label=label, automatic=automatic)

    async def probe(self) -> Health:
        """Open a real session in an empty directory, and discard it."""
        try:
            with tempfile.TemporaryDirectory(prefix="acp-bridge-probe-") as scratch:
                conversation = await self.start(SessionSpec("", Path(scratch)), _Deaf())
                try:
                    async with asyncio.timeout(self._settings.runtime.start_timeout):
                        await conversation.discard()
                finally:
                    await conversation.close()
        except ProviderError as error:
            return error.health
        except (OSError, AgentFailure):
            return self._broken("It could not finish a trial session.")
        return Health("ok", version=conversation.agent_version, models=conversation.models)

    async def start(self, spec: SessionSpec, listener: Listener) -> AcpConversation:
        timeout = self._settings.runtime.start_timeout
        try:
            async with asyncio.timeout(timeout):
                return await self._start(spec, listener)
        except TimeoutError:
            health = self._broken(f"It was not ready in {timeout:g} s (runtime.start_timeout).")
        except OSError as error:
            health = self._broken(f"{error.filename or 'Its program'}: {error.strerror}.")
        except AgentFailure as error:
            health = self._broken(error.reason)
            if error.failure is Failure.AUTH_REQUIRED:
                reason = f"{self.id} is not logged in ({error.reason.rstrip('.')})."
                health = Health("unauthenticated", reason, self._preset.login)
        raise ProviderError(health)

    async def _start(self, spec: SessionSpec, listener: Listener) -> AcpConversation:
        launch = await asyncio.to_thread(self._launch, spec.directory)
        secrets = Secrets(launch.env, self._own.pass_env)
        connect = partial(
            StdioLink,
            launch=launch,
            data_dir=self._data_dir,
            line_bytes=self._settings.limits.agent_line_bytes,
            secrets=secrets,
            log=listener.log,
        )
        conversation = AcpConversation(
            connect, spec.directory, listener, self._preset, secrets.mask
        )
        try:
            await conversation.open(spec.resume)
        except BaseException:
            await conversation.close()
            raise
        return conversation

    def _launch(self, directory: Path) -> Launch:
        env = inherit(self._environ, (*self._preset.variables, *self._own.pass_env))
        env |= self._own.env
        launch = Launch(self._find_command(env.get("PATH", os.defpath)), env, directory)
        return self._preset.prepare(launch, self._data_dir / "agent-state" / self.id)

    def _find_command(self, path: str) -> list[str]:
        program, *arguments = self._own.command or self._preset.command
        found = None
        if self._preset.package and not self._own.command:
            found = shutil.which(installed_program(self._data_dir, self.id, self._preset))
        found = found or shutil.which(program, path=path)
        if found:
            # A relative name would be looked up in the working directory, which is not ours.
            return [str(Path(found).absolute()), *arguments]
        reason = f"{self.id} is not installed: there is no program {program}."
        raise ProviderError(Health("missing", reason, self._remedy()))

    def _broken(self, cause: str) -> Health:
        return Health("broken", f"{self.id} did not start. {cause}", self._remedy())

    def _remedy(self) -> str:
        if self._preset.package and not self._own.command:
            return f"Run `acp-bridge agent install {self.id}`."
        return f"Check providers.{self.id}.command in the configuration file."


class _Deaf:
    """The listener of a probe."""

    def text(self, kind: type[TextEvent], text: str) -> None:
        pass

    def event(self, event: Event) -> None:
        pass

    def mode_changed(self, mode: AgentMode) -> None:
        pass

    def log(self, text: str) -> None:
        pass

    def ask(self, action: Action, patience: float | None = None) -> asyncio.Future[Answer]:
        answer: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
        answer.set_result(Answer(Verdict.WITHDRAWN))
        return answer

    def backlog(self) -> None:
        pass
