"""Rules for what another bridge sends: one like this one, or one with the Go bridge's shapes."""

import sys
from dataclasses import dataclass
from datetime import datetime
from typing import Any, cast

import msgspec

from compat.acp.peer import INTERNAL_ERROR, RpcError, as_object
from compat.acp.tools import objects
from compat.acp.updates import read_usage
from compat.provider import Outcome
from compat.remote.endpoint import Endpoint
from contract.events import BaseEvent, Event
from contract.providers import Health
from contract.turns import Failure
from contract.wire import Json

# Well under the 256 that a bridge allows by default, since a call that was given up still counts.
CALLS_A_SOCKET = 128

_LOG_FIELDS = {field.encode_name for field in msgspec.structs.fields(BaseEvent)} - {"truncated"}
_RELAYED_TYPES = ("tool", "plan", "commands", "content", "usage")
_FAILURES = {failure.value: failure for failure in Failure} | {
    "SESSION_CONTINUATION_UNAVAILABLE": Failure.CONTEXT_LOST,
    # The session there has another provider or directory than is configured now.
    "CONFLICT": Failure.CONTEXT_LOST,
    "INTERNAL": Failure.AGENT_ERROR,
}
_FAILURE_OF_STATUS = {
    "cancelled": Failure.CANCELLED,
    "canceled": Failure.CANCELLED,
    "interrupted": Failure.INTERRUPTED,
    "unavailable": Failure.PROVIDER_UNAVAILABLE,
    "failed": Failure.AGENT_ERROR,
    "error": Failure.AGENT_ERROR,
    # A handle in place of a result.
    "running": Failure.AGENT_ERROR,
    "queued": Failure.AGENT_ERROR,
}


@dataclass(frozen=True, slots=True)
class Dialect:
    # It has a log with offsets, idempotency keys, approvals and heartbeats. A Go bridge has none.
    durable: bool = False
    calls_a_socket: int = 1
    request_bytes: int = sys.maxsize


def dialect_of(capabilities: Json) -> Dialect:
    match capabilities.get("limits"):
        case {
            "callsInFlight": int(calls),
            "subscriptions": int(streams),
            "requestBytes": int(size),
        }:
            return Dialect(True, max(1, min(CALLS_A_SOCKET, calls // 2, streams)), size)
    return Dialect()


def health_of(capabilities: Json, wanted: str | None, endpoint: Endpoint) -> Health:
    """Whether the provider `wanted` could run a turn there or, with no wish, any could."""
    if not dialect_of(capabilities).durable:
        return Health("ok")
    entries = objects(capabilities.get("providerCatalog"))
    entries += objects(capabilities.get("gatewayProviders"))
    if wanted is None:
        # The demo is always there, and routing never chooses it.
        if any(entry.get("enabled") and entry.get("providerId") != "demo" for entry in entries):
            return Health("ok")
        return Health(
            "broken", f"{endpoint.title} has no provider that works.", "Set one up there."
        )
    entry = _about(wanted, entries)
    summary = _about(wanted, objects(capabilities.get("providerProbeSummary")))
    if not entry:
        remedy = f"Set it up there, or name another in providers.{endpoint.name}.provider."
        return Health("missing", f"{endpoint.title} offers no provider {wanted}.", remedy)
    if entry.get("enabled"):
        models = entry.get("models")
        names = tuple(map(str, models)) if isinstance(models, list) else ()
        return Health("ok", version=str(summary.get("version") or ""), models=names)
    return Health(
        "unauthenticated" if summary.get("status") == "unauthenticated" else "broken",
        f"{endpoint.title} says: {endpoint.quote(summary.get('reason'))}",
        f"On that machine: {endpoint.quote(summary.get('remedy') or 'see its log.')}",
    )


def _about(provider: str, entries: list[Json]) -> Json:
    return next((entry for entry in entries if entry.get("providerId") == provider), {})


def read_reply(message: Json) -> Json | RpcError:
    match message:
        case {"error": {"message": str(text)} as error}:
            return RpcError(INTERNAL_ERROR, text, error.get("data"))
        case {"error": error} if error:
            return RpcError(INTERNAL_ERROR, str(error))
        case {"result": dict(result)} | {"ok": True, "payload": dict(result)}:
            return result
    return RpcError(INTERNAL_ERROR, "Its reply holds no result.")


def code_of(error: RpcError) -> str:
    """A Go bridge often gives it only as the first word of the message."""
    return str(as_object(error.data).get("code") or error.message.partition(":")[0])


def refusal_of(error: RpcError, endpoint: Endpoint) -> Outcome:
    reason = f"{endpoint.title} refused the turn: {endpoint.quote(error.explanation)}"
    return Outcome(failure=_FAILURES.get(code_of(error), Failure.AGENT_ERROR), error=reason)


def answer_in(result: Json) -> str:
    return _first_text(result, "output", "summary", "message")


def outcome_of(result: Json, endpoint: Endpoint) -> Outcome:
    usage = read_usage(as_object(result.get("usage")))
    status = str(result.get("status"))
    succeeded = result.get("success", not result.get("error"))
    if succeeded and status not in _FAILURE_OF_STATUS:
        return Outcome("end_turn", usage)
    general = _FAILURE_OF_STATUS.get(status, Failure.AGENT_ERROR)
    reason = _first_text(result, "error", "unavailableMessage", "message", "unavailableCode")
    reason = reason or _first_text(as_object(result.get("error")), "message")
    return Outcome(
        _first_text(result, "stopReason") or None,
        usage,
        _FAILURES.get(str(result.get("code")), general),
        endpoint.quote(reason) or f"{endpoint.title} gave no finished answer.",
    )


def _first_text(holder: Json, *keys: str) -> str:
    texts = (holder.get(key) for key in keys)
    return next((text for text in texts if text and isinstance(text, str)), "")


def event_of(update: Json) -> Event | None:
    """The update as an event for this bridge's log, unless this bridge makes such ones itself."""
    rebuilt = update.get("event") == "context_rebuilt"
    if not rebuilt and (update.get("type") not in _RELAYED_TYPES or "usage" in update):
        return None
    try:
        fields = {key: value for key, value in update.items() if key not in _LOG_FIELDS}
        return cast(Event, msgspec.convert(fields, Event))
    except msgspec.ValidationError:
        return None


def patience_of(approval: Json, now: Any) -> float:
    """Seconds until it expires there, by that machine's clock. Raises `ValidationError`."""
    start, end = msgspec.convert((now, approval.get("expiresAt")), tuple[datetime, datetime])
    return end.timestamp() - start.timestamp()
