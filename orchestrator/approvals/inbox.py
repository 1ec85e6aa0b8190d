"""One subscriber's view of the approvals that wait for them."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterator, Collection
from functools import partial

import msgspec

from contract.approvals import Approval, ApprovalStatus
from orchestrator.approvals.lifecycle import ANY_APPROVAL
from orchestrator.approvals.team import Team
from orchestrator.approvals.views import views_for
from orchestrator.signals import Signals, Topic
from orchestrator.store.approvals import Window
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx

PAGE = 50
# A subscriber who is further behind than this starts again from what is pending.
MAX_BEHIND = 10_000


class Inbox:
    def __init__(self, store: Store, name: str) -> None:
        self._store = store
        self._name = name
        self._woken = asyncio.Event()
        self._changed = {ANY_APPROVAL}
        # A digest of each pending approval as it was last sent, by key.
        self._shown: dict[int, bytes] = {}

    async def follow(self, signals: Signals) -> AsyncGenerator[Approval]:
        """What is pending now, then each approval as it arrives, changes, leaves or is settled.

        Changes that come faster than they are read arrive as one, with the whole history.
        """
        with signals.call(Topic.APPROVAL, None, self._note):
            while True:
                self._woken.clear()
                keys, self._changed = self._changed, set()
                if ANY_APPROVAL in keys:
                    keys.update(self._shown, [key async for key in self._pending()])
                async for approval in self._news(sorted(keys - {ANY_APPROVAL})):
                    yield approval
                await self._woken.wait()

    def _note(self, key: int) -> None:
        self._changed.add(key if len(self._changed) < MAX_BEHIND else ANY_APPROVAL)
        self._woken.set()

    async def _pending(self) -> AsyncIterator[int]:
        window = Window([ApprovalStatus.PENDING], after=0, limit=MAX_BEHIND)
        while keys := await self._store.read_patiently(
            lambda tx: Team(tx).keys_for(self._name, window)
        ):
            window.after = keys[-1]
            for key in keys:
                yield key

    async def _news(self, keys: list[int]) -> AsyncIterator[Approval]:
        for start in range(0, len(keys), PAGE):
            read = partial(self._read, keys[start : start + PAGE])
            for key, approval, stays in await self._store.read_patiently(read):
                digest = hashlib.sha256(msgspec.json.encode(approval)).digest()
                if self._shown.pop(key, None) != digest:
                    yield approval
                if stays:
                    self._shown[key] = digest

    def _read(self, keys: Collection[int], tx: Tx) -> list[tuple[int, Approval, bool]]:
        team, rows = Team(tx), tx.approvals.several(keys)
        listed = {row.key for row in rows if team.lists(self._name, row)}
        # One that has gone to someone else is sent a last time, so that a screen can drop it.
        rows = [row for row in rows if row.key in listed or row.key in self._shown]
        return [
            (row.key, approval, row.key in listed and row.status is ApprovalStatus.PENDING)
            for row, approval in zip(rows, views_for(tx, self._name, rows), strict=True)
        ]
