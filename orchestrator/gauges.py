"""What the orchestrator measures. Exporters use `core.status.observers` and `.levels()`."""

from collections.abc import Callable
from dataclasses import dataclass, field

from contract.turns import TurnStatus
from orchestrator.facts import TurnEnded
from orchestrator.store.transaction import Tx


@dataclass(slots=True)
class Observers:
    """Each is called on the event loop, once its subject has been committed or heard."""

    # With the provider, or "" if the turn reached none.
    turn_ended: list[Callable[[TurnStatus, str], None]] = field(default_factory=list)
    # With the provider, and the seconds from admission to the turn's first text.
    first_text: list[Callable[[str, float], None]] = field(default_factory=list)
    # With the seconds that a transaction took.
    commit: list[Callable[[float], None]] = field(default_factory=list)

    def note_commit(self, tx: Tx) -> None:
        for observe_commit in self.commit:
            observe_commit(tx.seconds)
        for turn in [fact.turn for fact in tx.facts if isinstance(fact, TurnEnded)]:
            for observe in self.turn_ended:
                observe(turn.status, (turn.provider or "") if turn.dispatched else "")

    def note_first_text(self, provider: str, seconds: float) -> None:
        for observe in self.first_text:
            observe(provider, seconds)


@dataclass(frozen=True, slots=True)
class Levels:
    queued_turns: int
    running_turns: int
    live_agents: int
    spare_agents: int
    pending_approvals: int
