"""Exit codes, and which error or turn gets which."""

from enum import IntEnum

from bridge.client import ClientError, TokenRefused, Unreachable
from contract.errors import BridgeError, Code, SetupError
from contract.turns import Failure, Turn, TurnStatus


class Exit(IntEnum):
    OK = 0
    FAILED = 1
    USAGE = 2
    REFUSED = 3
    CANCELLED = 4
    UNREACHABLE = 5


SUMMARY = (
    "Exit codes: 0 completed, 1 failed, 2 usage, 3 an approval was denied or expired, "
    "4 cancelled or interrupted, 5 the bridge cannot be reached or refuses the token."
)


class UsageError(Exception):
    """A mistake on the command line."""


EXPECTED_ERRORS = (BridgeError, ClientError, SetupError, UsageError, UnicodeEncodeError)
CODE_EXITS = {
    Code.INVALID_PARAMS: Exit.USAGE,
    Code.METHOD_NOT_FOUND: Exit.USAGE,
    Code.UNAUTHORIZED: Exit.UNREACHABLE,
}


def explain(error: Exception) -> tuple[str, Exit]:
    """The message and exit code for one of `EXPECTED_ERRORS`."""
    match error:
        case BridgeError():
            code = error.data.get("code", error.code)
            return f"{error.message} ({code})", CODE_EXITS.get(error.code, Exit.FAILED)
        case Unreachable() | TokenRefused():
            return str(error), Exit.UNREACHABLE
        case UsageError():
            return str(error), Exit.USAGE
        case UnicodeEncodeError():
            return "An argument or the current directory's name is not UTF-8.", Exit.USAGE
    return str(error), Exit.FAILED


def turn_exit(turn: Turn) -> Exit:
    if turn.code == Failure.APPROVAL_EXPIRED:
        return Exit.REFUSED
    if turn.status in (TurnStatus.CANCELLED, TurnStatus.INTERRUPTED):
        return Exit.CANCELLED
    if not turn.success:
        return Exit.FAILED
    return Exit.REFUSED if turn.approvals_denied or turn.approvals_expired else Exit.OK
