"""Collects what all agents say, and hands it to the store a batch at a time.

A chunk of text costs far less to append to a list than to store and send. So text waits a moment
for its neighbours, and one commit serves every session.
"""

import asyncio
from dataclasses import dataclass

from contract.events import Event, TextEvent
from orchestrator.store.rows import Origin
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx

MERGE_SECONDS = 0.04
# With more than this on its way to the store, agents are made to wait.
BACKLOG_CHARS = 4 * 1024 * 1024
# What any other event counts for.
EVENT_CHARS = 8192


@dataclass(slots=True)
class _Text:
    kind: type[TextEvent]
    parts: list[str]


_Batch = list[tuple[Origin, _Text | Event]]


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._loop = asyncio.get_running_loop()
        self._batch: _Batch = []
        self._batch_chars = 0
        # The text that an origin's next chunk may still join.
        self._open: dict[Origin, _Text] = {}
        self._unstored_chars = 0
        self._stored: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None

    def text(self, origin: Origin, kind: type[TextEvent], text: str) -> None:
        self._batch_chars += len(text)
        current = self._open.get(origin)
        if current and current.kind is kind:
            current.parts.append(text)
        else:
            self._open[origin] = current = _Text(kind, [text])
            self._add(origin, current)

    def event(self, origin: Origin, event: Event) -> None:
        self._batch_chars += EVENT_CHARS
        self._open.pop(origin, None)
        self._add(origin, event)

    def flush(self) -> None:
        """Submit the batch now. A job submitted after this call comes after its events."""
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if not self._batch:
            return
        batch, chars = self._batch, self._batch_chars
        self._batch, self._batch_chars, self._open = [], 0, {}
        self._unstored_chars += chars
        self._stored = self._store.record(lambda tx: _append(tx, batch))
        self._stored.add_done_callback(lambda _: self._note_stored(chars))

    def backlog(self) -> asyncio.Future[None] | None:
        if self._batch_chars + self._unstored_chars <= BACKLOG_CHARS:
            return None
        self.flush()
        return self._stored and asyncio.shield(self._stored)

    def _add(self, origin: Origin, item: _Text | Event) -> None:
        self._batch.append((origin, item))
        if self._timer is None:
            self._timer = self._loop.call_later(MERGE_SECONDS, self.flush)

    def _note_stored(self, chars: int) -> None:
        self._unstored_chars -= chars


def _append(tx: Tx, batch: _Batch) -> None:
    tx.log.lock({origin.session_key for origin, _ in batch})
    for origin, item in batch:
        tx.log.append(origin, item.kind("".join(item.parts)) if isinstance(item, _Text) else item)
