"""A session's permission, agent mode and model, as the choices that an editor shows. Pure rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from contract.errors import BridgeError, Code
from contract.permissions import PERMISSIONS_TIGHTEST_FIRST, Permission, tighter
from contract.sessions import ConfigureParams, Session
from contract.wire import Json

PLAN = "plan"
# Stands for the agent's own choice of model, until the session names one.
DEFAULT_MODEL = "default"

_MODES = {
    "read-only": ("Read only", "Whatever would change something is denied."),
    "ask": ("Ask", "Whatever would change something needs approval."),
    "edit": ("Edit", "Edits in the working directory need no approval."),
    "full": ("Full access", "Nothing needs approval, unless a rule says so."),
    PLAN: ("Plan", "The agent plans, and asks before it starts the work."),
}


@dataclass(frozen=True, slots=True)
class Selectors:
    mode: str
    modes: tuple[str, ...]
    model: str
    models: tuple[str, ...]

    @classmethod
    def of(cls, session: Session, ceiling: Permission, models: Sequence[str]) -> "Selectors":
        allowed = [each for each in PERMISSIONS_TIGHTEST_FIRST if tighter(each, ceiling) == each]
        mode = PLAN if session.agent_mode == PLAN else tighter(session.permission, ceiling)
        model = session.model or DEFAULT_MODEL
        listed = tuple(models if model in models else [model, *models])
        return cls(mode, (*allowed, PLAN), model, listed if models or session.model else ())

    def options(self) -> list[Json]:
        modes = [
            {"value": m, "name": _MODES[m][0], "description": _MODES[m][1]} for m in self.modes
        ]
        models = [{"value": model, "name": model} for model in self.models]
        selects = [("mode", "Mode", self.mode, modes), ("model", "Model", self.model, models)]
        return [
            {"id": key, "name": name, "category": key, "type": "select"}
            | {"currentValue": current, "options": options}
            for key, name, current, options in selects
            if options
        ]

    def described(self) -> Json:
        """With `modes` and `models`, for clients that predate `configOptions`."""
        modes = [{"id": m, "name": _MODES[m][0], "description": _MODES[m][1]} for m in self.modes]
        fields: Json = {
            "configOptions": self.options(),
            "modes": {"currentModeId": self.mode, "availableModes": modes},
        }
        if self.models:
            models = [{"modelId": model, "name": model} for model in self.models]
            fields["models"] = {"currentModelId": self.model, "availableModels": models}
        return fields


def change_of(session_id: str, option: str, value: str, ceiling: Permission) -> ConfigureParams:
    if option == "model":
        return ConfigureParams(session_id, model=None if value == DEFAULT_MODEL else value)
    if option != "mode":
        raise BridgeError(Code.INVALID_PARAMS, "`configId` must be mode or model", param="configId")
    if value == PLAN:
        return ConfigureParams(session_id, permission=tighter("ask", ceiling), agent_mode="plan")
    for permission in PERMISSIONS_TIGHTEST_FIRST:
        if permission == value:
            return ConfigureParams(session_id, permission=permission, agent_mode="default")
    raise BridgeError(Code.INVALID_PARAMS, f"the mode must be one of: {', '.join(_MODES)}")
