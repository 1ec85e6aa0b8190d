"""The events of a session's log, which are also the params of `session.update`."""

from datetime import datetime
from typing import Any, Literal

from contract.approvals import Approval, ToolKind
from contract.turns import Failure, Source, Usage
from contract.wire import Json, Record, Sparse

ToolStatus = Literal["pending", "in_progress", "completed", "failed"]


class BaseEvent(Sparse, kw_only=True, tag_field="type"):
    """Whoever makes an event leaves these fields alone: the log fills them in."""

    session_id: str = ""
    thread_id: str = ""
    # Null for what an agent sends between turns.
    turn_id: str | None = ""
    offset: int = 0
    at: datetime | None = None
    source: Source | None = None
    # Long strings were cut to fit a frame. `session.event` returns the event whole.
    truncated: bool = False


class PromptEvent(BaseEvent, tag="prompt"):
    prompt: str


class DeltaEvent(BaseEvent, tag="delta"):
    delta: str


class ThoughtEvent(BaseEvent, tag="thought"):
    delta: str


class ToolEvent(BaseEvent, tag="tool"):
    """A tool call or a change to one. Each carries the current title, kind and status."""

    tool_call_id: str
    title: str
    kind: ToolKind
    status: ToolStatus
    command: str | None = None
    paths: list[str] = []
    diff: str | None = None
    input: Any = None
    output: str | None = None


class PlanEntry(Record):
    content: str
    status: str = "pending"
    priority: str = "medium"


class PlanEvent(BaseEvent, tag="plan"):
    entries: list[PlanEntry]


class SlashCommand(Record):
    name: str
    description: str = ""


class CommandsEvent(BaseEvent, tag="commands"):
    commands: list[SlashCommand]


class ContentEvent(BaseEvent, tag="content"):
    """A part of the answer that is not text, as an ACP content block."""

    content: Json


class TerminalEvent(BaseEvent, tag="terminal"):
    """A command that the bridge runs for the agent has started, written something or ended."""

    terminal_id: str
    event: Literal["started", "output", "exited"]
    command: str | None = None
    output: str | None = None
    exit_code: int | None = None
    signal: str | None = None
    # What it wrote past `limits.terminal_bytes`. The end of that is in this event's `output`.
    omitted_bytes: int = 0


class ApprovalEvent(BaseEvent, tag="approval"):
    approval: Approval


class UsageEvent(BaseEvent, tag="usage"):
    """The turn's tokens, or how full the model's context is."""

    usage: Usage | None = None
    context_used: int | None = None
    context_size: int | None = None
    cost: Json | None = None


class StatusEvent(BaseEvent, tag="status"):
    # `queued`, `started`, `context_rebuilt`, or the turn's final status.
    event: str
    code: Failure | None = None
    error: str | None = None


Event = (
    PromptEvent
    | DeltaEvent
    | ThoughtEvent
    | ToolEvent
    | PlanEvent
    | CommandsEvent
    | ContentEvent
    | TerminalEvent
    | ApprovalEvent
    | UsageEvent
    | StatusEvent
)
TextEvent = DeltaEvent | ThoughtEvent
