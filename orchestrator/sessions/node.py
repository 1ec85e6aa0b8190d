"""What the sessions of one bridge process share."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from catalog.catalog import Catalog
from compat.sandbox.confinement import Confinement
from contract.settings import Settings
from orchestrator.clock import Clock
from orchestrator.files.changes import Changes
from orchestrator.gauges import Observers
from orchestrator.placement.router import Router
from orchestrator.sessions.feed import Feed
from orchestrator.sessions.journal import Journal
from orchestrator.sessions.slots import Slots
from orchestrator.signals import Signals
from orchestrator.store.store import Store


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
    # It is shutting down: it admits nothing and starts nothing.
    draining: bool = False
