"""One session's confinement: where its processes run, and what the bridge may touch for them."""

import asyncio
import os
import shutil
import stat
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from compat.process.child import Child, Launch
from compat.process.command import Command
from compat.process.environment import MaskedText, Secrets
from compat.sandbox.paths import identity, open_exact, real
from compat.sandbox.view import Access, View

TAIL_CHARS = 16 * 1024
MAX_CONFIG_BYTES = 1024 * 1024

Enclose = Callable[[Launch], AbstractContextManager[Launch]]


@dataclass(frozen=True, slots=True)
class Completed:
    exit_code: int
    # The first `max_bytes`, and whether there was more.
    stdout: bytes
    overflowed: bool
    # The end of stdout and stderr together, and of stderr alone, with secrets masked.
    tail: str
    stderr: str


@dataclass(frozen=True, slots=True)
class Cell:
    # For every process in it, before a preset has had its say.
    env: dict[str, str]
    secrets: Secrets
    # None if its processes see all that the bridge does.
    view: View | None
    data_dir: Path
    # The preset's directory for this user.
    state: Path
    enclose: Enclose
    # The files that the sandbox hides one by one, as they were when it was laid out.
    masks: Mapping[Path, tuple[int, int] | None]

    def spawn(
        self, launch: Launch, exited: Callable[[], None], *, stdin: int, stderr: int
    ) -> Child:
        """Call it on the event loop. Raises `OSError` or `ValueError`."""
        with self.enclose(launch) as enclosed:
            child = Child(enclosed, self.data_dir, exited, stdin=stdin, stderr=stderr)
        if self.masks:
            child.kill_when(self.breach)
        return child

    def breach(self) -> str | None:
        """A file that is saved by renaming takes the place of the mask that was on it."""
        for path, masked in self.masks.items():
            if identity(path) not in (masked, None):
                return f"{path} was replaced, and could no longer be hidden from it"
        return None

    async def run(self, launch: Launch, max_bytes: int = 0) -> Completed:
        """Run a command to its end. Even if cancelled, it leaves no process."""
        stdout = bytearray()
        tails = {"both": "", "stderr": ""}
        texts = MaskedText(self.secrets), MaskedText(self.secrets)

        def keep(text: str, *names: str) -> None:
            for name in names:
                tails[name] = (tails[name] + text)[-TAIL_CHARS:]

        def output(data: bytes) -> None:
            stdout.extend(data[: max_bytes + 1 - len(stdout)])
            keep(texts[0].feed(data), "both")

        def errors(data: bytes) -> None:
            keep(texts[1].feed(data), "both", "stderr")

        command = Command(partial(self.spawn, launch), output, errors)
        try:
            code = await asyncio.shield(command.ended)
        finally:
            await command.close()
        keep(texts[0].finish(), "both")
        keep(texts[1].finish(), "both", "stderr")
        overflowed = len(stdout) > max_bytes
        del stdout[max_bytes:]
        return Completed(code, bytes(stdout), overflowed, tails["both"], tails["stderr"])

    def sees(self, path: Path) -> bool:
        return self.view is None or self.view.access(real(path)).visible

    def read(self, *files: Path) -> str:
        """The text of those files that the agent could read itself, wherever its links lead."""
        texts = []
        for file in map(real, files):
            with suppress(OSError):
                if self.sees(file) and file.is_file():
                    descriptor = open_exact(file, os.O_RDONLY | os.O_NONBLOCK)
                    with os.fdopen(descriptor, errors="replace") as opened:
                        if stat.S_ISREG(os.fstat(descriptor).st_mode):
                            texts.append(opened.read(MAX_CONFIG_BYTES))
        return "\n".join(texts)

    @contextmanager
    def directory(self, path: Path) -> Iterator[int]:
        """A descriptor of a directory that the agent could change itself. Raises `OSError`."""
        place = real(path)
        if self.view and self.view.access(place) is not Access.WRITE:
            raise PermissionError(0, "It leads out of the agent's own files", str(path))
        descriptor = open_exact(place, os.O_RDONLY | os.O_DIRECTORY)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def remove(self, path: Path) -> None:
        """Remove a file or a tree, if the agent could."""
        place = real(path.parent) / path.name
        if self.view and any(guarded.is_relative_to(place) for guarded in self.view.entries):
            return
        with suppress(OSError), self.directory(place.parent) as parent:
            if stat.S_ISDIR(os.lstat(path.name, dir_fd=parent).st_mode):
                shutil.rmtree(path.name, dir_fd=parent)
            else:
                os.unlink(path.name, dir_fd=parent)
