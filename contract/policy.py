"""The `[approvals]` settings."""

from typing import Literal

from msgspec import field

from contract.wire import Seconds, Table

OnTimeout = Literal["deny", "cancel"]


class KindTimeout(Table):
    timeout: Seconds | None = None
    on_timeout: OnTimeout | None = None


class ApprovalTimeouts(Table):
    timeout: Seconds = 3600
    on_timeout: OnTimeout = "deny"
    plan: KindTimeout = field(default_factory=KindTimeout)
    question: KindTimeout = field(default_factory=KindTimeout)


class ApprovalSettings(ApprovalTimeouts):
    pass
