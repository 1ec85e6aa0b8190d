"""Stored sessions and turns, as clients see them."""

from urllib.parse import urlsplit

from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.files import DOWNLOAD_PATH
from contract.sessions import Session, SessionRef, WaitingOn
from contract.settings import Settings
from contract.turns import Turn, TurnStatus
from contract.wire import moment
from orchestrator.checkouts.layout import Worktree
from orchestrator.files import artifacts
from orchestrator.sessions.endings import refusal_lines
from orchestrator.store.rows import Ending, SessionRow, TurnRow
from orchestrator.store.transaction import Tx
from orchestrator.workspaces import defaults_for


def find_session(tx: Tx, caller: Caller, ref: SessionRef) -> SessionRow:
    """Another user's session looks the same as one that does not exist."""
    session = tx.sessions.find(caller.name, ref.session_id)
    if session is None:
        raise BridgeError(Code.NOT_FOUND, f"no session {ref.session_id!r}")
    return session


def existing_session(tx: Tx, key: int) -> SessionRow:
    session = tx.sessions.get(key)
    if session is None:
        raise BridgeError(Code.NOT_FOUND, "the session was deleted")
    return session


def branch_of(session: SessionRow) -> str | None:
    return Worktree(session.checkout).branch if session.checkout else None


def check_offset(session: SessionRow, after: int) -> None:
    first, last = session.trimmed_offset, session.last_offset
    if not first <= after <= last:
        message = f"`after` must be from {first} to {last}, and is {after}"
        raise BridgeError(Code.OFFSET_OUT_OF_RANGE, message, min=first, max=last)


def session_view(
    tx: Tx, session: SessionRow, phase: WaitingOn | None, settings: Settings
) -> Session:
    """`phase` is what the session's runner says that it is waiting on."""
    workspace = defaults_for(session.user, session.home, settings.workspaces)
    turns = tx.turns.open(session.key)
    pending = tx.approvals.pending_ids_in(session.key) if turns else []
    return Session(
        session_id=session.session_id,
        thread_id=session.thread_id,
        user=session.user,
        title=session.title,
        status="running" if turns else "closed" if session.closed else "idle",
        turn_id=turns[0].turn_id if turns else None,
        queued=len(turns[1:]),
        pending_approvals=pending,
        waiting_on="approval"
        if pending
        else (phase or _phase(tx, session, turns[0]))
        if turns
        else None,
        offset=tx.log.head(session),
        provider=session.provider,
        model=session.model,
        permission=session.permission or workspace.permission or "ask",
        agent_mode=session.agent_mode,
        working_directory=session.directory,
        branch=branch_of(session),
        usage=session.usage,
        created_at=moment(session.created_at),
        last_activity_at=moment(session.last_activity_at),
    )


def _phase(tx: Tx, session: SessionRow, turn: TurnRow) -> WaitingOn:
    """As far as the store shows it, for a session that does not run on this node."""
    if not turn.dispatched:
        return "slot" if turn.status is TurnStatus.QUEUED else "startup"
    return "tool" if tx.log.running_tools(session, turn) else "agent"


def turn_view(tx: Tx, session: SessionRow, turn: TurnRow, settings: Settings) -> Turn:
    output_chars = settings.limits.output_chars
    found = tx.turns.artifacts(turn)
    # Behind a proxy, the bridge's routes may have a prefix.
    download_path = urlsplit(settings.public_url or "").path.rstrip("/") + DOWNLOAD_PATH
    on_gateway = turn.target == "gateway"
    ending = turn.ending or Ending(turn.status)
    if ending.output is None:
        output, more = tx.log.answer(session, turn, output_chars)
        more = more or turn.first_offset <= session.trimmed_offset
    else:
        output, more = ending.output[:output_chars], len(ending.output) > output_chars
    return Turn(
        success=ending.code is None,
        status=turn.status,
        session_id=session.session_id,
        thread_id=turn.thread_id,
        turn_id=turn.turn_id,
        output=output,
        output_truncated=more,
        offset=turn.last_offset or tx.log.head(session),
        resolved_execution_target=turn.target,
        resolved_provider_id="" if on_gateway else turn.provider or "",
        resolved_gateway_provider_id=turn.provider or "" if on_gateway else "",
        resolved_skills=turn.skills,
        resolved_model=turn.model or "",
        working_directory=session.directory,
        branch=branch_of(session),
        usage=ending.usage,
        artifacts=[artifacts.view(row, turn.turn_id, download_path) for row in found.files],
        artifacts_truncated=found.truncated,
        refused=refusal_lines(tx.approvals.refused_in(turn)),
        stopping=turn.stop.code if turn.stop and not turn.ending else None,
        approvals_denied=turn.approvals_denied,
        approvals_expired=turn.approvals_expired,
        created_at=moment(turn.created_at),
        ended_at=None if turn.ended_at is None else moment(turn.ended_at),
        stop_reason=ending.stop_reason,
        code=ending.code,
        error=ending.error,
        metadata=turn.metadata,
    )
