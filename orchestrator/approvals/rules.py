"""The `[[approvals.rules]]` of the configuration: checking them, and finding the one that holds."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import get_args

from catalog.gateways import DEFAULT_ID
from catalog.providers import DEMO
from compat.presets import PRESETS
from contract.accounts import OWNER
from contract.approvals import Action, ApprovalKind, ToolKind
from contract.errors import SetupError
from contract.policy import Rule
from contract.settings import Settings
from orchestrator.approvals.commands import ShellCommand
from orchestrator.approvals.reach import Reach, is_readable, lies_within, spelt_out, touches
from orchestrator.workspaces import Workspaces, workspace_of

KINDS = (*get_args(ToolKind), *get_args(ApprovalKind))
# These wait for a person whatever the permission, and only a rule that names them holds for them.
_FOR_PEOPLE = {"question", "external"}
_ON_FILES = ("read", "edit", "delete", "move", "search")
_STRICTEST_FIRST = ("deny", "P3", "P2", "allow")
_CONDITIONS = ("kind", "command", "path", "provider", "workspace", "user")


def only_asks(action: Action) -> bool:
    """Whether an answer gives the agent information, and no leave to act."""
    acts = action.command or action.diff or action.tool_kind not in (None, "other", "think")
    return action.kind == "question" and not acts


@dataclass(frozen=True)
class Request:
    """An action, with all else that a rule can ask about."""

    action: Action
    user: str
    provider: str | None = None
    directory: str = ""
    reach: Reach = field(default_factory=lambda: Reach(inside=False, protected=False))

    @cached_property
    def command(self) -> ShellCommand | None:
        text = self.action.command
        return ShellCommand(text) if text and not text.isspace() else None

    @cached_property
    def paths(self) -> list[str]:
        """As they are written, and as they resolve."""
        return [*(spelt_out(path, self.directory) for path in self.action.paths), *self.reach.real]

    @cached_property
    def mentioned(self) -> list[str]:
        """The command's words, each taken for a path."""
        words = self.command.words if self.command else None
        return [spelt_out(word, self.directory) for word in words or () if is_readable(word)]

    @property
    def acts(self) -> bool:
        return self.action.kind != "external" and not only_asks(self.action)

    @property
    def kinds(self) -> set[str]:
        action = self.action
        if not self.acts:
            return {action.kind}
        if action.kind == "plan" or action.tool_kind == "switch_mode":
            return {action.kind, "plan", "switch_mode"}
        return {action.kind, "tool", "execute" if self.command else action.tool_kind or "other"}

    @property
    def is_opaque(self) -> bool:
        """The agent gave only a title, so this could be anything."""
        action = self.action
        said = action.command or action.paths or action.diff or action.detail
        return "other" in self.kinds and not said

    @property
    def hides_command(self) -> bool:
        if self.command:
            return self.command.is_unreadable
        return self.is_opaque or "execute" in self.kinds

    @property
    def hides_paths(self) -> bool:
        paths = self.action.paths
        if not all(map(is_readable, paths)) or (self.command and self.command.words is None):
            return True
        return not paths and (self.is_opaque or not self.kinds.isdisjoint(_ON_FILES))


@dataclass(frozen=True, slots=True)
class Match:
    rule: Rule
    name: str
    # False if the rule only could hold, because part of the request cannot be read.
    certain: bool


def find_rule(request: Request, settings: Settings) -> Match | None:
    """The first rule that holds, unless an earlier and stricter one could."""
    return min(
        _candidates(request, settings),
        key=lambda match: (_STRICTEST_FIRST.index(match.rule.action), not match.certain),
        default=None,
    )


def _candidates(request: Request, settings: Settings) -> Iterator[Match]:
    for place, rule in enumerate(settings.approvals.rules):
        if not _concerns(rule, request, settings.workspaces):
            continue
        if rule.action == "allow":
            holds: bool | None = _allows(rule, request)
        else:
            holds = _holds_back(rule, request, settings.workspaces)
        if holds is not False:
            yield Match(rule, rule.name or _key(place), certain=holds is True)
        if holds:
            return


def _concerns(rule: Rule, request: Request, workspaces: Workspaces) -> bool:
    if rule.user is not None and request.user not in _listed(rule.user):
        return False
    if rule.provider is not None and request.provider not in _listed(rule.provider):
        return False
    if rule.workspace is None:
        return True
    named = {name: workspaces[name] for name in _listed(rule.workspace) if name in workspaces}
    # What guards a workspace also holds for a turn that reaches into it from outside.
    places = [request.directory, *(() if rule.action == "allow" else request.reach.real)]
    # As the owner, who has every workspace: the rule is about the place, whoever works there.
    return any(workspace_of(OWNER, place, named) for place in places)


def _is_of_kind(rule: Rule, request: Request) -> bool:
    return request.acts if rule.kind is None else not request.kinds.isdisjoint(_listed(rule.kind))


def _allows(rule: Rule, request: Request) -> bool:
    command, reach = request.command, request.reach
    if not _is_of_kind(rule, request) or request.action.kind in _FOR_PEOPLE:
        return False
    if reach.private or request.hides_command or (command and not command.is_plain):
        return False
    if rule.command is not None and not (
        command and any(map(command.is_wholly, _listed(rule.command)))
    ):
        return False
    if rule.path is None:
        return True
    # A command can touch more than the paths that come with it.
    if not reach.real or reach.protected or (command and rule.command is None):
        return False
    return all(
        any(lies_within(pattern, path, request.directory) for pattern in _listed(rule.path))
        for path in reach.real
    )


def _holds_back(rule: Rule, request: Request, workspaces: Workspaces) -> bool | None:
    """None if it cannot be told."""
    could_be_kind = request.is_opaque and not set(_listed(rule.kind)) <= _FOR_PEOPLE
    answers = [_is_of_kind(rule, request) or _unknown_if(could_be_kind)]
    if answers == [False]:
        return False
    if rule.command is not None:
        found = request.command and any(map(request.command.contains, _listed(rule.command)))
        answers.append(found or _unknown_if(request.hides_command))
    if rule.path is not None:
        root = _outermost(request.directory, workspaces)
        paths = request.paths + request.mentioned
        found = any(touches(pattern, paths, root) for pattern in _listed(rule.path))
        answers.append(found or _unknown_if(request.hides_paths))
    return all(answers) or _unknown_if(False not in answers)


def _unknown_if(unreadable: bool) -> bool | None:
    return None if unreadable else False


def _outermost(directory: str, workspaces: Workspaces) -> str:
    """So that nobody gets round a path by starting a session inside it."""
    holding = [
        workspace.path
        for name, workspace in workspaces.items()
        if workspace_of(OWNER, directory, {name: workspace})
    ]
    return min(holding, key=len, default=directory)


def _listed(condition: str | list[str] | None) -> list[str]:
    return [condition] if isinstance(condition, str) else condition or []


def _key(place: int) -> str:
    return f"approvals.rules[{place}]"


def check_rules(settings: Settings) -> None:
    """Raises `SetupError`, naming the key, for a rule that could never do what it says."""
    providers = [*PRESETS, DEMO, DEFAULT_ID, *settings.providers, *settings.gateways]
    known: dict[str, Collection[str]] = {
        "kind": KINDS,
        "provider": dict.fromkeys(providers),
        "workspace": settings.workspaces,
    }
    for place, rule in enumerate(settings.approvals.rules):
        for key, problem in _mistakes(rule, known):
            raise SetupError(f"`{_key(place)}.{key}` {problem}")


def _mistakes(rule: Rule, known: dict[str, Collection[str]]) -> Iterator[tuple[str, str]]:
    for key in _CONDITIONS:
        values = _listed(getattr(rule, key))
        if getattr(rule, key) == [] or not all(map(str.strip, values)):
            yield key, "is empty: leave it out to match anything"
        for value in values:
            if key in known and value not in known[key]:
                yield key, f"is {value!r}, and must be one of: {', '.join(known[key]) or '(none)'}"
            if key in ("path", "user") and (value != value.strip() or not value.isprintable()):
                yield key, f"has a stray space or control character: {value!r}"
    if any("*" in user or "," in user for user in _listed(rule.user)):
        yield "user", 'takes a name, or a list such as ["alice", "bob"]'
    if any(".." in pattern.split("/") for pattern in _listed(rule.path)):
        yield "path", "cannot hold `..`: write the absolute path"
    if rule.timeout is not None and rule.action in ("allow", "deny"):
        yield "timeout", "is only for P2 and P3, which wait for people"
    if rule.action == "allow":
        if _FOR_PEOPLE.intersection(_listed(rule.kind)):
            yield "kind", "cannot be allowed by a rule: only a person answers a question or a gate"
        if not all(ShellCommand(pattern).is_plain for pattern in _listed(rule.command)):
            yield "command", "would never match: an allow rule takes no shell operator or variable"
