"""A clock that runs like the real one, and that a test can also move forward."""

import asyncio

from orchestrator.clock import Clock


class ManualClock(Clock):
    def __init__(self):
        self._wall_shift = 0.0
        self._shift = 0.0
        self._timers = set()

    def now(self):
        return super().now() + self._wall_shift

    def monotonic(self):
        return super().monotonic() + self._shift

    def call_later(self, seconds, callback):
        return _Timer(self, self.monotonic() + seconds, callback)

    def advance(self, seconds):
        """Let time pass, and fire the timers that fall due."""
        self._wall_shift += seconds
        self._shift += seconds
        for timer in sorted(self._timers, key=lambda timer: timer.due):
            timer.arm()

    def jump(self, seconds):
        """Set the wall clock, as a suspended machine does. Timers notice nothing."""
        self._wall_shift += seconds

    def has_timer(self, seconds):
        """Whether something waits for about this long, so that `advance` will reach it."""
        return any(abs(timer.due - self.monotonic() - seconds) < 5 for timer in self._timers)


class _Timer:
    def __init__(self, clock, due, callback):
        self.due = due
        self._clock = clock
        self._callback = callback
        self._handle = None
        self.arm()

    def arm(self):
        self.cancel()
        self._clock._timers.add(self)
        delay = self.due - self._clock.monotonic()
        self._handle = asyncio.get_running_loop().call_later(delay, self._fire)

    def cancel(self):
        self._clock._timers.discard(self)
        if self._handle:
            self._handle.cancel()

    def _fire(self):
        self.cancel()
        self._callback()
