"""The confinement that is in force on this bridge."""

import asyncio
import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from compat.process.child import Launch
from compat.process.environment import Secrets, for_other_user, inherit, secret_names
from compat.provider import ProviderError, SessionSpec
from compat.sandbox.bubblewrap import Bubblewrap, Unavailable
from compat.sandbox.cell import Cell, Completed, Enclose
from compat.sandbox.layout import Layout
from compat.sandbox.paths import identity, real
from compat.sandbox.view import Access, View, within
from contract.accounts import OWNER
from contract.errors import SetupError
from contract.providers import Health
from contract.settings import ProviderSettings, Settings

__all__ = ["Completed", "Confinement", "Tenant"]

MAIL_DOMAIN = "acp-bridge.invalid"


@dataclass(frozen=True, slots=True)
class Tenant:
    """What a provider brings to a cell."""

    name: str = ""
    command: Sequence[str] = ()
    settings: ProviderSettings = field(default_factory=ProviderSettings)
    # Patterns for the variables that hold the owner's own credentials for it.
    variables: Sequence[str] = ()
    # Parts of its state, which is otherwise read-only, outermost first.
    state: Mapping[str, Access] = field(default_factory=dict)


class Confinement:
    def __init__(
        self,
        settings: Settings,
        data_dir: Path,
        private: tuple[Path, ...],
        environ: Mapping[str, str],
    ) -> None:
        """Raises `SetupError` if the settings ask for a sandbox that does not work here."""
        self._secrets = {name: environ[name] for name in secret_names(settings, environ)}
        # What agents may be given at all.
        self.environ = {name: environ[name] for name in environ if name not in self._secrets}
        self._layout = Layout(settings, data_dir, private, environ)
        self._bubblewrap: Bubblewrap | None = None
        self._wrapper: list[str] = []
        self._lack: str | None = None
        # One sentence for the operator.
        self.description = self._choose(settings, environ)

    def refusal(self, user: str) -> str | None:
        """Why this user's local agents are refused here, with the remedy."""
        if user == OWNER or self._lack is None:
            return None
        return (
            f"Only the owner's agents run on this bridge, because {self._lack}. Its operator can "
            'set up bubblewrap, or set `runtime.wrapper` or `runtime.sandbox = "none"`.'
        )

    async def run(
        self,
        spec: SessionSpec,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        max_bytes: int,
    ) -> Completed:
        """Run a command as the session's agent would, with no input and no provider's keys.

        Nothing is left running when it ends or is cancelled. Raises `ProviderError` if it is
        refused or cannot be started.
        """
        try:
            cell = await asyncio.to_thread(self.cell, spec, Tenant())
            launch = Launch(list(command), cell.env | dict(env or {}), spec.directory)
            return await cell.run(launch, max_bytes)
        except OSError as error:
            raise _refused(f"{error.filename or command[0]}: {error.strerror}.") from error
        except ValueError as error:
            raise _refused("The command holds a character that no process can be given.") from error

    def cell(self, spec: SessionSpec, tenant: Tenant) -> Cell:
        """Lay out a session's confinement as things stand now. Blocks.

        Raises `ProviderError` if it is refused, and `OSError`.
        """
        if refusal := self.refusal(spec.user):
            raise _refused(refusal)
        data_dir, state = self._layout.data_dir, self.state(spec.user, tenant.name)
        own = {} if spec.user == OWNER else {self.home(spec.user): Access.WRITE}
        if tenant.name:
            own[state] = Access.READ
            own |= {state / part: access for part, access in tenant.state.items()}
        for directory in (data_dir, *own):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        env = self._environment(spec, tenant)
        view = self._view(spec, own, tenant, env) if self._bubblewrap or self._wrapper else None
        masked = view.watched if view and self._bubblewrap else []
        passed = [name for name in spec.env if spec.env[name] == self.environ.get(name)]
        known = {k: v for server in spec.mcp.values() for k, v in server.env.items()} | env
        return Cell(
            env=env,
            secrets=Secrets(known, [*tenant.settings.pass_env, *passed]),
            view=view,
            data_dir=data_dir,
            state=state,
            enclose=self._enclosure(view, spec.user),
            masks={path: identity(path) for path in masked},
        )

    def home(self, user: str) -> Path:
        return self._layout.home if user == OWNER else self._layout.data_dir / "homes" / user

    def state(self, user: str, provider: str) -> Path:
        return self._layout.data_dir / "agent-state" / user / provider

    def _choose(self, settings: Settings, environ: Mapping[str, str]) -> str:
        runtime = settings.runtime
        if runtime.wrapper:
            if runtime.sandbox == "bubblewrap":
                raise SetupError('`runtime.wrapper` cannot go with `sandbox = "bubblewrap"`')
            if not shutil.which(runtime.wrapper[0], path=environ.get("PATH", os.defpath)):
                raise SetupError(f"`runtime.wrapper`: there is no program {runtime.wrapper[0]}")
            self._wrapper = located(runtime.wrapper, environ)
            return f"Agents run under the wrapper {runtime.wrapper[0]}."
        if runtime.sandbox == "none":
            return 'Agents are not confined, because `runtime.sandbox` is "none".'
        try:
            self._bubblewrap = Bubblewrap.find(environ)
        except Unavailable as lack:
            if runtime.sandbox == "bubblewrap":
                raise SetupError(f'`runtime.sandbox` is "bubblewrap", but {lack}') from None
            self._lack = str(lack)
            return f"Agents are not confined, and only the owner's may run, because {lack}."
        self._layout.code.append(real(self._bubblewrap.program))
        return "Agents are confined by bubblewrap."

    def _environment(self, spec: SessionSpec, tenant: Tenant) -> dict[str, str]:
        user, own = spec.user, tenant.settings
        workspace = {k: v for k, v in spec.env.items() if v != self._secrets.get(k)}
        address = user if "@" in user else f"{user}@{MAIL_DOMAIN}"
        if user == OWNER:
            # Git turns to EMAIL only if it has been told no address.
            inherited = inherit(self.environ, [*tenant.variables, *own.pass_env, "EMAIL"])
            return {"EMAIL": address} | inherited | own.env | workspace
        env = for_other_user(self.environ, own.pass_env) | {"USER": user, "LOGNAME": user}
        for role in ("AUTHOR", "COMMITTER"):
            env |= {f"GIT_{role}_NAME": user, f"GIT_{role}_EMAIL": address}
        return env | own.env | workspace | {"HOME": str(self.home(user))}

    def _view(
        self, spec: SessionSpec, own: dict[Path, Access], tenant: Tenant, env: dict[str, str]
    ) -> View:
        """With a wrapper it binds only the bridge, in what it reads and changes for the agent."""
        servers = [located(server.command, env) for server in spec.mcp.values()]
        self._layout.reserve()
        view = self._layout.view(spec, own, [tenant.command, *servers], env)
        admitted = self._layout.admits(spec, spec.directory) or within(spec.directory, *own)
        if not (admitted and view.access(spec.directory).visible):
            raise _refused(f"Agents of {spec.user} are kept out of {spec.directory}.")
        return view

    def _enclosure(self, view: View | None, user: str) -> Enclose:
        if self._bubblewrap and view:
            return partial(self._bubblewrap.enclose, view=view, user=user)
        return lambda launch: nullcontext(replace(launch, command=self._wrapper + launch.command))


def located(command: Sequence[str], env: Mapping[str, str]) -> list[str]:
    """The command with its program's absolute path, if that can be found."""
    found = shutil.which(command[0], path=env.get("PATH", os.defpath))
    return [str(Path(found).absolute()) if found else command[0], *command[1:]]


def _refused(reason: str) -> ProviderError:
    return ProviderError(Health("broken", reason), only_here=True)
