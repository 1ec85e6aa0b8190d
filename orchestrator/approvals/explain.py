"""What policy would do with a request, worked out by the code that judges real ones."""

from pathlib import Path
from typing import Literal

from contract.accounts import Caller
from contract.approvals import Action, ExplainParams, Explanation, Step
from contract.errors import BridgeError, Code
from contract.permissions import tighter
from orchestrator.approvals.policy import judge, judge_gate, time_limit
from orchestrator.approvals.reach import reach_of
from orchestrator.approvals.rules import Request, find_rule
from orchestrator.approvals.team import Team
from orchestrator.sessions.node import Node
from orchestrator.store.transaction import Tx
from orchestrator.workspaces import defaults_for, resolve_directory

_OUTCOMES: dict[Step | None, Literal["allow", "deny", "ask"]] = {
    Step.ALLOWED: "allow",
    Step.DENIED: "deny",
    None: "ask",
}


def explain(tx: Tx, name: str, params: ExplainParams, node: Node) -> Explanation:
    settings, team = node.settings, Team(tx)
    if params.user not in (None, name) and not team.is_admin(name):
        raise BridgeError(Code.FORBIDDEN, "`user` is only for admins")
    user = tx.accounts.user(params.user or name)
    if user is None:
        raise BridgeError(Code.NOT_FOUND, f"no user {params.user!r}")
    directory = str(node.data_dir / "scratch" / "session")
    if params.working_directory:
        caller = Caller(user.name, user.role)
        directory = resolve_directory(caller, params.working_directory, settings.workspaces)
    defaults = defaults_for(user.name, directory, settings.workspaces)
    permission = tighter(params.permission or defaults.permission or "ask", user.ceiling)
    action = _action(params)
    if action.kind == "external":
        request = Request(action, user.name)
        ruling = judge_gate(request, match := find_rule(request, settings), "P2")
    else:
        provider = params.provider or defaults.provider
        paths = action.paths if _is_local(provider, node) else []
        reach = reach_of(paths, Path(directory), node.private)
        request = Request(action, user.name, provider, directory, reach)
        ruling = judge(request, match := find_rule(request, settings), permission)
    deciders: list[str] = []
    timeout = on_timeout = None
    if ruling.step is None:
        assignee = team.first_assignee(user.name, ruling.level)
        deciders = sorted(team.open_to(user.name, ruling.level, assignee))
        timeout, on_timeout = time_limit(action.kind, settings.approvals, match=match)
    return Explanation(
        outcome=_OUTCOMES[ruling.step],
        level=ruling.level,
        rule=ruling.rule,
        reason=ruling.reason,
        permission=permission,
        deciders=deciders,
        timeout_seconds=timeout,
        on_timeout=on_timeout,
    )


def _is_local(provider: str | None, node: Node) -> bool:
    local = {state.id: state.metadata.local for state in node.catalog.states()}
    if provider and provider not in local:
        message = f"`provider` must be one of: {', '.join(local)}"
        raise BridgeError(Code.INVALID_PARAMS, message, param="provider")
    return provider is None or local[provider]


def _action(params: ExplainParams) -> Action:
    if not (params.kind or params.command or params.paths):
        raise BridgeError(Code.INVALID_PARAMS, "give a `command`, `paths` or a `kind`")
    kind = params.kind or ("execute" if params.command else "edit")
    if kind == "question" or kind == "external":
        return Action(kind=kind, title="")
    if kind == "plan" or kind == "switch_mode":
        return Action(kind="plan", title="", tool_kind="switch_mode")
    return Action(kind="tool", title="", tool_kind=kind, command=params.command, paths=params.paths)
