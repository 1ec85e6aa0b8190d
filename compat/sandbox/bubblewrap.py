"""Running a command under bubblewrap, so that it sees a `View` and nothing else."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from compat.process.child import Launch
from compat.sandbox.paths import open_exact
from compat.sandbox.view import ROOT, Access, View

PROBE_SECONDS = 10
# An agent can write to some directories on the owner's PATH, so these are searched first.
SYSTEM_PATH = "/usr/bin:/bin:/usr/local/bin"
# What root is called inside. As uid 0 without capabilities, Codex's own sandbox fails.
# No account has this number, for agents keep directories such as /tmp/claude-UID.
STAND_IN_ID = 60999
# The owner's agents keep these. The rest of /dev stays out, since it has the disks.
DEVICES = ("dri", "kfd", "kvm", "dxg", "nvidia*")
_MADE_AFRESH = (Path("/proc"), Path("/dev"))
_PASSWD = Path("/etc/passwd")


class Unavailable(Exception):
    """Why bubblewrap cannot be used here."""


@dataclass(frozen=True, slots=True)
class Bubblewrap:
    program: str

    @classmethod
    def find(cls, environ: Mapping[str, str]) -> "Bubblewrap":
        """One that has been seen to work. Raises `Unavailable`."""
        path = environ.get("PATH", os.defpath)
        program = shutil.which("bwrap", path=SYSTEM_PATH) or shutil.which("bwrap", path=path)
        if program is None:
            raise Unavailable("bubblewrap is not installed")
        found = cls(str(Path(program).absolute()))
        trial = Launch(["/bin/sh", "-c", ":"], {}, ROOT)
        try:
            with found.enclose(trial, View({ROOT: Access.READ}), "") as launch:
                done = subprocess.run(
                    launch.command,
                    env=launch.env,
                    pass_fds=launch.descriptors,
                    stdin=subprocess.DEVNULL,
                    capture_output=True,
                    text=True,
                    errors="replace",
                    timeout=PROBE_SECONDS,
                )
        except (OSError, subprocess.TimeoutExpired):
            raise Unavailable(f"{program} does not run") from None
        if done.returncode:
            raise Unavailable(f"bubblewrap does not work here ({' '.join(done.stderr.split())})")
        return found

    @contextmanager
    def enclose(self, launch: Launch, view: View, user: str) -> Iterator[Launch]:
        """What to start in place of `launch`, within this block and on a thread that lasts.

        The sandbox dies with that thread. Raises `OSError` if a place has become a link.
        """
        with ExitStack() as stack:
            plan = _Plan(view, stack)
            plan.isolate()
            plan.mount()
            plan.name_account(user, launch.env)
            plan.seal()
            plan.add("--chdir", launch.directory)
            # Not in bubblewrap's own environment, where LD_PRELOAD would act before the sandbox.
            for name, value in launch.env.items():
                plan.add("--setenv", name, value)
            if any("\0" in word for word in plan.words):
                raise ValueError("embedded null byte")
            arguments = plan.data("".join(f"{word}\0" for word in plan.words))
            command = [self.program, "--args", str(arguments), "--", *launch.command]
            yield Launch(command, {}, ROOT, tuple(plan.descriptors))


class _Plan:
    """Bubblewrap's arguments, and the descriptors that they name."""

    def __init__(self, view: View, stack: ExitStack) -> None:
        self._view = view
        self._stack = stack
        self._covers: list[Path] = []
        self._uid = os.getuid() or STAND_IN_ID
        self._gid = os.getgid()
        self._is_open = view.entries[ROOT] is Access.WRITE
        self.words: list[str] = []
        self.descriptors: list[int] = []

    def add(self, *words: object) -> None:
        self.words += map(str, words)

    def data(self, text: str) -> int:
        descriptor = self._keep(os.memfd_create("sandbox"))
        os.pwrite(descriptor, os.fsencode(text), 0)
        return descriptor

    def isolate(self) -> None:
        self.add("--unshare-user", "--uid", self._uid, "--gid", self._gid, "--cap-drop", "ALL")
        self.add("--unshare-pid", "--unshare-ipc", "--die-with-parent", "--new-session")

    def mount(self) -> None:
        for path, access in self._view.changes():
            if access.visible:
                self._show(path, access)
            elif path not in _MADE_AFRESH:
                self._cover(path, access)
            if path == ROOT:
                self.add("--proc", "/proc", "--dev", "/dev")
        for link, target in self._view.links.items():
            if not self._view.access(link).visible:
                self.add("--symlink", target, link)
        if self._is_open:
            for device in (found for name in DEVICES for found in Path("/dev").glob(name)):
                self.add("--dev-bind-try", device, device)

    def name_account(self, user: str, env: Mapping[str, str]) -> None:
        """Programs such as ssh look their user up by number, and take the home from there."""
        runtime = Path(env.get("XDG_RUNTIME_DIR", "/"))
        if runtime.is_absolute() and self._view.access(runtime) is Access.BLANK:
            self.add("--perms", "0700", "--dir", runtime)
        if not user or (self._is_open and self._uid == os.getuid()):
            return
        name = user
        if self._is_open:
            name = pwd.getpwuid(os.getuid()).pw_name
        home, shell = env.get("HOME", "/"), env.get("SHELL", "/bin/sh")
        entry = f"{name}:x:{self._uid}:{self._gid}:{user}:{home}:{shell}\n"
        with suppress(FileNotFoundError):
            accounts = self.data(entry + os.fsdecode(_PASSWD.read_bytes()))
            self.add("--perms", "0644", "--ro-bind-data", accounts, _PASSWD.resolve())

    def seal(self) -> None:
        """A write to a hidden place is to fail, and not to vanish with the sandbox."""
        for path in self._covers:
            self.add("--remount-ro", path)

    def _show(self, path: Path, access: Access) -> None:
        with suppress(FileNotFoundError):
            self._bind(path, access)
            if access is Access.WRITE and (pins := self._view.pins(path)):
                # A mount point cannot be renamed, even under another mount. Each of these covers
                # the last, so that files can still be moved from one to another.
                for pin in pins if path == ROOT else [*pins, path]:
                    with suppress(FileNotFoundError, PermissionError):
                        self._bind(pin, access)

    def _bind(self, path: Path, access: Access) -> None:
        # By descriptor, so that another agent cannot swap the place for a link in the meantime.
        option = "--bind-fd" if access is Access.WRITE else "--ro-bind-fd"
        self.add(option, self._keep(open_exact(path)), path)

    def _cover(self, path: Path, access: Access) -> None:
        if os.path.isdir(path):  # noqa: PTH112 (Path's may raise)
            if path != ROOT:
                self.add("--tmpfs", path)
            if access is Access.HIDDEN:
                self._covers.append(path)
        elif os.path.exists(path):  # noqa: PTH110
            # Mounted without device access, it cannot be opened at all.
            self.add("--ro-bind", "/dev/null", path)

    def _keep(self, descriptor: int) -> int:
        self._stack.callback(os.close, descriptor)
        self.descriptors.append(descriptor)
        return descriptor
