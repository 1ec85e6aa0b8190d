"""A turn: what is asked, what comes back, and the states in between."""

from datetime import datetime
from enum import StrEnum
from typing import Annotated, Literal

import msgspec

from contract.files import Artifact, InlineAttachment
from contract.permissions import PERMISSIONS_TIGHTEST_FIRST as PERMISSIONS_TIGHTEST_FIRST
from contract.permissions import Permission as Permission
from contract.routing import RoutingParams, Target
from contract.wire import (
    Count,
    Json,
    Name,
    Params,
    PathText,
    PositiveCount,
    PositiveSeconds,
    Sparse,
)

# Agents have further modes, but those stop them from asking.
AgentMode = Literal["default", "plan"]
Source = Literal["client", "schedule"]


class TurnStatus(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    INTERRUPTED = "interrupted"
    UNAVAILABLE = "unavailable"

    @property
    def is_final(self) -> bool:
        return self not in TURN_TRANSITIONS


TURN_TRANSITIONS = {
    TurnStatus.QUEUED: {TurnStatus.RUNNING, TurnStatus.CANCELLED},
    TurnStatus.RUNNING: {
        TurnStatus.COMPLETED,
        TurnStatus.FAILED,
        TurnStatus.CANCELLED,
        TurnStatus.INTERRUPTED,
        TurnStatus.UNAVAILABLE,
    },
}


class Failure(StrEnum):
    """The `code` of a turn that did not complete."""

    PROVIDER_UNAVAILABLE = "PROVIDER_UNAVAILABLE"
    AUTH_REQUIRED = "AUTH_REQUIRED"
    MODEL_UNAVAILABLE = "MODEL_UNAVAILABLE"
    MODE_UNAVAILABLE = "MODE_UNAVAILABLE"
    MODEL_ERROR = "MODEL_ERROR"
    MODEL_REFUSED = "MODEL_REFUSED"
    MODEL_LIMIT = "MODEL_LIMIT"
    AGENT_ERROR = "AGENT_ERROR"
    AGENT_EXITED = "AGENT_EXITED"
    CONTEXT_LOST = "CONTEXT_LOST"
    NO_OUTPUT = "NO_OUTPUT"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    WORKSPACE_NOT_FOUND = "WORKSPACE_NOT_FOUND"
    ATTACHMENT_FAILED = "ATTACHMENT_FAILED"
    BUDGET_EXCEEDED = "BUDGET_EXCEEDED"
    WORKTREE_FAILED = "WORKTREE_FAILED"
    VERIFY_FAILED = "VERIFY_FAILED"
    TIMEOUT = "TIMEOUT"
    APPROVAL_EXPIRED = "APPROVAL_EXPIRED"
    CANCELLED = "CANCELLED"
    INTERRUPTED = "INTERRUPTED"
    INTERNAL = "INTERNAL"


class Usage(Sparse):
    """Tokens, as far as the agent reports them."""

    input_tokens: int = 0
    output_tokens: int = 0
    total_tokens: int = 0
    thought_tokens: int = 0
    cached_read_tokens: int = 0
    cached_write_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        pairs = zip(msgspec.structs.astuple(self), msgspec.structs.astuple(other), strict=True)
        return Usage(*map(sum, pairs))


class TurnParams(Params, kw_only=True):
    task_prompt: Annotated[str, msgspec.Meta(min_length=1)]
    session_id: Name | None = None
    thread_id: Name | None = None
    provider: Name | None = None
    model: Name | None = None
    routing: RoutingParams | None = None
    working_directory: PathText | None = None
    isolation: Literal["worktree"] | None = None
    base_ref: Name | None = None
    verify: (
        Annotated[str, msgspec.Meta(min_length=1, max_length=65536, pattern=r"^[^\x00]*$")] | None
    ) = None
    permission: Permission | None = None
    agent_mode: AgentMode | None = None
    thinking: Name | None = None
    inline_attachments: list[InlineAttachment] = []
    selected_skills: list[Name] = []
    wait: bool = True
    if_busy: Literal["queue", "reject", "interrupt"] = "queue"
    idempotency_key: Name | None = None
    timeout_seconds: PositiveSeconds | None = None
    max_tokens: PositiveCount | None = None
    max_tool_calls: Count | None = None
    metadata: Json | None = None

    @property
    def named_provider(self) -> str | None:
        names = (self.routing.explicit_provider_id if self.routing else None, self.provider)
        return next((name for name in names if name and name != "auto"), None)

    @property
    def named_model(self) -> str | None:
        return (self.routing and self.routing.explicit_model) or self.model


class MessageParams(TurnParams, kw_only=True):
    session_id: Name


class Turn(Sparse, kw_only=True):
    # True for a turn that completed, and for one that has not failed so far.
    success: bool
    status: TurnStatus
    session_id: str
    thread_id: str
    turn_id: str
    output: str
    # The turn's last event or, while it is open, the point in the log that `output` reaches.
    offset: int
    resolved_execution_target: Target
    resolved_provider_id: str
    resolved_gateway_provider_id: str
    resolved_model: str
    resolved_skills: list[str]
    working_directory: str
    usage: Usage
    artifacts: list[Artifact]
    approvals_denied: int
    approvals_expired: int
    created_at: datetime
    ended_at: datetime | None = None
    # Of the session's worktree, if it has one.
    branch: str | None = None
    stop_reason: str | None = None
    code: Failure | None = None
    error: str | None = None
    # It is still running, but has been told to stop for this reason.
    stopping: Failure | None = None
    # What the agent was not allowed to do, in a line each.
    refused: list[str] = []
    output_truncated: bool = False
    artifacts_truncated: bool = False
    metadata: Json | None = None
