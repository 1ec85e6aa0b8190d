"""Gates: approvals that a script stages for a step of its own. They belong to no turn."""

import msgspec

from contract.approvals import Action, ApprovalContext, StageParams
from contract.errors import BridgeError, Code
from contract.settings import Settings
from orchestrator.approvals import lifecycle
from orchestrator.approvals.policy import judge_gate, time_limit
from orchestrator.approvals.rules import Request, find_rule
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.transaction import Tx

MAX_DETAIL_BYTES = 1024 * 1024


def stage(
    tx: Tx, approval_id: str, name: str, params: StageParams, settings: Settings
) -> ApprovalRow:
    user = tx.accounts.user(name, lock=True)
    if user is None or user.disabled:
        raise BridgeError(Code.FORBIDDEN, f"{name} is disabled")
    if len(msgspec.json.encode(params.detail)) > MAX_DETAIL_BYTES:
        message = f"`detail` may have at most {MAX_DETAIL_BYTES} bytes"
        raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="detail")
    if tx.approvals.pending_gates(name) >= (most := settings.approvals.max_gates):
        message = f"a user may have at most {most} staged approvals pending"
        raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="max_gates")
    request = Request(Action(kind="external", title=params.title, detail=params.detail), name)
    match = find_rule(request, settings)
    ruling = judge_gate(request, match, params.level)
    timeout, _ = time_limit("external", settings.approvals, match=match)
    if params.timeout_seconds is not None:
        timeout = min(timeout, params.timeout_seconds)
    row = ApprovalRow(
        approval_id=approval_id,
        level=ruling.level,
        reason=ruling.reason,
        rule=ruling.rule,
        requester=name,
        created_at=tx.now,
        expires_at=tx.now + timeout,
        on_timeout="deny",
        action=request.action,
        context=ApprovalContext(),
    )
    lifecycle.stage(tx, row, ruling.step)
    return row
