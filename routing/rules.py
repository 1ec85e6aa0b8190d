"""The operator's rules, which come before the built-in words."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from contract.errors import SetupError
from contract.routing import RoutingRule
from routing.task import Task
from routing.words import fold, phrase


class Match(NamedTuple):
    # Its key in the configuration file, such as `routing.rules[0]`.
    key: str
    rule: RoutingRule


class Rules:
    def __init__(self, rules: Sequence[RoutingRule], provider_ids: Collection[str]) -> None:
        """Raises `SetupError`, naming the key, for a rule that could never work."""
        matches = [Match(f"routing.rules[{index}]", rule) for index, rule in enumerate(rules)]
        for key, rule in matches:
            _check(key, rule, provider_ids)
        self._rules = [(match, list(map(phrase, match.rule.words or ()))) for match in matches]

    def matching(self, task: Task) -> tuple[Match, ...]:
        """In the file's order. The whole prompt counts, since a rule may guard where text goes."""
        own = [
            (match, phrases)
            for match, phrases in self._rules
            if match.rule.users is None or task.caller.name in match.rule.users
        ]
        text = fold(task.prompt) if any(phrases for _, phrases in own) else ""
        return tuple(
            match
            for match, phrases in own
            if not phrases or any(words.search(text) for words in phrases)
        )


def _check(key: str, rule: RoutingRule, provider_ids: Collection[str]) -> None:
    if not all(map(str.strip, rule.words or ())):
        raise SetupError(f"`{key}.words` has an entry that is blank")
    if rule.provider and rule.provider not in provider_ids:
        known = ", ".join(provider_ids)
        raise SetupError(f"`{key}.provider` is {rule.provider!r}, and must be one of: {known}")
    if rule.provider and rule.target:
        raise SetupError(f"`{key}` has both `provider` and `target`: keep one")
    if rule.model and not rule.provider:
        raise SetupError(f"`{key}.model` needs the `provider` that has this model")
    if not (rule.provider or rule.target) and (rule.required or not rule.skills):
        raise SetupError(f"`{key}` needs a `provider` or a `target`")
