"""How providers describe themselves and their health."""

import re
from typing import Literal

from contract.accounts import Caller
from contract.routing import Target
from contract.wire import Record

ProbeStatus = Literal["checking", "ok", "missing", "broken", "unauthenticated"]


def is_provider_id(name: str) -> bool:
    """The desktop app rewrites any other id, and would then ask for one that does not exist."""
    return name != "auto" and re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", name) is not None


class ProviderMetadata(Record):
    label: str
    target: Target = "single-agent"
    category: Literal["native", "protocol-adapter"] = "native"
    # It runs as a process on this machine, and so needs a slot.
    local: bool = True
    # Routing may choose it when the caller names no provider.
    automatic: bool = True
    # Who may use it besides admins. None means every user.
    users: tuple[str, ...] | None = None

    def admits(self, caller: Caller) -> bool:
        return self.users is None or caller.role == "admin" or caller.name in self.users


class Health(Record):
    """What a probe found. Unless the status is `ok`, it says why and what to do."""

    status: ProbeStatus
    reason: str = ""
    remedy: str = ""
    version: str = ""
    models: tuple[str, ...] = ()

    @property
    def explanation(self) -> str:
        return f"{self.reason} {self.remedy}".strip()


class ProviderState(Record):
    """What the catalog knows of a provider."""

    id: str
    metadata: ProviderMetadata
    health: Health
    # A probe is due or under way.
    probing: bool
    checked_at: float | None = None
