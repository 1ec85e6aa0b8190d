"""Where a task runs."""

from collections.abc import Sequence

from contract.providers import ProviderState
from routing.route import Wish, route
from routing.task import Route, SkillChoice, Task, chosen


def decide(task: Task, providers: Sequence[ProviderState]) -> Route:
    name = chosen(task.asked_provider, task.session_provider, task.default_provider)
    bound_to = task.session_provider if task.bound else None
    fitting = [p for p in providers if name or task.asked_target in (None, p.metadata.target)]
    found = route(Wish(name, task.asked_model, bound_to, task.failed), fitting)
    targets = (p.metadata.target for p in providers if p.id == found.provider)
    return Route(
        provider=found.provider,
        target=next(targets, task.asked_target or "single-agent"),
        reason=found.reason,
        named=name is not None,
        model=task.asked_model,
        available=found.provider is not None,
        provisional=found.provisional,
        skill_choice=SkillChoice(tuple(task.routing.explicit_skills) or task.skills),
    )
