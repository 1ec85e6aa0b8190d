"""Bytes to messages. Lines are found before anything is decoded, so no character is split."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import attrgetter
from typing import Any, Literal, NamedTuple

import msgspec

from contract.events import DeltaEvent, TextEvent, ThoughtEvent
from contract.wire import Json, decode_json

# What lies deeper is cut off, or a value that could just be decoded might fail to be stored.
MAX_NESTING = 48

TEXT_KINDS: dict[str, type[TextEvent]] = {
    "agent_message_chunk": DeltaEvent,
    "agent_thought_chunk": ThoughtEvent,
}


class LineTooLong(Exception):
    pass


class LineBuffer:
    """Holds the unfinished last line, and never more than `limit` bytes of it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._rest = bytearray()

    def feed(self, data: bytes) -> bytes:
        """Return the lines that `data` completes, or raise `LineTooLong`."""
        if len(self._rest) + len(data) > self._limit:
            first, *others = map(len, data.split(b"\n"))
            if max([len(self._rest) + first, *others]) > self._limit:
                self._rest.clear()
                raise LineTooLong
        end = data.rfind(b"\n") + 1
        if not end:
            self._rest += data
            return b""
        lines = b"".join((self._rest, data[:end]))
        self._rest = bytearray(data[end:])
        return lines


class Run(NamedTuple):
    """Adjacent chunks of one kind, joined. The text may hold halves of surrogate pairs."""

    kind: type[TextEvent]
    text: str


class _Content(msgspec.Struct, gc=False):
    type: Literal["text"]
    text: str


class _Update(msgspec.Struct, gc=False, rename="camel"):
    session_update: Literal["agent_message_chunk", "agent_thought_chunk"]
    content: _Content


class _Params(msgspec.Struct, gc=False):
    update: _Update


class _Chunk(msgspec.Struct, gc=False):
    method: Literal["session/update"]
    params: _Params


_CHUNKS = msgspec.json.Decoder(_Chunk)
_KIND = attrgetter("session_update")
_UNREADABLE = (msgspec.DecodeError, ValueError, RecursionError)


def decode(lines: bytes) -> Iterator[Run | Json | str]:
    """Yield, in order, runs of text, other messages, and as strings the lines that are neither."""
    try:
        updates = [chunk.params.update for chunk in _CHUNKS.decode_lines(lines)]
    except _UNREADABLE:
        updates = []
        for line in filter(bytes.strip, lines.split(b"\n")):
            item = _decode_line(line)
            if isinstance(item, _Update):
                updates.append(item)
            else:
                yield from _runs(updates)
                updates.clear()
                yield item
    yield from _runs(updates)


def _runs(updates: list[_Update]) -> Iterator[Run]:
    for kind, run in groupby(updates, _KIND):
        yield Run(TEXT_KINDS[kind], "".join([update.content.text for update in run]))


def _decode_line(line: bytes) -> _Update | Json | str:
    try:
        return _CHUNKS.decode(line).params.update
    except _UNREADABLE:
        text = line.decode(errors="replace")
    try:
        message: Any = decode_json(text.encode())
        match message:
            case {
                "method": "session/update",
                "params": {
                    "update": {
                        "sessionUpdate": "agent_message_chunk" | "agent_thought_chunk" as kind,
                        "content": {"type": "text", "text": str()},
                    }
                },
            }:
                # The standard library keeps half a pair, which the next chunk may complete.
                halves = json.loads(text)["params"]["update"]["content"]["text"]
                return _Update(kind, _Content("text", halves))
            case {"method": str()} | {"id": _, "result": _} | {"id": _, "error": _}:
                if text.count("{") + text.count("[") > MAX_NESTING:
                    message = _shallow(message, MAX_NESTING)
                return dict(message)
    except _UNREADABLE:
        pass
    return text


def _shallow(value: Any, levels: int) -> Any:
    if isinstance(value, dict):
        return {k: _shallow(v, levels - 1) for k, v in value.items()} if levels else "…"
    if isinstance(value, list):
        return [_shallow(item, levels - 1) for item in value] if levels else "…"
    return value


def mend(text: str) -> tuple[str, str]:
    """Split into encodable text and a last half pair that the next chunk may complete."""
    if text.isascii():
        return text, ""
    half = text[-1] if "\ud800" <= text[-1] <= "\udbff" else ""
    units = text.removesuffix(half).encode("utf-16-le", "surrogatepass")
    return units.decode("utf-16-le", "replace"), half
