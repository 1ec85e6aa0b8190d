"""What a client or the operator may say about where a turn runs, and what routing answers."""

from typing import Annotated, Literal

import msgspec

from contract.wire import Command, Name, Params, PathText, PositiveSeconds, Record, Table

Target = Literal["single-agent", "gateway"]
SkillSource = Literal["local_match", "find_skills", "none"]
MemoryScope = Literal["global", "project-home", "project-local"]

MAX_SKILLS = 2000

# A `Name` that may be empty.
Choice = Annotated[str, msgspec.Meta(max_length=256, pattern=r"^[^\x00-\x1f\x7f]*$(?!\n)")]
SkillNames = Annotated[list[Choice], msgspec.Meta(max_length=MAX_SKILLS)]


class Skill(Params):
    id: Choice = ""
    label: Choice = ""
    description: str = ""
    installed: bool = True

    @property
    def name(self) -> str:
        return self.label.strip() or self.id.strip()


class InstallApproval(Params):
    request_id: str = ""
    approved_skill_keys: SkillNames = []


class RoutingParams(Params):
    """An empty string means no choice, because that is how the desktop app sends one."""

    routing_mode: str = ""
    explicit_execution_target: Literal[
        "", "auto", "gateway", "agent", "singleAgent", "single-agent"
    ] = ""
    explicit_provider_id: Choice = ""
    explicit_model: Choice = ""
    explicit_skills: SkillNames = []
    preferred_gateway_provider_id: Choice = ""
    available_skills: Annotated[list[Skill], msgspec.Meta(max_length=MAX_SKILLS)] = []
    allow_skill_install: bool = False
    install_approval: InstallApproval | None = None


class ResolveParams(Params):
    task_prompt: str = ""
    working_directory: PathText | None = None
    routing: RoutingParams | None = None
    provider: Choice | None = None
    model: Choice | None = None
    selected_skills: SkillNames = []


class SkillCandidate(Record):
    """A skill as the finder and the installer know it."""

    id: Name
    label: Choice = ""
    description: str = ""
    installed: bool = False


class MemorySource(Record):
    path: str
    scope: MemoryScope


class Resolution(Record, kw_only=True):
    """It has no `metadata`, because the desktop app would put that in place of its own."""

    status: Literal["available", "unavailable"]
    reason: str
    unavailable: bool
    unavailable_code: str
    unavailable_message: str
    remedy: str
    resolved_execution_target: Target
    resolved_provider_id: str
    resolved_gateway_provider_id: str
    resolved_model: str
    resolved_skills: tuple[str, ...]
    skill_resolution_source: SkillSource
    skill_candidates: tuple[SkillCandidate, ...]
    needs_skill_install: bool
    skill_install_request_id: str
    memory_sources: tuple[MemorySource, ...]


class RoutingRule(Table):
    """It applies when the prompt has one of `words` and the caller is one of `users`."""

    words: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    users: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None
    target: Target | None = None
    provider: Name | None = None
    model: Name | None = None
    skills: list[Name] = []
    # When its provider or target is down, the task is unavailable instead of going elsewhere.
    required: bool = False


class RoutingSettings(Table):
    """The `[routing]` table."""

    rules: list[RoutingRule] = []
    find_skills: Command | None = None
    install_skill: Command | None = None
    # These two are for both commands.
    pass_env: list[str] = []
    skill_timeout: PositiveSeconds = 45
