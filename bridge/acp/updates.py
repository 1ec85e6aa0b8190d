"""The events of a log as ACP's session updates. Pure rules."""

import msgspec

from bridge.acp.diffs import diff_blocks
from bridge.acp.markdown import fenced
from bridge.acp.wire import text_block
from contract import events as e
from contract.wire import Json

_PLAN_STATUSES = ("pending", "in_progress", "completed")
_PLAN_PRIORITIES = ("high", "medium", "low")


def chunk(text: str, kind: str = "agent_message_chunk") -> Json:
    return {"sessionUpdate": kind, "content": text_block(text)}


def remark(text: str) -> Json:
    """The bridge's own words, in a paragraph of their own."""
    return chunk(f"\n\n[acp-bridge] {text}\n\n")


def text_content(text: str) -> Json:
    return {"type": "content", "content": text_block(text)}


def code_content(text: str, language: str = "") -> Json:
    return text_content(fenced(text, language))


def diff_content(diff: str) -> list[Json]:
    return diff_blocks(diff) or [code_content(diff, "diff")]


def locations(paths: list[str]) -> list[Json]:
    return [{"path": path} for path in paths]


class Translator:
    """Gives at most one update for an event, so that an offset says exactly what was seen."""

    def __init__(self) -> None:
        # The tool calls that the client has been told of in this turn, and whether with a diff.
        self._tools: dict[str, bool] = {}

    def update(self, event: e.Event) -> Json | None:
        match event:
            case e.DeltaEvent():
                return chunk(event.delta)
            case e.ThoughtEvent():
                return chunk(event.delta, "agent_thought_chunk")
            case e.PromptEvent():
                return chunk(event.prompt, "user_message_chunk")
            case e.ToolEvent():
                return self._tool(event)
            case e.PlanEvent():
                return {"sessionUpdate": "plan", "entries": list(map(_plan_entry, event.entries))}
            case e.CommandsEvent():
                commands = msgspec.to_builtins(event.commands)
                return {"sessionUpdate": "available_commands_update", "availableCommands": commands}
            case e.ContentEvent(truncated=True):
                return remark(f"Event {event.offset} is too large to send. See `session.event`.")
            case e.ContentEvent():
                return {"sessionUpdate": "agent_message_chunk", "content": event.content}
            case e.UsageEvent(context_used=int(used), context_size=int(size)):
                cost = {"cost": event.cost} if event.cost else {}
                return {"sessionUpdate": "usage_update", "used": used, "size": size, **cost}
            case e.StatusEvent(event="started"):
                self._tools.clear()
            case e.StatusEvent(event="context_rebuilt"):
                return remark("The agent lost its context, so it was rebuilt from the log.")
            case e.StatusEvent(error=str(error)):
                return remark(error)
        return None

    def _tool(self, event: e.ToolEvent) -> Json:
        known = event.tool_call_id in self._tools
        has_diff = bool(event.diff) or self._tools.get(event.tool_call_id, False)
        self._tools[event.tool_call_id] = has_diff
        update: Json = {
            "sessionUpdate": "tool_call_update" if known else "tool_call",
            "toolCallId": event.tool_call_id,
            "title": event.title,
            "kind": event.kind,
            "status": event.status,
            "locations": locations(event.paths),
        }
        if event.input is not None:
            update["rawInput"] = event.input
        if event.diff:
            update["content"] = diff_content(event.diff)
        # New content replaces the old, and a diff is worth more than what the tool said about it.
        if event.output and has_diff:
            update["rawOutput"] = event.output
        elif event.output:
            update["content"] = [code_content(event.output)]
        return update


def _plan_entry(entry: e.PlanEntry) -> Json:
    return {
        "content": entry.content,
        "status": entry.status if entry.status in _PLAN_STATUSES else "pending",
        "priority": entry.priority if entry.priority in _PLAN_PRIORITIES else "medium",
    }
