"""What a request gets, given the rule that holds for it and the turn's permission. Pure rules."""

from dataclasses import dataclass

from contract.approvals import ApprovalKind, Level, Step
from contract.permissions import Permission
from contract.policy import ApprovalSettings, ApprovalTimeouts, OnTimeout
from orchestrator.approvals.rules import Match, Request, only_asks
from orchestrator.store.rows import Execution

# An answer needs time to reach an agent that is about to give up.
PATIENCE_MARGIN = 3.0


@dataclass(frozen=True, slots=True)
class Ruling:
    level: Level
    # ALLOWED or DENIED if no person is needed.
    step: Step | None
    reason: str
    rule: str | None = None


def judge(request: Request, match: Match | None, permission: Permission) -> Ruling:
    """A rule sets the level, and then the permission says who answers a P2."""
    if match is None:
        return _without_rule(request, permission)
    action = match.rule.action
    reason = f"the rule {match.name} " + {"allow": "allows it", "deny": "denies it"}.get(
        action, f"makes it {action}"
    )
    if not match.certain:
        reason += ", because the request cannot be read well enough to rule that out"
    level: Level = "P3" if action == "P3" else "P2"
    if action == "deny":
        return Ruling(level, Step.DENIED, reason, match.name)
    if action == "allow" and (permission != "read-only" or _only_looks(request)):
        return Ruling("P1", Step.ALLOWED, reason, match.name)
    if permission == "read-only" and request.acts:
        reason += ", but the turn's permission is read-only"
        return Ruling(level, Step.DENIED, reason, match.name)
    if permission == "full" and action == "P2" and request.action.kind in ("tool", "plan"):
        reason += ", and the turn's permission is full"
        return Ruling(level, Step.ALLOWED, reason, match.name)
    return Ruling(level, None, reason, match.name)


def judge_gate(request: Request, match: Match | None, level: Level) -> Ruling:
    """A rule can raise the level that a script asks for, and never lower it."""
    if match is None or (match.rule.action == "P2" and level == "P3"):
        return Ruling(level, None, "a script staged it at this level")
    return judge(request, match, "ask")


def _without_rule(request: Request, permission: Permission) -> Ruling:
    action = request.action
    if only_asks(action):
        return Ruling("P2", None, "only a person can answer a question")
    if _only_looks(request):
        return Ruling("P1", Step.ALLOWED, "it only looks inside the working directory")
    if permission == "read-only":
        return Ruling("P2", Step.DENIED, "the turn's permission is read-only")
    if action.kind == "question":
        return Ruling("P2", None, "only a person can choose between the options")
    if permission == "full":
        return Ruling("P2", Step.ALLOWED, "the turn's permission is full")
    if permission == "edit" and _only_edits(request):
        return Ruling("P2", Step.ALLOWED, "the turn's permission allows edits in its directory")
    return Ruling("P2", None, "it does more than look inside the working directory")


def _only_looks(request: Request) -> bool:
    action, reach = request.action, request.reach
    if action.kind != "tool" or action.command or action.diff:
        return False
    if action.tool_kind == "think":
        return reach.inside or not action.paths
    return action.tool_kind in ("read", "search") and reach.inside


def _only_edits(request: Request) -> bool:
    action, reach = request.action, request.reach
    is_edit = action.kind == "tool" and action.tool_kind == "edit" and not action.command
    return is_edit and reach.inside and not reach.protected


def time_limit(
    kind: ApprovalKind,
    settings: ApprovalSettings,
    patience: float | None = None,
    match: Match | None = None,
    execution: Execution | None = None,
) -> tuple[float, OnTimeout]:
    """How long people have to decide, and what happens if nobody does.

    A schedule's limits replace the server's. A rule's, the agent's and the client's still hold.
    """
    timeout, on_timeout = _for_kind(kind, settings)
    if match and match.rule.timeout is not None:
        timeout = match.rule.timeout
    elif kind == "external" and settings.gate_timeout is not None:
        timeout = settings.gate_timeout
    if execution and execution.approval_timeouts:
        own, on_timeout = _for_kind(kind, execution.approval_timeouts)
        timeout = min(timeout, own) if match and match.rule.timeout is not None else own
    if execution and execution.approval_patience is not None:
        timeout = min(timeout, execution.approval_patience)
    if patience is not None:
        timeout = min(timeout, max(patience - PATIENCE_MARGIN, 0))
    return timeout, on_timeout


def _for_kind(kind: ApprovalKind, timeouts: ApprovalTimeouts) -> tuple[float, OnTimeout]:
    own = {"plan": timeouts.plan, "question": timeouts.question}.get(kind)
    timeout = own.timeout if own and own.timeout is not None else timeouts.timeout
    return timeout, (own and own.on_timeout) or timeouts.on_timeout
