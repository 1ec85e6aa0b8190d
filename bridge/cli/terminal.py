"""Reading a person's answer from the terminal without holding up the event loop."""

import asyncio
import os
import termios
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from bridge.cli.output import STDERR, write

STDIN = 0
# The longest line that a terminal driver collects.
LINE_BYTES = 4096
# End any unfinished escape sequence, then restore colours, the character set and line wrapping.
RESET = "\x18\x1b\\\x1b[0m\x0f\x1b(B\x1b[?7h"


@dataclass(frozen=True)
class Terminal:
    keyboard: int
    screen: int

    @classmethod
    def find(cls) -> Self | None:
        """The terminal on stdin or stderr, unless this is a background job there.

        When the prompt was piped in, the keyboard is read through stderr, as pagers do.
        """
        found = [descriptor for descriptor in (STDIN, STDERR) if os.isatty(descriptor)]
        if not found:
            return None
        # This fails for a terminal that does not control the process, which has no jobs.
        with suppress(OSError):
            if os.tcgetpgrp(found[0]) != os.getpgrp():
                return None
        return cls(found[0], found[-1])

    def reset(self) -> None:
        write(self.screen, RESET)

    def show(self, lines: list[str]) -> None:
        """Print lines that are safe to print, with a warning if the first ones scroll away."""
        columns, rows = os.get_terminal_size(self.screen)
        height = sum(len(line) // (columns or 80) + 1 for line in lines)
        if height >= (rows or 24):
            lines = [*lines, f"This takes {height} lines. Scroll up to read all of it."]
        write(self.screen, "".join(f"{line}\n" for line in lines))

    async def read_line(self, prompt: str) -> str | None:
        """A line typed after the prompt appeared, or None at the end of input."""
        loop = asyncio.get_running_loop()
        typed = asyncio.Event()
        try:
            # What was typed earlier answered something else.
            termios.tcflush(self.keyboard, termios.TCIFLUSH)
            write(self.screen, prompt)
            loop.add_reader(self.keyboard, typed.set)
            await typed.wait()
            return os.read(self.keyboard, LINE_BYTES).decode(errors="replace") or None
        except (OSError, termios.error):
            return None
        finally:
            loop.remove_reader(self.keyboard)
