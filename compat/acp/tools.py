"""Rules for reading a tool call: what it is, what it touches, and how to show it."""

import difflib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import msgspec

from compat.acp.peer import as_object
from contract.approvals import Action, ToolKind
from contract.events import ToolEvent, ToolStatus
from contract.wire import Json

# Comparing is quadratic at worst, and it runs on the event loop.
MAX_COMPARED_LINES = 2000
DIFF_CONTEXT = 3

HARMLESS_KINDS = ("read", "search", "think")
_COMMAND_KEYS = ("command", "cmd", "commandLine", "script")
_PATH_KEY_ENDINGS = ("path", "paths", "file", "files", "filename", "dir", "directory", "folder")
_PATH_KEYS = ("source", "destination")
_PATTERN_KEYS = ("pattern", "glob", "include")


def merge(call: Json, change: Json) -> Json:
    """A tool call after an update. What the update leaves out or sets to null is kept."""
    return call | {key: value for key, value in change.items() if value is not None}


def is_open(call: Json) -> bool:
    return call.get("status") not in ("completed", "failed")


def to_event(call: Json, change: Json, directory: Path) -> ToolEvent:
    """The event for `change`, already merged into `call`. Large fields are not repeated."""
    status: ToolStatus = call["status"] if call.get("status") in get_args(ToolStatus) else "pending"
    return ToolEvent(
        tool_call_id=str(call.get("toolCallId", "")),
        title=_title(call),
        kind=kind_of(call),
        status=status,
        command=command_of(call),
        paths=_paths(call, directory),
        diff=_diff(change),
        input=change.get("rawInput") or None,
        output=_output(change),
    )


def to_action(call: Json, directory: Path) -> Action:
    """What a permission request for `call` asks to do."""
    kind = kind_of(call)
    raw = as_object(call.get("rawInput"))
    text = text_of(call)
    if kind == "switch_mode" and isinstance(raw.get("plan"), str):
        text = raw["plan"]
    return Action(
        kind="plan" if kind == "switch_mode" else "tool",
        title=_title(call),
        tool_kind=kind,
        tool_call_id=str(call.get("toolCallId", "")) or None,
        command=command_of(call),
        paths=_paths(call, directory),
        diff=_diff(call),
        detail=(text or raw or None) if kind == "switch_mode" else (raw or text or None),
    )


def kind_of(call: Json) -> ToolKind:
    """The agent's word for the call, unless the call shows that it does more than that."""
    kind: ToolKind = call["kind"] if call.get("kind") in get_args(ToolKind) else "other"
    if command_of(call) is not None:
        return "execute"
    if kind in HARMLESS_KINDS:
        if any(_blocks(call, "diff")):
            return "edit"
        if "url" in as_object(call.get("rawInput")):
            return "fetch"
    return kind


def command_of(call: Json) -> str | None:
    raw = _inputs(call)
    for key in _COMMAND_KEYS:
        match raw.get(key):
            case str(command) if command:
                arguments = raw.get("args")
                words = map(str, arguments) if isinstance(arguments, list) else ()
                return " ".join([command, *map(shlex.quote, words)])
            case [_, *_] as command_words:
                return shlex.join(map(str, command_words))
    return None


def unified_diff(path: str, old: str | None, new: str) -> str:
    """A patch from `old` to `new`. With no `old`, the file is new."""
    before, after = _lines(old or ""), _lines(new)
    start = _common_length(before, after)
    end = _common_length(before[start:][::-1], after[start:][::-1])
    start, end = max(0, start - DIFF_CONTEXT), max(0, end - DIFF_CONTEXT)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if len(before) + len(after) > MAX_COMPARED_LINES:
        hunks: Any = [[("replace", 0, len(before), 0, len(after))]]
    else:
        hunks = difflib.SequenceMatcher(None, before, after).get_grouped_opcodes(DIFF_CONTEXT)
    lines = [f"--- {'/dev/null' if old is None else path}\n", f"+++ {path}\n"]
    for hunk in hunks:
        removed = _span(start + hunk[0][1], start + hunk[-1][2])
        added = _span(start + hunk[0][3], start + hunk[-1][4])
        lines.append(f"@@ -{removed} +{added} @@\n")
        for tag, i, j, k, m in hunk:
            if tag == "equal":
                lines += (" " + line for line in before[i:j])
            else:
                lines += ("-" + line for line in before[i:j])
                lines += ("+" + line for line in after[k:m])
    return "".join(lines)


def _lines(text: str) -> list[str]:
    *whole, last = text.split("\n")
    lines = [line + "\n" for line in whole]
    return [*lines, f"{last}\n\\ No newline at end of file\n"] if last else lines


def _common_length(left: list[str], right: list[str]) -> int:
    differences = (i for i, (a, b) in enumerate(zip(left, right, strict=False)) if a != b)
    return next(differences, min(len(left), len(right)))


def _span(start: int, end: int) -> str:
    return f"{start + 1 if end > start else start},{end - start}"


def _title(call: Json) -> str:
    return str(call.get("title") or command_of(call) or "Tool call")


def objects(value: Any) -> list[Json]:
    """The objects in what should be a list of them."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _blocks(call: Json, kind: str) -> Iterator[Json]:
    return (block for block in objects(call.get("content")) if block.get("type") == kind)


def _diff(call: Json) -> str | None:
    patches = (
        unified_diff(
            str(block.get("path", "")),
            None if block.get("oldText") is None else str(block["oldText"]),
            str(block.get("newText") or ""),
        )
        for block in _blocks(call, "diff")
    )
    return "".join(patches) or None


def text_of(call: Json) -> str:
    texts = (as_object(block.get("content")).get("text") for block in _blocks(call, "content"))
    return "\n".join(text for text in texts if isinstance(text, str))


def _output(call: Json) -> str | None:
    if text := text_of(call):
        return text
    match call.get("rawOutput"):
        case None:
            return None
        case str(text) | {"output": str(text)} | {"formatted_output": str(text)}:
            return text
        case other:
            return msgspec.json.encode(other).decode()


def _inputs(call: Json) -> Json:
    """A call to an MCP server has the tool's own inputs one level down."""
    raw = as_object(call.get("rawInput"))
    return {**as_object(raw.get("arguments")), **raw}


def _paths(call: Json, directory: Path) -> list[str]:
    """Every path that the call names, made absolute. Links and `..` are left for policy."""
    named = [item.get("path") for item in (*objects(call.get("locations")), *_blocks(call, "diff"))]
    for key, value in _inputs(call).items():
        values = value if isinstance(value, list) else [value]
        if key in _PATH_KEYS or key.lower().endswith(_PATH_KEY_ENDINGS):
            named += values
        elif key in _PATTERN_KEYS:
            named += (v for v in map(str, values) if v.startswith(("/", "~")) or "../" in v)
    paths = (path.replace("\0", "\ufffd") for path in named if isinstance(path, str) and path)
    expanded = (os.path.expanduser(path) for path in paths)  # noqa: PTH111 (Path's may raise)
    return list(dict.fromkeys(str(directory / path) for path in expanded))
