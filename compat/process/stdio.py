"""An agent process as the link of an ACP peer."""

import asyncio
import subprocess
from collections.abc import Callable

from compat.acp.framing import LineBuffer, LineTooLong
from compat.acp.peer import AgentFailure, Peer
from compat.process.command import Spawn
from compat.process.environment import MaskedText, Secrets
from compat.process.pipes import PipeReader, PipeWriter
from contract.turns import Failure

STDERR_TAIL_CHARS = 600
MAX_UNSENT_BYTES = 128 * 1024 * 1024


class StdioLink:
    """Runs the agent. When the link is lost or closed, all that the agent started ends too."""

    def __init__(
        self,
        peer: Peer,
        *,
        spawn: Spawn,
        line_bytes: int,
        secrets: Secrets,
        log: Callable[[str], None],
    ) -> None:
        """Raises `OSError` if the command cannot be run."""
        self._loop = asyncio.get_running_loop()
        self._peer = peer
        self._line_bytes = line_bytes
        self._log = log
        self._lines = LineBuffer(line_bytes)
        self._stderr_text = MaskedText(secrets)
        self._stderr_tail = ""
        self._stopping: asyncio.Task[None] | None = None
        self._child = spawn(self._child_exited, stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        child = self._child.popen
        assert child.stdin and child.stdout and child.stderr
        self._stdin = PipeWriter(child.stdin)
        self._stdout = PipeReader(child.stdout, self._stdout_received, self._stop)
        self._stderr = PipeReader(child.stderr, self._stderr_received, lambda: None)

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
        self._record(self._stderr_text.feed(data))

    def _record(self, text: str) -> None:
        if text:
            self._stderr_tail = (self._stderr_tail + text)[-STDERR_TAIL_CHARS:]
            self._log(text)

    def _child_exited(self) -> None:
        self._stdout.drain()
        self._stdout_received(b"\n")
        self._stderr.drain()
        self._record(self._stderr_text.finish())
        if cause := self._child.killed_for:
            self._fail(Failure.AGENT_EXITED, f"The agent was stopped, because {cause}.")
            return
        code = self._child.popen.returncode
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
        family = await self._child.family()
        self._stdin.close()
        await self._child.wait_for_exit()
        self._peer.lose(AgentFailure(Failure.AGENT_EXITED, "The agent closed its output."))
        await self._child.end(family)
        self._stdout.close()
        self._stderr.close()
