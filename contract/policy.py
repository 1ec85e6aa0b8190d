"""The `[approvals]` settings."""

from typing import Literal

from msgspec import field

from contract.wire import Count, Name, Seconds, Table

OnTimeout = Literal["deny", "cancel"]


class KindTimeout(Table):
    timeout: Seconds | None = None
    on_timeout: OnTimeout | None = None


class ApprovalTimeouts(Table):
    timeout: Seconds = 3600
    on_timeout: OnTimeout = "deny"
    plan: KindTimeout = field(default_factory=KindTimeout)
    question: KindTimeout = field(default_factory=KindTimeout)


class Rule(Table):
    """Holds for a request that meets every condition. Any entry of a list meets its condition."""

    action: Literal["allow", "deny", "P2", "P3"]
    # What approvals call the rule. Default: its place in the file.
    name: Name | None = None
    kind: str | list[str] | None = None
    command: str | list[str] | None = None
    path: str | list[str] | None = None
    provider: str | list[str] | None = None
    workspace: str | list[str] | None = None
    user: str | list[str] | None = None
    timeout: Seconds | None = None


class ApprovalSettings(ApprovalTimeouts):
    rules: list[Rule] = []
    # For the gates that scripts stage: how long one waits, and how many a user may have pending.
    gate_timeout: Seconds | None = None
    max_gates: Count = 2000
