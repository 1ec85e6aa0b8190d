"""Turning a token into a caller, from a copy of the store's tokens that is kept current."""

import asyncio
import hashlib
import secrets
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from contract.accounts import Caller
from orchestrator.clock import Clock
from orchestrator.signals import Signals, Topic
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx

# A change made by another process, such as `token reset`, is noticed within this long.
POLL_SECONDS = 1.0


def new_token() -> str:
    # Hex is safe in a header, a subprotocol and a command line alike.
    return f"acpb_{secrets.token_hex(24)}"


def digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


@dataclass(slots=True)
class _Copy:
    revision: int = -1
    callers: dict[str, Caller] = field(default_factory=dict)
    # When the first of its tokens expires.
    good_until: float = float("inf")


class Keyring:
    def __init__(self, store: Store, signals: Signals, clock: Clock) -> None:
        self._store = store
        self._signals = signals
        self._clock = clock
        self._copy = _Copy()
        self._refreshing = asyncio.Lock()
        self._refreshes_begun = 0
        # Called whenever a token may have stopped working.
        self.on_change: list[Callable[[], None]] = []

    def caller(self, token_digest: str) -> Caller | None:
        # Only digests are compared, so the time that this takes says nothing about a token.
        return self._copy.callers.get(token_digest)

    async def refresh(self) -> None:
        """On return, the copy holds every change committed before the call."""
        begun = self._refreshes_begun
        async with self._refreshing:
            # Callers that waited together share one read, so strangers cannot flood the store.
            if self._refreshes_begun > begun:
                return
            self._refreshes_begun += 1
            try:
                copy = await self._store.read(self._load)
            except BaseException:
                self._refreshes_begun -= 1
                raise
            if copy is not self._copy:
                self._copy = copy
                for listener in self.on_change:
                    listener()

    async def refresh_forever(self) -> NoReturn:
        with self._signals.watch(Topic.ACCOUNTS) as changed:
            while True:
                changed.clear()
                await self.refresh()
                await self._clock.wait(changed, POLL_SECONDS)

    def _load(self, tx: Tx) -> _Copy:
        copy = _Copy(tx.accounts.revision())
        if copy.revision == self._copy.revision and tx.now < self._copy.good_until:
            return self._copy
        roles = {user.name: user.role for user in tx.accounts.users() if not user.disabled}
        for token in tx.accounts.tokens():
            expiry = token.expires_at or float("inf")
            if token.user in roles and tx.now < expiry:
                copy.callers[token.digest] = Caller(token.user, roles[token.user], token.token_id)
                copy.good_until = min(copy.good_until, expiry)
        return copy
