"""Showing a turn as it runs: the answer on stdout, and everything else on stderr."""

import asyncio
import os
import signal
from contextlib import aclosing

from bridge.cli import output
from bridge.cli.ask import Asker
from bridge.cli.exits import Exit
from bridge.cli.options import Target
from bridge.cli.output import STDERR, STDOUT
from bridge.client import Client, ClientError, UnknownEvent, Unreachable
from contract import methods
from contract.approvals import ApprovalListParams, ApprovalStatus
from contract.errors import BridgeError
from contract.events import ApprovalEvent, DeltaEvent, Event, StatusEvent, ToolEvent
from contract.sessions import CancelParams, WaitParams
from contract.turns import Turn, TurnParams, TurnStatus

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)
TITLE_CHARS = 200


class Watcher:
    """Stays with one turn to its end."""

    def __init__(self, client: Client, target: Target, *, as_json: bool) -> None:
        self._client = client
        self._as_json = as_json
        self._asker = Asker(client, target, self._note)
        self._on_terminal = os.isatty(STDOUT)
        self._stop = asyncio.Event()
        self._provider_named = False
        self._answered = False
        # The cursor is in the middle of a line of the answer.
        self._line_open = False
        self._tools: set[str] = set()

    async def run(self, params: TurnParams) -> Turn:
        """Return the turn. A first stop signal cancels it, and a second ends the process."""
        for number in STOP_SIGNALS:
            asyncio.get_running_loop().add_signal_handler(number, self._on_stop_signal)
        return await self.join(await self._client.start(params), wait=params.wait)

    async def join(self, turn: Turn, *, wait: bool = True) -> Turn:
        """Show a turn that has been admitted, from its beginning, and return it."""
        self._note(f"Session {turn.session_id} in {turn.working_directory}")
        if wait:
            turn = await self._stay_with(turn)
        self._name_provider(turn)
        if self._as_json:
            output.print_json(turn)
        elif turn.status.is_final and not self._answered and turn.output.strip():
            # When the agent said nothing, the bridge says what was refused.
            await self._answer_so_far(turn)
        self._end_line()
        if not turn.success:
            first, *rest = (turn.error or "").split("\n")
            self._note(f"{turn.status.capitalize()} ({turn.code}): {first}")
            for line in rest:
                self._note(f"  {line}")
        elif not turn.status.is_final:
            self._note(f"Turn {turn.turn_id} is {turn.status}.")
        return turn

    async def _stay_with(self, turn: Turn) -> Turn:
        canceller = asyncio.create_task(self._cancel_when_stopped(turn))
        try:
            self._name_provider(turn)
            if turn.status == TurnStatus.QUEUED:
                self._note("The turn is queued.")
            await self._answer_so_far(turn)
            await self._ask_earlier_approvals(turn)
            async with aclosing(self._client.follow(turn)) as events:
                async for event in events:
                    if not self._provider_named and not isinstance(event, StatusEvent):
                        self._name_provider(await self._refresh(turn))
                    await self._show(event)
            return await self._client.finish(turn)
        except Unreachable:
            self._note(f"The turn may still be running in session {turn.session_id}.")
            raise
        finally:
            canceller.cancel()
            await asyncio.wait([canceller])

    async def _refresh(self, turn: Turn) -> Turn:
        params = WaitParams(turn.session_id, turn_id=turn.turn_id, timeout_seconds=0)
        return await self._client.call(methods.SESSION_WAIT, params, repeatable=True)

    def _name_provider(self, turn: Turn) -> None:
        """Unless the caller named a provider, routing picks one only as the turn starts."""
        if turn.resolved_provider_id and not self._provider_named:
            self._provider_named = True
            model = turn.resolved_model and f", model {turn.resolved_model}"
            self._note(f"Provider {turn.resolved_provider_id}{model}")

    async def _ask_earlier_approvals(self, turn: Turn) -> None:
        """A repeat under an idempotency key may join a turn that is already waiting."""
        params = ApprovalListParams(session_id=turn.session_id)
        page = await self._client.call(methods.APPROVAL_LIST, params, repeatable=True)
        for approval in page.approvals:
            if approval.turn_id == turn.turn_id:
                await self._asker.settle(approval.approval_id)

    async def _show(self, event: Event | UnknownEvent) -> None:
        match event:
            case DeltaEvent():
                await self._answer(event.delta)
            case ApprovalEvent() if event.approval.status == ApprovalStatus.PENDING:
                # No event is read meanwhile, so the agent cannot write over the question.
                await self._asker.settle(event.approval.approval_id)
            case ApprovalEvent() if event.approval.status != ApprovalStatus.ALLOWED:
                approval = event.approval
                self._note(f"{approval.status.capitalize()}: {_shorten(approval.title)}")
            case ToolEvent() if event.tool_call_id not in self._tools:
                self._tools.add(event.tool_call_id)
                self._note(f"[{event.kind}] {_shorten(event.title)}")
            case StatusEvent(event="context_rebuilt"):
                self._note("The agent lost its context, so it was rebuilt from the session's log.")
            case UnknownEvent(type="approval"):
                self._note("This version cannot show an approval. See `call approval.list`.")

    async def _answer_so_far(self, turn: Turn) -> None:
        await self._answer(turn.output)
        if turn.output_truncated:
            self._note("The bridge has cut this answer short. See `call session.events`.")

    async def _answer(self, text: str) -> None:
        if self._as_json or not text:
            return
        self._answered |= not text.isspace()
        self._line_open = not text.endswith("\n")
        # In a thread, so that Ctrl-C cancels the turn even while a pager holds up the pipe.
        await asyncio.to_thread(output.print_text, text)

    def _note(self, line: str) -> None:
        self._end_line()
        output.note(line)

    def _end_line(self) -> None:
        if self._line_open:
            output.write(STDOUT if self._on_terminal else STDERR, "\n")
            self._line_open = False

    def _on_stop_signal(self) -> None:
        if self._stop.is_set():
            self._note("Left without waiting for the turn to stop.")
            # Nothing is buffered, and an orderly exit would wait for a blocked write.
            os._exit(Exit.CANCELLED)
        self._stop.set()
        self._note("Cancelling. Press Ctrl-C again to leave at once.")

    async def _cancel_when_stopped(self, turn: Turn) -> None:
        await self._stop.wait()
        params = CancelParams(session_id=turn.session_id, turn_id=turn.turn_id)
        try:
            await self._client.call(methods.SESSION_CANCEL, params, repeatable=True)
        except (BridgeError, ClientError) as error:
            self._note(f"The turn could not be cancelled: {error}")


def _shorten(title: str) -> str:
    return title if len(title) <= TITLE_CHARS else f"{title[:TITLE_CHARS]}…"
