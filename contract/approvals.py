"""Approvals: what an agent wants to do, who decides, and the states in between."""

from datetime import datetime
from enum import StrEnum
from typing import Literal

from contract.wire import Comment, Json, Name, PageSize, Params, Record, Seconds, Sparse

ApprovalKind = Literal["tool", "plan", "question", "external"]
Level = Literal["P1", "P2", "P3"]
ToolKind = Literal[
    "read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"
]


class ApprovalStatus(StrEnum):
    PENDING = "pending"
    ALLOWED = "allowed"
    DENIED = "denied"
    EXPIRED = "expired"
    CANCELLED = "cancelled"


class Step(StrEnum):
    """Something that happens to an approval, as its history names it."""

    STAGED = "STAGED"
    ALLOWED = "ALLOWED"
    DENIED = "DENIED"
    EXPIRED = "EXPIRED"
    CANCELLED = "CANCELLED"


# A pair that is missing here cannot happen.
APPROVAL_TRANSITIONS = {
    (ApprovalStatus.PENDING, Step.ALLOWED): ApprovalStatus.ALLOWED,
    (ApprovalStatus.PENDING, Step.DENIED): ApprovalStatus.DENIED,
    (ApprovalStatus.PENDING, Step.EXPIRED): ApprovalStatus.EXPIRED,
    (ApprovalStatus.PENDING, Step.CANCELLED): ApprovalStatus.CANCELLED,
}


class Choice(Record):
    """One possible answer to a question."""

    id: str
    label: str


class Action(Sparse, kw_only=True):
    """What an agent asks to do, as far as the bridge can read it."""

    kind: ApprovalKind
    title: str
    tool_kind: ToolKind | None = None
    tool_call_id: str | None = None
    command: str | None = None
    paths: list[str] = []
    diff: str | None = None
    # The tool's raw input, or a plan's text: whatever else a person needs in order to judge.
    detail: Json | str | None = None
    choices: list[Choice] = []


class HistoryEntry(Sparse, kw_only=True):
    event: Step
    by: str
    at: datetime
    comment: str | None = None


class ApprovalContext(Sparse, kw_only=True):
    prompt: str = ""
    last_message: str = ""
    working_directory: str = ""
    provider: str = ""


class Approval(Action, kw_only=True):
    approval_id: str
    level: Level
    status: ApprovalStatus
    # Why it has this level, or why nobody was asked.
    reason: str
    requester: str
    assignee: str | None
    session_id: str | None
    turn_id: str | None
    context: ApprovalContext
    created_at: datetime
    expires_at: datetime
    history: list[HistoryEntry]
    answer: str | None = None


class ApprovalRef(Params):
    approval_id: Name


class ApprovalWaitParams(ApprovalRef):
    timeout_seconds: Seconds | None = None


class DecideParams(ApprovalRef):
    decision: Literal["allow", "deny"]
    comment: Comment | None = None
    answer: Comment | None = None


class ApprovalListParams(Params):
    status: Literal["pending", "allowed", "denied", "expired", "cancelled", "all"] = "pending"
    session_id: Name | None = None
    cursor: Name | None = None
    limit: PageSize = 100


class ApprovalPage(Record):
    approvals: list[Approval]
    cursor: str | None
