"""Which provider runs a turn: the one that was named, or else the first that works."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from contract.providers import ProviderState
from contract.routing import RoutingParams
from contract.turns import TurnParams


@dataclass(frozen=True, slots=True)
class Wish:
    """What is already decided about a turn."""

    provider: str | None = None
    model: str | None = None
    # The session's conversation lives with this provider, so no other can continue it.
    bound_to: str | None = None
    # Providers that have just failed to start, and why.
    failed: tuple[tuple[str, str], ...] = ()

    @classmethod
    def of(cls, params: TurnParams) -> "Wish":
        routing = params.routing or RoutingParams()
        return cls(
            routing.explicit_provider_id or params.provider, routing.explicit_model or params.model
        )

    def within(self, session_provider: str | None, *, bound: bool) -> "Wish":
        """The wish of a turn in a session that may already have a provider."""
        return replace(
            self,
            provider=self.provider or session_provider,
            bound_to=session_provider if bound else None,
        )

    def without(self, provider: str, why: str) -> "Wish":
        return replace(self, failed=(*self.failed, (provider, why)))


@dataclass(frozen=True, slots=True)
class Route:
    # None if nothing can run the turn.
    provider: str | None
    reason: str
    # A probe that is under way could change the answer.
    provisional: bool = False


def route(wish: Wish, providers: Sequence[ProviderState]) -> Route:
    return _named(wish, providers) if wish.provider else _first_working(wish, providers)


def _named(wish: Wish, providers: Sequence[ProviderState]) -> Route:
    """Health plays no part: starting the provider is the freshest probe there is."""
    if wish.bound_to not in (None, wish.provider):
        return Route(None, f"The session belongs to {wish.bound_to}. Use a new one for another.")
    known = [state.id for state in providers]
    if wish.provider in known:
        return Route(wish.provider, f"{wish.provider} was asked for by name.")
    return Route(None, f"There is no provider {wish.provider!r}. Use one of: {', '.join(known)}.")


def _first_working(wish: Wish, providers: Sequence[ProviderState]) -> Route:
    problems = dict(wish.failed)
    provisional = False
    for state in providers:
        if not state.metadata.automatic or state.id in problems:
            continue
        if state.health.status == "ok":
            return Route(state.id, f"{state.id} is the first provider that works.", provisional)
        provisional = provisional or state.probing
        problems[state.id] = state.health.explanation
    listed = "".join(f"\n{name}: {why}" for name, why in problems.items())
    return Route(None, f"No provider is working.{listed}", provisional)
