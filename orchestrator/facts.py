"""Things that one domain tells the others, inside the transaction in which they happen.

Whatever a reactor does in answer commits with the fact, or not at all. A reactor runs on the
store's thread, and must not raise.
"""

from dataclasses import dataclass

from contract.approvals import Approval
from orchestrator.store.rows import SessionRow, TurnRow, UserRow


class Fact:
    __slots__ = ()


@dataclass(frozen=True, slots=True)
class TurnEnded(Fact):
    session: SessionRow
    turn: TurnRow


@dataclass(frozen=True, slots=True)
class ApprovalRequested(Fact):
    """An approval waits for a person."""

    approval: Approval


@dataclass(frozen=True, slots=True)
class ApprovalSettled(Fact):
    """An approval that waited for a person has reached its final state."""

    approval: Approval


@dataclass(frozen=True, slots=True)
class UserChanged(Fact):
    """A user was created or disabled, or has other rights."""

    user: UserRow
