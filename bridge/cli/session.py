"""`acp-bridge session`."""

import asyncio
from contextlib import aclosing
from typing import Annotated

from cyclopts import App, Parameter

from bridge.cli.exits import SUMMARY, Exit, turn_exit
from bridge.cli.options import JsonFlag, Target, checked
from bridge.cli.output import STDOUT, json_line, note, print_json, print_text, write
from bridge.cli.tables import cell, print_table
from bridge.cli.transcript import Transcript
from bridge.cli.watch import Watcher
from bridge.client import Client, UnknownEvent
from contract import methods as m
from contract.events import StatusEvent
from contract.sessions import (
    CancelParams,
    DeleteParams,
    ListParams,
    Session,
    SessionRef,
    SessionStatus,
    WaitParams,
)

PAGE_SESSIONS = 1000

Flag = Annotated[bool, Parameter(show_default=False)]

app = App(name="session", help="See, watch and end sessions.")


@app.command(name="list")
def list_sessions(
    query: str | None = None,
    /,
    *,
    status: SessionStatus | None = None,
    provider: str | None = None,
    all_users: Flag = False,
    limit: int = 50,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """List sessions, last used first.

    Args:
        query: Words that the id or the title must hold.
        status: Only sessions in this state.
        provider: Only sessions of this agent.
        all_users: Everyone's sessions, without their titles. For admins.
        limit: How many to list at most.
    """
    params = ListParams(all_users=all_users, status=status, query=query, provider=provider)
    params.limit = min(limit, PAGE_SESSIONS)
    sessions = asyncio.run(_list(target or Target(), checked(params), limit))
    if json:
        print_json(sessions)
        return
    print_table(
        ["ID", "STATUS", "PROVIDER", "LAST USED", "USER" if all_users else "TITLE"],
        [
            [
                s.session_id,
                _state(s),
                s.provider,
                s.last_activity_at,
                s.user if all_users else s.title,
            ]
            for s in sessions
        ],
    )


@app.command
def show(session_id: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """Show a session and what it waits on."""
    session = (target or Target()).ask(m.SESSION_GET, checked(SessionRef(session_id)))
    if json:
        print_json(session)
        return
    facts = {
        "Session": session.session_id,
        "Title": session.title,
        "Status": _state(session),
        "Turn": session.turn_id,
        "Queued turns": session.queued,
        "Approvals": " ".join(session.pending_approvals),
        "Provider": session.provider,
        "Model": session.model,
        "Permission": session.permission,
        "Agent mode": session.agent_mode,
        "Directory": session.working_directory,
        "Branch": session.branch,
        "Tokens": session.usage.total_tokens,
        "Events": session.offset,
        "Created": session.created_at,
        "Last used": session.last_activity_at,
    }
    width = max(map(len, facts))
    write(STDOUT, "".join(f"{k:{width}}  {cell(v)}\n" for k, v in facts.items() if v))


@app.command(help_epilogue=SUMMARY)
def watch(
    session_id: str,
    /,
    *,
    follow: Flag = False,
    json: JsonFlag = False,
    target: Target | None = None,
) -> Exit:
    """Show the running turn, or else the last, as `run` would. Ctrl-C leaves it running.

    Args:
        follow: Go on to each later turn.
    """
    return asyncio.run(_watch(target or Target(), checked(SessionRef(session_id)), follow, json))


@app.command
def cancel(
    session_id: str,
    /,
    *,
    turn: str | None = None,
    clear_queue: Flag = False,
    user: str | None = None,
    target: Target | None = None,
) -> None:
    """Stop the running turn.

    Args:
        turn: The turn to stop, if not the running one.
        clear_queue: Cancel the queued turns too.
        user: Whose session it is, if not your own. For admins.
    """
    target = target or Target()
    params = checked(CancelParams(session_id, turn_id=turn, clear_queue=clear_queue, user=user))
    if target.ask(m.SESSION_CANCEL, params).cancelled:
        note(f"Cancelled in {session_id}.")
        return
    if user is None:
        _check_exists(target, session_id)
    note(f"There was nothing to cancel in {session_id}.")


@app.command
def close(session_id: str, /, *, target: Target | None = None) -> None:
    """Stop the session's turns and its agent. Its history stays, and a later turn reopens it."""
    target = target or Target()
    _check_exists(target, session_id)
    target.ask(m.SESSION_CLOSE, SessionRef(session_id))
    note(f"Closed {session_id}.")


@app.command
def delete(
    session_id: str, /, *, discard_changes: Flag = False, target: Target | None = None
) -> None:
    """Erase a session and its history.

    Args:
        discard_changes: Erase it even if its worktree has uncommitted work.
    """
    target = target or Target()
    _check_exists(target, session_id)
    target.ask(m.SESSION_DELETE, DeleteParams(session_id, discard_changes=discard_changes))
    note(f"Deleted {session_id}.")


@app.command
def diff(session_id: str, /, *, target: Target | None = None) -> None:
    """Print all that the session has changed, for `git apply`."""
    print_text((target or Target()).ask(m.SESSION_DIFF, checked(SessionRef(session_id))).patch)


@app.command
def export(session_id: str, /, *, json: Flag = False, target: Target | None = None) -> None:
    """Print the whole conversation as Markdown.

    Args:
        json: Print every event instead, as one line of JSON each.
    """
    asyncio.run(_export(target or Target(), checked(SessionRef(session_id)), json))


def _state(session: Session) -> str:
    return f"{session.status} ({session.waiting_on})" if session.waiting_on else session.status


def _check_exists(target: Target, session_id: str) -> None:
    """To the bridge an unknown id is no error here, but to a person it is a typing mistake."""
    target.ask(m.SESSION_GET, checked(SessionRef(session_id)))


async def _list(target: Target, params: ListParams, most: int) -> list[Session]:
    sessions: list[Session] = []
    async with target.client() as client:
        while len(sessions) < most:
            page = await client.call(m.SESSION_LIST, params)
            sessions += page.sessions
            if page.cursor is None:
                break
            params.cursor = page.cursor
    return sessions[:most]


async def _watch(target: Target, ref: SessionRef, follow: bool, as_json: bool) -> Exit:
    async with target.client() as client:
        session = await client.call(m.SESSION_GET, ref)
        turn_id, after = session.turn_id, session.offset
        if follow and not after:
            turn_id = await _next_turn(client, ref, after)
        while True:
            params = WaitParams(ref.session_id, turn_id=turn_id, timeout_seconds=0)
            turn = await client.call(m.SESSION_WAIT, params, repeatable=True)
            turn = await Watcher(client, target, as_json=as_json).join(turn)
            if not follow:
                return turn_exit(turn)
            if not as_json and not turn.output.endswith("\n"):
                write(STDOUT, "\n")
            turn_id = await _next_turn(client, ref, turn.offset)


async def _next_turn(client: Client, ref: SessionRef, after: int) -> str | None:
    async with aclosing(client.subscribe(ref.session_id, after)) as events:
        async for event in events:
            if isinstance(event, StatusEvent) and event.event == "started":
                return event.turn_id
    return None


async def _export(target: Target, ref: SessionRef, as_json: bool) -> None:
    async with target.client() as client:
        session = await client.call(m.SESSION_GET, ref)
        events = client.history(ref.session_id, through=session.offset)
        if as_json:
            async for event in events:
                write(STDOUT, json_line(event.fields if isinstance(event, UnknownEvent) else event))
            return
        print_text(f"# {session.title or session.session_id}")
        transcript = Transcript()
        async for event in events:
            print_text(transcript.text(event))
        print_text("\n")
