"""The provider for an ACP agent that runs as a process on this machine."""

import asyncio
import os
import shlex
import shutil
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from compat.acp.conversation import AcpConversation
from compat.acp.peer import AgentFailure
from compat.presets.node import node_remedy, require_node, runs_on_path_node
from compat.presets.preset import Preset, installed_program
from compat.process.environment import Secrets, inherit
from compat.process.stdio import Launch, StdioLink
from compat.provider import Answer, Listener, ProviderError, SessionSpec, Verdict
from contract.approvals import Action
from contract.errors import SetupError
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
        self._path = self._own.env.get("PATH") or environ.get("PATH", os.defpath)
        self._state = self._data_dir / "agent-state" / name
        self.id = name
        label = self._own.label or preset.label or name
        self.metadata = ProviderMetadata(label=label, automatic=automatic)

    def glance(self) -> Health | None:
        try:
            self._find_command()
        except ProviderError as error:
            return error.health
        return None

    async def probe(self) -> Health:
        """Open a real session in an empty directory, and discard it."""
        # Always the same directory, because agents keep a record of each one that they see.
        directory = self._state / "probe"
        try:
            directory.mkdir(parents=True, exist_ok=True)
            async with self._starting():
                launch = await asyncio.to_thread(self._launch, directory)
                conversation = self._connect(launch, directory, _Deaf())
                try:
                    await conversation.open(None)
                    try:
                        await self._preset.verify(launch, conversation)
                    finally:
                        await conversation.discard()
                finally:
                    await conversation.close()
                    if conversation.ref:
                        await asyncio.to_thread(self._preset.forget, launch, conversation.ref)
        except ProviderError as error:
            return error.health
        except OSError as error:
            return Health("broken", f"{directory}: {error.strerror}.", "Check the data directory.")
        return Health("ok", version=conversation.agent_version, models=conversation.models)

    async def start(self, spec: SessionSpec, listener: Listener) -> AcpConversation:
        async with self._starting():
            launch = await asyncio.to_thread(self._launch, spec.directory)
            conversation = self._connect(launch, spec.directory, listener)
            try:
                await conversation.open(spec.resume)
                await self._preset.verify(launch, conversation)
            except BaseException:
                await conversation.close()
                raise
        return conversation

    @asynccontextmanager
    async def _starting(self) -> AsyncIterator[None]:
        """Bound a start, and turn whatever stops it into a `ProviderError`."""
        timeout = self._settings.runtime.start_timeout
        try:
            async with asyncio.timeout(timeout):
                yield
            return
        except TimeoutError:
            cause = f"It was not ready in {timeout:g} s (runtime.start_timeout)."
        except OSError as error:
            cause = f"{error.filename or 'Its program'}: {error.strerror}."
        except ValueError:
            cause = "Its command or environment holds a character that no process can be given."
        except AgentFailure as error:
            if error.failure is Failure.AUTH_REQUIRED:
                reason = f"{self.id} is not logged in: {error.reason.rstrip('.')}."
                raise ProviderError(Health("unauthenticated", reason, self._login())) from None
            cause = error.reason
        raise ProviderError(await asyncio.to_thread(self._diagnose, cause))

    def _connect(self, launch: Launch, directory: Path, listener: Listener) -> AcpConversation:
        secrets = Secrets(launch.env, self._own.pass_env)
        connect = partial(
            StdioLink,
            launch=launch,
            data_dir=self._data_dir,
            line_bytes=self._settings.limits.agent_line_bytes,
            secrets=secrets,
            log=listener.log,
        )
        return AcpConversation(connect, directory, listener, self._preset, secrets.mask)

    def _launch(self, directory: Path) -> Launch:
        env = self._environment()
        return self._preset.prepare(Launch(self._find_command(), env, directory), self._state)

    def _environment(self) -> dict[str, str]:
        patterns = [*self._preset.variables, *self._own.pass_env]
        patterns += self._preset.named_variables(inherit(self._environ, patterns) | self._own.env)
        return inherit(self._environ, patterns) | self._own.env

    def _find_command(self) -> list[str]:
        program, *arguments = self._own.command or self._preset.command
        if found := self._installed() or shutil.which(program, path=self._path):
            # A relative name would be looked up in the working directory, which is not ours.
            return [str(Path(found).absolute()), *arguments]
        reason = f"{self.id} is not installed: there is no program {program}."
        raise ProviderError(Health("missing", reason, self._remedy()))

    def _installed(self) -> str | None:
        if self._preset.package and not self._own.command:
            return shutil.which(installed_program(self._data_dir, self.id, self._preset))
        return None

    def _diagnose(self, cause: str) -> Health:
        package = self._preset.package
        if package and package.node and runs_on_path_node(self._find_command()[0]):
            try:
                require_node(self.id, package.node, self._path)
            except SetupError as error:
                return Health("broken", str(error), node_remedy(self.id, package.node))
        return Health("broken", f"{self.id} did not start. {cause}", self._remedy())

    def _login(self) -> str:
        return self._preset.login.format(program=shlex.quote(self._find_command()[0]))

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
