"""Keeping every notification within the frame limit."""

from itertools import islice
from typing import Any

import msgspec

_ENVELOPE_BYTES = 1024
# An event's ids, when every character of them is escaped.
_HEADER_BYTES = 4096
_LONGEST_ESCAPE = len(r"\u0000")
# Ids are at most this long, and must survive any cut.
_SHORTEST_CUT = 256
_FEWEST_ITEMS = 32


def body_budget(frame_bytes: int) -> int:
    """How long the params of a notification may be, given that `payload` can repeat them."""
    return (frame_bytes - _ENVELOPE_BYTES) // 2


def split_text(text: str, budget: int) -> list[str]:
    """Pieces that each fit an event of `budget` bytes, whatever characters they hold."""
    step = (budget - _HEADER_BYTES) // _LONGEST_ESCAPE
    return [text[start : start + step] for start in range(0, len(text), step)]


def shorten(document: bytes, budget: int) -> bytes:
    """A JSON object cut down to `budget` bytes, with its shape kept and `truncated` set."""
    value = msgspec.json.decode(document)
    for depth in range(8, 0, -1):
        length = budget // 4
        while length >= _SHORTEST_CUT:
            short = msgspec.json.encode(_cut(value, length, depth) | {"truncated": True})
            if len(short) <= budget:
                return short
            length //= 4
    return msgspec.json.encode(_cut(value, _SHORTEST_CUT, 1) | {"truncated": True})


def _cut(value: Any, length: int, depth: int) -> Any:
    items = max(length // 64, _FEWEST_ITEMS) if depth else 0
    match value:
        case str() if len(value) > length:
            return f"{value[:length]}… [{len(value) - length} more characters]"
        case list():
            return [_cut(item, length, depth - 1) for item in value[:items]]
        case dict():
            return {
                key[:length]: _cut(item, length, depth - 1)
                for key, item in islice(value.items(), items)
            }
        case _:
            return value
