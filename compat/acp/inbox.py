"""Everything that an agent sends of its own accord, on its way to the listener."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from compat.acp import questions, tools, updates
from compat.acp.framing import Run, mend
from compat.acp.peer import METHOD_NOT_FOUND, Link, Peer, RequestId, RpcError, as_object
from compat.acp.quirks import Quirks, TurnTrace
from compat.acp.terminals import Terminals
from compat.provider import Answer, Listener, Verdict
from contract.events import CommandsEvent, DeltaEvent, TextEvent, UsageEvent
from contract.wire import Json

MAX_REMEMBERED_CALLS = 256
MAX_NOTICES = 32
LAST_TEXT_CHARS = 4000

_WITHDRAWN = Answer(Verdict.WITHDRAWN)


class Inbox:
    """The peer's handler. Every question that it takes in is answered exactly once."""

    def __init__(
        self,
        connect: Callable[[Peer], Link],
        directory: Path,
        listener: Listener,
        quirks: Quirks,
        mask: Callable[[str], str],
        settings_changed: Callable[[Json], None],
        terminals: Terminals | None,
    ) -> None:
        self._terminals = terminals
        self._directory = directory
        self._listener = listener
        self._quirks = quirks
        self._mask = mask
        self._settings_changed = settings_changed
        self._calls: dict[str, Json] = {}
        self._asking: dict[RequestId, tuple[questions.Question, asyncio.Future[Answer]]] = {}
        # Half a surrogate pair that ended the last chunk, and that chunk's kind.
        self._half = ""
        self._half_kind: type[TextEvent] = DeltaEvent
        # Until the first prompt, whatever looks like a turn is history being replayed.
        self.live = False
        self.turn = TurnTrace()
        # The agent's own kinds of notification from before the first prompt, by method.
        self.notices: dict[str, Json] = {}
        # Counts the updates that belong to turns, so that a pause in them can be noticed.
        self.heard = 0
        self.peer = Peer(self, connect)

    def text_received(self, run: Run) -> None:
        self.heard += 1
        if not self.live:
            return
        if run.kind is not self._half_kind:
            self._flush_half()
            self._half_kind = run.kind
        text, self._half = mend(self._half + run.text)
        text, implied = self._quirks.read_text(text)
        if text:
            self.turn.produced = True
            if run.kind is DeltaEvent:
                self.turn.last_text = (self.turn.last_text + text)[-LAST_TEXT_CHARS:]
            self._listener.text(run.kind, text)
        for update in implied:
            self._update_received(update)

    def notification_received(self, method: str, params: Json) -> None:
        match method, params:
            case "session/update", {"update": dict(update)}:
                self._update_received(update)
            case "$/cancel_request", {"requestId": int(request_id) | str(request_id)}:
                self._withdraw(request_id)
            case _ if not self.live and len(self.notices) < MAX_NOTICES:
                self.notices[method] = params

    def request_received(self, request_id: RequestId, method: str, params: Json) -> None:
        granted = False
        if method == "session/request_permission":
            question = self._permission_question(params)
        elif method == "elicitation/create":
            question = questions.elicitation_question(params)
        elif self._terminals and method == "terminal/create":
            question, granted = self._terminals.question(params)
        elif self._terminals and method.startswith("terminal/"):
            self._terminals.serve(method, params, partial(self.peer.reply, request_id))
            return
        else:
            raise RpcError(METHOD_NOT_FOUND, "Method not found")
        self._withdraw(request_id)
        if self.turn.cancelled or not self.live or self.peer.lost:
            self._respond(request_id, question, _WITHDRAWN)
            return
        self.turn.produced = True
        if granted:
            self._respond(request_id, question, Answer(Verdict.ALLOW))
            return
        answer = self._listener.ask(question.action, self._quirks.patience)
        self._asking[request_id] = question, answer
        answer.add_done_callback(partial(self._answered, request_id))

    def noise_received(self, line: str) -> None:
        self._listener.log(self._mask(line) + "\n")

    def backlog(self) -> asyncio.Future[None] | None:
        return self._listener.backlog()

    def connection_lost(self) -> None:
        self.withdraw_questions()
        if self._terminals:
            self._terminals.stop_all()

    def withdraw_questions(self) -> None:
        for request_id in list(self._asking):
            self._withdraw(request_id)

    def end_turn(self, *, finished: bool) -> None:
        """Close whatever the agent left open. Unless it `finished`, open calls have failed."""
        self._flush_half()
        self.withdraw_questions()
        if self._terminals:
            self._terminals.end_turn(cancelled=self.turn.cancelled)
        for call_id, call in list(self._calls.items()):
            if tools.is_open(call):
                refused = call_id in self.turn.refused
                status = "completed" if finished and not refused else "failed"
                self._call_changed({"toolCallId": call_id, "status": status})

    def _flush_half(self) -> None:
        if self._half:
            self._half = ""
            self._listener.text(self._half_kind, "\ufffd")

    def _update_received(self, update: Json) -> None:
        if (failure := self._quirks.failure_in(update)) is not None:
            self.turn.failure = failure
        kind = update.get("sessionUpdate")
        if kind in ("current_mode_update", "config_option_update"):
            self._settings_changed(update)
        elif kind in ("tool_call", "tool_call_update"):
            self.heard += 1
            if self.live:
                self.turn.produced = True
                self.turn.last_text = ""
                self._call_changed(self._quirks.standard_call(update))
        elif isinstance(event := updates.to_event(update), CommandsEvent):
            self._listener.event(event)
        elif event is not None and self.live:
            self.turn.produced |= not isinstance(event, UsageEvent)
            self._listener.event(event)

    def _call_changed(self, change: Json) -> None:
        call_id = str(change.get("toolCallId", ""))
        known = self._calls.pop(call_id, {})
        if change.get("sessionUpdate") == "tool_call" and not tools.is_open(known):
            known = {}
        call = tools.merge(known, change)
        event = tools.to_event(call, change, self._directory)
        if not tools.is_open(call):
            # Its input and output may be large, and are not needed again.
            call = {"toolCallId": call_id, "title": event.title, "kind": event.kind}
            call["status"] = event.status
        self._calls[call_id] = call
        if len(self._calls) > MAX_REMEMBERED_CALLS:
            finished = (key for key, old in self._calls.items() if not tools.is_open(old))
            del self._calls[next(finished, next(iter(self._calls)))]
        self._listener.event(event)

    def _permission_question(self, params: Json) -> questions.Question:
        open_calls = {key: call for key, call in self._calls.items() if tools.is_open(call)}
        requested = as_object(params.get("toolCall"))
        requested = self._quirks.requested_call(requested, list(open_calls.values()))
        # An empty field here hides nothing that the tool call showed.
        requested = {key: value for key, value in requested.items() if value}
        call = tools.merge(open_calls.get(str(requested.get("toolCallId")), {}), requested)
        options = self._quirks.offered_options(tools.objects(params.get("options")))
        question = questions.permission_question(tools.to_action(call, self._directory), options)
        return replace(question, respond=partial(self._permission_result, question))

    def _permission_result(self, question: questions.Question, answer: Answer) -> tuple[Json, bool]:
        result, allowed = question.respond(answer)
        if allowed and self._terminals:
            self._terminals.note_allowed(question.action)
        return result, allowed

    def _answered(self, request_id: RequestId, answer: asyncio.Future[Answer]) -> None:
        if request_id in self._asking and self._asking[request_id][1] is answer:
            question, _ = self._asking.pop(request_id)
            decided = not answer.cancelled() and answer.exception() is None
            self._respond(request_id, question, answer.result() if decided else _WITHDRAWN)

    def _withdraw(self, request_id: RequestId) -> None:
        if request_id in self._asking:
            question, answer = self._asking.pop(request_id)
            answer.cancel()
            self._respond(request_id, question, _WITHDRAWN)

    def _respond(self, request_id: RequestId, question: questions.Question, answer: Answer) -> None:
        try:
            result, allowed = question.respond(answer)
        except RpcError as error:
            self.peer.refuse(request_id, error)
            return
        if not allowed:
            self.turn.refused.add(question.action.tool_call_id or "")
        self.peer.reply(request_id, result)
