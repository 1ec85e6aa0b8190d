"""An approval as ACP's permission request, and the client's answer as a vote. Pure rules."""

import msgspec

from bridge.acp.updates import code_content, diff_content, locations, text_content
from contract.approvals import Approval, ApprovalStatus, DecideParams
from contract.wire import Json

_DENY = "deny"
_ALLOW = "allow"


def request_params(approval: Approval) -> Json:
    """The options are once-only, because an answer settles this approval and no other."""
    content = [code_content(approval.command, "sh")] if approval.command else []
    if approval.diff:
        content += diff_content(approval.diff)
    if isinstance(approval.detail, str):
        content.append(text_content(approval.detail))
    elif approval.detail and not content:
        content.append(
            code_content(msgspec.json.format(msgspec.json.encode(approval.detail)).decode(), "json")
        )
    if approval.level == "P3":
        content.append(text_content("Two people must allow this. Your answer is one vote."))
    call: Json = {
        "toolCallId": approval.tool_call_id or approval.approval_id,
        "title": approval.title,
        "kind": approval.tool_kind or "other",
        "status": "pending",
        "locations": locations(approval.paths),
        "content": content,
    }
    if isinstance(approval.detail, dict):
        call["rawInput"] = approval.detail
    options = [
        {"optionId": option, "name": name, "kind": "allow_once"}
        for option, (name, _) in _ways_to_allow(approval).items()
    ]
    return {
        "sessionId": approval.session_id,
        "toolCall": call,
        "options": [*options, {"optionId": _DENY, "name": "Deny", "kind": "reject_once"}],
        "_meta": {"approvalId": approval.approval_id, "level": approval.level},
    }


def needs_typing(approval: Approval) -> bool:
    return approval.kind == "question" and not approval.choices


def vote_of(approval: Approval, result: object) -> DecideParams | None:
    """Only an option that was offered is a vote. `cancelled` is what a closed dialog gives."""
    match result:
        case {"outcome": {"outcome": "selected", "optionId": str(option)}}:
            if option == _DENY:
                return DecideParams(approval.approval_id, "deny")
            if way := _ways_to_allow(approval).get(option):
                return DecideParams(approval.approval_id, "allow", answer=way[1])
    return None


def notice(approval: Approval, *, first: bool) -> Json:
    """Shows, as a tool call, an approval that has to be decided somewhere else."""
    update = {
        "sessionUpdate": "tool_call" if first else "tool_call_update",
        "toolCallId": approval.approval_id,
        "kind": "other",
    }
    if approval.status is not ApprovalStatus.PENDING:
        status = "completed" if approval.status is ApprovalStatus.ALLOWED else "failed"
        title = f"{approval.status.capitalize()}: {approval.title}"
        return update | {"title": title, "status": status, "content": []}
    title = f"Waiting for {', '.join(approval.deciders) or 'an approver'}: {approval.title}"
    how = (
        approval.warning
        or f"It is {approval.approval_id} in the console and in `acp-bridge approval`."
    )
    return update | {"title": title, "status": "pending", "content": [text_content(how)]}


def _ways_to_allow(approval: Approval) -> dict[str, tuple[str, str | None]]:
    """A label and an answer, by option id. An agent's own ids could collide with `deny`."""
    choices = enumerate(approval.choices, 1)
    ways: dict[str, tuple[str, str | None]] = {f"{_ALLOW}-{n}": (c.label, c.id) for n, c in choices}
    return ways or {_ALLOW: ("Allow", None)}
