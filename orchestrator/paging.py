"""Cursors for lists. A client treats them as opaque."""

from typing import TypeVar

import msgspec

from contract.errors import BridgeError, Code

T = TypeVar("T")


def cursor_at(position: object) -> str:
    return msgspec.json.encode(position).hex()


def position_of(cursor: str, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(bytes.fromhex(cursor), type=kind)
    except (ValueError, msgspec.DecodeError):
        raise BridgeError(Code.INVALID_PARAMS, "`cursor` is not one that this list gave") from None
