"""Everything that the app-server says about one thread, on its way to the listener."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from compat.acp.framing import Run
from compat.acp.peer import METHOD_NOT_FOUND, Peer, RequestId, RpcError, as_object
from compat.acp.questions import Question
from compat.acp.tools import objects
from compat.acp.updates import usage_since
from compat.provider import Answer, Listener, Verdict
from compat.remote.codex import items
from contract.events import DeltaEvent, ThoughtEvent, ToolEvent, UsageEvent
from contract.turns import Usage
from contract.wire import Json

_WITHDRAWN = Answer(Verdict.WITHDRAWN)
_SPOKEN_ITEMS = ("agentMessage", "plan")


@dataclass(slots=True)
class _Request:
    question: Question
    answer: asyncio.Future[Answer]
    # Where it was last asked. On another connection its id could mean something else.
    peer: Peer


@dataclass(slots=True)
class Turn:
    """What has been heard of the running turn."""

    # The app-server's id, once the turn has started there.
    id: str | None = None
    # The app-server's last word on it.
    ended: Json | None = None
    cancelled: bool = False
    usage: Usage = field(default_factory=Usage)
    # Characters passed on, by item.
    said: dict[str, int] = field(default_factory=dict)
    # Items of which no delta has been missed. Of any other, the rest comes when it completes.
    unbroken: set[str] = field(default_factory=set)
    open_calls: dict[str, ToolEvent] = field(default_factory=dict)
    finished: set[str] = field(default_factory=set)
    requests: dict[RequestId, _Request] = field(default_factory=dict)
    # After a lost connection, live messages wait here for the one call that fetches the missed.
    held: list[Callable[[], None]] | None = None


class Inbox:
    """The handler of each of a conversation's peers in turn."""

    peer: Peer

    def __init__(self, listener: Listener, mask: Callable[[str], str]) -> None:
        self.thread_id = ""
        self.turn: Turn | None = None
        # Set when the turn starts or ends, and when the connection is lost.
        self.changed = asyncio.Event()
        self.backlog = listener.backlog
        self._listener = listener
        self._mask = mask
        self._total: Usage | None = None

    def text_received(self, run: Run) -> None:
        """Only ACP has these."""

    def noise_received(self, line: str) -> None:
        self._listener.log(self._mask(line) + "\n")

    def connection_lost(self) -> None:
        if self.turn:
            self.turn.unbroken.clear()
            self.turn.held = []
        self.changed.set()

    def notification_received(self, method: str, params: Json) -> None:
        turn = self.turn
        if params.get("threadId") != self.thread_id:
            return
        if turn and turn.held is not None:
            turn.held.append(partial(self.notification_received, method, params))
        elif method == "thread/tokenUsage/updated":
            self._usage_changed(params)
        elif turn is None:
            return
        elif method == "turn/started" and turn.id is None:
            turn.id = str(as_object(params.get("turn")).get("id"))
            self.changed.set()
        elif method == "turn/completed" and as_object(params.get("turn")).get("id") == turn.id:
            self.catch_up(turn, params["turn"])
        elif method == "serverRequest/resolved":
            self._resolved(turn, params.get("requestId"))
        elif params.get("turnId") == turn.id:
            self._progress(turn, method, params)

    def request_received(self, request_id: RequestId, method: str, params: Json) -> None:
        if params.get("threadId", self.thread_id) != self.thread_id:
            # It also went to the client whose thread it is, and the first answer counts.
            return
        turn = self.turn
        if turn and (known := turn.requests.get(request_id)):
            known.peer = self.peer
            self._answer(turn, request_id)
            return
        if method == "item/permissions/requestApproval":
            # A grant would let later commands act unasked. Refused, it asks for each one.
            self.peer.reply(request_id, {"permissions": {}, "scope": "turn"})
            return
        call = turn.open_calls.get(str(params.get("itemId"))) if turn else None
        if (question := items.question_of(method, params, call)) is None:
            raise RpcError(METHOD_NOT_FOUND, "Method not found")
        if turn and turn.held is not None:
            turn.held.append(partial(self.request_received, request_id, method, params))
            return
        if turn is None or turn.cancelled:
            self.peer.reply(request_id, question.respond(_WITHDRAWN)[0])
            return
        answer = self._listener.ask(question.action)
        turn.requests[request_id] = _Request(question, answer, self.peer)
        answer.add_done_callback(partial(self._answer, turn, request_id))

    def catch_up(self, turn: Turn, state: Json) -> None:
        """Pass on whatever the app-server's record of the turn holds that was not heard."""
        for item in objects(state.get("items")):
            self._item_changed(turn, item, ended=item.get("status") != "inProgress")
        held, turn.held = turn.held, None
        for deliver in held or ():
            deliver()
        if state.get("status") != "inProgress":
            turn.ended = state
            self.changed.set()

    def withdraw_questions(self) -> None:
        for request in self.turn.requests.values() if self.turn else ():
            request.answer.cancel()

    def end_turn(self) -> None:
        """Calls that are still open were cut off, unless the turn completed around them."""
        self.withdraw_questions()
        turn, self.turn = self.turn, None
        if turn:
            completed = as_object(turn.ended).get("status") == "completed"
            for call in turn.open_calls.values():
                self._listener.event(
                    ToolEvent(
                        call.tool_call_id,
                        call.title,
                        call.kind,
                        "completed" if completed else "failed",
                    )
                )

    def _progress(self, turn: Turn, method: str, params: Json) -> None:
        match method:
            case "item/agentMessage/delta" | "item/plan/delta":
                if (item_id := str(params.get("itemId"))) in turn.unbroken:
                    self._say(turn, item_id, str(params.get("delta")))
            case "item/reasoning/summaryTextDelta" | "item/reasoning/textDelta":
                self._listener.text(ThoughtEvent, str(params.get("delta")))
            case "item/started" | "item/completed":
                item = as_object(params.get("item"))
                self._item_changed(turn, item, ended=method == "item/completed")
            case "turn/plan/updated":
                self._listener.event(items.plan_event(params))
            case "error":
                self.noise_received(str(as_object(params.get("error")).get("message")))

    def _item_changed(self, turn: Turn, item: Json, *, ended: bool) -> None:
        item_id = str(item.get("id"))
        if item.get("type") in _SPOKEN_ITEMS:
            if not ended and item_id not in turn.said:
                turn.unbroken.add(item_id)
            self._say(turn, item_id, str(item.get("text") or "")[turn.said.get(item_id, 0) :])
        elif item_id not in turn.finished and (event := items.tool_event(item, ended=ended)):
            if ended:
                turn.finished.add(item_id)
                turn.open_calls.pop(item_id, None)
            else:
                turn.open_calls[item_id] = event
            self._listener.event(event)

    def _say(self, turn: Turn, item_id: str, text: str) -> None:
        if text:
            gap = "\n\n" if turn.said and item_id not in turn.said else ""
            turn.said[item_id] = turn.said.get(item_id, 0) + len(text)
            self._listener.text(DeltaEvent, gap + text)

    def _usage_changed(self, params: Json) -> None:
        """The counts are the thread's running totals, and may be repeated."""
        counts = as_object(params.get("tokenUsage"))
        total, last = items.usage_of(counts.get("total")), items.usage_of(counts.get("last"))
        if self.turn and params.get("turnId") == self.turn.id:
            self.turn.usage += last if self._total is None else usage_since(self._total, total)
            if isinstance(size := counts.get("modelContextWindow"), int):
                self._listener.event(UsageEvent(context_used=last.total_tokens, context_size=size))
        self._total = total

    def _resolved(self, turn: Turn, request_id: object) -> None:
        if isinstance(request_id, int | str) and (request := turn.requests.pop(request_id, None)):
            request.answer.cancel()

    def _answer(self, turn: Turn, request_id: RequestId, *_: object) -> None:
        request = turn.requests.get(request_id)
        if request and request.answer.done():
            decided = not request.answer.cancelled() and request.answer.exception() is None
            result, _allowed = request.question.respond(
                request.answer.result() if decided and not turn.cancelled else _WITHDRAWN
            )
            request.peer.reply(request_id, result)
