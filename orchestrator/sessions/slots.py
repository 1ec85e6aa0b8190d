"""Bounds the number of local agent processes, and shares them fairly between users."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import islice


class Use(Enum):
    NONE = auto()
    QUEUED = auto()
    BUSY = auto()
    # Its agent only waits for a person.
    WAITING = auto()
    IDLE = auto()
    # It was idle for longest, and has been asked to make room.
    LEAVING = auto()


@dataclass(eq=False, slots=True)
class Slot:
    user: str
    # Called when the slot becomes LEAVING.
    wake: Callable[[], None]
    use: Use = Use.NONE
    granted: asyncio.Event = field(default_factory=asyncio.Event)


class Slots:
    def __init__(self, max_live: int, max_waiting: int) -> None:
        self._max_live = max_live
        self._max_waiting = max_waiting
        # Dicts as ordered sets: the first in each has been there longest.
        self._by_use: dict[Use, dict[Slot, None]] = {use: {} for use in Use if use is not Use.NONE}

    @property
    def room(self) -> int:
        """How many more turns could start without waiting for another to end."""
        spare = self._count(Use.IDLE, Use.LEAVING) - self._count(Use.QUEUED)
        return self._max_live - self._live() + spare

    async def acquire(self, slot: Slot) -> None:
        """Return with the slot BUSY. If cancelled, the owner must still `release` it."""
        if slot.use in (Use.NONE, Use.QUEUED):
            slot.granted.clear()
            self._move(slot, Use.QUEUED)
            self._balance()
            await slot.granted.wait()
        else:
            self.mark(slot, Use.BUSY)

    def mark(self, slot: Slot, use: Use) -> None:
        """Say what a granted slot is being used for. Does nothing to any other."""
        if slot.use not in (Use.NONE, Use.QUEUED, use):
            self._move(slot, use)
            self._balance()

    def release(self, slot: Slot) -> None:
        self._move(slot, Use.NONE)
        self._balance()

    def _count(self, *uses: Use) -> int:
        return sum(len(self._by_use[use]) for use in uses)

    def _live(self) -> int:
        overflow = max(self._count(Use.WAITING) - self._max_waiting, 0)
        return self._count(Use.BUSY, Use.IDLE, Use.LEAVING) + overflow

    def _move(self, slot: Slot, use: Use) -> None:
        self._by_use.get(slot.use, {}).pop(slot, None)
        slot.use = use
        if use is not Use.NONE:
            self._by_use[use][slot] = None

    def _balance(self) -> None:
        queue = self._by_use[Use.QUEUED]
        while queue and self._live() < self._max_live:
            held = Counter(s.user for use in (Use.BUSY, Use.WAITING) for s in self._by_use[use])
            slot = min(queue, key=lambda queued: held[queued.user])
            self._move(slot, Use.BUSY)
            slot.granted.set()
        excess = self._live() + len(queue) - self._max_live - self._count(Use.LEAVING)
        for slot in list(islice(self._by_use[Use.IDLE], max(excess, 0))):
            self._move(slot, Use.LEAVING)
            slot.wake()
