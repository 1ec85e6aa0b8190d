"""One turn on another bridge."""

import asyncio
from collections import deque
from collections.abc import Callable, Coroutine
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from compat.acp import questions, tools
from compat.acp.framing import TEXT_KINDS
from compat.acp.peer import RpcError, as_object
from compat.provider import Listener, Outcome, Verdict
from compat.remote.bridge import wire
from compat.remote.bridge.pool import Pool
from compat.remote.endpoint import LinkError
from compat.remote.provider import persist
from contract.accounts import BRIDGE
from contract.approvals import Action
from contract.events import DeltaEvent, TextEvent, ThoughtEvent
from contract.turns import Failure, TurnStatus
from contract.wire import Json

# For the whole of an event that was cut to fit a frame. Later events wait that long at most.
FETCH_SECONDS = 10

_FINAL = tuple(status.value for status in TurnStatus if status.is_final)
_TEXT_TYPES: dict[str, type[TextEvent]] = {"delta": DeltaEvent, "thought": ThoughtEvent}
_CANCELLED: Json = {"success": False, "status": "cancelled"}


class RelayedTurn:
    """A `Sink` that owns the tasks of its turn. Each dialect has a subclass."""

    def __init__(self, pool: Pool, listener: Listener, method: str, params: Json) -> None:
        # The other bridge's result, its id for the turn, and how far its log has been heard.
        self.result: Json = {}
        self.turn_id: str | None = None
        self.offset = 0
        self.cancelled = False
        self.backlog = listener.backlog
        self._pool = pool
        self._listener = listener
        self._method = method
        self._params = params
        self._session = {"sessionId": params["sessionId"]}
        self._streamed = 0
        self._refused = False
        self._tasks: set[asyncio.Task[None]] = set()
        # Why this bridge had to stop the turn.
        self._stopped: Outcome | None = None

    async def run(self) -> Outcome:
        """Raises `LinkError` if it is unknown how the turn ended."""
        try:
            self.result = await self._follow()
        except RpcError as error:
            return wire.refusal_of(error, self._pool.endpoint)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._tasks:
                await asyncio.wait(self._tasks)
        outcome = wire.outcome_of(self.result, self._pool.endpoint)
        if self.cancelled:
            return self._stopped or Outcome("cancelled", outcome.usage)
        return outcome if outcome.failure else self._with_answer(outcome)

    def cancel(self) -> None:
        if not self.cancelled:
            self.cancelled = True
            self._tell_to_stop()

    def notified(self, method: str, params: Json) -> None:
        raise NotImplementedError

    def permission_requested(self, params: Json, reply: Callable[[Json], None]) -> None:
        self._spawn(self._relay_permission(params, reply))

    async def _follow(self) -> Json:
        raise NotImplementedError

    def _tell_to_stop(self) -> None:
        named = {"turnId": self.turn_id} if self.turn_id else {}
        self._spawn(self._send_cancel(self._session | named))

    async def _send_cancel(self, params: Json) -> None:
        with suppress(LinkError, RpcError):
            await self._insist("session.cancel", params)

    async def _insist(self, method: str, params: Json) -> Json:
        """For a call that is safe to repeat."""
        call = partial(self._pool.call, method, params)
        return await persist(call, self._pool.endpoint.start_timeout)

    def _spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    def _text(self, kind: type[TextEvent], text: object) -> None:
        if isinstance(text, str):
            self._streamed += len(text) if kind is DeltaEvent else 0
            self._listener.text(kind, text)

    def _with_answer(self, outcome: Outcome) -> Outcome:
        answer = wire.answer_in(self.result)
        if not self._streamed:
            # After a refusal it is only the other bridge's note on that, and this one has its own.
            if not (self._refused and self.turn_id):
                self._text(DeltaEvent, answer)
        elif answer and len(answer) != self._streamed and not self.result.get("outputTruncated"):
            return replace(outcome, output=answer)
        return outcome

    async def _relay_permission(self, params: Json, reply: Callable[[Json], None]) -> None:
        """Answer in ACP's words and in the Go bridge's, since either may be expected."""
        call = as_object(params.get("toolCall")) or {
            "title": params.get("title"),
            "rawInput": params,
        }
        action = tools.to_action(call, Path(self._params.get("workingDirectory", "/")))
        options = tools.objects(params.get("options"))
        question = questions.permission_question(action, options)
        answer = await self._listener.ask(question.action)
        result, allowed = question.respond(answer)
        allowed = allowed if options else answer.verdict is Verdict.ALLOW
        decision, behavior = ("approved", "allow") if allowed else ("denied", "deny")
        reply(result | {"approved": allowed, "decision": decision, "behavior": behavior})


class PlainTurn(RelayedTurn):
    """On a Go bridge or one of its adapters. It is sent once, as a repeat would run again."""

    def notified(self, method: str, params: Json) -> None:
        match params:
            case {"update": {"sessionUpdate": str(kind), "content": {"text": text}}}:
                if kind in TEXT_KINDS:
                    self._text(TEXT_KINDS[kind], text)
            case {"type": "delta" | "thought" as kind} if method.endswith("session.update"):
                self._text(_TEXT_TYPES[kind], params.get("delta") or params.get("text"))

    async def _follow(self) -> Json:
        return await self._pool.call(self._method, self._params, self)


class DurableTurn(RelayedTurn):
    """On a bridge like this one. It is followed through lost links, and runs only once."""

    def __init__(
        self, pool: Pool, listener: Listener, method: str, params: Json, offset: int
    ) -> None:
        """`offset` is how far the session's log is known to reach."""
        super().__init__(pool, listener, method, params)
        self.offset = offset
        self.planned = False
        self._maybe_admitted = False
        self._over = False
        self._subscribed: asyncio.Future[None] | None = None
        self._approvals: dict[str, asyncio.Task[None]] = {}
        # Events that wait behind one which is being fetched whole.
        self._held: deque[Json] = deque()
        self._fetching: asyncio.Task[None] | None = None

    def notified(self, method: str, params: Json) -> None:
        offset = params.get("offset")
        if method == "session.unsubscribed":
            self._stop_listening()
        elif method == "session.update" and isinstance(offset, int):
            if self.turn_id is None and params.get("type") == "prompt":
                self._admitted(str(params.get("turnId")), offset)
            elif self.turn_id and params.get("turnId") == self.turn_id and offset > self.offset:
                self.offset = offset
                self._received(params)

    async def _follow(self) -> Json:
        result = await persist(self._attempt, self._pool.endpoint.start_timeout)
        if self._fetching:
            await self._fetching
        return result

    async def _attempt(self) -> Json:
        if self.turn_id is None:
            return await self._submit()
        if not self._over:
            self._subscribed = asyncio.get_running_loop().create_future()
            after = self._session | {"after": self.offset}
            # If that part of its log is gone, the result still has the whole answer.
            with suppress(RpcError):
                await self._pool.call("session.subscribe", after, self, self._subscribed)
        return await self._pool.call("session.wait", self._session | {"turnId": self.turn_id})

    async def _submit(self) -> Json:
        """The idempotency key makes this safe to repeat."""
        if self.cancelled:
            await self._pool.call("session.cancel", self._session | {"clearQueue": True})
            return _CANCELLED
        try:
            return await self._pool.call(self._method, self._params, self)
        except LinkError as error:
            self._maybe_admitted |= not error.unsent
            if self._maybe_admitted:
                raise
            return {"success": False, "code": error.failure, "error": error.reason}

    def _admitted(self, turn_id: str, offset: int) -> None:
        started_over = offset <= self.offset
        self.turn_id, self.offset = turn_id, offset
        if self.cancelled:
            self._tell_to_stop()
        elif started_over:
            self._stop(Failure.CONTEXT_LOST, "no longer has this session. Send the turn again.")

    def _tell_to_stop(self) -> None:
        # Any sooner, and the cancel could overtake the turn.
        if self.turn_id:
            super()._tell_to_stop()

    def _stop(self, failure: Failure, problem: str) -> None:
        if not self.cancelled:
            reason = f"{self._pool.endpoint.title} {self._pool.endpoint.quote(problem)}"
            self._stopped = Outcome(failure=failure, error=reason)
            self.cancel()

    def _stop_listening(self) -> None:
        if self._subscribed and not self._subscribed.done():
            self._subscribed.set_result(None)

    def _received(self, update: Json) -> None:
        if update.get("type") == "status" and update.get("event") in _FINAL:
            self._over = True
            self._stop_listening()
        elif self._held or update.get("truncated"):
            self._held.append(update)
            if len(self._held) == 1:
                self._fetching = self._spawn(self._pass_on_held())
        else:
            self._pass_on(update)

    async def _pass_on_held(self) -> None:
        while self._held:
            update = self._held[0]
            if update.get("truncated"):
                with suppress(TimeoutError, LinkError, RpcError):
                    async with asyncio.timeout(FETCH_SECONDS):
                        place = self._session | {"offset": update["offset"]}
                        update = await self._insist("session.event", place)
            self._pass_on(update)
            self._held.popleft()

    def _pass_on(self, update: Json) -> None:
        kind = str(update.get("type"))
        if kind in _TEXT_TYPES:
            self._text(_TEXT_TYPES[kind], update.get("delta"))
        elif kind == "approval":
            self._approval_changed(update, as_object(update.get("approval")))
        elif event := wire.event_of(update):
            self._listener.event(event)

    def _approval_changed(self, update: Json, approval: Json) -> None:
        approval_id = str(approval.get("approvalId"))
        if approval.get("status") == "pending":
            if approval_id not in self._approvals:
                self._approvals[approval_id] = self._spawn(self._relay(approval_id, update))
        elif relay := self._approvals.pop(approval_id, None):
            relay.cancel()
        else:
            title = self._pool.endpoint.quote(approval.get("title"))
            self._listener.log(f"[{BRIDGE}] {approval.get('status')} on the other side: {title}\n")

    async def _relay(self, approval_id: str, update: Json) -> None:
        """Have it decided here, and deliver the decision."""
        decision = {"approvalId": approval_id, "decision": "deny"}
        # What cannot be shown whole cannot be allowed.
        with suppress(msgspec.ValidationError):
            if not update.get("truncated"):
                action = msgspec.convert(update["approval"], Action)
                self.planned |= action.kind == "plan"
                patience = wire.patience_of(update["approval"], update.get("at"))
                answer = await self._listener.ask(action, patience)
                if answer.verdict is Verdict.ALLOW:
                    decision["decision"] = "allow"
                    decision |= {} if answer.choice is None else {"answer": answer.choice}
        self._refused |= decision["decision"] == "deny"
        if not self.cancelled:
            # Shielded from the news of its own effect, so that its connection can be used again.
            await asyncio.shield(self._spawn(self._deliver(decision)))

    async def _deliver(self, decision: Json) -> None:
        try:
            await self._insist("approval.decide", decision)
        except LinkError as error:
            self._stop(error.failure, f"could not be given a decision: {error.health.reason}")
        except RpcError as error:
            # A conflict only means that it was settled there in the meantime.
            if wire.code_of(error) != "CONFLICT":
                self._stop(Failure.AGENT_ERROR, f"did not take a decision: {error.message}")
