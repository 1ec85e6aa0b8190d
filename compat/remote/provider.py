"""What remote providers have in common."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from compat.acp.peer import AgentFailure, RpcError
from compat.provider import ProviderError, SessionSpec
from compat.remote.endpoint import Endpoint, LinkError
from contract.providers import Health, ProviderMetadata
from contract.settings import ProviderSettings
from contract.turns import Failure

FIRST_RETRY_SECONDS = 0.05
LONGEST_RETRY_SECONDS = 2
# For telling the other side that a conversation is over.
FAREWELL_SECONDS = 3

T = TypeVar("T")


class RemoteProvider:
    """A `Provider`, but for `start` and `_examine`."""

    def __init__(self, endpoint: Endpoint, own: ProviderSettings) -> None:
        self._endpoint = endpoint
        self._own = own
        self.id = endpoint.name
        self.metadata = ProviderMetadata(
            label=own.label or self.id,
            category="native" if own.protocol == "acp" else "protocol-adapter",
            local=False,
            users=tuple(own.users),
        )

    def glance(self) -> None:
        return None

    async def probe(self) -> Health:
        try:
            async with self._starting():
                return await self._examine()
        except ProviderError as error:
            return error.health

    async def _examine(self) -> Health:
        raise NotImplementedError

    def _directory(self, spec: SessionSpec) -> str:
        return self._own.directory or str(spec.directory)

    def _bad_directory(self, problem: str) -> ProviderError:
        remedy = f"Use a directory that it has, or name one in providers.{self.id}.directory."
        health = Health("broken", f"{self._endpoint.title} {problem.rstrip('.')}.", remedy)
        return ProviderError(health, only_here=self._own.directory is None)

    @asynccontextmanager
    async def _starting(self) -> AsyncIterator[None]:
        """Bound a start, and turn whatever stops it into a `ProviderError`."""
        endpoint = self._endpoint
        try:
            async with asyncio.timeout(endpoint.start_timeout):
                yield
            return
        except TimeoutError:
            limit = f"{endpoint.start_timeout:g} s (runtime.start_timeout)"
            health = endpoint.broken(f"was not ready in {limit}")
        except LinkError as error:
            health = error.health
        except RpcError as error:
            health = endpoint.broken(f"refused: {error.explanation}")
        except AgentFailure as error:
            health = endpoint.broken(f"did not start: {error.reason}")
            if error.failure is Failure.AUTH_REQUIRED:
                reason = f"{endpoint.title} is not logged in: {error.reason.rstrip('.')}."
                health = Health("unauthenticated", reason, "Log the agent in on that machine.")
        raise ProviderError(health)


async def persist(attempt: Callable[[], Awaitable[T]], seconds: float) -> T:
    """Repeat `attempt` through lost links, until one outage has lasted for `seconds`."""
    clock = asyncio.get_running_loop().time
    pause, deadline = FIRST_RETRY_SECONDS, None
    while True:
        began = clock()
        try:
            return await attempt()
        except LinkError as error:
            # A connection ends an outage only if it lasts: one that keeps dropping is given up.
            lasted = not error.unsent and clock() - began > LONGEST_RETRY_SECONDS
            if deadline is None or lasted:
                pause, deadline = FIRST_RETRY_SECONDS, clock() + seconds
            if not error.passing or clock() >= deadline:
                raise
        await asyncio.sleep(pause)
        pause = min(pause * 2, LONGEST_RETRY_SECONDS)
