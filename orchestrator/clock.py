"""Time, passed in so that tests can move it."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class Clock:
    """The real time. `now` may be called from any thread."""

    def now(self) -> float:
        return time.time()

    def monotonic(self) -> float:
        return time.monotonic()

    def call_later(self, seconds: float, callback: Callable[[], object]) -> Timer:
        return asyncio.get_running_loop().call_later(seconds, callback)

    async def wait(self, event: asyncio.Event, seconds: float | None) -> None:
        """Wait until `event` is set, and set it after `seconds` if nothing else has."""
        timer = None if seconds is None else self.call_later(max(seconds, 0), event.set)
        try:
            await event.wait()
        finally:
            if timer:
                timer.cancel()


class Countdown:
    """A time limit that only counts while it is running."""

    def __init__(self, clock: Clock, seconds: float, expire: Callable[[], object]) -> None:
        self._clock = clock
        self._left = seconds
        self._expire = expire
        self._timer: Timer | None = None
        self._since = 0.0
        self._cancelled = False

    def run(self) -> None:
        if self._timer is None and not self._cancelled:
            self._since = self._clock.monotonic()
            self._timer = self._clock.call_later(max(self._left, 0), self._expire)

    def pause(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
            self._left -= self._clock.monotonic() - self._since

    def cancel(self) -> None:
        """For good: a later `run` does nothing."""
        self.pause()
        self._cancelled = True
