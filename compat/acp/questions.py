"""Rules for what an agent asks: how it is put to a person, and how the answer goes back."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from compat.acp.peer import as_object
from compat.acp.tools import objects
from compat.provider import Answer, Verdict
from contract.approvals import Action, Choice
from contract.wire import Json, decode_json


@dataclass(frozen=True, slots=True)
class Question:
    action: Action
    # Gives the JSON-RPC result for an answer, and whether that result lets the agent go ahead.
    # It raises `RpcError` where the reply is to be an error.
    respond: Callable[[Answer], tuple[Json, bool]]


def permission_question(action: Action, options: list[Json]) -> Question:
    """With several ways to allow, a person must name one."""
    allowing = _of_kind(options, "allow_once")
    if len(allowing) > 1:
        choices = [Choice(o["optionId"], str(o.get("name") or o["optionId"])) for o in allowing]
        action = msgspec.structs.replace(action, kind="question", choices=choices)
    elif not allowing:
        action = msgspec.structs.replace(action, grantable=False)
    return Question(action, partial(_permission_result, options))


def choose_option(options: list[Json], answer: Answer) -> Json | None:
    """The once-only option that says what `answer` says. An unclear allow is a refusal."""
    if answer.verdict is Verdict.WITHDRAWN:
        return None
    if answer.verdict is Verdict.ALLOW:
        allowing = _of_kind(options, "allow_once")
        if len(allowing) > 1:
            allowing = [option for option in allowing if option["optionId"] == answer.choice]
        if allowing:
            return allowing[0]
    return next(iter(_of_kind(options, "reject_once")), None)


def _of_kind(options: list[Json], kind: str) -> list[Json]:
    # An id that options of two kinds share could be taken for either.
    others = [option.get("optionId") for option in options if option.get("kind") != kind]
    return [
        o for o in options if isinstance(o.get("optionId"), str) and o["optionId"] not in others
    ]


def _permission_result(options: list[Json], answer: Answer) -> tuple[Json, bool]:
    if (option := choose_option(options, answer)) is None:
        return {"outcome": {"outcome": "cancelled"}}, False
    outcome = {"outcome": "selected", "optionId": option["optionId"]}
    return {"outcome": outcome}, option["kind"] == "allow_once"


def elicitation_question(params: Json) -> Question:
    """A form that comes down to one field takes that field's value, and any other a JSON object."""
    schema = as_object(params.get("requestedSchema"))
    fields = {name: as_object(field) for name, field in as_object(schema.get("properties")).items()}
    listed = schema.get("required")
    required = [name for name in fields if isinstance(listed, list) and name in listed]
    candidates = required or [name for name in fields if _choices(fields[name])] or list(fields)
    main = candidates[0] if len(candidates) == 1 else None
    action = Action(
        kind="question",
        title=str(params.get("message") or "The agent has a question"),
        detail=schema or params.get("url"),
        choices=_choices(fields[main]) if main is not None else [],
    )
    return Question(action, partial(_elicitation_result, fields, main))


def _choices(field: Json) -> list[Choice]:
    if field.get("type") == "boolean":
        return [Choice("true", "Yes"), Choice("false", "No")]
    field = as_object(field.get("items")) or field
    if isinstance(values := field.get("enum"), list):
        return [Choice(str(value), str(value)) for value in values]
    titled = objects(field.get("oneOf") or field.get("anyOf"))
    return [
        Choice(str(o["const"]), str(o.get("title", o["const"]))) for o in titled if "const" in o
    ]


def _elicitation_result(
    fields: dict[str, Json], main: str | None, answer: Answer
) -> tuple[Json, bool]:
    if answer.verdict is Verdict.WITHDRAWN:
        return {"action": "cancel"}, False
    content = _form_content(fields, main, answer.choice or "")
    if answer.verdict is Verdict.DENY or content is None:
        return {"action": "decline"}, False
    return {"action": "accept", "content": content}, True


def _form_content(fields: dict[str, Json], main: str | None, text: str) -> Json | None:
    if not fields:
        return {}
    try:
        value: Any = decode_json(text.encode())
    except (msgspec.DecodeError, RecursionError):
        value = None
    if main is None or not text:
        return value if isinstance(value, dict) else None
    match fields[main].get("type"), value:
        case ("boolean", bool()) | ("integer", int()) | ("number", int() | float()):
            return {main: value}
        case "boolean" | "integer" | "number", _:
            return None
        case "array", _:
            return {main: value if isinstance(value, list) else [text]}
    return {main: text}
