"""Hears one session's agent, and files what it says under the right turn."""

import asyncio
from collections.abc import Callable

from compat.provider import Answer, Verdict
from contract.approvals import Action
from contract.events import (
    ContentEvent,
    DeltaEvent,
    Event,
    PlanEvent,
    TextEvent,
    ToolEvent,
    UsageEvent,
)
from contract.turns import AgentMode
from orchestrator.clock import Clock
from orchestrator.sessions.endings import Activity
from orchestrator.sessions.journal import Journal
from orchestrator.store.rows import Origin, SessionRow, Stop
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx

LOG_TAIL_CHARS = 16 * 1024

Ask = Callable[[Action, float | None], asyncio.Future[Answer]]


class Recorder:
    """A `compat.provider.Listener`."""

    def __init__(self, store: Store, journal: Journal, clock: Clock, session: SessionRow) -> None:
        self._store = store
        self._journal = journal
        self._clock = clock
        self._origin = Origin.of(session)
        self._ask: Ask | None = None
        self._stop: Callable[[Stop], None] | None = None
        self._unheard: set[type[TextEvent]] = set()
        self._activity = Activity()
        self.open_tools: set[str] = set()
        self.log_tail = ""
        # When its last turn ended, on the wall clock.
        self.ended_at = 0.0
        self.last_active = clock.monotonic()

    @property
    def in_turn(self) -> bool:
        return self._ask is not None

    def begin(
        self, origin: Origin, ask: Ask, activity: Activity, stop: Callable[[Stop], None]
    ) -> None:
        """`stop` is called if the turn overruns its budget."""
        self._stop = stop
        self._origin = origin
        self._ask = ask
        self._unheard = set(TextEvent.__args__)
        self._activity = activity

    def end(self) -> None:
        """Whatever comes next is outside any turn."""
        self._journal.flush()
        self._origin = self._origin._replace(turn_key=None, turn_id=None)
        if self.in_turn:
            self.ended_at = self._clock.now()
        self._ask = self._stop = None
        self.open_tools.clear()
        self.last_active = self._clock.monotonic()

    def text(self, kind: type[TextEvent], text: str) -> None:
        if not text:
            return
        self._journal.text(self._origin, kind, text)
        if self._ask is None:
            self.last_active = self._clock.monotonic()
            return
        if kind is DeltaEvent and not self._activity.spoke:
            self._activity.spoke = not text.isspace()
        self._activity.budget.note_text(len(text))
        self._check_budget()
        if kind in self._unheard:
            # People notice the wait for the first words, and no later one.
            self._unheard.discard(kind)
            self._activity.first_text_at = self._activity.first_text_at or self._clock.now()
            self._journal.flush()

    def event(self, event: Event) -> None:
        self._journal.event(self._origin, event)
        self.last_active = self._clock.monotonic()
        if self._ask is None:
            return
        if isinstance(event, ToolEvent | PlanEvent | ContentEvent):
            self._activity.acted = True
        if isinstance(event, ToolEvent):
            if event.kind not in ("read", "search"):
                self._activity.paths.update(event.paths)
            if event.status in ("completed", "failed"):
                self.open_tools.discard(event.tool_call_id)
            else:
                self.open_tools.add(event.tool_call_id)
            self._activity.budget.note_tool(event.tool_call_id)
        elif isinstance(event, UsageEvent) and event.context_used:
            self._activity.budget.note_context(event.context_used)
        self._check_budget()

    def mode_changed(self, mode: AgentMode) -> None:
        def job(tx: Tx) -> None:
            if session := tx.sessions.get(self._origin.session_key):
                tx.sessions.update(session, agent_mode=mode)

        self._store.record(job)

    def log(self, text: str) -> None:
        self.log_tail = (self.log_tail + text[-LOG_TAIL_CHARS:])[-LOG_TAIL_CHARS:]

    def ask(self, action: Action, patience: float | None = None) -> asyncio.Future[Answer]:
        if self._ask is None:
            self.log(f"[bridge] refused a request made outside any turn: {action.title}\n")
            refusal: asyncio.Future[Answer] = asyncio.get_running_loop().create_future()
            refusal.set_result(Answer(Verdict.WITHDRAWN))
            return refusal
        self._activity.acted = True
        self._activity.budget.note_request()
        self._check_budget()
        self._journal.flush()
        return self._ask(action, patience)

    def backlog(self) -> asyncio.Future[None] | None:
        return self._journal.backlog()

    def _check_budget(self) -> None:
        if self._stop and (why := self._activity.budget.overrun()):
            stop, self._stop = self._stop, None
            self._journal.flush()
            stop(why)
