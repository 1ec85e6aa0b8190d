"""The task that sleeps until something is due, and fires it.

It holds no truth. Each schedule's next time is in its row, and moves on in the commit that records
the occurrence and admits its turn, under the row's lock. So a crash repeats nothing, and
schedulers on several nodes cannot fire one time twice.
"""

import asyncio
import time
from functools import partial
from typing import NamedTuple, NoReturn

import structlog

from contract.accounts import Caller
from contract.errors import BridgeError, Code
from orchestrator.schedules.firing import Admit, firing
from orchestrator.sessions.node import Node
from orchestrator.signals import Signal, Topic
from orchestrator.store.schedules import Job
from orchestrator.store.transaction import Tx

logger = structlog.get_logger()

# One transaction fires at most this many, and stops early after this long: other writes wait.
BATCH = 100
BATCH_SECONDS = 0.05
# Starting agents would slow the admission of what is still due, which may then come too late. So
# the turns of a burst are started when all are admitted, or after this long.
START_SECONDS = 5
# Timers stand still while a machine is suspended, so the wall clock is looked at this often.
GLANCE_SECONDS = 1
# The wait for schedules that another node has locked.
CONTENDED_SECONDS = 0.05
PURGE_SECONDS = 86400


class _Outlook(NamedTuple):
    ready: list[int]
    next_time: float | None
    any_held: bool


class Scheduler:
    def __init__(self, node: Node, admit: Admit) -> None:
        self._node = node
        self._admit = admit
        # Whether the end of a turn could free an occurrence. If not, turns cost nothing here.
        self._heeds_turns = True
        self._purged_at: float | None = None
        # Wake-ups for admitted turns, and since when. After a crash, recovery gives them anew.
        self._starts: set[Signal] = set()
        self._starts_since = 0.0

    async def run(self) -> None:
        """Run until cancelled, or until the bridge is shutting down."""
        node = self._node

        def turn_ended(_: int) -> None:
            if self._heeds_turns:
                changed.set()

        with (
            node.signals.watch(Topic.SCHEDULES) as changed,
            node.signals.call(Topic.TURN_ENDED, None, turn_ended),
        ):
            while not node.draining:
                changed.clear()
                self._heeds_turns = True
                outlook = await node.store.read(_look)
                if not outlook.ready or time.monotonic() - self._starts_since > START_SECONDS:
                    await self._start_turns()
                if not outlook.ready:
                    self._heeds_turns = outlook.any_held
                    await self._purge()
                    await self._sleep(changed, outlook.next_time)
                elif not await self._fire(outlook.ready):
                    await node.clock.wait(changed, CONTENDED_SECONDS)

    async def _sleep(self, changed: asyncio.Event, until: float | None) -> None:
        """Until `changed` is set, or the wall clock shows `until`, however it gets there."""
        clock = self._node.clock
        timer = None

        def glance() -> None:
            nonlocal timer
            if until is None:
                return
            if (left := until - clock.now()) > 0:
                timer = clock.call_later(min(left, GLANCE_SECONDS), glance)
            else:
                changed.set()

        try:
            glance()
            await changed.wait()
        finally:
            if timer:
                timer.cancel()

    async def _fire(self, keys: list[int]) -> bool:
        """False if none could be had. A fault in one schedule does not hold up the others."""
        try:
            return await self._commit(keys, self._admit)
        except BridgeError:
            if self._node.draining:
                return True
            raise
        except Exception:
            if len(keys) == 1:
                logger.exception("an occurrence could not be admitted")
                return await self._commit(keys, _broken)
        return any([await self._fire([key]) for key in keys])

    async def _commit(self, keys: list[int], admit: Admit) -> bool:
        claimed, starts = await self._node.store.write(partial(self._fire_in, keys, admit))
        if not self._starts:
            self._starts_since = time.monotonic()
        self._starts |= starts
        return claimed

    async def _start_turns(self) -> None:
        starts, self._starts = self._starts, set()
        if starts:
            await self._node.store.record(lambda tx: tx.signals.update(starts))

    def _fire_in(self, keys: list[int], admit: Admit, tx: Tx) -> tuple[bool, set[Signal]]:
        rows, others = tx.schedules.claim(keys), set(tx.signals)
        deadline = time.perf_counter() + BATCH_SECONDS
        with firing(tx, self._node, admit, rows) as batch:
            for row in sorted(rows, key=lambda row: row.next_run_at or 0):
                batch.catch_up(row)
                if time.perf_counter() > deadline:
                    break
        starts = {signal for signal in tx.signals - others if signal[0] is Topic.WORK}
        tx.signals -= starts
        return bool(rows), starts

    async def _purge(self) -> None:
        node = self._node
        if self._purged_at is None or node.clock.monotonic() - self._purged_at > PURGE_SECONDS:
            keep = node.settings.schedules.keep_deleted
            await node.store.record(lambda tx: tx.schedules.purge(tx.now - keep))
            self._purged_at = node.clock.monotonic()


def _look(tx: Tx) -> _Outlook:
    any_held = tx.schedules.any_held()
    ready = tx.schedules.due(tx.now, BATCH) + (tx.schedules.freed(BATCH) if any_held else [])
    return _Outlook(list(dict.fromkeys(ready)), tx.schedules.next_time(), any_held)


def _broken(tx: Tx, owner: Caller, job: Job) -> NoReturn:
    raise BridgeError(Code.INTERNAL, "the bridge failed to admit the turn: its log has the cause")
