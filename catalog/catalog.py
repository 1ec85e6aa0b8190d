"""The providers and their last known health. Reading it never waits for a probe."""

import asyncio
import time
from collections.abc import Sequence
from functools import partial
from typing import NoReturn

import structlog
from msgspec.structs import replace

from compat.provider import Linked, Provider
from contract.accounts import Caller
from contract.providers import Health, ProviderState

logger = structlog.get_logger()

# A probe starts an agent, which costs a second of CPU and some hundred MB. So the next one waits
# for it, but not for long, and a result is trusted for a while.
PROBE_STAGGER = 2.0
TRUSTED_SECONDS = {"ok": 900.0, "missing": 2.0, "broken": 30.0, "unauthenticated": 30.0}

_UNKNOWN = Health("checking", "It is still being checked.")


class Catalog:
    def __init__(self, providers: Sequence[Provider]) -> None:
        self._providers = {provider.id: provider for provider in providers}
        self._states = {p.id: ProviderState(p.id, p.metadata, _UNKNOWN, False) for p in providers}
        self._due: asyncio.Queue[str] = asyncio.Queue()
        self._changed = asyncio.Event()
        self.recheck_unhealthy()

    def get(self, provider_id: str) -> Provider:
        return self._providers[provider_id]

    def states_for(self, caller: Caller) -> list[ProviderState]:
        """The providers that this user may use."""
        return [state for state in self._states.values() if state.metadata.admits(caller)]

    def states(self) -> list[ProviderState]:
        """In order of preference."""
        return list(self._states.values())

    async def changed(self) -> None:
        await self._changed.wait()

    def refresh(self) -> None:
        """Probe again, in the background, whatever was last checked too long ago."""
        now = time.time()
        for state in self.states():
            if state.checked_at and now - state.checked_at > TRUSTED_SECONDS[state.health.status]:
                self._recheck(state)

    def recheck_unhealthy(self) -> None:
        for state in self.states():
            if state.health.status != "ok":
                self._recheck(state)

    def report(self, provider_id: str, health: Health) -> None:
        """Take note of what a probe or a real turn found."""
        state = self._states[provider_id]
        if health.status != state.health.status:
            logger.info("provider", id=provider_id, status=health.status, reason=health.reason)
        state.health = health
        state.checked_at = time.time()
        self._changed.set()
        self._changed = asyncio.Event()

    def confirm(self, provider_id: str) -> None:
        """A turn has just run on it, which beats any probe."""
        known = self._states[provider_id].health
        self.report(provider_id, replace(known, status="ok", reason="", remedy=""))

    async def probe_forever(self) -> NoReturn:
        """Owns the probes, and the connections of providers that keep one."""
        async with asyncio.TaskGroup() as probes:
            for name, provider in self._providers.items():
                if isinstance(provider, Linked):
                    probes.create_task(provider.maintain(partial(self.report, name)))
            while True:
                probe = probes.create_task(self._probe(await self._due.get()))
                await asyncio.wait([probe], timeout=PROBE_STAGGER)

    def _recheck(self, state: ProviderState) -> None:
        if state.probing:
            return
        if problem := self._providers[state.id].glance():
            state.health, state.checked_at = problem, time.time()
        else:
            state.probing = True
            self._due.put_nowait(state.id)

    async def _probe(self, provider_id: str) -> None:
        try:
            health = await self._providers[provider_id].probe()
        except Exception:
            logger.exception("probe failed", id=provider_id)
            health = Health(
                "broken", "Its probe failed inside the bridge.", "See the bridge's log."
            )
        self._states[provider_id].probing = False
        self.report(provider_id, health)
