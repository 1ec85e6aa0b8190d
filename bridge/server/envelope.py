"""JSON-RPC 2.0 with the hybrid keys: reading requests, and writing replies and notifications."""

import codecs
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from contract.errors import RPC_NUMBERS, BridgeError, Code
from contract.mistakes import explain
from contract.settings import Limits
from contract.wire import decode_json

Id = str | int | float | None


class Call(msgspec.Struct):
    method: str
    # Absent from a notification, which gets no reply.
    id: Id | UnsetType = UNSET
    params: Any = None
    jsonrpc: Literal["2.0"] = "2.0"
    type: Any = None

    @property
    def wants_payload(self) -> bool:
        return bool(self.type == "req")


class Refused(NamedTuple):
    """A request that cannot be run."""

    id: Id
    error: BridgeError


class Frame(NamedTuple):
    """What one WebSocket message or HTTP body asks for."""

    members: list[Call | Refused]
    is_batch: bool = False


def too_large(limits: Limits) -> BridgeError:
    message = f"a request may be at most {limits.request_bytes} bytes"
    return BridgeError(Code.LIMIT_EXCEEDED, message, limit="requestBytes")


def read_frame(data: bytes, limits: Limits) -> Frame:
    """Never raises. One bad member of a batch does not spoil the others."""
    try:
        value = _decode(data, limits)
    except BridgeError as error:
        return Frame([Refused(None, error)])
    # Counting brackets is nearly free, and clears almost every request.
    may_be_deep = data.count(b"[") + data.count(b"{") > limits.nesting
    members = value if isinstance(value, list) else [value]
    calls = [_member(member, limits, may_be_deep=may_be_deep) for member in members]
    return Frame(calls, isinstance(value, list))


def _decode(data: bytes, limits: Limits) -> Any:
    if len(data) > limits.request_bytes:
        raise too_large(limits)
    if len(data) > 2 * limits.request_values and _has_more_values(data, limits.request_values):
        message = f"a request may hold at most {limits.request_values} values"
        raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="requestValues")
    try:
        value = decode_json(data.removeprefix(codecs.BOM_UTF8))
    except RecursionError:
        raise _too_deep(limits) from None
    except UnicodeDecodeError:
        raise BridgeError(Code.PARSE_ERROR, "the request is not UTF-8") from None
    except msgspec.DecodeError as error:
        raise BridgeError(Code.PARSE_ERROR, f"the request is not valid JSON: {error}") from None
    if value == []:
        raise BridgeError(Code.INVALID_REQUEST, "the batch is empty")
    if isinstance(value, list) and len(value) > limits.batch_calls:
        message = f"a batch may have at most {limits.batch_calls} calls"
        raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="batchCalls")
    return value


def _has_more_values(data: bytes, most: int) -> bool:
    """Counted on the bytes, because decoding millions of values would hold up every client."""

    def marks(text: bytes) -> int:
        return sum(map(text.count, (b",", b"[", b"{")))

    if marks(data) <= most:
        return False
    parts = data.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * most)
    return len(parts) > 4 * most or marks(b"".join(parts[::2])) > most


def _member(value: Any, limits: Limits, *, may_be_deep: bool) -> Call | Refused:
    if may_be_deep and _deeper_than(value, limits.nesting):
        return Refused(_id_of(value), _too_deep(limits))
    try:
        return msgspec.convert(value, Call)
    except msgspec.ValidationError as error:
        mistake = explain(error, value, Call)
        message = f"in the request, {mistake}" if mistake.key else "a request must be an object"
        return Refused(_id_of(value), BridgeError(Code.INVALID_REQUEST, message))


def _id_of(value: Any) -> Id:
    found = value.get("id") if isinstance(value, dict) else None
    return found if type(found) in (str, int, float) else None


def _deeper_than(value: Any, most: int) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(most):
        level = [
            item
            for holder in level
            for item in (holder.values() if isinstance(holder, dict) else holder)
            if isinstance(item, dict | list)
        ]
    return bool(level)


def _too_deep(limits: Limits) -> BridgeError:
    message = f"a request may nest at most {limits.nesting} levels deep"
    return BridgeError(Code.LIMIT_EXCEEDED, message, limit="nesting")


def result_reply(request_id: Id, result: bytes, *, payload: bool) -> bytes:
    copy = b',"payload":' + result if payload else b""
    head = msgspec.json.encode(request_id)
    return b'{"jsonrpc":"2.0","id":%b,"result":%b,"type":"res","ok":true%b}' % (head, result, copy)


def error_reply(request_id: Id, error: BridgeError, *, payload: bool = False) -> bytes:
    data = {"code": error.code, **error.data}
    body = {"code": RPC_NUMBERS[error.code], "message": error.message, "data": data}
    reply = {"jsonrpc": "2.0", "id": request_id, "error": body, "type": "res", "ok": False}
    return msgspec.json.encode(reply | {"payload": None} if payload else reply)


def notification(method: bytes, params: bytes, seq: int, *, payload: bool) -> bytes:
    """`params` is already encoded: an event is encoded once, however many clients get it."""
    copy = b',"payload":' + params if payload else b""
    return b'{"jsonrpc":"2.0","method":"%b","params":%b,"type":"event","event":"%b","seq":%d%b}' % (
        method,
        params,
        method,
        seq,
        copy,
    )
