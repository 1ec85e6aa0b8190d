"""Who answers an agent's request. Pure rules."""

from dataclasses import dataclass

from contract.approvals import Action, ApprovalKind, Level, Step
from contract.policy import ApprovalTimeouts, OnTimeout
from contract.turns import PERMISSIONS_TIGHTEST_FIRST, Permission
from orchestrator.approvals.reach import Reach

# An answer needs time to reach an agent that is about to give up.
PATIENCE_MARGIN = 3.0


@dataclass(frozen=True, slots=True)
class Ruling:
    level: Level
    # ALLOWED or DENIED if no person is needed.
    step: Step | None
    reason: str


def tighter(one: Permission, other: Permission) -> Permission:
    return min(one, other, key=PERMISSIONS_TIGHTEST_FIRST.index)


def only_asks(action: Action) -> bool:
    """Whether an answer gives the agent information, and no leave to act."""
    acts = action.command or action.diff or action.tool_kind not in (None, "other", "think")
    return action.kind == "question" and not acts


def judge(action: Action, reach: Reach, permission: Permission) -> Ruling:
    if only_asks(action):
        return Ruling("P2", None, "only a person can answer a question")
    if _only_looks(action, reach):
        return Ruling("P1", Step.ALLOWED, "it only looks inside the working directory")
    if permission == "read-only":
        return Ruling("P2", Step.DENIED, "the turn's permission is read-only")
    if action.kind == "question":
        return Ruling("P2", None, "only a person can choose between the options")
    if permission == "full":
        return Ruling("P2", Step.ALLOWED, "the turn's permission is full")
    if permission == "edit" and _only_edits(action, reach):
        return Ruling("P2", Step.ALLOWED, "the turn's permission allows edits in its directory")
    return Ruling("P2", None, "it does more than look inside the working directory")


def _only_looks(action: Action, reach: Reach) -> bool:
    if action.kind != "tool" or action.command or action.diff:
        return False
    if action.tool_kind == "think":
        return reach.inside or not action.paths
    return action.tool_kind in ("read", "search") and reach.inside


def _only_edits(action: Action, reach: Reach) -> bool:
    is_edit = action.kind == "tool" and action.tool_kind == "edit" and not action.command
    return is_edit and reach.inside and not reach.protected


def time_limit(
    kind: ApprovalKind, settings: ApprovalTimeouts, patience: float | None
) -> tuple[float, OnTimeout]:
    """How long a person has to decide, and what happens if nobody does."""
    own = {"plan": settings.plan, "question": settings.question}.get(kind)
    timeout = own.timeout if own and own.timeout is not None else settings.timeout
    if patience is not None:
        timeout = min(timeout, max(patience - PATIENCE_MARGIN, 0))
    return timeout, (own and own.on_timeout) or settings.on_timeout
