"""The catalog as `acp.capabilities` reports it."""

from collections.abc import Sequence

import msgspec

from contract.capabilities import AppTarget, Capabilities, CatalogEntry, ProbeSummary
from contract.providers import ProviderState
from contract.settings import Settings
from contract.wire import moment


def capabilities(providers: Sequence[ProviderState], settings: Settings) -> Capabilities:
    agents = [_entry(p, "agent") for p in providers if p.metadata.target == "single-agent"]
    gateways = [_entry(p, "gateway") for p in providers if p.metadata.target == "gateway"]
    offered: dict[AppTarget, list[CatalogEntry]] = {"agent": agents, "gateway": gateways}
    targets = [target for target, entries in offered.items() if entries]
    return Capabilities(
        single_agent=bool(agents),
        multi_agent=False,
        available_execution_targets=targets,
        provider_catalog=agents,
        gateway_providers=gateways,
        provider_probe_summary=[_summary(provider) for provider in providers],
        limits=_limits(settings),
        capabilities={
            "single_agent": bool(agents),
            "multi_agent": False,
            "availableExecutionTargets": targets,
            "providerCatalog": agents,
            "gatewayProviders": gateways,
        },
    )


def _entry(provider: ProviderState, target: AppTarget) -> CatalogEntry:
    usable = provider.health.status in ("ok", "checking")
    return CatalogEntry(
        provider_id=provider.id,
        label=provider.metadata.label,
        targets=[target],
        category=provider.metadata.category,
        enabled=usable,
        unavailable_reason="" if usable else provider.health.explanation,
        models=list(provider.health.models),
    )


def _summary(provider: ProviderState) -> ProbeSummary:
    health = provider.health
    return ProbeSummary(
        provider_id=provider.id,
        available=health.status == "ok",
        status=health.status,
        reason=health.reason,
        remedy=health.remedy,
        version=health.version,
        checked_at=moment(provider.checked_at) if provider.checked_at else None,
    )


def _limits(settings: Settings) -> dict[str, int]:
    limits = msgspec.structs.asdict(settings.limits) | {
        "turn_timeout": int(settings.runtime.turn_timeout),
        "max_live": settings.runtime.max_live,
    }
    return {_camel(name): value for name, value in limits.items()}


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.title, rest))
