"""The result of `acp.capabilities`."""

from datetime import datetime
from typing import Literal

from contract.providers import ProbeStatus
from contract.wire import Json, Record

# The desktop app's words for the two targets.
AppTarget = Literal["agent", "gateway"]


class CatalogEntry(Record):
    provider_id: str
    label: str
    targets: list[AppTarget]
    category: str
    enabled: bool
    unavailable_reason: str
    models: list[str]


class ProbeSummary(Record):
    provider_id: str
    available: bool
    status: ProbeStatus
    reason: str
    remedy: str
    version: str
    checked_at: datetime | None


class Capabilities(Record):
    single_agent: bool
    multi_agent: bool
    available_execution_targets: list[AppTarget]
    provider_catalog: list[CatalogEntry]
    gateway_providers: list[CatalogEntry]
    provider_probe_summary: list[ProbeSummary]
    limits: dict[str, int]
    # A second copy of the lists, where older desktop apps look for them.
    capabilities: Json
