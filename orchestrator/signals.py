"""Wake-ups. A signal says only that something changed: whoever wakes reads the store."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from enum import Enum, auto
from typing import TypeVar

from orchestrator.clock import Clock

T = TypeVar("T")


class Topic(Enum):
    # A session has a turn to run or to stop, or was closed. Keyed by session.
    WORK = auto()
    # This node has taken a session on. Other nodes are not told. Keyed by session.
    CLAIMED = auto()
    # A session has work and no node. Keyed by session.
    UNCLAIMED = auto()
    # Another node has added to a session's log. Keyed by session.
    APPENDED = auto()
    # Keyed by the node that is asked, and by the errand.
    ERRAND = auto()
    ERRAND_DONE = auto()
    # A turn of this session ended, or the session is gone. Keyed by session.
    TURN_ENDED = auto()
    # Keyed by session.
    DELETED = auto()
    # Keyed by approval.
    APPROVAL = auto()
    # These are about a whole table, and have the key 0.
    ACCOUNTS = auto()
    NODES = auto()
    SCHEDULES = auto()
    WEBHOOKS = auto()


Signal = tuple[Topic, int]


class Signals:
    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._watches: set[asyncio.Event] = set()
        self._listeners: dict[tuple[Topic, int | None], set[Callable[[int], None]]] = {}

    def fire(self, topic: Topic, key: int) -> None:
        for address in ((topic, key), (topic, None)):
            for listener in tuple(self._listeners.get(address, ())):
                listener(key)

    def fire_all(self) -> None:
        """Make every waiter read again, in case it has missed its signal."""
        for changed in self._watches:
            changed.set()

    @contextmanager
    def call(
        self, topic: Topic, key: int | None, listener: Callable[[int], None]
    ) -> Iterator[None]:
        """Call `listener` for each signal of a topic, with one key or (None) with any."""
        listeners = self._listeners.setdefault((topic, key), set())
        listeners.add(listener)
        try:
            yield
        finally:
            listeners.discard(listener)
            if not listeners:
                del self._listeners[topic, key]

    @contextmanager
    def watch(self, topic: Topic, key: int | None = None) -> Iterator[asyncio.Event]:
        """An event that each signal sets. Clear it before reading, so that no change is missed."""
        changed = asyncio.Event()
        self._watches.add(changed)
        try:
            with self.call(topic, key, lambda _: changed.set()):
                yield changed
        finally:
            self._watches.discard(changed)

    async def until(
        self,
        signal: Signal,
        read: Callable[[], Awaitable[T]],
        done: Callable[[T], bool],
        seconds: float | None,
    ) -> T:
        """Read again at each signal. Returns the value once it is done, or when time is up."""
        deadline = None if seconds is None else self._clock.monotonic() + seconds
        with self.watch(*signal) as changed:
            while True:
                changed.clear()
                value = await read()
                left = None if deadline is None else deadline - self._clock.monotonic()
                if done(value) or (left is not None and left <= 0):
                    return value
                await self._clock.wait(changed, left)
