"""This node's lease, and what it knows of the other nodes."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import NoReturn, Protocol

import structlog

from contract.errors import BridgeError
from orchestrator.cluster import leases
from orchestrator.signals import Signals, Topic
from orchestrator.store.cluster import NodeRow
from orchestrator.store.rows import Advert
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx
from orchestrator.store.writer import NO_LEASE

logger = structlog.get_logger()

BEATS_A_LEASE = 10
# The lease of a node that has the store to itself.
FOREVER = 1e10


class Member(Protocol):
    """The part of a node that works under its lease."""

    def standing(self) -> tuple[int, Advert]:
        """Its room for more turns, and what else the other nodes are told."""

    async def abandon(self) -> None:
        """Stop every agent and forget all work."""


class Membership:
    def __init__(self, store: Store, signals: Signals, name: str, lease_seconds: float) -> None:
        self.name = name
        # The other live nodes, oldest first, as of the last beat.
        self.peers: list[NodeRow] = []
        self.draining = False
        self._store = store
        self._signals = signals
        self._seconds = lease_seconds if store.database.shared else FOREVER
        self._good_until = 0.0
        self._beaten = asyncio.Event()

    @property
    def key(self) -> int:
        return self._store.lease

    @property
    def leads(self) -> bool:
        """The oldest node that is not draining does what only one should."""
        return self.key != NO_LEASE and all(p.draining or p.key > self.key for p in self.peers)

    def peer(self, name: str | None) -> NodeRow | None:
        return next((peer for peer in self.peers if peer.name == name), None)

    async def join(self, member: Member, former: str = "") -> None:
        """Take a new lease. A node named `former` is known to be dead, whatever its lease says."""
        room, advert = member.standing()

        def job(tx: Tx) -> tuple[int, list[NodeRow]]:
            leases.reap(tx, tx.cluster.dead(former, everyone=not self._store.database.shared))
            node = NodeRow(name=self.name, room=room, advert=advert)
            tx.cluster.add(node)
            tx.cluster.renew(node.key, self._seconds)
            tx.signal(Topic.NODES)
            return node.key, tx.cluster.live()

        asked_at = time.monotonic()
        self._store.lease, live = await self._store.write(job, leased=False)
        self._note(asked_at, live)

    async def keep(self, member: Member) -> NoReturn:
        """Renew the lease and reap those of others. If it is lost, stop all work and join anew."""
        beat = self._seconds / BEATS_A_LEASE
        with self._signals.watch(Topic.NODES) as changed:
            while True:
                with suppress(TimeoutError):
                    async with asyncio.timeout(beat):
                        await changed.wait()
                changed.clear()
                # By this node's clock the lease ends no later than by the database's.
                with suppress(TimeoutError, BridgeError):
                    async with asyncio.timeout(self._good_until - time.monotonic()):
                        await self._renew(member)
                if self.key == NO_LEASE or time.monotonic() >= self._good_until:
                    await self._start_over(member, beat)

    async def leave(self) -> None:
        """Once the node has no agent left. If the store is away, the lease runs out instead."""
        key = self.key
        with suppress(BridgeError):
            await self._store.write(lambda tx: leases.reap(tx, [key]))

    def drain(self) -> None:
        self.draining = True
        self._signals.fire(Topic.NODES, 0)

    async def beaten(self) -> None:
        """Until `peers` has next been brought up to date."""
        await self._beaten.wait()

    async def while_leading(self, duty: Callable[[], Awaitable[object]]) -> None:
        """Wait until this node leads, and run `duty` until it ends or the lead is lost."""
        while not self.leads:
            await self.beaten()

        async def until_deposed() -> None:
            while self.leads:
                await self.beaten()

        tasks = [asyncio.ensure_future(duty()), asyncio.create_task(until_deposed())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
        done.pop().result()

    async def _renew(self, member: Member) -> None:
        key, (room, advert) = self.key, member.standing()

        def job(tx: Tx) -> list[NodeRow]:
            tx.cluster.renew(key, self._seconds, room=room, advert=advert, draining=self.draining)
            leases.reap(tx, tx.cluster.dead())
            return tx.cluster.live()

        asked_at = time.monotonic()
        self._note(asked_at, await self._store.write(job, durable=False))

    async def _start_over(self, member: Member, beat: float) -> None:
        logger.error("lease lost: stopping this node's agents")
        self._store.lease = NO_LEASE
        await member.abandon()
        while not self.draining:
            with suppress(BridgeError):
                await self.join(member, former=self.name)
                logger.info("lease renewed", fence=self.key)
                return
            await asyncio.sleep(beat)
        await asyncio.Event().wait()

    def _note(self, asked_at: float, live: list[NodeRow]) -> None:
        self._good_until = asked_at + self._seconds
        self.peers = [node for node in live if node.key != self.key]
        self._beaten.set()
        self._beaten = asyncio.Event()
