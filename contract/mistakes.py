"""Saying what is wrong with a value that does not fit its type, and exactly where."""

import difflib
import re
from typing import Any, NamedTuple

import msgspec
from msgspec import inspect

_STEP = re.compile(r"\.(\w+)|\[(\d+|\.\.\.)\]")
_UNKNOWN = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_MISSING = re.compile(r"Object missing required field `(.*)`")
_QUOTED_CHARS = 100

_Path = list[str | int]


class Mistake(NamedTuple):
    # Such as `providers.codex.command[0]`.
    key: str
    problem: str

    def __str__(self) -> str:
        return f"`{self.key}` {self.problem}" if self.key else self.problem


def explain(error: msgspec.ValidationError, value: Any, kind: Any) -> Mistake:
    """`error` is what converting `value` to `kind` raised."""
    text, found, where = str(error).rpartition(" - at `$")
    if not found:
        text, where = where, ""
    path, expected = _follow(where, value, inspect.type_info(kind), kind, str(error))
    if unknown := _UNKNOWN.fullmatch(text):
        name = unknown[1][:_QUOTED_CHARS]
        names = [field.encode_name for field in getattr(expected, "fields", ())]
        close = difflib.get_close_matches(name, names, 1)
        hint = f"did you mean `{close[0]}`?" if close else f"expected {_one_of(names)}"
        return Mistake(_spell([*path, name]), f"is not known: {hint}")
    if missing := _MISSING.fullmatch(text):
        return Mistake(_spell([*path, missing[1]]), "is required")
    if isinstance(expected, inspect.LiteralType):
        return Mistake(_spell(path), f"must be {_one_of(expected.values)}")
    if "matching regex" in text:
        return Mistake(_spell(path), "holds a character that is not allowed")
    return Mistake(_spell(path), f"is wrong: {text[:1].lower()}{text[1:_QUOTED_CHARS]}")


def _follow(where: str, root: Any, expected: Any, kind: Any, error: str) -> tuple[_Path, Any]:
    """The path that msgspec reports, with the keys of tables filled in, and the type there."""
    path: _Path = []
    value, expected = root, _required(expected)
    for name, index in _STEP.findall(where):
        step: str | int
        if name:
            step = name
            fields = getattr(expected, "fields", ())
            expected = next((f.type for f in fields if f.encode_name == name), None)
        elif index == "...":
            # msgspec does not say which key, so find the one that fails in the same way alone.
            step = next(k for k in value if _error_with(root, [*path, k], kind) == error)
            expected = getattr(expected, "value_type", None)
        else:
            step = int(index)
            expected = getattr(expected, "item_type", None)
        path.append(step)
        value, expected = value[step], _required(expected)
    return path, expected


def _required(expected: Any) -> Any:
    """The type inside an optional or an annotation."""
    if isinstance(expected, inspect.Metadata):
        return _required(expected.type)
    if isinstance(expected, inspect.UnionType):
        types = [each for each in expected.types if not isinstance(each, inspect.NoneType)]
        return _required(types[0]) if len(types) == 1 else expected
    return expected


def _error_with(root: Any, path: _Path, kind: Any) -> str | None:
    try:
        msgspec.convert(_only(root, path), kind)
    except msgspec.ValidationError as error:
        return str(error)
    return None


def _only(value: Any, path: _Path) -> Any:
    """A copy in which the table at the end of `path` has only that last key."""
    step, *rest = path
    if not rest:
        return {step: value[step]}
    copy = value.copy()
    copy[step] = _only(value[step], rest)
    return copy


def _spell(path: _Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")


def _one_of(names: Any) -> str:
    return f"one of {', '.join(map(str, names))}" if names else "none"
