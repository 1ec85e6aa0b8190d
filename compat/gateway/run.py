"""Following one run to its end, through dropped sockets and gateway restarts."""

import asyncio
from contextlib import suppress
from typing import Any

from compat.acp.peer import as_object
from compat.gateway import approvals
from compat.gateway.approvals import Approvals
from compat.gateway.channel import Channel
from compat.gateway.faults import QUOTED_CHARS, GatewayError, TooLarge, Unanswered
from compat.gateway.ledger import describe
from compat.gateway.link import Link
from compat.gateway.updates import Narrator, rows_of, string, text_of, usage_of
from compat.provider import Listener, Outcome
from contract.events import UsageEvent
from contract.turns import Failure, Usage
from contract.wire import Json, new_id

RUN_PREFIX = "acp-bridge-run"
# How long a run waits for a gateway that is out of reach.
OUTAGE_SECONDS = 600.0
POLL_SECONDS = 20
RETRY_SECONDS = 0.25
HISTORY_ROWS, HISTORY_CHARS = 1000, 500_000
# A tool call takes two rows. These are for the prompt, the answer and the model's retries.
SPARE_ROWS = 10

_STOP_REASONS = {"length": "max_tokens", "refusal": "refusal"}


class Lost(GatewayError):
    """The run can no longer be followed."""

    def __init__(self, why: str) -> None:
        super().__init__("LOST", f"{why} The task may be partly done, and was not sent again.")


class Run:
    def __init__(
        self,
        link: Link,
        channel: Channel,
        key: str,
        listener: Listener,
        stopping: asyncio.Event,
        tasks: asyncio.TaskGroup,
    ) -> None:
        self._link = link
        self._first_channel = channel
        # The channel from which no event has been missed.
        self._heard = channel
        self._key = key
        self._listener = listener
        self._stopping = stopping
        self._tasks = tasks
        # Not the turn's id, which other people see: a run's id is all it takes to abort it.
        self._id = new_id(RUN_PREFIX)
        self._narrator = Narrator(listener)
        self._approvals = Approvals(listener, self._deliver, stopping, tasks)
        self._last_word: Json = {}
        # It is certain that the gateway is doing nothing more for this run.
        self.over = False
        self.model: str | None = None
        # By the gateway's clock, in ms.
        self.started_at: float | None = None

    @property
    def used_tools(self) -> bool:
        return self._narrator.tool_calls > 0

    def hear(self, event: str, payload: Json, channel: Channel) -> None:
        """An event of the run's session."""
        if event == approvals.REQUESTED:
            self._approvals.ask(payload, channel)
        elif event == approvals.RESOLVED:
            self._approvals.withdraw(string(payload.get("id")))
        elif payload.get("runId") != self._id:
            return
        elif event == "agent":
            self._narrator.hear_agent(payload)
        elif event == "chat" and payload.get("state") == "delta":
            self._narrator.say(text_of(payload.get("message")))
        elif event == "chat" and payload.get("state") in ("final", "aborted", "error"):
            # They repeat, and the first is the most exact.
            self._last_word = self._last_word or payload

    async def perform(self, params: Json) -> Outcome:
        """Send the prompt, and return when the run has ended or is lost."""
        aborting = None
        try:
            await self._submit(params | {"sessionKey": self._key, "idempotencyKey": self._id})
            aborting = self._tasks.create_task(self._abort_when_told())
            return await self._follow()
        except Lost as lost:
            return Outcome(failure=Failure.INTERRUPTED, error=lost.message)
        except GatewayError as error:
            # A prompt that was turned down has started nothing.
            self.over = aborting is None
            return refusal(error)
        finally:
            self._approvals.close()
            if aborting:
                aborting.cancel()

    async def _submit(self, params: Json) -> None:
        """Until it restarts, the gateway knows a repeated key and starts no second run."""
        channel, repeated = self._first_channel, False
        while True:
            try:
                await channel.call("chat.send", params)
                return
            except Unanswered:
                channel, repeated = await self._reconnected(), True
                if self._has_restarted(channel):
                    return
                if self._stopping.is_set():
                    raise Lost("The turn was stopped before the gateway confirmed it.") from None
            except GatewayError:
                if not repeated:
                    raise
                # The repeat of a run that has failed is refused. Following it tells how.
                return

    async def _follow(self) -> Outcome:
        while True:
            try:
                if outcome := await self._look(await self._reconnected()):
                    return outcome
            except GatewayError as error:
                if not (isinstance(error, Unanswered) or error.code == "UNAVAILABLE"):
                    raise
                # A gateway that is stopping lets the run finish, and then answers no more.
                if self._last_word.get("state") == "final":
                    return self._outcome({"status": "ok"}, [])
                await asyncio.sleep(RETRY_SECONDS)

    async def _look(self, channel: Channel) -> Outcome | None:
        """Wait a while for the run to end."""
        if self._has_restarted(channel):
            return await self._from_history(channel, "The gateway restarted.")
        patience = POLL_SECONDS
        if channel is not self._heard:
            await self._catch_up(channel)
            # By now the gateway may have forgotten the result, and then waiting is no use.
            self._heard, patience = channel, 0
        if not (ending := await self._wait(channel, patience)):
            if _is_busy(await self._history(channel, 1)):
                return None
            # It may have ended between the two calls.
            if not (ending := await self._wait(channel, 1)):
                return await self._from_history(channel, "The gateway lost track of the run.")
        # Only the history has the tokens.
        wanted = min(2 * self._narrator.tool_calls + SPARE_ROWS, HISTORY_ROWS)
        history = await self._history(channel, wanted)
        self._note_start(as_object(history.get("sessionInfo")))
        return self._outcome(ending, rows_of(history, self._id))

    async def _wait(self, channel: Channel, seconds: int) -> Json:
        """How the run ended. Empty if it has not, or if the gateway does not know it."""
        params = {"runId": self._id, "timeoutMs": seconds * 1000}
        reply = as_object(await channel.call("agent.wait", params))
        return reply if reply.get("status") in ("ok", "error") or reply.get("endedAt") else {}

    async def _history(self, channel: Channel, rows: int = HISTORY_ROWS) -> Json:
        params = {"sessionKey": self._key, "limit": rows, "maxChars": HISTORY_CHARS}
        return as_object(await channel.call("chat.history", params))

    async def _catch_up(self, channel: Channel) -> None:
        """The gateway replays no event."""
        history = await self._history(channel)
        self._narrator.recall(rows_of(history, self._id))
        if (going := as_object(history.get("inFlightRun"))).get("runId") == self._id:
            self._narrator.say(string(going.get("text")))
        await self._approvals.catch_up(channel, self._key)

    def _outcome(self, ending: Json, rows: list[Json]) -> Outcome:
        usage = self._account(rows)
        word = self._last_word
        stop_reason = ending.get("stopReason") or word.get("stopReason")
        if stop_reason == "rpc" or (self._stopping.is_set() and ending.get("status") != "ok"):
            return Outcome("cancelled", usage)
        if ending.get("status") == "ok":
            # The reply in `ending` is cut short, and the history's may lack an earlier part.
            reply = string(as_object(ending.get("terminalReply")).get("text"))
            final = text_of(word.get("message")) or _answer(rows) or reply
            reason = _STOP_REASONS.get(string(stop_reason), "end_turn")
            return Outcome(reason, usage, output=self._narrator.conclude(final))
        error = string(word.get("errorMessage")) or string(ending.get("error"))
        failure = Failure.TIMEOUT if ending.get("status") == "timeout" else Failure.MODEL_ERROR
        message = f"The gateway's run failed: {error[:QUOTED_CHARS] or 'it gave no reason.'}"
        return Outcome(usage=usage, failure=failure, error=message)

    async def _from_history(self, channel: Channel, otherwise: str) -> Outcome:
        """The result of a run that succeeded unheard. An aborted one has the same rows."""
        # The quick call first: a gateway that has restarted is about to resume the run.
        session = await describe(channel, self._key)
        if session.get("status") != "done" or session.get("lastRunId") != self._id:
            raise Lost(otherwise)
        rows = rows_of(await self._history(channel), self._id)
        self._note_start(session)
        usage = self._account(rows)
        return Outcome("end_turn", usage, output=self._narrator.conclude(_answer(rows)))

    def _note_start(self, session: Json) -> None:
        if isinstance(started_at := session.get("startedAt"), int | float):
            self.started_at = started_at

    def _account(self, rows: list[Json]) -> Usage:
        self.over = True
        self._narrator.recall(rows)
        for row in rows:
            if row.get("provider") and row.get("model") and usage_of([row]).total_tokens:
                self.model = f"{row['provider']}/{row['model']}"
        usage = usage_of(rows)
        if usage.total_tokens:
            self._listener.event(UsageEvent(usage=usage))
        return usage

    async def _abort_when_told(self) -> None:
        await self._stopping.wait()
        with suppress(GatewayError):
            await self._deliver("chat.abort", {"sessionKey": self._key, "runId": self._id})

    async def _deliver(self, method: str, params: Json) -> Any:
        """Make a call that is safe to repeat, until the gateway that has the run answers it."""
        while not self._has_restarted(channel := await self._link.up()):
            with suppress(Unanswered):
                return await channel.call(method, params)
        return None

    async def _reconnected(self) -> Channel:
        try:
            async with asyncio.timeout(OUTAGE_SECONDS):
                return await self._link.up()
        except TimeoutError:
            raise Lost(f"The gateway was out of reach for {OUTAGE_SECONDS:g} s.") from None

    def _has_restarted(self, channel: Channel) -> bool:
        """A gateway that names no boot may have, for all we know."""
        boot = channel.hello.server.boot_id
        same_boot = boot and boot == self._first_channel.hello.server.boot_id
        return not (channel is self._first_channel or same_boot)


def refusal(error: GatewayError) -> Outcome:
    if isinstance(error, TooLarge):
        return Outcome(failure=Failure.LIMIT_EXCEEDED, error=error.message)
    if isinstance(error, Unanswered) or error.code in ("UNAVAILABLE", "OFFLINE"):
        return Outcome(failure=Failure.PROVIDER_UNAVAILABLE, error=error.message)
    return Outcome(failure=Failure.AGENT_ERROR, error=f"The gateway refused: {error.message}")


def _is_busy(history: Json) -> bool:
    queued = as_object(history.get("pendingInputs")).get("total")
    active = as_object(history.get("sessionInfo")).get("hasActiveRun")
    return bool(history.get("inFlightRun") or active or queued)


def _answer(rows: list[Json]) -> str:
    return text_of(rows[-1]) if rows and rows[-1].get("role") == "assistant" else ""
