"""Bounds the number of local agent processes, and shares them fairly between users."""

import asyncio
import itertools
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto

# A spare may take the place of the longest idle agent, but not of these many more recent ones.
IDLE_BEFORE_SPARES = 3


class Use(Enum):
    NONE = auto()
    QUEUED = auto()
    BUSY = auto()
    # Its agent only waits for a person.
    WAITING = auto()
    IDLE = auto()
    # Its agent belongs to no session yet.
    SPARE = auto()
    # It has been asked to make room.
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
        self._queues: dict[str, dict[Slot, None]] = {}
        self._grants = itertools.count(1)
        self._last_grant: dict[str, int] = {}
        # Called whenever a slot has been given up.
        self.on_release: Callable[[], None] = lambda: None

    @property
    def room(self) -> int:
        """How many more turns could start without waiting for another to end."""
        yielding = self.count(Use.IDLE, Use.SPARE, Use.LEAVING)
        return self._max_live - self._live() + yielding - self.count(Use.QUEUED)

    def count(self, *uses: Use) -> int:
        return sum(len(self._by_use[use]) for use in uses)

    async def acquire(self, slot: Slot) -> None:
        """Return with the slot BUSY. If cancelled, the owner must still `release` it."""
        if slot.use in (Use.NONE, Use.QUEUED):
            slot.granted.clear()
            self._move(slot, Use.QUEUED)
            self._balance()
            await slot.granted.wait()
        else:
            self.mark(slot, Use.BUSY)

    def acquire_spare(self, slot: Slot) -> bool:
        """Take a slot that no turn wants. If there is none, one may be released soon."""
        if self.count(Use.QUEUED):
            return False
        if self._live() < self._max_live:
            self._move(slot, Use.SPARE)
            return True
        if self.count(Use.IDLE) > IDLE_BEFORE_SPARES and not self.count(Use.LEAVING):
            self._evict(next(iter(self._by_use[Use.IDLE])))
        return False

    def hand_over(self, spare: Slot, slot: Slot) -> None:
        self._move(spare, Use.NONE)
        self._move(slot, Use.BUSY)
        self._balance()

    def mark(self, slot: Slot, use: Use) -> None:
        """Say what a granted slot is being used for. Does nothing to any other."""
        if slot.use not in (Use.NONE, Use.QUEUED, use):
            self._move(slot, use)
            self._balance()

    def release(self, slot: Slot) -> None:
        self._move(slot, Use.NONE)
        self._balance()
        self.on_release()

    def is_owed_elsewhere(self, slot: Slot) -> bool:
        """Whether a user who holds fewer slots than this one's user is waiting for one."""
        if slot.use is not Use.BUSY or self.room >= 0:
            return False
        held = self._held()
        return any(held[user] < held[slot.user] for user in self._queues)

    def _held(self) -> Counter[str]:
        return Counter(slot.user for use in (Use.BUSY, Use.WAITING) for slot in self._by_use[use])

    def _live(self) -> int:
        overflow = max(self.count(Use.WAITING) - self._max_waiting, 0)
        return self.count(Use.BUSY, Use.IDLE, Use.SPARE, Use.LEAVING) + overflow

    def _move(self, slot: Slot, use: Use) -> None:
        if slot.use is Use.QUEUED:
            del self._queues[slot.user][slot]
            if not self._queues[slot.user]:
                del self._queues[slot.user]
        self._by_use.get(slot.use, {}).pop(slot, None)
        slot.use = use
        if use is not Use.NONE:
            self._by_use[use][slot] = None
        if use is Use.QUEUED:
            self._queues.setdefault(slot.user, {})[slot] = None

    def _balance(self) -> None:
        while self._queues and self._live() < self._max_live:
            held = self._held()
            user = min(self._queues, key=lambda name: (held[name], self._last_grant.get(name, 0)))
            self._last_grant[user] = next(self._grants)
            slot = next(iter(self._queues[user]))
            self._move(slot, Use.BUSY)
            slot.granted.set()
        excess = self._live() + self.count(Use.QUEUED) - self._max_live - self.count(Use.LEAVING)
        for slot in [*self._by_use[Use.SPARE], *self._by_use[Use.IDLE]][: max(excess, 0)]:
            self._evict(slot)

    def _evict(self, slot: Slot) -> None:
        self._move(slot, Use.LEAVING)
        slot.wake()
