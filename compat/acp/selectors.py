"""What a session lets its client choose: model, mode and thought level.

ACP has two ways to offer each. A config option is the newer, and wins where both are offered.
"""

from dataclasses import dataclass
from typing import Literal, get_args

from compat.acp.peer import as_object
from compat.acp.tools import objects
from contract.turns import AgentMode
from contract.wire import Json

Category = Literal["model", "mode", "collaboration_mode", "thought_level"]
_CATEGORIES: tuple[Category, ...] = get_args(Category)

# The older way: the reply's key, then the keys of the current value, the list and an item's id.
_STATES: dict[Category, tuple[str, str, str, str]] = {
    "model": ("models", "currentModelId", "availableModels", "modelId"),
    "mode": ("modes", "currentModeId", "availableModes", "id"),
}


@dataclass(slots=True)
class Selector:
    category: Category
    current: str
    values: tuple[str, ...]
    config_id: str | None = None

    def request(self, value: str) -> tuple[str, Json]:
        """The method and params that choose `value`."""
        if self.config_id is not None:
            return "session/set_config_option", {"configId": self.config_id, "value": value}
        return f"session/set_{self.category}", {f"{self.category}Id": value}

    def find(self, name: str) -> str | None:
        """The value called `name`, with or without a vendor prefix if that is unambiguous."""
        if name in self.values:
            return name
        matches = [value for value in self.values if value.endswith((f"/{name}", f":{name}"))]
        return matches[0] if len(matches) == 1 else None


def read_selectors(state: Json) -> dict[Category, Selector]:
    """The selectors in a reply or an update."""
    found: dict[Category, Selector] = {}
    for option in objects(state.get("configOptions")):
        for category in _CATEGORIES:
            if category in (option.get("category"), option.get("id")) and category not in found:
                items = objects(option.get("options"))
                items += [item for group in items for item in objects(group.get("options"))]
                current = str(option.get("currentValue") or "")
                found[category] = Selector(
                    category, current, _values(items, "value"), str(option.get("id"))
                )
    for category, (key, current_key, list_key, id_key) in _STATES.items():
        if category not in found and (offer := as_object(state.get(key))):
            values = _values(objects(offer.get(list_key)), id_key)
            found[category] = Selector(category, str(offer.get(current_key) or ""), values)
    return found


def plain_modes(offered: Selector | None) -> dict[AgentMode, dict[Category, str]]:
    """What to select for the bridge's modes in an agent of which nothing else is known."""
    modes: dict[AgentMode, dict[Category, str]] = {"default": {}}
    if offered:
        for value in ("default", offered.current, *offered.values):
            if value in offered.values and value != "plan":
                modes["default"].setdefault("mode", value)
        if "plan" in offered.values:
            modes["plan"] = {"mode": "plan"}
    return modes


def _values(items: list[Json], key: str) -> tuple[str, ...]:
    return tuple(item[key] for item in items if isinstance(item.get(key), str))
