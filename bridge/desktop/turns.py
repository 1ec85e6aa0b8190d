"""The app's requests as ordinary turns, and ordinary turns as the app reads them. Pure rules."""

import hashlib
from typing import Annotated, Any

import msgspec
from msgspec.structs import replace

from bridge.desktop.prompt import read_prompt
from contract.files import InlineAttachment
from contract.routing import RoutingParams
from contract.settings import DesktopSettings
from contract.turns import Failure, Turn, TurnParams, TurnStatus
from contract.wire import Json, Name, Params
from orchestrator.store.rows import Execution

# The only gateway id that the app accepts, whatever serves it.
GATEWAY_ID = "openclaw"
APPROVAL_SECONDS = 300.0

# The app sends a run's key back with each poll, so the key can say how the run was answered.
_POLLED_KEY = "agent:main:"
_DIRECT_KEY = "agent:direct:"
# The app's word for each status. It takes any word but these for a final answer, or never stops.
_APP_STATUS = {
    TurnStatus.QUEUED: "running",
    TurnStatus.INTERRUPTED: "failed",
    TurnStatus.UNAVAILABLE: "failed",
}
_WHERE_TO_APPROVE = (
    "This app cannot show approvals. Next time, answer within five minutes in the bridge's inbox "
    "(`acp-bridge approval list`), or choose full access for the task."
)


NameOrBlank = Annotated[str, msgspec.Meta(max_length=256, pattern=r"^[^\x00-\x1f\x7f]*$(?!\n)")]


class NamedFile(Params):
    name: str = ""


class AppTurnParams(Params, kw_only=True):
    """What the bridge uses of the app's params.

    `workingDirectory` is a path on the client's machine, and `model` may be the app's own default,
    which the provider has never heard of. Neither is here.
    """

    app_thread_key: Name
    task_prompt: str
    session_id: Name | None = None
    thread_id: Name | None = None
    provider: str = ""
    execution_target: str = ""
    routing: RoutingParams = msgspec.field(default_factory=RoutingParams)
    # Empty means unset, in both.
    thinking: NameOrBlank | None = None
    agent_id: NameOrBlank | None = None
    selected_skills: list[str] = []
    attachments: list[NamedFile] = []
    inline_attachments: list[InlineAttachment] = []

    @property
    def target(self) -> str:
        return self.routing.explicit_execution_target or self.execution_target

    @property
    def session_key(self) -> str:
        return (_POLLED_KEY if self.target == "gateway" else _DIRECT_KEY) + self.app_thread_key


def translate(
    app: AppTurnParams, request_id: object, desktop: DesktopSettings
) -> tuple[TurnParams, Execution]:
    prompt = read_prompt(app.task_prompt)
    # Names go into the header as they are, so one with a line break could forge a block.
    names = [file.name for file in app.attachments] + [file.name for file in app.inline_attachments]
    forged = any("\n" in name for name in names + app.selected_skills)
    routing = replace(app.routing, explicit_execution_target=app.target)
    provider = app.provider or None
    if app.target == "gateway":
        provider = desktop.provider
        routing = replace(routing, explicit_provider_id="")
        if provider:
            routing = replace(routing, explicit_execution_target="")
    params = TurnParams(
        session_id=app.session_id or app.app_thread_key,
        thread_id=app.thread_id or app.app_thread_key,
        task_prompt=prompt.request if prompt.request.strip() else prompt.briefing or " ",
        provider=provider,
        routing=routing,
        permission="full" if prompt.full_access and not forged else None,
        wait=False,
        thinking=app.thinking or None,
        selected_skills=app.selected_skills,
        inline_attachments=app.inline_attachments,
        idempotency_key=_retry_key(app, request_id),
    )
    execution = Execution(
        workspace=desktop.workspace,
        scratch_permission="edit",
        approval_patience=APPROVAL_SECONDS,
        may_switch=True,
        stops_together=True,
        briefing=prompt.briefing,
    )
    return params, execution


def _retry_key(app: AppTurnParams, request_id: object) -> str | None:
    """The app sends a request again under the same id, not knowing whether the first arrived."""
    if not isinstance(request_id, str):
        return None
    sent = msgspec.json.encode([request_id, app.app_thread_key, app.target, app.task_prompt])
    return f"app-{hashlib.sha256(sent).hexdigest()}"


def no_such_agent(defaults: set[str]) -> Json:
    """A final result, with the code after which the app starts its next turn afresh."""
    names = ", ".join(sorted(defaults))
    error = (
        f"The bridge runs tasks only on the gateway's default agent ({names})."
        " Choose that one, or none, and send the task again."
    )
    return {"success": False, "status": "failed", "code": "GATEWAY_TASK_REJECTED", "error": error}


def handle(run_id: str, thread_key: str, session_key: str) -> Json:
    """The three keys that make the app poll for a run."""
    return {"runId": run_id, "appThreadKey": thread_key, "openclawSessionKey": session_key}


def running(turn: Turn, keys: Json) -> Json:
    """The reply to a gateway turn. The app polls whatever its status, so it never has an answer."""
    return keys | {
        "success": True,
        "status": "running",
        "turnId": turn.turn_id,
        "sessionId": turn.session_id,
        "threadId": turn.thread_id,
        "resolvedGatewayProviderId": GATEWAY_ID,
        # The class for which the app waits longest.
        "taskLoadClass": "complex_chain_task",
    }


def result(turn: Turn) -> Json:
    """A turn's result, with the fields that only the app reads."""
    fields: dict[str, Any] = msgspec.to_builtins(turn)
    fields |= {
        "remoteWorkingDirectory": turn.working_directory,
        "remoteWorkspaceRefKind": "remotePath",
    }
    if turn.status.is_final and not turn.artifacts:
        # Without this the app looks through its own directory for new files.
        fields["artifactStatus"] = "none"
    if turn.status is TurnStatus.UNAVAILABLE:
        fields |= {"unavailable": True, "unavailableCode": turn.code}
        fields |= {"unavailableMessage": turn.error}
    if turn.status is TurnStatus.COMPLETED:
        fields["output"] = _answer(turn)
    elif turn.error and turn.refused:
        fields["error"] = "\n".join([turn.error, *turn.refused, _WHERE_TO_APPROVE])
    return fields


def polled(turn: Turn, keys: Json) -> Json:
    """The reply to `tasks.get`."""
    fields = result(turn) | keys | {"status": _APP_STATUS.get(turn.status, turn.status)}
    if turn.stopping is Failure.CANCELLED:
        # A poll that said `running` now would make the app undo its Stop.
        fields |= {"success": False, "status": "cancelled", "code": turn.stopping}
        fields |= {"error": "The turn was cancelled."}
    if not keys["openclawSessionKey"].startswith(_DIRECT_KEY):
        return fields | {
            "resolvedExecutionTarget": "gateway",
            "resolvedGatewayProviderId": GATEWAY_ID,
        }
    del fields["resolvedGatewayProviderId"]
    if turn.status is TurnStatus.COMPLETED and not turn.artifacts:
        # While it recovers a dropped stream, the app polls for an hour unless something is listed.
        fields["artifacts"] = [{}]
    return fields


def _answer(turn: Turn) -> str:
    if not turn.refused:
        # The app shows a success with no text as a failure.
        return turn.output if turn.output.strip() else "Done. The agent gave no message."
    unsaid = "\n".join(line for line in turn.refused if line not in turn.output)
    return "\n\n".join(filter(str.strip, [turn.output, unsaid, _WHERE_TO_APPROVE]))
