"""What the store holds, as plain records. Times are Unix seconds."""

from typing import NamedTuple

from msgspec import Struct, field

from contract.accounts import Role, default_max_permission
from contract.policy import ApprovalTimeouts
from contract.providers import ProviderState
from contract.routing import Target
from contract.status import LiveAgent
from contract.turns import AgentMode, Failure, Permission, Source, TurnStatus, Usage
from contract.wire import Json


class UserRow(Struct):
    name: str
    role: Role
    created_at: float
    disabled: bool = False
    # None means the default for the role.
    max_permission: Permission | None = None
    daily_tokens: int | None = None
    # Rises with every change to the user or to their tokens.
    revision: int = 0

    @property
    def ceiling(self) -> Permission:
        return self.max_permission or default_max_permission(self.role)


class TokenRow(Struct):
    token_id: str
    user: str
    digest: str
    created_at: float
    label: str = ""
    expires_at: float | None = None


class LinkRow(Struct):
    digest: str
    user: str
    token_id: str | None
    expires_at: float


class Advert(Struct):
    """What a node tells the others of itself."""

    providers: list[ProviderState]
    agents: list[LiveAgent]


# In place of a node's key: the session has work, and no node has taken it yet.
UNCLAIMED = 0


class Checkout(Struct):
    """A worktree of a session's own."""

    # The directory that was asked for, and the root of the repository that holds it.
    source: str
    repository: str
    path: str
    base_ref: str = "HEAD"


class SessionRow(Struct, kw_only=True):
    key: int = 0
    user: str
    session_id: str
    thread_id: str
    title: str
    directory: str
    # The bridge made the directory, and removes it with the session.
    scratch: bool
    created_at: float
    last_turn_at: float
    last_activity_at: float
    provider: str | None = None
    model: str | None = None
    permission: Permission | None = None
    agent_mode: AgentMode = "default"
    # The provider's own name for the conversation. Once set, the provider cannot change.
    agent_ref: str | None = None
    # The agent has lost the conversation, and has not yet answered a prompt that retells it.
    context_owed: bool = False
    # The last prompt that the agent got was not seen through.
    unfinished: bool = False
    closed: bool = False
    usage: Usage = field(default_factory=Usage)
    # The log holds the offsets after `trimmed_offset`, up to `last_offset`.
    trimmed_offset: int = 0
    last_offset: int = 0
    checkout: Checkout | None = None
    # The checkout's, in a column that can be searched.
    source: str | None = None
    # What `session.diff` compares with: the worktree's base, or HEAD when the session began.
    base_commit: str | None = None
    # The lease that it runs under, `UNCLAIMED`, or None while it has neither work nor an agent.
    node_key: int | None = None
    # While it is unclaimed: the nodes that lack its provider or its directory.
    declined: list[int] = []
    # The name of the node that last ran a turn of it, and so has its files.
    host: str | None = None

    @property
    def home(self) -> str:
        """The directory that the user named, which decides the workspace."""
        return self.source or self.directory


class Execution(Struct, frozen=True, omit_defaults=True):
    """What the bridge adds to a request. No client can set any of it."""

    source: Source = "client"
    # Where a new session works if the request names no directory.
    workspace: str | None = None
    # The permission in a scratch directory, if the request names none.
    scratch_permission: Permission | None = None
    # The client cannot show an approval, and gives up on one after this long.
    approval_patience: float | None = None
    # In place of the server's time limits for approvals.
    approval_timeouts: ApprovalTimeouts | None = None
    # The client cannot begin a new session for another provider, so this one may move.
    may_switch: bool = False
    # The client's one Stop means all of its turns in the session.
    stops_together: bool = False
    # What the client wants the agent to know, to go before the prompt with the directory.
    briefing: str | None = None


class AttachmentRow(Struct):
    name: str
    mime_type: str
    content: bytes


class ArtifactRow(Struct):
    path: str
    size: int
    # The file's modification and change times, in nanoseconds.
    modified: int
    changed: int
    content: bytes | None


class Artifacts(Struct):
    files: list[ArtifactRow]
    truncated: bool = False


class Stop(Struct):
    """Why a running turn has been told to end."""

    code: Failure
    error: str


class Ending(Struct, omit_defaults=True):
    status: TurnStatus
    code: Failure | None = None
    error: str | None = None
    stop_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    # Set only where the answer is not the text in the log.
    output: str | None = None
    has_artifacts: bool = False


class TurnRow(Struct, kw_only=True):
    key: int = 0
    turn_id: str
    session_key: int
    user: str
    thread_id: str
    source: Source
    status: TurnStatus = TurnStatus.QUEUED
    # Queued turns run by rank, then in order of arrival.
    rank: int = 0
    first_offset: int
    created_at: float
    timeout: float
    # Revoking the token that asked for a turn stops it.
    token_id: str | None = None
    idempotency_key: str | None = None
    fingerprint: str | None = None
    metadata: Json | None = None
    target: Target = "single-agent"
    # These four hold what was asked for until the turn starts, and what is in force from then.
    provider: str | None = None
    model: str | None = None
    permission: Permission | None = None
    agent_mode: AgentMode | None = None
    skills: list[str] = []
    has_attachments: bool = False
    # The prompt may have gone out, so it must never go out again.
    dispatched: bool = False
    approvals_denied: int = 0
    approvals_expired: int = 0
    stop: Stop | None = None
    ending: Ending | None = None
    last_offset: int | None = None
    ended_at: float | None = None


class Origin(NamedTuple):
    """Whose log an event goes to, and the turn that it belongs to, if any."""

    session_key: int
    session_id: str
    thread_id: str
    turn_key: int | None = None
    turn_id: str | None = None
    source: Source = "client"

    @classmethod
    def of(cls, session: SessionRow, turn: TurnRow | None = None) -> "Origin":
        if turn is None:
            return cls(session.key, session.session_id, session.thread_id)
        return cls(
            session.key, session.session_id, turn.thread_id, turn.key, turn.turn_id, turn.source
        )


# The kind of the status event that ends a turn. Other events have their type as their kind.
FINAL = "final"


class Stored(NamedTuple):
    """An event of a log, encoded."""

    offset: int
    turn_key: int | None
    kind: str
    body: bytes
