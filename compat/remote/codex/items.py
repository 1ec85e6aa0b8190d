"""Rules for reading what the app-server reports and asks."""

import re
import shlex
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from compat.acp.peer import as_object
from compat.acp.questions import Question, elicitation_question
from compat.acp.tools import objects, unified_diff
from compat.acp.updates import read_usage
from compat.provider import Answer, Verdict
from contract.approvals import Action, ToolKind
from contract.events import PlanEntry, PlanEvent, ToolEvent, ToolStatus
from contract.turns import Failure, Usage
from contract.wire import Json

_TOOL_KINDS: dict[str, tuple[ToolKind, str]] = {
    "commandExecution": ("execute", "Run a command"),
    "fileChange": ("edit", "Edit files"),
    "mcpToolCall": ("other", "Call a tool"),
    "dynamicToolCall": ("other", "Call a tool"),
    "webSearch": ("fetch", "Search the web"),
    "imageView": ("read", "View an image"),
    "imageGeneration": ("other", "Make an image"),
}
_DECISIONS = {Verdict.ALLOW: "accept", Verdict.DENY: "decline", Verdict.WITHDRAWN: "cancel"}
_FAILURES = {
    "unauthorized": Failure.AUTH_REQUIRED,
    "modelNotFound": Failure.MODEL_UNAVAILABLE,
    "contextWindowExceeded": Failure.MODEL_LIMIT,
    "cyberPolicy": Failure.MODEL_REFUSED,
    "bioPolicy": Failure.MODEL_REFUSED,
    "sandboxError": Failure.AGENT_ERROR,
}
_SYSTEM_SHELL = re.compile(r"(/usr)?/bin/(ba|z|da)?sh")
_COMMENT = re.compile(r"""("(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')|#.*""")
_RULE = re.compile(r"\bprefix_rule\b")
_STRICT = re.compile(r"""\bdecision\s*=\s*["'](prompt|forbidden)["']""")


def allows_unasked(rules: str) -> bool:
    """Whether a file of Codex rules lets some command run. A rule allows unless it says not."""
    code = _COMMENT.sub(r"\1", rules)
    return not all(_STRICT.search(rule) for rule in _RULE.split(code)[1:])


def tool_event(item: Json, *, ended: bool) -> ToolEvent | None:
    """None for an item that is not a tool call."""
    if (known := _TOOL_KINDS.get(str(item.get("type")))) is None:
        return None
    kind, title = known
    failed = item.get("status") in ("failed", "declined")
    status: ToolStatus = "failed" if failed else "completed" if ended else "in_progress"
    command = _command(item)
    changes = objects(item.get("changes"))
    moves = [as_object(change.get("kind")).get("move_path") for change in changes]
    paths = [item.get("path"), *(change.get("path") for change in changes), *moves]
    tool = ".".join(str(item[key]) for key in ("server", "tool") if item.get(key))
    if any(as_object(change.get("kind")).get("type") == "delete" for change in changes):
        kind = "delete"
    return ToolEvent(
        tool_call_id=str(item.get("id")),
        title=command or tool or title,
        kind=kind,
        status=status,
        command=command,
        paths=[path for path in paths if isinstance(path, str)],
        diff="".join(map(_diff, changes)) or None,
        input=item.get("arguments") or item.get("query"),
        output=_output(item),
    )


def _command(holder: Json) -> str | None:
    """What the model wrote, without the shell around it, which no rule would match."""
    command = holder.get("command")
    if not isinstance(command, str):
        return None
    with suppress(ValueError):
        match shlex.split(command):
            case [shell, "-c" | "-lc", script] if _SYSTEM_SHELL.fullmatch(shell):
                return script
    return command


def _diff(change: Json) -> str:
    path, text = str(change.get("path")), str(change.get("diff") or "")
    match as_object(change.get("kind")).get("type"):
        case "add":
            return unified_diff(path, None, text)
        case "delete":
            return unified_diff(path, text, "")
    return f"--- {path}\n+++ {path}\n{text}"


def _output(item: Json) -> str | None:
    blocks = objects(as_object(item.get("result")).get("content"))
    texts = [item.get("aggregatedOutput"), as_object(item.get("error")).get("message")]
    texts += [block.get("text") for block in blocks]
    return "\n".join(text for text in texts if isinstance(text, str)) or None


def plan_event(params: Json) -> PlanEvent:
    statuses = {"inProgress": "in_progress", "completed": "completed"}
    return PlanEvent(
        [
            PlanEntry(str(step.get("step")), statuses.get(str(step.get("status")), "pending"))
            for step in objects(params.get("plan"))
        ]
    )


def usage_of(counts: object) -> Usage:
    counts = as_object(counts)
    names = {
        "thoughtTokens": "reasoningOutputTokens",
        "cachedReadTokens": "cachedInputTokens",
        "cachedWriteTokens": "cacheWriteInputTokens",
    }
    return read_usage(counts | {ours: counts.get(theirs) for ours, theirs in names.items()})


def failure_of(error: Json) -> Failure:
    match error.get("codexErrorInfo"):
        case str(name):
            return _FAILURES.get(name, Failure.MODEL_ERROR)
        case dict(causes) if {"httpStatusCode": 401} in causes.values():
            return Failure.AUTH_REQUIRED
    return Failure.MODEL_ERROR


def question_of(method: str, params: Json, call: ToolEvent | None) -> Question | None:
    """`call` is the tool call that the request names. None for a request that nobody is asked."""
    item_id = str(params.get("itemId"))
    shown = ("reason", "cwd", "networkApprovalContext", "additionalPermissions", "grantRoot")
    detail = {key: params[key] for key in shown if params.get(key)} or None
    match method:
        case "item/commandExecution/requestApproval":
            command = _command(params) or (call.command if call else None)
            title = command or str(params.get("reason") or "Run a command")
            action = Action(kind="tool", title=title, tool_kind="execute", command=command)
        case "item/fileChange/requestApproval":
            title = call.title if call else "Edit files that the agent has not named"
            action = Action(kind="tool", title=title, tool_kind="edit")
            if call:
                action = replace(action, tool_kind=call.kind, paths=call.paths, diff=call.diff)
        case "item/tool/requestUserInput":
            return _user_input(objects(params.get("questions")))
        case "mcpServer/elicitation/request":
            return _elicitation(params)
        case _:
            return None
    return Question(replace(action, tool_call_id=item_id, detail=detail), _decision)


def _decision(answer: Answer) -> tuple[Json, bool]:
    return {"decision": _DECISIONS[answer.verdict]}, answer.verdict is Verdict.ALLOW


def _elicitation(params: Json) -> Question:
    question = elicitation_question(params)
    meta = as_object(params.get("_meta"))
    if "codex_approval_kind" not in meta:
        return question
    # This is how it asks whether it may call a tool of an MCP server.
    action = replace(question.action, kind="tool", tool_kind="other", detail=meta)
    return Question(action, question.respond)


def _user_input(asked: list[Json]) -> Question:
    fields: Json = {}
    for each in asked:
        labels = [option.get("label") for option in objects(each.get("options"))]
        field = {"type": "string", "title": each.get("question")}
        fields[str(each.get("id"))] = field | ({"enum": labels} if labels else {})
    schema = {"properties": fields, "required": list(fields)}
    message = "\n".join(str(each.get("question")) for each in asked)
    form = elicitation_question({"message": message, "requestedSchema": schema})
    return Question(form.action, partial(_answers, form))


def _answers(form: Question, answer: Answer) -> tuple[Json, bool]:
    result, given = form.respond(answer)
    values = as_object(result.get("content"))
    return {"answers": {key: {"answers": [str(value)]} for key, value in values.items()}}, given
