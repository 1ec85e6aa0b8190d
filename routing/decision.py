"""Where a task runs: the one function behind `routing.resolve` and every turn.

A provider that is named is the answer, whatever its health. Otherwise the task has a list of
leanings, best first, and the first provider that works in any of them is the answer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from contract.providers import ProviderState
from contract.routing import Target
from routing.memory import Memory
from routing.reading import Reading
from routing.rules import Match
from routing.task import Route, SkillChoice, Task, chosen

_A_TARGET: dict[Target, str] = {"single-agent": "an agent", "gateway": "a gateway"}
_NEW_SESSION = "Use a new one for another."
_SET_UP: dict[Target, str] = {
    "single-agent": "Install an agent with `acp-bridge agent install NAME`.",
    "gateway": "Add one under [gateways] in the configuration, or ask to be among its `users`.",
}


@dataclass(frozen=True, slots=True)
class Findings:
    """What has been learnt about a task. Unlike the providers' health, it does not change."""

    reading: Reading = field(default_factory=Reading)
    rules: tuple[Match, ...] = ()
    memory: Memory = field(default_factory=Memory)
    skills: SkillChoice = field(default_factory=SkillChoice)


class _Leaning(NamedTuple):
    why: str
    target: Target
    providers: Sequence[ProviderState]
    # If none of them works, nothing else may run the task.
    final: bool = False


def decide(task: Task, providers: Sequence[ProviderState], findings: Findings) -> Route:
    """`providers` are those that the caller may use, in order of preference."""
    by_id = {state.id: state for state in providers}
    route = _named(task, by_id) or _first_working(task, _leanings(task, by_id, findings))
    model = task.asked_model
    if model is None and route.provider and not task.bound:
        state = by_id[route.provider]
        model = _model(task, state, findings)
        if findings.memory.model and not model and state.probing and not state.health.models:
            route = replace(route, provisional=True)
    return replace(
        route,
        reason=f"{route.reason} {findings.skills.note}".rstrip(),
        model=model,
        skill_choice=findings.skills,
        memory_sources=findings.memory.sources,
    )


def _named(task: Task, by_id: dict[str, ProviderState]) -> Route | None:
    asked, kept, target = task.asked_provider, chosen(task.session_provider), task.asked_target

    def fits(name: str) -> bool:
        return name not in by_id or target in (None, by_id[name].metadata.target)

    if kept and task.bound and (asked != kept if asked else not fits(kept)):
        return _refusal(task, f"The session belongs to {kept}.", _NEW_SESSION)
    if asked:
        return _exactly(task, by_id, asked, f"{asked} was asked for by name.")
    if kept and fits(kept):
        return _exactly(task, by_id, kept, f"The session keeps its provider, {kept}.")
    if (default := chosen(task.default_provider)) and fits(default):
        return _exactly(task, by_id, default, f"{default} is the workspace's provider.")
    return None


def _exactly(task: Task, by_id: dict[str, ProviderState], name: str, why: str) -> Route:
    if name not in by_id:
        return _refusal(task, f"There is no provider {name!r}.", f"Use one of: {', '.join(by_id)}.")
    if failure := dict(task.failed).get(name):
        return _refusal(task, f"{name} did not start: {failure}", "")
    health = by_id[name].health
    route = Route(provider=name, target=by_id[name].metadata.target, reason=why, named=True)
    if health.status in ("ok", "checking"):
        return route
    remedy = health.remedy or "Put that right, or name another provider."
    reason = f"{why} It is not working: {health.reason} {remedy}"
    return replace(route, reason=reason, available=False, remedy=remedy)


def _refusal(task: Task, why: str, remedy: str) -> Route:
    return Route(
        provider=None,
        target=task.asked_target or "single-agent",
        reason=f"{why} {remedy}".rstrip(),
        named=True,
        available=False,
        remedy=remedy,
    )


def _leanings(
    task: Task, by_id: dict[str, ProviderState], findings: Findings
) -> Iterator[_Leaning]:
    memory, asked = findings.memory, task.asked_target
    favourites = {
        "single-agent": memory.provider,
        "gateway": task.routing.preferred_gateway_provider_id or memory.provider,
    }

    def towards(target: Target, why: str, *, final: bool = False) -> _Leaning:
        able = [p for p in by_id.values() if p.metadata.target == target and p.metadata.automatic]
        return _Leaning(why, target, sorted(able, key=lambda p: p.id != favourites[target]), final)

    for key, rule in findings.rules:
        why = f"The rule {key} applies."
        if rule.target:
            leaning = towards(rule.target, why, final=rule.required)
        elif state := by_id.get(rule.provider or ""):
            leaning = _Leaning(why, state.metadata.target, [state], rule.required)
        elif rule.required:
            leaning = _Leaning(why, asked or "single-agent", [], final=True)
        else:
            continue
        if asked in (None, leaning.target):
            yield leaning
    if asked:
        yield towards(asked, f"The request asks for {_A_TARGET[asked]}.", final=True)
        return

    agents = towards("single-agent", "")
    kind = findings.reading.kind
    if kind in ("coding", "document"):
        # A gateway does not have the files, so it stands in only where no agent is installed.
        installed = any(state.health.status != "missing" for state in agents.providers)
        yield agents._replace(why=f"The prompt reads as {kind} work.", final=installed)
    elif kind == "online":
        yield towards("gateway", "The prompt reads as online work.")
    elif memory.target:
        yield towards(memory.target, f"Project memory prefers {_A_TARGET[memory.target]}.")
    yield agents
    yield towards("gateway", "")


def _first_working(task: Task, leanings: Iterator[_Leaning]) -> Route:
    failed = dict(task.failed)
    passed: dict[str, ProviderState] = {}
    wanted: list[_Leaning] = []
    for leaning in leanings:
        wanted.append(leaning)
        for state in leaning.providers:
            if state.health.status == "ok" and state.id not in failed:
                unknown = any(each.health.status == "checking" for each in passed.values())
                return _settle_on(state, wanted, passed, provisional=unknown)
            passed[state.id] = state
        if leaning.final:
            break
    hopes = [state for state in passed.values() if state.probing and state.id not in failed]
    for state in hopes:
        if state.health.status == "checking":
            reason = f"{state.id} is the first choice, and is still being checked."
            return Route(
                provider=state.id, target=state.metadata.target, reason=reason, pending=True
            )
    return replace(_nowhere(wanted[-1], passed, failed), pending=bool(hopes))


def _nowhere(last: _Leaning, passed: dict[str, ProviderState], failed: dict[str, str]) -> Route:
    target = last.target if last.final else "single-agent"
    if passed:
        remedies = (state.health.remedy for state in passed.values() if state.health.remedy)
        remedy = next(remedies, "Try again when one of them works.")
        reason = "No provider is working." + "".join(
            f"\n{name}: {failed.get(name) or state.health.explanation}"
            for name, state in passed.items()
        )
    else:
        remedy = _SET_UP[target]
        reason = f"There is no provider for it that you may use. {remedy}"
    reason = f"{last.why} {reason}" if last.final else reason
    return Route(provider=None, target=target, reason=reason, available=False, remedy=remedy)


def _settle_on(
    state: ProviderState,
    wanted: Sequence[_Leaning],
    passed: dict[str, ProviderState],
    *,
    provisional: bool,
) -> Route:
    *unmet, met = wanted
    sentences = [f"{each.why} Nothing for that is working." for each in unmet if each.why]
    sentences += [met.why, f"{state.id} is the first choice that works."]
    # Agents that were never installed are not news.
    if down := [name for name, each in passed.items() if each.health.status != "missing"]:
        sentences.append(f"Passed over: {', '.join(down)}.")
    return Route(
        provider=state.id,
        target=state.metadata.target,
        reason=" ".join(filter(None, sentences)),
        provisional=provisional,
    )


def _model(task: Task, state: ProviderState, findings: Findings) -> str | None:
    if task.default_model and task.default_provider in (None, state.id):
        return task.default_model
    for _, rule in findings.rules:
        if rule.provider == state.id and rule.model:
            return rule.model
    # Anyone may have written the memory, and a model that is not there would fail the turn.
    if wanted := findings.memory.model:
        return next((m for m in state.health.models if m.casefold() == wanted.casefold()), None)
    return None
