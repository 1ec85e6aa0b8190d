"""Approvals: what an agent wants to do, who decides, and the states in between."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

from msgspec import Meta, field

from contract.errors import Code
from contract.permissions import Permission
from contract.policy import OnTimeout
from contract.wire import Comment, Json, Name, PageSize, Params, PathText, Record, Seconds, Sparse

BATCH_SIZE = 100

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
    # The first of the two allows that P3 needs.
    VOTED = "VOTED"
    # Whoever gave it was disabled, or lost the role for it.
    VOTE_LAPSED = "VOTE_LAPSED"
    TRANSFERRED = "TRANSFERRED"
    ALLOWED = "ALLOWED"
    DENIED = "DENIED"
    EXPIRED = "EXPIRED"
    CANCELLED = "CANCELLED"
    CONSUMED = "CONSUMED"


# A pair that is missing here cannot happen.
APPROVAL_TRANSITIONS = {
    (ApprovalStatus.PENDING, Step.STAGED): ApprovalStatus.PENDING,
    (ApprovalStatus.PENDING, Step.VOTED): ApprovalStatus.PENDING,
    (ApprovalStatus.PENDING, Step.VOTE_LAPSED): ApprovalStatus.PENDING,
    (ApprovalStatus.PENDING, Step.TRANSFERRED): ApprovalStatus.PENDING,
    (ApprovalStatus.PENDING, Step.ALLOWED): ApprovalStatus.ALLOWED,
    (ApprovalStatus.PENDING, Step.DENIED): ApprovalStatus.DENIED,
    (ApprovalStatus.PENDING, Step.EXPIRED): ApprovalStatus.EXPIRED,
    (ApprovalStatus.PENDING, Step.CANCELLED): ApprovalStatus.CANCELLED,
    (ApprovalStatus.ALLOWED, Step.CONSUMED): ApprovalStatus.ALLOWED,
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
    # False if the agent offers no way to allow it just this once. Even an allow then refuses it.
    grantable: bool = True


class HistoryEntry(Sparse, kw_only=True):
    event: Step
    by: str
    at: datetime
    # The assignee, if `by` acted as their delegate.
    on_behalf_of: str | None = None
    # For a transfer. None stands for all approvers.
    from_user: str | None = field(default=None, name="from")
    to_user: str | None = field(default=None, name="to")
    comment: str | None = None


class ApprovalContext(Sparse, kw_only=True):
    prompt: str = ""
    last_message: str = ""
    working_directory: str = ""
    branch: str = ""
    provider: str = ""


class Approval(Action, kw_only=True):
    approval_id: str
    level: Level
    status: ApprovalStatus
    # Why it has this level, or why nobody was asked.
    reason: str
    # The rule that set the level, if one did.
    rule: str | None
    requester: str
    # None for P3, and for a P2 that any approver may decide.
    assignee: str | None
    # Whose decision it waits for at this moment.
    deciders: list[str]
    # For P3: whose allows count.
    votes: list[str] = []
    # Why it cannot be allowed as things stand.
    warning: str | None = None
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


ApprovalIds = Annotated[list[Name], Meta(min_length=1, max_length=BATCH_SIZE)]


class DecideParams(Params):
    approval_id: Name | None = None
    # Required, like one of `approvalId` and `approvalIds`.
    decision: Literal["allow", "deny"] | None = None
    approval_ids: ApprovalIds | None = None
    comment: Comment | None = None
    answer: Comment | None = None


class TransferParams(Params):
    to_user: Name
    approval_id: Name | None = None
    approval_ids: ApprovalIds | None = None
    comment: Comment | None = None


class Refusal(Record):
    code: Code
    message: str


class Outcome(Sparse, kw_only=True):
    approval_id: str
    ok: bool
    approval: Approval | None = None
    error: Refusal | None = None


class Outcomes(Record):
    """What became of each approval of a batch, in the order asked."""

    results: list[Outcome]


class ApprovalCancelParams(ApprovalRef):
    comment: Comment | None = None


class StageParams(Params):
    title: Annotated[str, Meta(min_length=1, max_length=8192)]
    level: Literal["P2", "P3"] = "P2"
    detail: Json | str | None = None
    # It can only shorten the wait that the configuration gives.
    timeout_seconds: Seconds | None = None


StatusFilter = Literal["pending", "allowed", "denied", "expired", "cancelled", "all"]


class ApprovalListParams(Params):
    status: StatusFilter = "pending"
    session_id: Name | None = None
    cursor: Name | None = None
    limit: PageSize = 100


class ApprovalPage(Record):
    approvals: list[Approval]
    cursor: str | None


class ExportParams(ApprovalListParams):
    status: StatusFilter = "all"
    # For admins: other people's too, with who did what and when, but not what was asked.
    all_users: bool = False


class HistoryRecord(Record):
    """One history entry, with enough of its approval to stand alone."""

    at: datetime
    approval_id: str
    event: Step
    by: str
    on_behalf_of: str | None
    from_user: str | None = field(name="from")
    to_user: str | None = field(name="to")
    comment: str | None
    kind: ApprovalKind
    level: Level
    # As it is now.
    status: ApprovalStatus
    rule: str | None
    requester: str
    session_id: str | None
    turn_id: str | None
    title: str
    command: str | None
    paths: list[str]
    answer: str | None


class HistoryPage(Record):
    records: list[HistoryRecord]
    cursor: str | None


class DelegateParams(Params):
    to_user: Name
    # Default: until it is revoked.
    until: Annotated[datetime, Meta(tz=True)] | None = None


class RevokeParams(Params):
    # Default: all of the caller's delegates.
    to_user: Name | None = None


class Delegation(Record):
    from_user: str
    to_user: str
    since: datetime
    until: datetime | None


class Delegations(Record):
    delegations: list[Delegation]


class DelegationRevoked(Record):
    revoked: bool


class ExplainParams(Params):
    command: str | None = None
    paths: Annotated[list[PathText], Meta(max_length=BATCH_SIZE)] = []
    # Default: `execute` for a command, and `edit` for paths.
    kind: ToolKind | Literal["plan", "question", "external"] | None = None
    provider: Name | None = None
    working_directory: PathText | None = None
    permission: Permission | None = None
    # Default: the caller. Anyone else is for admins.
    user: Name | None = None


class Explanation(Record):
    """What a request would get, were it made now."""

    outcome: Literal["allow", "deny", "ask"]
    level: Level
    rule: str | None
    reason: str
    # The one that was assumed.
    permission: Permission
    # These three are for `ask`.
    deciders: list[str]
    timeout_seconds: float | None
    on_timeout: OnTimeout | None
