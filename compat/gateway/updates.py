"""Rules for telling a run's events and history as a turn's events. No I/O."""

from typing import Any

from compat.acp.peer import as_object
from compat.acp.tools import objects
from compat.provider import Listener
from contract.approvals import ToolKind
from contract.events import DeltaEvent, TextEvent, ThoughtEvent, ToolEvent, ToolStatus
from contract.turns import Usage
from contract.wire import Json

PARAGRAPH = "\n\n"

_KINDS: dict[str, ToolKind] = {
    "exec": "execute",
    "process": "execute",
    "read": "read",
    "ls": "read",
    "view_image": "read",
    "write": "edit",
    "edit": "edit",
    "apply_patch": "edit",
    "tool_search": "search",
    "web_search": "fetch",
    "web_fetch": "fetch",
    "browser": "fetch",
}
_USAGE_FIELDS = {
    "input": "input_tokens",
    "output": "output_tokens",
    "totalTokens": "total_tokens",
    "cacheRead": "cached_read_tokens",
    "cacheWrite": "cached_write_tokens",
}


def string(value: Any) -> str:
    return value if isinstance(value, str) else ""


def text_of(message: Any) -> str:
    content = as_object(message).get("content")
    blocks = (block for block in objects(content) if block.get("type") == "text")
    return string(content) or "".join(string(block.get("text")) for block in blocks)


def rows_of(history: Json, run_id: str) -> list[Json]:
    """What a run said and did, out of a reply to `chat.history`."""
    rows = objects(history.get("messages"))
    return [row for row in rows if as_object(row.get("__openclaw")).get("runId") == run_id]


def usage_of(rows: list[Json]) -> Usage:
    total = Usage()
    for usage in (as_object(row.get("usage")) for row in rows):
        known = {ours: usage.get(theirs) for theirs, ours in _USAGE_FIELDS.items()}
        total += Usage(**{name: count for name, count in known.items() if isinstance(count, int)})
    return total


class Prose:
    """Turns the whole text so far into increments, so that a missed event costs nothing."""

    def __init__(self) -> None:
        self._whole = ""
        self._interrupted = False
        self._used_tools = False
        self._rewritten = False

    def interrupt(self) -> None:
        """A tool was called. The gateway's text may go on from here, or start afresh."""
        self._interrupted = self._used_tools = True

    def advance(self, whole: str) -> str:
        """What is new in `whole`. What has been sent cannot be taken back."""
        if self._whole.startswith(whole):
            return ""
        before, self._whole = self._whole, whole
        interrupted, self._interrupted = self._interrupted, False
        if whole.startswith(before):
            return whole[len(before) :]
        if interrupted:
            return PARAGRAPH + whole
        self._rewritten = True
        return ""

    def conclude(self, final: str) -> tuple[str, str | None]:
        """The last increment, and the answer if the increments do not add up to it."""
        # The final text may leave out what was said before a tool call.
        told, wanted = self._whole.strip(), final.strip()
        if told == wanted or not wanted or (self._used_tools and told.endswith(wanted)):
            rest = ""
        else:
            rest = self.advance(final)
            # It is shorter than what was sent.
            self._rewritten |= self._whole != final
        return rest, (final or self._whole) if self._rewritten else None


class Narrator:
    """Tells a listener of one run. What it hears twice, it tells once."""

    def __init__(self, listener: Listener) -> None:
        self._listener = listener
        self._prose: dict[type[TextEvent], Prose] = {DeltaEvent: Prose(), ThoughtEvent: Prose()}
        self._calls: dict[str, tuple[str, Json]] = {}
        self._ended: set[str] = set()

    @property
    def tool_calls(self) -> int:
        return len(self._calls)

    def say(self, whole: str, kind: type[TextEvent] = DeltaEvent) -> None:
        self._listener.text(kind, self._prose[kind].advance(whole))

    def hear_agent(self, payload: Json) -> None:
        data = as_object(payload.get("data"))
        call_id = string(data.get("toolCallId"))
        match payload.get("stream"), data.get("phase"):
            case "thinking", _:
                self.say(string(data.get("text")), ThoughtEvent)
            case "tool", "start":
                self._begin(call_id, string(data.get("name")), data.get("args"))
            case "tool", "result":
                self._end(call_id, string(data.get("name")), data, data.get("result"))

    def recall(self, rows: list[Json]) -> None:
        """Tell of the tool calls in the history whose events were missed."""
        for row in rows:
            for block in objects(row.get("content")):
                if block.get("type") == "toolCall":
                    name = string(block.get("name"))
                    self._begin(string(block.get("id")), name, block.get("arguments"))
            if row.get("role") == "toolResult":
                self._end(string(row.get("toolCallId")), string(row.get("toolName")), row, row)

    def conclude(self, final: str) -> str | None:
        rest, output = self._prose[DeltaEvent].conclude(final)
        self._listener.text(DeltaEvent, rest)
        return output

    def _begin(self, call_id: str, name: str, arguments: Any) -> None:
        if call_id not in self._calls:
            self._calls[call_id] = name, as_object(arguments)
            for prose in self._prose.values():
                prose.interrupt()
            event = self._event(call_id, "in_progress")
            event.input = arguments or None
            self._listener.event(event)

    def _end(self, call_id: str, name: str, report: Json, result: Any) -> None:
        if call_id not in self._ended:
            self._ended.add(call_id)
            self._calls.setdefault(call_id, (name, {}))
            event = self._event(call_id, "failed" if report.get("isError") else "completed")
            event.output = text_of(result) or None
            event.diff = string(as_object(as_object(result).get("details")).get("patch")) or None
            self._listener.event(event)

    def _event(self, call_id: str, status: ToolStatus) -> ToolEvent:
        name, arguments = self._calls[call_id]
        command, path = string(arguments.get("command")), string(arguments.get("path"))
        return ToolEvent(
            tool_call_id=call_id,
            title=command or f"{name} {path}".strip() or "Tool call",
            kind=_KINDS.get(name, "other"),
            status=status,
            command=command or None,
            paths=[path] if path else [],
        )
