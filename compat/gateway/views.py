"""What an ordinary user may ask of a gateway and see of it. No I/O.

Fields are picked, never struck out, so that what a later gateway adds stays hidden.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from compat.acp.peer import as_object
from compat.acp.tools import objects
from compat.gateway.faults import GatewayError
from compat.gateway.updates import string, text_of
from contract.wire import Json

_SESSION = (
    "key kind displayName derivedTitle lastMessagePreview updatedAt status hasActiveRun "
    "abortedLastRun modelProvider model inputTokens outputTokens totalTokens contextTokens"
)
_MESSAGE = "role content timestamp toolCallId toolName isError stopReason provider model usage"
_SKILL = "skillKey name description emoji homepage source bundled eligible disabled"
_CHAT = "runId sessionKey seq state deltaText replace message stopReason errorMessage"
# Tool streams name the host's directories. A turn's own `tool` events have what they say.
_STREAMS = ("assistant", "thinking", "lifecycle")
# How the gateway knows a sub-agent's session.
LEAF = "subagent:"


def pick(value: Any, names: str) -> Json:
    source = as_object(value)
    return {name: source[name] for name in names.split() if name in source}


def _each(payload: Json, key: str, names: str) -> Json:
    return {key: [pick(item, names) for item in objects(payload.get(key))]}


def is_own(key: Any, mark: str) -> bool:
    """`mark` is how the names of one user's sessions begin. A key is `agent:AGENT:NAME`."""
    return _name(key).removeprefix(LEAF).startswith(mark)


def is_leaf(key: Any) -> bool:
    return _name(key).startswith(LEAF)


def _name(key: Any) -> str:
    return string(key).split(":", 2)[-1]


def _own_history(params: Json, mark: str) -> Json:
    if not is_own(params.get("sessionKey"), mark):
        raise GatewayError("NOT_FOUND", "You have no such session at the gateway.")
    return pick(params, "sessionKey limit")


def _own_sessions(payload: Json, mark: str) -> Json:
    rows = [pick(row, _SESSION) for row in objects(payload.get("sessions"))]
    own = [row for row in rows if is_own(row.get("key"), mark)]
    return {"sessions": own, "count": len(own)}


@dataclass(frozen=True, slots=True)
class View:
    """Each function also takes the user's mark."""

    payload: Callable[[Json, str], Json]
    params: Callable[[Json, str], Json] = lambda params, mark: {}


HARMLESS = {
    "health": View(lambda payload, _: pick(payload, "ok ts defaultAgentId")),
    "status": View(lambda payload, _: pick(payload, "runtimeVersion")),
    "models.list": View(
        lambda payload, _: _each(
            payload, "models", "id name provider alias available reasoning contextWindow"
        )
    ),
    "agents.list": View(
        lambda payload, _: pick(payload, "defaultId") | _each(payload, "agents", "id name")
    ),
    "skills.status": View(
        lambda payload, _: _each(payload, "skills", _SKILL),
        lambda params, _: pick(params, "agentId"),
    ),
    "sessions.list": View(
        _own_sessions,
        lambda params, mark: (
            pick(params, "limit includeDerivedTitles includeLastMessage") | {"search": mark}
        ),
    ),
    "chat.history": View(
        lambda payload, _: pick(payload, "sessionKey") | _each(payload, "messages", _MESSAGE),
        _own_history,
    ),
}


def pushes(event: str, payload: Json) -> list[tuple[str, Json]]:
    """What the owner of a run is told of one of its events."""
    if event == "agent" and payload.get("stream") in _STREAMS:
        data = pick(payload.get("data"), "phase text delta replace stopReason")
        return [(event, pick(payload, "runId sessionKey seq stream ts") | {"data": data})]
    if event != "chat":
        return []
    summary = pick(payload, "runId sessionKey state errorMessage") | {
        "source": "chat",
        "terminal": payload.get("state") in ("final", "aborted", "error"),
        "assistantText": text_of(payload.get("message")),
    }
    return [("chat.run", summary), (event, pick(payload, _CHAT))]
