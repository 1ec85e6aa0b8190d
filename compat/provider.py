"""The interface between the orchestrator and whatever runs a turn."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from pathlib import Path
from typing import NoReturn, Protocol, runtime_checkable

from contract.approvals import Action
from contract.events import Event, TextEvent
from contract.providers import Health, ProviderMetadata
from contract.settings import McpServer
from contract.terminals import Terminal
from contract.turns import AgentMode, Failure, Usage


class ProviderError(Exception):
    """A session could not be started. The health's words are fit for a client to read."""

    def __init__(self, health: Health, *, only_here: bool = False) -> None:
        super().__init__(health.explanation)
        self.health = health
        # The cause lies with this session, such as in its directory. Others may well start.
        self.only_here = only_here


@dataclass(frozen=True, slots=True)
class SessionSpec:
    user: str
    directory: Path
    # The `Conversation.ref` of an earlier conversation whose context is to be reloaded.
    resume: str | None = None
    # The bridge made the directory for this session. Nobody chose it.
    scratch: bool = False
    # The workspace's: variables as they are to be set, and MCP servers by name.
    env: Mapping[str, str] = field(default_factory=dict)
    mcp: Mapping[str, McpServer] = field(default_factory=dict)
    # Further places that a confined agent may read, and may write. The innermost one counts.
    readable: tuple[Path, ...] = ()
    writable: tuple[Path, ...] = ()


@dataclass(frozen=True, slots=True)
class Attachment:
    """A file that came with the prompt. For a local agent the bridge has saved it at `path`.

    Never read `path`: by now an agent may have put something else there.
    """

    name: str
    mime_type: str
    path: Path
    content: bytes = field(repr=False)


@dataclass(frozen=True, slots=True)
class Message:
    turn_id: str
    text: str
    model: str | None = None
    mode: AgentMode = "default"
    thinking: str | None = None
    # For a provider that cannot ask before every change, but can be told to make none.
    read_only: bool = False
    attachments: tuple[Attachment, ...] = ()
    # The previous turn was cancelled, failed or cut off, and must not be carried out now.
    follows_unfinished: bool = False


@dataclass(frozen=True, slots=True)
class Outcome:
    """How the provider ended a turn. With a `failure`, `error` says why in plain words."""

    # One of ACP's: end_turn, cancelled, refusal, max_tokens, max_turn_requests.
    stop_reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    failure: Failure | None = None
    error: str | None = None
    # The whole answer, only where it is not the streamed text joined together.
    output: str | None = None
    # What a turn on another machine made: each file's relative path and content.
    files: tuple[tuple[str, bytes], ...] = field(default=(), repr=False)


class Verdict(Enum):
    ALLOW = auto()
    DENY = auto()
    # Nobody decided: the turn is being cancelled, or there is no turn.
    WITHDRAWN = auto()


@dataclass(frozen=True, slots=True)
class Answer:
    verdict: Verdict
    # For a question: the id of the choice, or the text if it offered none.
    choice: str | None = None


class Listener(Protocol):
    """Hears a conversation for as long as it lives, between turns too. Calls are in order."""

    def text(self, kind: type[TextEvent], text: str) -> None:
        """More of the answer or of the reasoning. Join what arrived together into one call."""

    def event(self, event: Event) -> None:
        """A tool, plan, commands, content, terminal or usage event."""

    def mode_changed(self, mode: AgentMode) -> None:
        """The agent entered or left plan mode by itself."""

    def log(self, text: str) -> None:
        """Diagnostics such as stderr, with the secrets that the provider knows of masked."""

    def ask(self, action: Action, patience: float | None = None) -> asyncio.Future[Answer]:
        """Hold an action until it is decided. Cancel the future to withdraw the request.

        `patience` is the number of seconds after which the agent would give up by itself.
        """

    def backlog(self) -> asyncio.Future[None] | None:
        """If the store has fallen behind, a future: read no more input until it is done."""


class Conversation(Protocol):
    """One session's live agent. It runs one `send` at a time."""

    @property
    def ref(self) -> str:
        """What a later `SessionSpec.resume` needs in order to reload this context."""

    @property
    def restored(self) -> bool:
        """Whether the context named by `resume` was reloaded. If not, this one is blank."""

    @property
    def usable(self) -> bool:
        """False once it has died or needs a restart. The owner then closes it."""

    @property
    def model(self) -> str | None:
        """The model in use, if known."""

    async def send(self, message: Message) -> Outcome:
        """Apply the message's model and mode, then run the turn to its end.

        The turn's updates reach the listener before this returns. Whatever goes wrong at the
        provider is an outcome with a `failure`, not an exception. If the call is cancelled, the
        owner closes the conversation.
        """

    def cancel(self) -> None:
        """Ask the running `send` to end soon, even if its prompt has not gone out yet."""

    async def discard(self) -> None:
        """Close one that never had a prompt, and take it out of the agent's own history."""

    async def close(self) -> None:
        """Stop the agent and all that it started, in bounded time. Safe to repeat."""


@runtime_checkable
class HasTerminals(Protocol):
    """A conversation for whose agent the bridge runs commands."""

    def terminals(self) -> list[Terminal]:
        """Those that the agent has not released, oldest first."""

    async def stop_terminal(self, terminal_id: str) -> bool:
        """End its command, and wait for that. False if no such command is running."""


class Provider(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def metadata(self) -> ProviderMetadata: ...

    def glance(self) -> Health | None:
        """What is plainly wrong, such as a missing program. Starts nothing and never waits."""

    async def probe(self) -> Health:
        """Find out whether a session could start now. Ends in bounded time, and never raises."""

    async def start(self, spec: SessionSpec, listener: Listener) -> Conversation:
        """Start a conversation in bounded time, or raise `ProviderError`.

        History that the agent replays does not reach the listener. A start that fails or is
        cancelled leaves nothing running.
        """


@runtime_checkable
class Linked(Protocol):
    """A provider that keeps a connection of its own, apart from any session."""

    async def maintain(self, report: Callable[[Health], None]) -> NoReturn:
        """Own the connection until cancelled, and report each change of health."""
