"""Following a log. A follower is a cursor, so a slow one falls behind and holds nobody up."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.sessions.views import check_offset, existing_session
from orchestrator.store.rows import Stored
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx

PAGE_EVENTS = 2000
# Also the most that a cursor holds of live events before it goes back to the store for them.
PAGE_BYTES = 1024 * 1024


class Cursor:
    """Yields each event after `position` once, in order: from the store, then live."""

    def __init__(self, store: Store, session_key: int, position: int) -> None:
        self.position = position
        self._store = store
        self._session_key = session_key
        self._behind = True
        self._live: list[Stored] = []
        self._live_bytes = 0
        self._more = asyncio.Event()

    async def next(self) -> list[Stored]:
        """Raises `BridgeError` if the session is gone or the log was trimmed past the cursor."""
        while True:
            self._more.clear()
            events = await self._from_store() if self._behind else self._take_live()
            if events:
                self.position = events[-1].offset
                return events
            await self._more.wait()

    def offer(self, events: list[Stored], size: int) -> None:
        self._live_bytes += size
        if self._behind or self._live_bytes > PAGE_BYTES:
            self.fall_behind()
        else:
            self._live += events
            self._more.set()

    def fall_behind(self) -> None:
        self._behind = True
        self._live, self._live_bytes = [], 0
        self._more.set()

    def _take_live(self) -> list[Stored]:
        live, self._live, self._live_bytes = self._live, [], 0
        fresh = [event for event in live if event.offset > self.position]
        if fresh and fresh[-1].offset - self.position != len(fresh):
            # Another node has appended in between.
            self.fall_behind()
            return []
        return fresh

    async def _from_store(self) -> list[Stored]:
        # What commits during the read is collected live, so the two meet with no gap.
        self._behind = False
        events, head = await self._store.read_patiently(self._read)
        if events and events[-1].offset < head:
            self.fall_behind()
        return events

    def _read(self, tx: Tx) -> tuple[list[Stored], int]:
        session = existing_session(tx, self._session_key)
        check_offset(session, self.position)
        return tx.log.page(session.key, self.position, PAGE_EVENTS, PAGE_BYTES), session.last_offset


class Feed:
    def __init__(self) -> None:
        self._cursors: dict[int, set[Cursor]] = {}

    def publish(self, appended: dict[int, list[Stored]]) -> None:
        for session_key, events in appended.items():
            if cursors := self._cursors.get(session_key):
                size = sum(len(event.body) for event in events)
                for cursor in cursors:
                    cursor.offer(events, size)

    def poke(self, session_key: int) -> None:
        """The session was deleted, or another node has appended to its log."""
        for cursor in self._cursors.get(session_key, ()):
            cursor.fall_behind()

    async def catch_up(self, store: Store) -> None:
        """Find the logs that have grown unannounced."""
        keys = list(self._cursors)
        heads = await store.read(lambda tx: tx.sessions.heads(keys)) if keys else {}
        for key in keys:
            for cursor in self._cursors.get(key, ()):
                if cursor.position != heads.get(key):
                    cursor.fall_behind()

    @contextmanager
    def follow(self, store: Store, session_key: int, after: int) -> Iterator[Cursor]:
        cursor = Cursor(store, session_key, after)
        cursors = self._cursors.setdefault(session_key, set())
        cursors.add(cursor)
        try:
            yield cursor
        finally:
            cursors.discard(cursor)
            if not cursors:
                del self._cursors[session_key]
