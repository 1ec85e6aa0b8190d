"""The state changes of a turn. Each commits with its event. The session must be locked."""

from collections.abc import Iterator
from typing import Any

from contract.events import StatusEvent, UsageEvent
from contract.permissions import Permission, tighter
from contract.turns import TURN_TRANSITIONS, Failure, TurnStatus, Usage
from orchestrator.approvals import lifecycle as approvals
from orchestrator.facts import TurnEnded
from orchestrator.sessions.endings import ending_of_stop
from orchestrator.signals import Topic
from orchestrator.store.rows import Ending, Origin, SessionRow, Stop, TurnRow, UserRow
from orchestrator.store.transaction import Tx
from orchestrator.workspaces import Workspaces, defaults_for

CANCELLED = Stop(Failure.CANCELLED, "The turn was cancelled.")
INTERRUPTED = Stop(
    Failure.INTERRUPTED, "The bridge stopped during this turn. It has not been run again."
)


def start(tx: Tx, session: SessionRow, turn: TurnRow, workspaces: Workspaces) -> None:
    """Settle what the turn runs with: its own choice, else the session's, else the workspace's."""
    workspace = defaults_for(session.user, session.home, workspaces)
    # A model's name means something only to the provider that it was written for.
    same_provider = (
        not (workspace.provider and turn.provider) or workspace.provider == turn.provider
    )
    permission = turn.permission or session.permission or workspace.permission or "ask"
    _move(
        tx,
        turn,
        TurnStatus.RUNNING,
        model=turn.model or session.model or (workspace.model if same_provider else None),
        agent_mode=turn.agent_mode or session.agent_mode,
        permission=tighter(permission, user_of(tx, session).ceiling),
    )
    tx.sessions.update(session, agent_mode=turn.agent_mode)
    tx.log.append(Origin.of(session, turn), StatusEvent("started"))


def stop(tx: Tx, session: SessionRow, turn: TurnRow, why: Stop) -> bool:
    """End a queued turn, or tell a running one to end. False if there was nothing to do."""
    if turn.status.is_final or turn.stop:
        return False
    if turn.status is TurnStatus.QUEUED:
        finish(tx, session, turn, ending_of_stop(why))
    else:
        tx.turns.update(turn, stop=why)
        approvals.cancel_pending(tx, session.key, f"its turn is ending: {why.code}")
    tx.signal(Topic.WORK, session.key)
    return True


def finish(tx: Tx, session: SessionRow, turn: TurnRow, ending: Ending) -> None:
    origin = Origin.of(session, turn)
    if turn.status is TurnStatus.RUNNING:
        approvals.cancel_pending(tx, session.key, f"its turn ended: {ending.status}")
    if turn.has_attachments:
        tx.turns.drop_attachments(turn)
    if ending.usage != Usage():
        tx.sessions.update(session, usage=session.usage + ending.usage)
        tx.log.append(origin, UsageEvent(usage=ending.usage))
    if ending.status is TurnStatus.COMPLETED:
        tx.sessions.update(session, unfinished=False, context_owed=False)
    tx.log.append(origin, StatusEvent(ending.status, ending.code, ending.error), final=True)
    _move(tx, turn, ending.status, ending=ending, ended_at=tx.now, last_offset=tx.log.head(session))
    tx.signal(Topic.TURN_ENDED, session.key)
    tx.tell(TurnEnded(session, turn))


def tighten(tx: Tx, session: SessionRow, permission: Permission, by: str) -> None:
    """Hold the turns that are already admitted to a tighter permission, at once."""
    for turn in tx.turns.open(session.key):
        if turn.permission:
            tx.turns.update(turn, permission=tighter(turn.permission, permission))
    approvals.tighten(tx, session, permission, by)


def user_of(tx: Tx, session: SessionRow) -> UserRow:
    user = tx.accounts.user(session.user)
    assert user is not None
    return user


def open_turns_of(tx: Tx, user: str) -> Iterator[tuple[SessionRow, TurnRow]]:
    """Each with its session locked."""
    for session in filter(None, map(tx.sessions.get, tx.turns.busy_sessions(user))):
        for turn in tx.turns.open(session.key):
            yield session, turn


def close(tx: Tx, session: SessionRow) -> bool:
    """Stop all of the session's work, and have its agent freed. False if it was closed."""
    was_open = not session.closed
    for turn in tx.turns.open(session.key):
        stop(tx, session, turn, CANCELLED)
    tx.sessions.update(session, closed=True)
    tx.signal(Topic.WORK, session.key)
    return was_open


def delete(tx: Tx, session: SessionRow) -> None:
    close(tx, session)
    for turn in tx.turns.open(session.key):
        finish(tx, session, turn, ending_of_stop(CANCELLED))
    tx.approvals.detach(session.key)
    tx.log.forget(session)
    tx.sessions.delete(session)
    tx.signal(Topic.TURN_ENDED, session.key)
    tx.signal(Topic.DELETED, session.key)


def trim(tx: Tx, session: SessionRow, keep: int, latest: TurnRow) -> None:
    """Drop all but the newest `keep` events, sparing the `latest` turn and those still open."""
    needed = min(turn.first_offset for turn in [latest, *tx.turns.open(session.key)])
    through = min(tx.log.head(session) - keep, needed - 1)
    if through > session.trimmed_offset:
        tx.log.trim(session, through)


def _move(tx: Tx, turn: TurnRow, status: TurnStatus, **changes: Any) -> None:
    if status not in TURN_TRANSITIONS.get(turn.status, ()):
        raise AssertionError(f"a turn cannot go from {turn.status} to {status}")
    tx.turns.update(turn, status=status, **changes)
