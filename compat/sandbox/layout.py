"""Deciding what each user's processes see of this machine."""

import os
import pwd
import stat
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from compat.provider import SessionSpec
from compat.sandbox import programs
from compat.sandbox.paths import links_on, real
from compat.sandbox.view import ROOT, Access, View, within
from contract.accounts import OWNER
from contract.settings import Settings

APP_NAME = "acp-bridge"
PACKAGES = ("bridge", "catalog", "compat", "contract", "orchestrator", "routing")

# All that other users see, apart from what is theirs and what their programs need.
SYSTEM = (
    *("/usr", "/etc", "/opt", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"),
    *("/nix/store", "/gnu/store", "/snap", "/home/linuxbrew/.linuxbrew"),
)
# These may lie in /run, which is hidden because its sockets start programs outside the sandbox.
RUNTIME = (
    *("/etc/resolv.conf", "/run/systemd/resolve", "/run/nscd", "/var/run/nscd"),
    *("/run/current-system", "/run/opengl-driver"),
)
TEMPORARY = (Path("/tmp"), Path("/var/tmp"))
CERTIFICATE_SUFFIXES = (".pem", ".crt", ".cer", ".key")
# The parts of the data directory that hold a directory for each session.
SESSION_PARTS = ("scratch", "worktrees")


class Layout:
    def __init__(
        self,
        settings: Settings,
        data_dir: Path,
        private: Sequence[Path],
        environ: Mapping[str, str],
    ) -> None:
        self._settings = settings
        self.data_dir = real(data_dir)
        self._files = [path for path in map(real, private) if not within(path, self.data_dir)]
        self.home = real(environ.get("HOME") or Path.home())
        self._homes = [self.home]
        with suppress(KeyError):
            self._homes.append(real(pwd.getpwuid(os.getuid()).pw_dir))
        self._homes = [home for home in self._homes if home != ROOT]
        self._config_dir = real(Path(environ.get("XDG_CONFIG_HOME") or self.home / ".config"))
        self._config_dir /= APP_NAME
        data_home = Path(environ.get("XDG_DATA_HOME") or self.home / ".local/share")
        self._usual = [self._config_dir, data_home / APP_NAME, Path("/etc", APP_NAME)]
        source = real(__file__).parents[2]
        code = [source / name for name in PACKAGES]
        code += map(Path, (sys.prefix, sys.base_prefix, sys.executable))
        self.code = [path for path in map(real, code) if not within(self.home, path)]
        # A new file in one of these could be imported. `python -m` adds wherever it was started.
        roots = {real(entry) for entry in sys.path} - {real(os.curdir)} | {source}
        self._import_roots = [root for root in roots if not within(self.home, root)]

    def reserve(self) -> None:
        """Make the usual place of the configuration, so that no agent can put one there."""
        with suppress(OSError):
            self._config_dir.mkdir(mode=0o700, parents=True, exist_ok=True)

    def view(
        self,
        spec: SessionSpec,
        own: Mapping[Path, Access],
        commands: Sequence[Sequence[str]],
        env: Mapping[str, str],
    ) -> View:
        """`own` has the user's places in the data directory.

        What `commands` and `env` name is made visible, so no agent may have had a say in them.
        """
        view = self._for_owner() if spec.user == OWNER else self._for_other(spec.user)
        entries = view.entries
        entries |= {Path("/run"): Access.BLANK, Path("/sys"): Access.READ}
        entries |= dict.fromkeys([Path("/proc"), Path("/dev")], Access.HIDDEN)
        wanted = {spec.directory: Access.WRITE} | dict.fromkeys(spec.writable, Access.WRITE)
        wanted |= dict.fromkeys(spec.readable, Access.READ)
        for place, access in wanted.items():
            if self.admits(spec, place):
                sealed = within(place, *self.code) and not within(place, self.data_dir)
                entries[place] = Access.READ if sealed else access
        for path in (*self.code, *self._import_roots):
            if view.access(path) is Access.WRITE:
                entries[path] = Access.READ
        self._hide_private(view, [self.home, *TEMPORARY, *wanted])
        entries |= own
        for path in self._needed(spec.user, commands, env):
            self._reveal(view, path)
        return view

    def _for_owner(self) -> View:
        return View({ROOT: Access.WRITE, self.home: Access.WRITE})

    def _for_other(self, user: str) -> View:
        view = View({ROOT: Access.HIDDEN})
        for path in map(Path, SYSTEM):
            self._reveal(view, path)
        # Every agent runs under the bridge's account, which may be root.
        for path in _restricted(Path("/etc")):
            view.entries[path] = Access.HIDDEN
            if not path.is_dir():
                view.watched.append(path)
        for path, users in self._workspaces().items():
            view.entries[path] = Access.READ if user in users else Access.HIDDEN
        view.entries |= dict.fromkeys([Path("/home"), *self._homes], Access.HIDDEN)
        view.entries |= dict.fromkeys(TEMPORARY, Access.BLANK)
        return view

    def _workspaces(self) -> dict[Path, set[str]]:
        users: dict[Path, set[str]] = {}
        for workspace in self._settings.workspaces.values():
            users.setdefault(Path(workspace.path), set()).update(workspace.users)
        return users

    def admits(self, spec: SessionSpec, place: Path) -> bool:
        """Whether a place that the session names may be shown to it."""
        if within(place, self.data_dir):
            kept = within(place.parent, *(self.data_dir / part for part in SESSION_PARTS))
            given = within(place, *spec.writable) or (spec.scratch and place == spec.directory)
            return kept and (given or spec.user == OWNER)
        if spec.user == OWNER:
            return True
        workspaces = self._workspaces()
        holder = next((each for each in (place, *place.parents) if each in workspaces), None)
        if holder is None or spec.user not in workspaces[holder]:
            return False
        return not any(within(place, home) and within(home, holder) for home in self._homes)

    def _hide_private(self, view: View, places: list[Path]) -> None:
        hidden = [self.data_dir, *map(real, self._usual)]
        for file in self._files:
            names = _names_in(file.parent)
            # An editor's copies of it, or SQLite's journals.
            hidden += [file, *(file.with_name(name) for name in names if file.name in name)]
            shared = any(within(place, file.parent) for place in places)
            if names and not shared and all(map(self._belongs_with_private, names)):
                hidden.append(file.parent)
        view.entries |= dict.fromkeys(hidden, Access.HIDDEN)
        for file in self._files:
            if view.access(file.parent).visible:
                view.watched += [file.with_name(file.name + end) for end in ("", "-wal", "-shm")]

    def _belongs_with_private(self, name: str) -> bool:
        return name.endswith(CERTIFICATE_SUFFIXES) or any(file.name in name for file in self._files)

    def _needed(
        self, user: str, commands: Sequence[Sequence[str]], env: Mapping[str, str]
    ) -> Iterator[Path]:
        yield from map(Path, RUNTIME)
        yield self.data_dir / "agents"
        directories = programs.search_path(env)
        if user != OWNER:
            personal = (Path("/home"), *self._homes)
            directories = [path for path in directories if not within(real(path), *personal)]
        for directory in directories:
            yield from programs.installation(directory)
        if env.get("SSL_CERT_DIR", "").startswith("/"):
            yield Path(env["SSL_CERT_DIR"])
        words = [*env.values(), *(word for command in commands for word in command)]
        yield from programs.needs(programs.named_files(words), env, self._homes, self._is_trusted)

    def _is_trusted(self, path: Path) -> bool:
        """Whether only the owner can have chosen where `path` leads, and that is not private."""
        shared = [place for place, users in self._workspaces().items() if users]
        return all(
            within(step, self.data_dir / "agents")
            or not within(step, self.data_dir, *self._files, *shared)
            for step in (*links_on(path), real(path))
        )

    def _reveal(self, view: View, path: Path) -> None:
        target = real(path)
        if os.path.exists(target) and self._is_trusted(path):  # noqa: PTH110 (Path's may raise)
            view.links |= links_on(path)
            if not view.access(target).visible and not within(target, Path("/proc"), Path("/dev")):
                view.entries.setdefault(target, Access.READ)


def _names_in(directory: Path) -> list[str]:
    try:
        return [entry.name for entry in directory.iterdir()]
    except OSError:
        return []


def _restricted(directory: Path) -> Iterator[Path]:
    """What this account may read in `directory` and just anyone may not."""
    entries: list[os.DirEntry[str]] = []
    with suppress(OSError):
        entries = list(os.scandir(directory))
    for entry in entries:
        with suppress(OSError):
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                if os.access(entry, os.X_OK if entry.is_dir() else os.R_OK):
                    yield Path(entry)
            elif entry.is_dir():
                yield from _restricted(Path(entry))
