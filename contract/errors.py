"""Errors that a client may see. Any other exception is a fault of the bridge and stays in its log.

A turn that fails is not one of these: it is a result with a `contract.turns.Failure` code.
"""

from enum import StrEnum
from typing import Any


class Code(StrEnum):
    PARSE_ERROR = "PARSE_ERROR"
    INVALID_REQUEST = "INVALID_REQUEST"
    METHOD_NOT_FOUND = "METHOD_NOT_FOUND"
    INVALID_PARAMS = "INVALID_PARAMS"
    INTERNAL = "INTERNAL"
    UNAUTHORIZED = "UNAUTHORIZED"
    FORBIDDEN = "FORBIDDEN"
    NOT_FOUND = "NOT_FOUND"
    CONFLICT = "CONFLICT"
    SESSION_BUSY = "SESSION_BUSY"
    WORKSPACE_NOT_FOUND = "WORKSPACE_NOT_FOUND"
    TRANSFER_NOT_ALLOWED = "TRANSFER_NOT_ALLOWED"
    LIMIT_EXCEEDED = "LIMIT_EXCEEDED"
    OFFSET_OUT_OF_RANGE = "OFFSET_OUT_OF_RANGE"
    OVERLOADED = "OVERLOADED"
    STORE_UNAVAILABLE = "STORE_UNAVAILABLE"


# ACP gives -32000, -32002 and -32800 meanings of its own, so they are not used here.
RPC_NUMBERS = {
    Code.PARSE_ERROR: -32700,
    Code.INVALID_REQUEST: -32600,
    Code.METHOD_NOT_FOUND: -32601,
    Code.INVALID_PARAMS: -32602,
    Code.INTERNAL: -32603,
    Code.UNAUTHORIZED: -32001,
    Code.FORBIDDEN: -32003,
    Code.NOT_FOUND: -32004,
    Code.CONFLICT: -32009,
    Code.SESSION_BUSY: -32010,
    Code.WORKSPACE_NOT_FOUND: -32011,
    Code.TRANSFER_NOT_ALLOWED: -32012,
    Code.LIMIT_EXCEEDED: -32013,
    Code.OFFSET_OUT_OF_RANGE: -32016,
    Code.OVERLOADED: -32029,
    Code.STORE_UNAVAILABLE: -32030,
}


class BridgeError(Exception):
    """A refusal, worded for the caller. `data` joins `code` in the reply's `error.data`."""

    def __init__(self, code: Code, message: str, **data: Any) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data


class SetupError(Exception):
    """Something that the operator must put right, said in one line."""
