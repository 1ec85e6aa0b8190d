"""Params and results of the `session.*` methods other than a turn's own."""

from datetime import datetime
from typing import Generic, Literal, TypeVar

from msgspec import UNSET, UnsetType

from contract.turns import AgentMode, Permission, Usage
from contract.wire import Count, Name, PageSize, Params, PathText, PositiveCount, Record, Seconds

SessionStatus = Literal["idle", "running", "closed"]
WaitingOn = Literal["slot", "startup", "agent", "tool", "approval"]

# Clients read events as types. The server passes on the stored bytes without decoding them.
E = TypeVar("E")


class SessionRef(Params):
    session_id: Name
    thread_id: Name | None = None


class NewSession(Params):
    provider: Name | None = None
    model: Name | None = None
    working_directory: PathText | None = None


class WaitParams(SessionRef):
    turn_id: Name | None = None
    timeout_seconds: Seconds | None = None


class EventsParams(SessionRef):
    # Default: from the oldest event that is kept.
    after: Count | None = None
    limit: PositiveCount = 1000


class EventParams(SessionRef, kw_only=True):
    offset: PositiveCount


class SubscribeParams(SessionRef):
    # Default: only new events.
    after: Count | None = None


class ConfigureParams(SessionRef):
    # Null goes back to the agent's own choice.
    model: Name | UnsetType | None = UNSET
    permission: Permission | None = None
    agent_mode: AgentMode | None = None


class CancelParams(SessionRef):
    turn_id: Name | None = None
    clear_queue: bool = False
    # For admins: whose session it is.
    user: Name | None = None


class DeleteParams(SessionRef):
    # Without this, a worktree that has uncommitted work is not deleted.
    discard_changes: bool = False


class ListParams(Params):
    # For admins. Other people's sessions come without their title.
    all_users: bool = False
    status: SessionStatus | None = None
    # Words that the id or the title must hold, in any letter case.
    query: Name | None = None
    provider: Name | None = None
    working_directory: PathText | None = None
    thread_id: Name | None = None
    cursor: Name | None = None
    limit: PageSize = 50


class Session(Record):
    session_id: str
    thread_id: str
    user: str
    title: str
    status: SessionStatus
    # The turn that is running or next to run.
    turn_id: str | None
    # How many turns wait behind it.
    queued: int
    pending_approvals: list[str]
    waiting_on: WaitingOn | None
    offset: int
    provider: str | None
    model: str | None
    permission: Permission
    agent_mode: AgentMode
    working_directory: str
    branch: str | None
    usage: Usage
    created_at: datetime
    last_activity_at: datetime


class SessionPage(Record):
    sessions: list[Session]
    cursor: str | None


class EventPage(Record, Generic[E]):
    events: list[E]
    offset: int


class AgentLogs(Record):
    session_id: str
    stderr: str


class Diff(Record):
    base_commit: str
    patch: str


class Subscribed(Record):
    subscribed: bool
    # The log's last offset when the subscription began.
    offset: int | None = None


class Cancelled(Record):
    accepted: bool
    cancelled: bool


class Closed(Record):
    accepted: bool
    closed: bool


class Deleted(Record):
    accepted: bool
    deleted: bool
