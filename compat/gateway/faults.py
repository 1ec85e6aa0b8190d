"""What can go wrong with a gateway, and what an operator should do about it."""

from compat.acp.peer import as_object
from contract.providers import Health
from contract.wire import Json

PROTOCOL = 4
QUOTED_CHARS = 500


class GatewayError(Exception):
    """A call failed. Its words are fit for a client to read."""

    def __init__(self, code: str, message: str, details: Json | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.details = details or {}

    @staticmethod
    def of(error: Json) -> "GatewayError":
        """The gateway's own refusal."""
        message = str(error.get("message") or "It gave no reason.")[:QUOTED_CHARS]
        return GatewayError(str(error.get("code")), message, as_object(error.get("details")))


class Unanswered(GatewayError):
    """The call may or may not have been carried out."""


class TooLarge(GatewayError):
    """The call was not sent."""


class Unusable(GatewayError):
    """There is no connection that could run a task."""

    def __init__(self, code: str, health: Health, detail: str = "", *, passing: bool) -> None:
        super().__init__(code, health.explanation, {"code": detail} if detail else None)
        self.health = health
        # It may well mend with nobody doing anything.
        self.passing = passing


def unreachable(reason: str) -> Unusable:
    remedy = "Check that it is running, and that its `url` is right."
    return Unusable("OFFLINE", Health("broken", reason, remedy), passing=True)


def lacks_scopes(scopes: list[str]) -> Unusable:
    health = Health(
        "unauthenticated",
        f"The gateway let the bridge in, but without the scopes {', '.join(scopes)}.",
        "Grant them to the bridge's device, or give the bridge the gateway's shared token.",
    )
    return Unusable("FORBIDDEN", health, "MISSING_SCOPE", passing=False)


def lacks_methods(methods: list[str]) -> Unusable:
    reason = f"The gateway does not have the methods {', '.join(methods)}."
    return Unusable("UNSUPPORTED", Health("broken", reason, "Upgrade OpenClaw."), passing=False)


def refused(error: GatewayError, token_env: str) -> Unusable:
    """Why the gateway turned the handshake down."""
    detail = str(error.details.get("code", ""))
    if error.code == "UNAVAILABLE":
        health = Health("broken", "The gateway is starting or stopping.", "Try again shortly.")
    elif detail == "PROTOCOL_MISMATCH":
        health = Health(
            "broken",
            f"The gateway does not speak protocol version {PROTOCOL}.",
            "Upgrade whichever of OpenClaw and the bridge is older.",
        )
    elif detail == "PAIRING_REQUIRED":
        request = error.details.get("requestId", "REQUEST")
        health = Health(
            "unauthenticated",
            "The gateway wants the bridge's device to be paired.",
            f"On the gateway's host, run `openclaw devices approve {request}`.",
        )
    elif detail.startswith("AUTH_"):
        health = Health(
            "unauthenticated",
            f"The gateway did not accept the bridge's token ({detail}).",
            f"Set {token_env} to the gateway's shared token, and restart the bridge.",
        )
    else:
        reason = f"The gateway refused the handshake ({detail or error.code})."
        health = Health("broken", reason, "See the gateway's log.")
    return Unusable(error.code, health, detail, passing=error.code == "UNAVAILABLE")
