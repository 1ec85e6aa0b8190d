"""A command with no input, which leaves nothing running behind it."""

import asyncio
import signal
import subprocess
from collections.abc import Callable
from typing import Protocol

from compat.process.child import Child
from compat.process.pipes import PipeReader

Received = Callable[[bytes], None]


class Spawn(Protocol):
    def __call__(self, exited: Callable[[], None], *, stdin: int, stderr: int) -> Child: ...


class Command:
    def __init__(self, spawn: Spawn, stdout: Received, stderr: Received | None = None) -> None:
        """With no `stderr`, both go to `stdout`. Raises `OSError` or `ValueError`."""
        self._over = asyncio.Event()
        errors = subprocess.PIPE if stderr else subprocess.STDOUT
        self._child = spawn(self.stop, stdin=subprocess.DEVNULL, stderr=errors)
        pipes = ((self._child.popen.stdout, stdout), (self._child.popen.stderr, stderr))
        self._readers = [PipeReader(p, take, lambda: None) for p, take in pipes if p and take]
        # Gives the exit code, negative for a signal, once all output has been delivered.
        self.ended = asyncio.create_task(self._run())

    def stop(self) -> None:
        self._over.set()

    async def close(self) -> None:
        """If this call is cancelled, the stopping goes on."""
        self.stop()
        await asyncio.shield(self.ended)

    async def _run(self) -> int:
        await self._over.wait()
        # One that is stopped has not succeeded, whatever code it leaves with.
        code = self._child.popen.returncode
        await self._child.end()
        for reader in self._readers:
            reader.drain()
        return -signal.SIGTERM if code is None else code
