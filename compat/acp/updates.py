"""Rules for the updates that need no memory of earlier ones, and for token counts."""

import msgspec

from compat.acp.peer import as_object
from compat.acp.tools import objects
from contract.events import (
    CommandsEvent,
    ContentEvent,
    Event,
    PlanEntry,
    PlanEvent,
    SlashCommand,
    UsageEvent,
)
from contract.turns import Usage
from contract.wire import Json

# A count past this is nonsense, and sums of such would overflow the store's integers.
MAX_TOKENS = 2**40


def to_event(update: Json) -> Event | None:
    """The event for an update, or None if it is unknown, malformed or of no use to clients."""
    match update:
        case {"sessionUpdate": "plan", "entries": entries}:
            return PlanEvent([_plan_entry(entry) for entry in objects(entries)])
        case {"sessionUpdate": "available_commands_update", "availableCommands": commands}:
            named = (command for command in objects(commands) if command.get("name"))
            return CommandsEvent(
                [SlashCommand(str(c["name"]), str(c.get("description") or "")) for c in named]
            )
        case {"sessionUpdate": "agent_message_chunk", "content": dict(content)}:
            return ContentEvent(content)
        case {"sessionUpdate": "usage_update", "used": int(used), "size": int(size)}:
            cost = as_object(update.get("cost")) or None
            return UsageEvent(context_used=used, context_size=size, cost=cost)
    return None


def _plan_entry(entry: Json) -> PlanEntry:
    known = {key: str(entry[key]) for key in ("status", "priority") if entry.get(key)}
    return PlanEntry(str(entry.get("content", "")), **known)


def read_usage(counts: Json) -> Usage:
    values = (counts.get(field.encode_name) for field in msgspec.structs.fields(Usage))
    usage = Usage(*(n if isinstance(n, int) and 0 < n < MAX_TOKENS else 0 for n in values))
    usage.total_tokens = usage.total_tokens or usage.input_tokens + usage.output_tokens
    return usage


def usage_since(earlier: Usage, total: Usage) -> Usage:
    """One turn's share of a running total. A total that has shrunk was started afresh."""
    if total.total_tokens < earlier.total_tokens:
        return total
    pairs = zip(msgspec.structs.astuple(total), msgspec.structs.astuple(earlier), strict=True)
    return Usage(*(max(0, now - before) for now, before in pairs))
