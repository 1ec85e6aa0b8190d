"""Running `acp-bridge` as a real process, on pipes or on a real pseudo-terminal."""

import asyncio
import fcntl
import os
import pty
import subprocess
import sys
import termios
from contextlib import ExitStack, suppress

WAIT_SECONDS = 30


class Capture:
    """All that has come out of a pipe or a terminal."""

    def __init__(self, descriptor):
        self.descriptor = descriptor
        self.data = b""
        self.ended = False
        self._read_up_to = 0
        self._changed = asyncio.Event()
        asyncio.get_running_loop().add_reader(descriptor, self._read)

    @property
    def text(self):
        return self.data.decode(errors="replace")

    def close(self):
        if not self.ended:
            asyncio.get_running_loop().remove_reader(self.descriptor)
            os.close(self.descriptor)
            self.ended = True

    def _read(self):
        data = b""
        # A terminal that has been closed gives an error in place of an end.
        with suppress(OSError):
            data = os.read(self.descriptor, 65536)
        self.data += data
        if not data:
            self.close()
        self._changed.set()

    async def until(self, condition):
        with suppress(TimeoutError):
            async with asyncio.timeout(WAIT_SECONDS):
                while not condition() and not self.ended:
                    self._changed.clear()
                    await self._changed.wait()
        assert condition(), self.text

    async def expect(self, text):
        """Wait for text that comes after whatever was last expected."""
        await self.until(lambda: text in self.text[self._read_up_to :])
        self._read_up_to = self.text.index(text, self._read_up_to) + len(text)


class Program:
    """A running command. Its `stdout` and `stderr` are one capture if both are the terminal."""

    def __init__(self, process, stdout, stderr, keyboard):
        self.process = process
        self.stdout = stdout
        self.stderr = stderr
        self._keyboard = keyboard

    def type(self, keys):
        os.write(self._keyboard, keys.encode())

    async def finish(self):
        for capture in (self.stdout, self.stderr):
            await capture.until(lambda capture=capture: capture.ended)
        self.status = await asyncio.to_thread(self.process.wait, WAIT_SECONDS)
        assert "Traceback" not in self.stderr.text
        return self.status

    def end(self):
        self.process.kill()
        self.process.wait()


def _take_terminal():
    fcntl.ioctl(2, termios.TIOCSCTTY, 0)


class Shell(ExitStack):
    """Starts commands in `directory` with only `environment`, and ends them afterwards."""

    def __init__(self, directory, environment):
        super().__init__()
        self.directory = directory
        self.environment = environment

    def start(self, *arguments, stdin=None, terminal="", python_flags=(), cwd=None):
        """`terminal` names the streams on a terminal, such as "stdin stderr"; others are pipes."""
        keyboard = screen = None
        ours = []
        if terminal:
            keyboard, screen = pty.openpty()
            ours.append(screen)
            shown = self._capture(keyboard)
        streams, captures = {}, {}
        for name in ("stdout", "stderr"):
            if name in terminal:
                streams[name], captures[name] = screen, shown
            else:
                reading, streams[name] = os.pipe()
                ours.append(streams[name])
                captures[name] = self._capture(reading)
        process = subprocess.Popen(
            [sys.executable, *python_flags, "-m", "bridge", *arguments],
            stdin=screen if "stdin" in terminal else subprocess.PIPE,
            **streams,
            cwd=cwd or self.directory,
            env=self.environment,
            start_new_session=True,
            preexec_fn=_take_terminal if "stderr" in terminal else None,
        )
        for descriptor in ours:
            os.close(descriptor)
        if process.stdin:
            process.stdin.write(stdin or b"")
            process.stdin.close()
        program = Program(process, captures["stdout"], captures["stderr"], keyboard)
        self.callback(program.end)
        return program

    async def run(self, *arguments, **options):
        program = self.start(*arguments, **options)
        await program.finish()
        return program

    def _capture(self, descriptor):
        capture = Capture(descriptor)
        self.callback(capture.close)
        return capture
