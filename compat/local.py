"""The provider for an ACP agent that runs as a process on this machine."""

import asyncio
import os
import shlex
import shutil
import subprocess
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

from compat.acp.peer import AgentFailure
from compat.local_conversation import LocalConversation
from compat.presets import node
from compat.presets.preset import Preset, installed_program
from compat.process.child import Launch
from compat.process.environment import Secrets, inherit
from compat.provider import Answer, Listener, ProviderError, SessionSpec, Verdict
from compat.sandbox.cell import Cell
from compat.sandbox.confinement import Confinement, Tenant
from compat.sandbox.view import Access
from contract.accounts import OWNER
from contract.approvals import Action
from contract.errors import SetupError
from contract.events import Event, TextEvent
from contract.providers import Health, ProviderMetadata
from contract.settings import ProviderSettings, Settings
from contract.turns import AgentMode, Failure

# Always the same directory, because agents keep a record of each one that they see.
PROBE_DIRECTORY = "probe"
MAX_REPORT_BYTES = 8192
TERMINAL_VARIABLES = ("TERM", "COLORTERM")


class LocalAgent:
    """A `Provider` that gives each conversation a process of its own."""

    def __init__(
        self,
        name: str,
        preset: Preset,
        settings: Settings,
        data_dir: Path,
        confinement: Confinement,
        *,
        automatic: bool = True,
    ) -> None:
        self._preset = preset
        self._settings = settings
        self._own = settings.providers.get(name, ProviderSettings())
        self._data_dir = data_dir.absolute()
        self._confinement = confinement
        self._path = self._own.env.get("PATH") or confinement.environ.get("PATH", os.defpath)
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
        """Open a real session of the owner's in an empty directory, and discard it."""
        directory = self._confinement.state(OWNER, self.id) / PROBE_DIRECTORY
        try:
            async with self._starting(OWNER):
                conversation = await self._connect(SessionSpec(OWNER, directory), _Deaf())
                try:
                    await conversation.open(None)
                except AgentFailure:
                    await conversation.discard()
                    raise
                else:
                    await conversation.discard()
                finally:
                    await conversation.close()
        except ProviderError as error:
            return error.health
        return Health("ok", version=conversation.agent_version, models=conversation.models)

    async def start(self, spec: SessionSpec, listener: Listener) -> LocalConversation:
        async with self._starting(spec.user):
            conversation = await self._connect(spec, listener)
            try:
                await conversation.open(spec.resume)
            except BaseException:
                await conversation.close()
                raise
        return conversation

    def log_in(self, user: str, arguments: Sequence[str]) -> int:
        """Run the agent's login on this terminal, as the user's agent. Returns its exit code.

        Blocks. Raises `ProviderError` or `OSError`.
        """
        chosen = arguments or self._preset.login_arguments
        if chosen is None:
            reason = f"{self.id} has no known way to log in."
            raise ProviderError(Health("broken", reason, "Give its arguments after `--`."))
        command = self._find_command()
        usual = list(self._preset.command[1:])
        cell = self._cell(SessionSpec(user, self._confinement.home(user)), command)
        if usual and usual[0] in command:
            command = command[: command.index(usual[0])]
        environ = self._confinement.environ
        env = {name: environ[name] for name in TERMINAL_VARIABLES if name in environ} | cell.env
        with cell.enclose(Launch([*command, *chosen], env, self._confinement.home(user))) as login:
            return subprocess.call(
                login.command, env=login.env, cwd=login.directory, pass_fds=login.descriptors
            )

    @asynccontextmanager
    async def _starting(self, user: str) -> AsyncIterator[None]:
        """Bound a start, and turn whatever stops it into a `ProviderError`."""
        timeout = self._settings.runtime.start_timeout
        # Another user has a home and logins of their own, so their luck says nothing of the rest.
        only_here = user != OWNER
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
                health = Health("unauthenticated", reason, self._login(user))
                raise ProviderError(health, only_here=only_here) from None
            cause = error.reason
        raise ProviderError(await self._diagnose(cause), only_here=only_here)

    async def _connect(self, spec: SessionSpec, listener: Listener) -> LocalConversation:
        cell, launch = await asyncio.to_thread(self._prepare, spec)
        return LocalConversation(spec, self._preset, cell, launch, self._settings.limits, listener)

    def _prepare(self, spec: SessionSpec) -> tuple[Cell, Launch]:
        command = self._find_command()
        cell = self._cell(spec, command)
        if spec.user == OWNER:
            # Anyone else could have the owner's variables by naming them in their own files.
            named = inherit(self._confinement.environ, self._preset.named_variables(cell))
            cell = replace(cell, env=named | cell.env)
        launch = self._preset.prepare(Launch(command, cell.env, spec.directory), cell)
        return replace(cell, secrets=cell.secrets | Secrets(launch.env)), launch

    def _cell(self, spec: SessionSpec, command: list[str]) -> Cell:
        state = dict(self._preset.state)
        if spec.directory == self._confinement.state(spec.user, self.id) / PROBE_DIRECTORY:
            state[PROBE_DIRECTORY] = Access.WRITE
        tenant = Tenant(self.id, command, self._own, self._preset.variables, state)
        return self._confinement.cell(spec, tenant)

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

    async def _diagnose(self, cause: str) -> Health:
        package = self._preset.package
        if package and package.node and node.runs_on_path_node(self._find_command()[0]):
            try:
                node.check_node(self.id, package.node, *await self._node_report())
            except SetupError as error:
                return Health("broken", str(error), node.node_remedy(self.id, package.node))
        return Health("broken", f"{self.id} did not start. {cause}", self._remedy())

    async def _node_report(self) -> tuple[str | None, str]:
        """Confined, because the owner's agents can write to some directories on PATH."""
        if found := shutil.which("node", path=self._path):
            spec = SessionSpec(OWNER, Path("/"))
            with suppress(ProviderError, TimeoutError):
                async with asyncio.timeout(node.VERSION_TIMEOUT_SECONDS):
                    command = [found, *node.VERSION_ARGUMENTS]
                    done = await self._confinement.run(spec, command, max_bytes=MAX_REPORT_BYTES)
                    return found, done.stdout.decode(errors="replace")
        return found, ""

    def _login(self, user: str) -> str:
        if user != OWNER:
            return (
                f"Ask the operator to run `acp-bridge agent login {self.id} --user {user}`, "
                f"or to name a key in providers.{self.id}.pass_env."
            )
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
