"""An agent process as the link of an ACP peer."""

import asyncio
import codecs
import subprocess
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from compat.acp.framing import LineBuffer, LineTooLong
from compat.acp.peer import AgentFailure, Peer
from compat.process import orphans
from compat.process.environment import Secrets
from compat.process.pipes import PipeReader, PipeWriter
from contract.turns import Failure

# How long an agent has to leave by itself once its input or output has closed.
EXIT_GRACE_SECONDS = 1
STDERR_TAIL_CHARS = 600
MAX_UNSENT_BYTES = 128 * 1024 * 1024


@dataclass(frozen=True, slots=True)
class Launch:
    """Exactly what to run."""

    command: list[str]
    env: dict[str, str]
    directory: Path


class StdioLink:
    """Runs the agent. When the link is lost or closed, all that the agent started ends too."""

    def __init__(
        self,
        peer: Peer,
        *,
        launch: Launch,
        data_dir: Path,
        line_bytes: int,
        secrets: Secrets,
        log: Callable[[str], None],
    ) -> None:
        """Raises `OSError` if the command cannot be run."""
        self._loop = asyncio.get_running_loop()
        self._peer = peer
        self._line_bytes = line_bytes
        self._secrets = secrets
        self._log = log
        self._lines = LineBuffer(line_bytes)
        self._stderr_decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._stderr_held = ""
        self._stderr_tail = ""
        self._tag = orphans.new_tag(data_dir)
        self._exited = asyncio.Event()
        self._stopping: asyncio.Task[None] | None = None
        # Popen uses vfork. The event loop's own way forks, and stalls a large server.
        self._child = child = subprocess.Popen(
            launch.command,
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=launch.directory,
            env=launch.env | {orphans.TAG_VARIABLE: self._tag},
            start_new_session=True,
        )
        assert child.stdin and child.stdout and child.stderr
        self._process = psutil.Process(child.pid)
        self._stdin = PipeWriter(child.stdin)
        self._stdout = PipeReader(child.stdout, self._stdout_received, self._stop)
        self._stderr = PipeReader(child.stderr, self._stderr_received, lambda: None)
        threading.Thread(target=self._wait, name=f"agent-{child.pid}", daemon=True).start()

    def write(self, message: bytes) -> None:
        if self._stdin.unsent_bytes > MAX_UNSENT_BYTES:
            self._fail(Failure.AGENT_ERROR, "The agent has stopped reading its input.")
        else:
            self._stdin.write(message + b"\n")

    def pause_reading(self) -> None:
        self._stdout.pause()

    def resume_reading(self) -> None:
        self._stdout.resume()

    async def close(self) -> None:
        """If this call is cancelled, the stopping goes on."""
        self._stop()
        assert self._stopping
        await asyncio.shield(self._stopping)

    def _stdout_received(self, data: bytes) -> None:
        if self._peer.lost:
            return
        try:
            lines = self._lines.feed(data)
        except LineTooLong:
            self._stdout.close()
            limit = f"{self._line_bytes} bytes (limits.agent_line_bytes)"
            self._fail(Failure.LIMIT_EXCEEDED, f"The agent sent a line of more than {limit}.")
            return
        if lines:
            self._peer.feed(lines)

    def _stderr_received(self, data: bytes) -> None:
        text = self._stderr_held + self._stderr_decoder.decode(data)
        text, self._stderr_held = self._secrets.mask_stream(text)
        self._record(text)

    def _record(self, text: str) -> None:
        if text:
            self._stderr_tail = (self._stderr_tail + text)[-STDERR_TAIL_CHARS:]
            self._log(text)

    def _wait(self) -> None:
        self._child.wait()
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._child_exited)

    def _child_exited(self) -> None:
        self._exited.set()
        self._stdout.drain()
        self._stdout_received(b"\n")
        self._stderr.drain()
        self._record(self._stderr_held)
        code = self._child.returncode
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        tail = self._stderr_tail.strip()
        words = f" Its last output: {tail}" if tail else ""
        self._fail(Failure.AGENT_EXITED, f"The agent {how}.{words}")

    def _fail(self, failure: Failure, reason: str) -> None:
        self._peer.lose(AgentFailure(failure, reason))
        self._stop()

    def _stop(self) -> None:
        if self._stopping is None:
            self._stopping = self._loop.create_task(self._end_family())

    async def _end_family(self) -> None:
        # Look first: a child that has dropped the tag is known only while its parent lives.
        family = await asyncio.to_thread(orphans.find_family, self._tag, [self._process])
        self._stdin.close()
        await self._wait_for_exit()
        self._peer.lose(AgentFailure(Failure.AGENT_EXITED, "The agent closed its output."))
        await asyncio.to_thread(orphans.end_family, self._tag, family)
        await self._wait_for_exit()
        self._stdout.close()
        self._stderr.close()

    async def _wait_for_exit(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(EXIT_GRACE_SECONDS):
                await self._exited.wait()
