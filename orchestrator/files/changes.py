"""Telling one turn's changes from another's, when both work in the same directory."""

import asyncio
import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from contract.settings import Limits
from orchestrator.files.artifacts import Search, file_clock, find
from orchestrator.sessions.endings import Activity
from orchestrator.store.rows import Artifacts

# Enough that a small directory does not wait behind a few large ones.
SCAN_THREADS = 16


class Watch:
    """One turn's stay in a directory."""

    def __init__(self, directory: Path, activity: Activity) -> None:
        self.directory = directory
        self.activity = activity
        self.since = file_clock()
        self.neighbours: list[Activity] = []

    def named(self, activity: Activity) -> set[str]:
        return {os.path.relpath(self.directory / path, self.directory) for path in activity.paths}


class Changes:
    def __init__(self, limits: Limits, private: tuple[Path, ...]) -> None:
        self._limits = limits
        self._private = private
        self._watches: dict[Path, list[Watch]] = {}
        self._threads = ThreadPoolExecutor(SCAN_THREADS, "artifacts")

    @contextmanager
    def watch(self, directory: Path, activity: Activity) -> Iterator[Watch]:
        watch = Watch(directory, activity)
        present = self._watches.setdefault(directory, [])
        for other in present:
            other.neighbours.append(activity)
            watch.neighbours.append(other.activity)
        present.append(watch)
        try:
            yield watch
        finally:
            present.remove(watch)
            if not present:
                del self._watches[directory]

    async def collect(self, watch: Watch, earlier: Artifacts | None) -> Artifacts:
        """The turn's files. `earlier` is the last turn's, which may share a tick of the clock."""
        if not watch.activity.acted and any(other.acted for other in watch.neighbours):
            return Artifacts([])
        theirs = {path for other in watch.neighbours for path in watch.named(other)}
        theirs -= watch.named(watch.activity)
        listed = {(row.path, row.changed) for row in earlier.files} if earlier else set()
        search = Search(
            watch.directory,
            watch.since,
            thorough=watch.activity.acted,
            private=self._private,
            is_foreign=lambda path, changed: path in theirs or (path, changed) in listed,
        )
        loop = asyncio.get_running_loop()
        return await loop.run_in_executor(self._threads, find, search, self._limits)

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
