"""What `stdio` remembers, so that an editor does not notice a new connection. No I/O.

Every update carries its offset and every prompt is given an idempotency key, so that after a drop
the editor misses nothing, hears nothing twice, and has no turn run twice.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from contract.errors import RPC_NUMBERS, Code
from contract.wire import Json, decode_json, new_id

Id = str | int

_OPENS = ("session/new", "session/load", "session/resume")
_ENDS = ("session/close", "session/delete")
_CANCEL_REQUEST = "$/cancel_request"


@dataclass(slots=True)
class _Question:
    """A permission request. Each connection gives it another id, and the editor keeps the first."""

    session_id: str
    editor_id: Id
    bridge_id: Id | None
    # The editor's reply, while there is nobody to give it to.
    reply: Json | None = None


class Relay:
    """Its methods return the lines for the bridge, and give those for the editor to `show`."""

    def __init__(self, show: Callable[[str], None]) -> None:
        self._show = show
        self._greeting: Json | None = None
        # The editor's requests that have no reply yet, and its cancels of each prompt among them.
        self._requests: dict[Id, Json] = {}
        self._cancelled: set[Id] = set()
        # The relay's own requests, whose replies the editor must not see.
        self._own: dict[Id, Json] = {}
        # By open session, the last offset that the editor has seen.
        self._offsets: dict[str, int] = {}
        self._questions: dict[str, _Question] = {}

    @property
    def is_idle(self) -> bool:
        return not self._requests

    def from_editor(self, line: str) -> list[str]:
        """What cannot be read is passed on, for the bridge to refuse."""
        message = _decode(line)
        match message:
            case {"method": str(method), "id": str() | int() as request_id}:
                self._requests[request_id] = message
                if method == "session/load":
                    self._offsets.pop(_session_of(message), None)
                if method == "session/prompt" and not _meta(message).get("idempotencyKey"):
                    self._requests[request_id] = _with(message, idempotencyKey=new_id("key"))
                    return [_encode(self._requests[request_id])]
            case {"method": "session/cancel"}:
                prompts = self._prompts().items()
                self._cancelled |= {i for i, p in prompts if _session_of(p) == _session_of(message)}
            case {
                "method": "$/cancel_request",
                "params": {"requestId": str() | int() as request_id},
            }:
                self._cancelled |= {request_id} & self._prompts().keys()
            case {"id": request_id} if "method" not in message:
                for key, question in self._questions.items():
                    if question.editor_id == request_id:
                        question.reply = message
                        return self._deliver(key)
                return []
        return [line.strip()]

    def from_bridge(self, line: str) -> list[str]:
        message = _decode(line)
        match message:
            case {"method": "session/update"} if "offset" in _meta(message):
                self._offsets[_session_of(message)] = _meta(message)["offset"]
            case {"method": "session/request_permission", "id": request_id}:
                key = _meta(message)["approvalId"]
                if key in self._questions:
                    self._questions[key].bridge_id = request_id
                    return self._deliver(key)
                self._questions[key] = _Question(_session_of(message), request_id, request_id)
            case {"method": "$/cancel_request", "params": {"requestId": request_id}}:
                self._withdraw([k for k, q in self._questions.items() if q.bridge_id == request_id])
                return []
            case {"id": request_id} if request_id in self._own:
                self._note_reply(self._own.pop(request_id), message)
                return []
            case {"id": request_id} if request_id in self._requests:
                self._cancelled.discard(request_id)
                self._note_reply(self._requests.pop(request_id), message)
        self._show(line)
        return []

    def lost(self) -> None:
        self._own.clear()
        for question in self._questions.values():
            question.bridge_id = None

    def reopening(self) -> list[str]:
        """What puts a new connection where the last one was."""
        messages = [self._ask(self._greeting)] if self._greeting else []
        # Before the resumes, so that the bridge knows which turns are this editor's own.
        for request_id, request in self._requests.items():
            after = self._offsets.get(_session_of(request))
            messages.append(request if after is None else _with(request, after=after))
            if request_id in self._cancelled:
                messages.append(_cancel_of(request_id))
        settled = {_session_of(r) for r in self._requests.values() if r["method"] in _OPENS + _ENDS}
        for session_id, after in self._offsets.items():
            if session_id not in settled:
                params = {"sessionId": session_id, "_meta": {"after": after}}
                messages.append(self._ask({"method": "session/resume", "params": params}))
        return list(map(_encode, messages))

    def fail(self, reason: str) -> None:
        """Answer every waiting request with an error."""
        self._withdraw(list(self._questions))
        for request_id, request in self._requests.items():
            more = " The turn may still be running." if request_id in self._prompts() else ""
            error = {
                "code": RPC_NUMBERS[Code.INTERNAL],
                "message": f"{reason.rstrip('.')}.{more}",
                "data": {"code": "UNREACHABLE"},
            }
            self._show(_encode({"id": request["id"], "error": error}))
        self._requests.clear()
        self._cancelled.clear()

    def _prompts(self) -> dict[Id, Json]:
        return {i: r for i, r in self._requests.items() if r["method"] == "session/prompt"}

    def _ask(self, request: Json) -> Json:
        request_id = new_id("relay")
        self._own[request_id] = request
        return request | {"id": request_id}

    def _note_reply(self, request: Json, reply: Json) -> None:
        method, result = request["method"], reply.get("result")
        session_id = _session_of(request)
        if result is None:
            return
        if method == "initialize":
            self._greeting = request
        elif method in _ENDS:
            self._offsets.pop(session_id, None)
        elif method in _OPENS:
            session_id, meta = result.get("sessionId", session_id), result["_meta"]
            self._offsets[session_id] = max(meta["offset"], self._offsets.get(session_id, 0))
            # These were settled while the connection was down.
            stale = [
                key
                for key, question in self._questions.items()
                if question.session_id == session_id and question.bridge_id is None
            ]
            self._withdraw([key for key in stale if key not in meta["pendingApprovals"]])

    def _deliver(self, key: str) -> list[str]:
        """If this reply is lost too, the editor is asked again."""
        question = self._questions[key]
        if question.reply is None or question.bridge_id is None:
            return []
        del self._questions[key]
        return [_encode(question.reply | {"id": question.bridge_id})]

    def _withdraw(self, keys: list[str]) -> None:
        for question in map(self._questions.pop, keys):
            if question.reply is None:
                self._show(_encode(_cancel_of(question.editor_id)))


def _decode(line: str) -> Any:
    try:
        return decode_json(line.encode())
    except (msgspec.DecodeError, RecursionError):
        return None


def _encode(message: Json) -> str:
    return msgspec.json.encode({"jsonrpc": "2.0"} | message).decode()


def _cancel_of(request_id: Id) -> Json:
    return {"method": _CANCEL_REQUEST, "params": {"requestId": request_id}}


def _object(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def _meta(message: Json) -> Json:
    return _object(_object(message.get("params")).get("_meta"))


def _session_of(message: Json) -> str:
    return str(_object(message.get("params")).get("sessionId"))


def _with(message: Json, **meta: object) -> Json:
    return message | {"params": _object(message.get("params")) | {"_meta": _meta(message) | meta}}
