"""`acp-bridge run`: from the command line to a turn's params."""

import asyncio
import base64
import mimetypes
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from cyclopts import Parameter

from bridge.cli.exits import Exit, UsageError, explain, turn_exit
from bridge.cli.options import Target, json_argument, text_argument
from bridge.cli.output import note
from bridge.cli.watch import Watcher
from bridge.client import Client, ClientError
from contract import methods
from contract.errors import BridgeError, Code
from contract.sessions import ListParams, SessionRef
from contract.turns import AgentMode, Permission, Turn, TurnParams
from contract.wire import Json


def run(
    prompt: str,
    /,
    *,
    provider: str | None = None,
    model: str | None = None,
    session: Annotated[str | None, Parameter(alias="--session-id")] = None,
    continue_: Annotated[bool, Parameter(name="--continue", show_default=False)] = False,
    cwd: Annotated[str | None, Parameter(alias="--working-directory")] = None,
    isolation: Literal["worktree"] | None = None,
    base_ref: str | None = None,
    verify: str | None = None,
    patch: Path | None = None,
    permission: Permission | None = None,
    agent_mode: AgentMode | None = None,
    thinking: str | None = None,
    attach: Annotated[list[Path] | None, Parameter(alias="--inline-attachments")] = None,
    skill: Annotated[list[str] | None, Parameter(alias="--selected-skills")] = None,
    timeout: Annotated[float | None, Parameter(alias="--timeout-seconds")] = None,
    max_tokens: int | None = None,
    max_tool_calls: int | None = None,
    if_busy: Literal["queue", "reject", "interrupt"] = "queue",
    idempotency_key: str | None = None,
    thread: Annotated[str | None, Parameter(alias="--thread-id")] = None,
    routing: str | None = None,
    metadata: str | None = None,
    wait: Annotated[bool, Parameter(negative="--no-wait")] = True,
    json: Annotated[bool, Parameter(show_default=False)] = False,
    target: Target | None = None,
) -> Exit:
    """Run one turn and stream its answer to stdout.

    Args:
        prompt: The task, or `-` to read it from stdin.
        provider: The agent to use. Default: the session's, or the first that works.
        model: The model to use, from now on.
        session: The session to continue, or to create under this id.
        continue_: Continue the session last used in the directory.
        cwd: Where a new session works. Default: here, if the bridge is on this machine.
        isolation: Work in a git worktree of the session's own, on a new branch.
        base_ref: The commit that the worktree begins from. Default: HEAD.
        verify: A command that must succeed after the agent's work, or the turn fails.
        patch: A file to write all of the session's changes to, however the turn ends.
        permission: What the agent may do unasked in this turn. Default: the session's, or ask.
        agent_mode: In plan mode the agent plans, and asks before it starts the work.
        thinking: How hard the model thinks, in the agent's own words, such as high.
        attach: A file to send with the prompt. May be repeated.
        skill: A skill to use. May be repeated.
        timeout: Seconds that the turn may take, not counting waits for approval.
        max_tokens: Stop the turn once it has used more tokens than this.
        max_tool_calls: Stop the turn once it has made more tool calls than this.
        if_busy: What to do if the session is running a turn.
        idempotency_key: A repeat with this key shows the same turn and runs nothing again.
        thread: A label that groups sessions.
        routing: Routing choices, as a JSON object.
        metadata: A JSON object that is stored with the turn.
        wait: With --no-wait, leave the turn running and exit at once.
        json: Print the turn as JSON in place of the answer.
    """
    if continue_ and session is not None:
        raise UsageError("Give --continue or --session, not both.")
    if patch and not wait:
        raise UsageError("--patch needs the turn's end, so it does not go with --no-wait.")
    target = target or Target()
    fields = {
        "taskPrompt": text_argument(prompt),
        "sessionId": session,
        "threadId": thread,
        "provider": provider,
        "model": model,
        "routing": None if routing is None else json_argument("--routing", routing),
        "workingDirectory": _resolve(cwd) if cwd and target.is_local else cwd,
        "isolation": isolation,
        "baseRef": base_ref,
        "verify": verify,
        "permission": permission,
        "agentMode": agent_mode,
        "thinking": thinking,
        "inlineAttachments": [_attachment(path) for path in attach or []],
        "selectedSkills": skill or [],
        "wait": wait,
        "ifBusy": if_busy,
        "idempotencyKey": idempotency_key,
        "timeoutSeconds": timeout,
        "maxTokens": max_tokens,
        "maxToolCalls": max_tool_calls,
        "metadata": None if metadata is None else json_argument("--metadata", metadata),
    }
    if not fields["taskPrompt"]:
        raise UsageError("The prompt is empty.")
    try:
        params = msgspec.convert(fields, TurnParams)
    except msgspec.ValidationError as error:
        raise UsageError(str(error)) from error
    return asyncio.run(_run(target, params, continue_, json, patch))


async def _run(
    target: Target, params: TurnParams, latest: bool, as_json: bool, patch: Path | None
) -> Exit:
    async with target.client() as client:
        here = params.working_directory or (_resolve(".") if target.is_local else None)
        if latest:
            params.session_id = await _latest_session(client, here, params.provider)
        watcher = Watcher(client, target, as_json=as_json)
        if params.working_directory or not (here and await _may_work_in(client, params, here)):
            turn = await watcher.run(params)
        else:
            turn = await _run_here(watcher, params, here)
        saved = patch is None or await _save_patch(client, turn.session_id, patch)
        return turn_exit(turn) or (Exit.OK if saved else Exit.FAILED)


async def _run_here(watcher: Watcher, params: TurnParams, here: str) -> Turn:
    """The directory was not asked for, so a user who may not work in it gets a scratch one."""
    try:
        return await watcher.run(msgspec.structs.replace(params, working_directory=here))
    except BridgeError as error:
        if error.code != Code.WORKSPACE_NOT_FOUND or params.isolation:
            raise
        note(f"{error.message}, so the session gets a scratch directory.")
    return await watcher.run(params)


async def _save_patch(client: Client, session_id: str, path: Path) -> bool:
    try:
        diff = await client.call(methods.SESSION_DIFF, SessionRef(session_id), repeatable=True)
        await asyncio.to_thread(path.write_bytes, diff.patch.encode())
    except (BridgeError, ClientError) as error:
        note(f"No patch was written: {explain(error)[0]}")
    except OSError as error:
        note(f"Cannot write the patch to {path}: {error.strerror}")
    else:
        return True
    return False


def _attachment(path: Path) -> Json:
    try:
        content = base64.b64encode(path.read_bytes()).decode()
    except OSError as error:
        raise UsageError(f"Cannot attach {path}: {error.strerror}") from error
    return {"name": path.name, "content": content, "mimeType": mimetypes.guess_type(path)[0] or ""}


def _resolve(directory: str) -> str:
    try:
        return str(Path(directory).expanduser().resolve())
    except (OSError, RuntimeError) as error:
        raise UsageError(f"Cannot find the directory {directory}: {error}") from error


async def _latest_session(client: Client, directory: str | None, provider: str | None) -> str:
    params = ListParams(working_directory=directory, provider=provider, limit=1)
    page = await client.call(methods.SESSION_LIST, params)
    if not page.sessions:
        raise UsageError(f"There is no session to continue in {directory or 'this bridge'}.")
    return page.sessions[0].session_id


async def _may_work_in(client: Client, params: TurnParams, directory: str) -> bool:
    """A session that exists keeps its directory.

    Naming the one it has is harmless, and keeps the params the same as when the session was made,
    which a repeat under an idempotency key needs.
    """
    if params.session_id is None or params.isolation:
        return True
    try:
        session = await client.call(methods.SESSION_GET, SessionRef(params.session_id))
    except BridgeError as error:
        if error.code != Code.NOT_FOUND:
            raise
        return True
    return session.working_directory == directory
