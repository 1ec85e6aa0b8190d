"""What the sessions of one bridge process share."""

import asyncio
from collections.abc import Coroutine, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from catalog.catalog import Catalog
from compat.sandbox.confinement import Confinement
from contract.settings import Settings
from orchestrator.clock import Clock
from orchestrator.cluster.membership import Membership
from orchestrator.files.changes import Changes
from orchestrator.gauges import Observers
from orchestrator.placement.router import Router
from orchestrator.sessions.feed import Feed
from orchestrator.sessions.journal import Journal
from orchestrator.sessions.slots import Slots
from orchestrator.signals import Signals
from orchestrator.store.store import Store

T = TypeVar("T")


@dataclass(slots=True)
class Node:
    settings: Settings
    # Where people reach the bridge, with no slash at the end.
    url: str
    environ: Mapping[str, str]
    data_dir: Path
    # The bridge's own files, which no agent may read unasked.
    private: tuple[Path, ...]
    clock: Clock
    signals: Signals
    store: Store
    feed: Feed
    journal: Journal
    slots: Slots
    # Bounds the turns that run at once on each provider that is not local.
    remote_slots: dict[str, asyncio.Semaphore]
    catalog: Catalog
    confinement: Confinement
    router: Router
    changes: Changes
    observers: Observers
    membership: Membership
    tasks: asyncio.TaskGroup

    @property
    def draining(self) -> bool:
        """It is shutting down: it admits nothing and starts nothing."""
        return self.membership.draining

    async def see_through(self, steps: Coroutine[Any, Any, T]) -> T:
        """Carry out a change of several steps, even if its caller leaves half-way."""

        async def attempt() -> T | Exception:
            try:
                return await steps
            except Exception as error:
                return error

        result = await asyncio.shield(self.tasks.create_task(attempt()))
        if isinstance(result, Exception):
            raise result
        return result
