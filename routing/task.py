"""What routing is asked, and what it answers."""

from dataclasses import dataclass
from pathlib import Path

from contract.accounts import Caller
from contract.routing import (
    MemorySource,
    Resolution,
    RoutingParams,
    SkillCandidate,
    SkillSource,
    Target,
)
from contract.turns import Failure

# As a mode, a target or a provider, it leaves the choice to routing.
AUTO = "auto"


def chosen(*names: str | None) -> str | None:
    """The first of these provider ids that is a choice."""
    return next((name for name in names if name and name != AUTO), None)


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    caller: Caller
    # The user's own words.
    prompt: str
    # A real path, already checked as the caller's to use. None for a scratch directory.
    directory: Path | None
    routing: RoutingParams
    # The top-level params, which those in `routing` beat.
    provider: str | None = None
    model: str | None = None
    skills: tuple[str, ...] = ()
    session_provider: str | None = None
    # The session's conversation lives with its provider, so no other can continue it.
    bound: bool = False
    # The workspace's.
    default_provider: str | None = None
    default_model: str | None = None
    # Providers that have just failed to start, and why.
    failed: tuple[tuple[str, str], ...] = ()

    @property
    def asked_provider(self) -> str | None:
        return chosen(self.routing.explicit_provider_id, self.provider)

    @property
    def asked_model(self) -> str | None:
        return self.routing.explicit_model or self.model or None

    @property
    def asked_target(self) -> Target | None:
        target = chosen(self.routing.explicit_execution_target)
        if target is None or self.routing.routing_mode != "explicit":
            return None
        return "gateway" if target == "gateway" else "single-agent"


@dataclass(frozen=True, slots=True)
class SkillChoice:
    names: tuple[str, ...] = ()
    source: SkillSource = "none"
    # The names come from memory alone.
    remembered: bool = False
    candidates: tuple[SkillCandidate, ...] = ()
    # The candidates that are not installed.
    missing: tuple[SkillCandidate, ...] = ()
    # For the route's reason: why an approved install did not happen.
    note: str = ""

    @property
    def install_request_id(self) -> str:
        ids = sorted(candidate.id for candidate in self.missing)
        return f"skill-install:{','.join(ids)}" if ids else ""


@dataclass(frozen=True, slots=True, kw_only=True)
class Route:
    # None if nothing can run the task.
    provider: str | None
    target: Target
    # For a person. When there is no provider, it includes the remedy.
    reason: str
    # Asked for by name, or kept by the session: it is never to be replaced.
    named: bool = False
    model: str | None = None
    # False with a provider means that it is named but down. A turn still tries it, because
    # starting it is the freshest probe there is.
    available: bool = True
    remedy: str = ""
    # A probe that is under way could change the answer.
    provisional: bool = False
    # Nothing is known to work yet, so a turn waits for the probes however long they take.
    pending: bool = False
    skill_choice: SkillChoice = SkillChoice()
    memory_sources: tuple[MemorySource, ...] = ()

    @property
    def skills(self) -> tuple[str, ...]:
        return self.skill_choice.names

    def resolution(self) -> Resolution:
        """As `routing.resolve` reports it."""
        choice, provider = self.skill_choice, self.provider or ""
        return Resolution(
            status="available" if self.available else "unavailable",
            reason=self.reason,
            unavailable=not self.available,
            unavailable_code="" if self.available else Failure.PROVIDER_UNAVAILABLE,
            unavailable_message="" if self.available else self.reason,
            remedy=self.remedy,
            resolved_execution_target=self.target,
            resolved_provider_id="" if self.target == "gateway" else provider,
            resolved_gateway_provider_id=provider if self.target == "gateway" else "",
            resolved_model=self.model or "",
            resolved_skills=choice.names,
            skill_resolution_source=choice.source,
            skill_candidates=choice.candidates,
            needs_skill_install=bool(choice.missing),
            skill_install_request_id=choice.install_request_id,
            memory_sources=self.memory_sources,
        )
