"""The commands that the bridge runs for a session's agent."""

from contract.methods import Method
from contract.sessions import SessionRef
from contract.wire import Name, Record


class Terminal(Record):
    terminal_id: str
    command: str
    directory: str
    running: bool
    exit_code: int | None
    signal: str | None
    # The end of what it has written, with secrets masked.
    tail: str


class TerminalPage(Record):
    terminals: list[Terminal]


class TerminalRef(SessionRef, kw_only=True):
    terminal_id: Name


class Stopped(Record):
    # False if the session has no such terminal, or it had ended already.
    stopped: bool


SESSION_TERMINALS = Method(
    "session.terminals", SessionRef, TerminalPage, "The terminals that the agent has not released."
)
SESSION_STOP_TERMINAL = Method(
    "session.stopTerminal",
    TerminalRef,
    Stopped,
    "End a terminal's command and all that it started.",
)
