"""A process that the bridge starts, together with all that it starts in turn."""

import asyncio
import subprocess
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from compat.process import orphans

# How long a process has to leave by itself once it has been given reason to.
EXIT_GRACE_SECONDS = 1
WATCH_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class Launch:
    """Exactly what to run."""

    command: list[str]
    env: dict[str, str]
    directory: Path
    # Open files that it inherits.
    descriptors: tuple[int, ...] = ()


class Child:
    def __init__(
        self, launch: Launch, data_dir: Path, exited: Callable[[], None], *, stdin: int, stderr: int
    ) -> None:
        """Raises `OSError` or `ValueError` if the command cannot be run."""
        self._loop = asyncio.get_running_loop()
        self._on_exit = exited
        self._tag = orphans.new_tag(data_dir)
        self._exited = asyncio.Event()
        self._watching: asyncio.TimerHandle | None = None
        # Why the bridge killed it, if that came of `kill_when`.
        self.killed_for: str | None = None
        # Popen uses vfork. The event loop's own way forks, and stalls a large server.
        with orphans.branding(self._tag):
            self.popen = subprocess.Popen(
                launch.command,
                bufsize=0,
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=stderr,
                cwd=launch.directory,
                env=launch.env | {orphans.TAG_VARIABLE: self._tag},
                pass_fds=launch.descriptors,
                start_new_session=True,
            )
        self._process = psutil.Process(self.popen.pid)
        threading.Thread(target=self._wait, name=f"child-{self.popen.pid}", daemon=True).start()

    def kill_when(self, objection: Callable[[], str | None]) -> None:
        """Kill it as soon as `objection` gives a reason."""
        self.killed_for = objection()
        if self.killed_for:
            with suppress(psutil.Error):
                self._process.kill()
        else:
            self._watching = self._loop.call_later(WATCH_SECONDS, self.kill_when, objection)

    async def family(self) -> set[psutil.Process]:
        """Ask while it lives: a descendant that has dropped the tag is known only by its parent."""
        return await asyncio.to_thread(orphans.find_family, self._tag, [self._process])

    async def wait_for_exit(self) -> None:
        """Wait, but no longer than the grace period."""
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_GRACE_SECONDS):
                await self._exited.wait()

    async def end(self, family: Iterable[psutil.Process] = ()) -> None:
        """End it and its descendants, in bounded time."""
        await asyncio.to_thread(orphans.end_family, self._tag, [self._process, *family])
        await self.wait_for_exit()

    def _wait(self) -> None:
        self.popen.wait()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._note_exit)

    def _note_exit(self) -> None:
        if self._watching:
            self._watching.cancel()
        self._exited.set()
        self._on_exit()
