"""ACP's terminals: commands that the bridge runs for one agent, in that agent's confinement."""

import asyncio
import signal
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path

from compat.acp.peer import INTERNAL_ERROR, METHOD_NOT_FOUND, RpcError
from compat.acp.questions import Question
from compat.acp.terminal_requests import TerminalRequest
from compat.process.child import Launch
from compat.process.command import Command
from compat.process.environment import MaskedText
from compat.provider import Answer, Listener, Verdict
from compat.sandbox.cell import Cell
from contract.approvals import Action
from contract.events import TerminalEvent
from contract.settings import Limits
from contract.terminals import Terminal
from contract.wire import Json, new_id

NOT_FOUND = -32002

# Output gathers for this long before it becomes an event, or until there is this much.
GATHER_SECONDS = 0.05
EVENT_CHARS = 32 * 1024
TAIL_CHARS = 4096
# Ended terminals that the agent may leave unreleased. The oldest goes first.
MAX_ENDED = 8
MAX_WAITS = 32
MAX_GRANTS = 32

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))

Reply = Callable[[Json], None]


class Terminals:
    def __init__(self, cell: Cell, directory: Path, limits: Limits, listener: Listener) -> None:
        self._cell = cell
        self._directory = directory
        self._limits = limits
        self._listener = listener
        self._held: dict[str, _Terminal] = {}
        # Released ones too, until their processes are gone.
        self._running: set[_Terminal] = set()
        self._of_this_turn: set[_Terminal] = set()
        self._grants: deque[Action] = deque(maxlen=MAX_GRANTS)

    def note_allowed(self, action: Action) -> None:
        """Until the turn ends, one terminal may run this without asking again."""
        if action.command:
            self._grants.append(action)

    def question(self, params: Json) -> tuple[Question, bool]:
        """What a `terminal/create` asks, and whether it is allowed already. Raises `RpcError`."""
        request = TerminalRequest.read(params, self._directory)
        self._check_room()
        grant = next((g for g in self._grants if request.is_covered_by(g, self._directory)), None)
        if grant:
            self._grants.remove(grant)
        question = Question(request.action(self._directory), partial(self._create, request))
        return question, grant is not None

    def serve(self, method: str, params: Json, reply: Reply) -> None:
        """Any other `terminal/*`. Raises `RpcError`, or else calls `reply`, now or later."""
        terminal = self._held.get(str(params.get("terminalId")))
        if terminal is None:
            raise RpcError(NOT_FOUND, "There is no such terminal")
        match method.removeprefix("terminal/"):
            case "output":
                reply(terminal.output())
            case "wait_for_exit":
                terminal.when_ended(lambda: reply(terminal.exit_status or {}))
            case "kill" | "release" as ending:
                terminal.command.stop()
                terminal.when_ended(lambda: reply({}))
                if ending == "release":
                    del self._held[terminal.id]
            case _:
                raise RpcError(METHOD_NOT_FOUND, "Method not found")

    def end_turn(self, *, cancelled: bool) -> None:
        self._grants.clear()
        while self._of_this_turn:
            terminal = self._of_this_turn.pop()
            if cancelled:
                terminal.command.stop()

    def views(self) -> list[Terminal]:
        return [terminal.view() for terminal in self._held.values()]

    async def stop(self, terminal_id: str) -> bool:
        terminal = self._held.get(terminal_id)
        if terminal is None or terminal not in self._running:
            return False
        await terminal.command.close()
        return True

    def stop_all(self) -> None:
        for terminal in self._running:
            terminal.command.stop()

    async def close(self) -> None:
        self.stop_all()
        for terminal in list(self._running):
            await terminal.command.close()
        self._held.clear()

    def _check_room(self) -> None:
        if len(self._running) >= (limit := self._limits.terminals):
            message = f"This session has its {limit} live terminals (limits.terminals). End one."
            raise RpcError(INTERNAL_ERROR, message)

    def _create(self, request: TerminalRequest, answer: Answer) -> tuple[Json, bool]:
        if answer.verdict is not Verdict.ALLOW:
            raise RpcError(INTERNAL_ERROR, "The command was not allowed.")
        self._check_room()
        shown = request.shown(self._directory)
        try:
            terminal = _Terminal(request, shown, self._cell, self._limits, self._listener)
        except (OSError, ValueError) as error:
            cause = getattr(error, "strerror", None) or "It holds a character that cannot be passed"
            raise RpcError(INTERNAL_ERROR, f"The command could not be started: {cause}.") from None
        ended = [each for each in self._held.values() if each not in self._running]
        for old in ended[:-MAX_ENDED]:
            del self._held[old.id]
        self._held[terminal.id] = terminal
        for group in (self._running, self._of_this_turn):
            group.add(terminal)
            terminal.when_ended(partial(group.discard, terminal))
        return {"terminalId": terminal.id}, True


class _Terminal:
    """Keeps the end of a command's output for the agent, and reports the start of it as events."""

    def __init__(
        self, request: TerminalRequest, shown: str, cell: Cell, limits: Limits, listener: Listener
    ) -> None:
        self.id = new_id("term")
        self.exit_status: Json | None = None
        self._request = request
        self._secrets = cell.secrets
        self._shown = cell.secrets.mask(shown)
        self._listener = listener
        self._limit = limits.terminal_bytes
        self._kept = bytearray()
        self._total = 0
        self._text = MaskedText(cell.secrets)
        self._unreported = ""
        self._gathering: asyncio.TimerHandle | None = None
        self._waits: list[Callable[[], None]] = []
        launch = Launch(request.command, cell.env, request.directory)
        self.command = Command(partial(cell.spawn, launch), self._received)
        self.command.ended.add_done_callback(self._ended)
        listener.event(TerminalEvent(self.id, "started", command=self._shown))

    def output(self) -> Json:
        wanted = self._request.output_bytes
        kept = self._kept[0 if wanted is None else max(0, len(self._kept) - wanted) :]
        truncated = len(kept) < self._total
        text = (kept.lstrip(_CONTINUATION_BYTES) if truncated else kept).decode(errors="replace")
        return {"output": text, "truncated": truncated, "exitStatus": self.exit_status}

    def view(self) -> Terminal:
        status = self.exit_status or {}
        return Terminal(
            terminal_id=self.id,
            command=self._shown,
            directory=str(self._request.directory),
            running=not status,
            exit_code=status.get("exitCode"),
            signal=status.get("signal"),
            tail=self._tail(len(self._kept)),
        )

    def when_ended(self, call: Callable[[], None]) -> None:
        if self.exit_status:
            call()
        elif len(self._waits) < MAX_WAITS:
            self._waits.append(call)
        else:
            raise RpcError(INTERNAL_ERROR, "Too many requests wait for this terminal.")

    def _received(self, data: bytes) -> None:
        self._unreported += self._text.feed(data[: max(0, self._limit - self._total)])
        self._total += len(data)
        self._kept += data
        del self._kept[: -self._limit]
        if len(self._unreported) >= EVENT_CHARS:
            self._report()
        elif self._unreported and not self._gathering:
            self._gathering = asyncio.get_running_loop().call_later(GATHER_SECONDS, self._report)

    def _report(self) -> None:
        if self._gathering:
            self._gathering.cancel()
        text, self._unreported, self._gathering = self._unreported, "", None
        if text:
            self._listener.event(TerminalEvent(self.id, "output", output=text))

    def _tail(self, size: int) -> str:
        """The end of the last `size` bytes. They are masked first, so that no secret is cut."""
        text, _ = self._secrets.mask_stream(self._kept.decode(errors="replace"))
        return text[-min(size, TAIL_CHARS) :] if size else ""

    def _ended(self, ended: asyncio.Task[int]) -> None:
        if ended.cancelled():
            return
        code = ended.result()
        exit_code, name = (code, None) if code >= 0 else (None, _signal_name(-code))
        self.exit_status = {"exitCode": exit_code, "signal": name}
        omitted = max(0, self._total - self._limit)
        if not omitted:
            self._unreported += self._text.finish()
        self._report()
        event = TerminalEvent(self.id, "exited", exit_code=exit_code, signal=name)
        if omitted:
            event.omitted_bytes, event.output = omitted, self._tail(omitted)
        self._listener.event(event)
        for call in self._waits:
            call()
        self._waits.clear()


def _signal_name(number: int) -> str:
    return next((each.name for each in signal.Signals if each == number), str(number))
