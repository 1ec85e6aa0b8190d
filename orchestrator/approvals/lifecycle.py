"""The state changes of an approval. Each commits with its history entry and its event."""

from typing import Any

from contract.accounts import BRIDGE
from contract.approvals import APPROVAL_TRANSITIONS, ApprovalStatus, HistoryEntry, Step
from contract.events import ApprovalEvent
from contract.permissions import Permission
from contract.turns import Failure
from contract.wire import moment
from orchestrator.approvals.rules import only_asks
from orchestrator.approvals.team import Team
from orchestrator.approvals.views import view
from orchestrator.facts import ApprovalRequested, ApprovalSettled
from orchestrator.signals import Topic
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.rows import Origin, SessionRow, Stop, UserRow
from orchestrator.store.transaction import Tx

# The key of the signal that says that who may decide has changed, for any number of approvals.
ANY_APPROVAL = 0

_DECIDING = (Step.VOTED, Step.TRANSFERRED, Step.ALLOWED, Step.DENIED)


def locked(tx: Tx, row: ApprovalRow | None) -> ApprovalRow | None:
    """The approval as it stands once nothing else can change it. Its session is locked first."""
    if row is None:
        return None
    if row.session_key is not None:
        tx.sessions.get(row.session_key)
    return tx.approvals.lock(row.key)


def stage(tx: Tx, row: ApprovalRow, ruled: Step | None) -> None:
    """Record a new approval, settled at once if policy has `ruled` on it."""
    row.waited = ruled is None and row.expires_at > tx.now
    row.assignee = Team(tx).first_assignee(row.requester, row.level)
    tx.approvals.add(row)
    _record(tx, row, Step.STAGED, row.requester)
    if ruled:
        settle(tx, row, ruled, comment=row.reason)
    elif not row.waited:
        settle(tx, row, Step.EXPIRED)
    else:
        _announce(tx, row)
        tx.tell(ApprovalRequested(view(tx, row)))


def advance(tx: Tx, row: ApprovalRow, step: Step, by: str = BRIDGE, **details: Any) -> None:
    """Record a step that leaves the status as it is."""
    assert APPROVAL_TRANSITIONS[row.status, step] is row.status
    _record(tx, row, step, by, **details)
    _announce(tx, row)


def reassign(tx: Tx, row: ApprovalRow, to: str | None, by: str = BRIDGE, **details: Any) -> None:
    former = row.assignee
    tx.approvals.update(row, assignee=to)
    advance(tx, row, Step.TRANSFERRED, by, from_user=former, to_user=to, **details)


def settle(tx: Tx, row: ApprovalRow, step: Step, by: str = BRIDGE, **details: Any) -> None:
    status = APPROVAL_TRANSITIONS[row.status, step]
    answer = row.answer if step is Step.ALLOWED else None
    tx.approvals.update(row, status=status, settled_by=by, settled_at=tx.now, answer=answer)
    _record(tx, row, step, by, **details)
    if row.turn_key is not None and (turn := tx.turns.get(row.turn_key)):
        refused = step is Step.DENIED or (step is Step.CANCELLED and by != BRIDGE)
        refused = refused or (step is Step.ALLOWED and not row.action.grantable)
        tx.turns.update(
            turn,
            approvals_denied=turn.approvals_denied + refused,
            approvals_expired=turn.approvals_expired + (step is Step.EXPIRED),
        )
        if step is Step.EXPIRED and row.on_timeout == "cancel" and turn.stop is None:
            stop = Stop(Failure.APPROVAL_EXPIRED, "Nobody answered an approval in time.")
            tx.turns.update(turn, stop=stop)
            tx.signal(Topic.WORK, turn.session_key)
    _announce(tx, row)
    if row.waited:
        tx.tell(ApprovalSettled(view(tx, row)))


def expire_if_due(tx: Tx, row: ApprovalRow) -> None:
    if row.status is ApprovalStatus.PENDING and row.expires_at <= tx.now:
        settle(tx, row, Step.EXPIRED)


def cancel_pending(tx: Tx, session_key: int, why: str) -> None:
    for row in tx.approvals.pending_in(session_key):
        settle(tx, row, Step.CANCELLED, comment=why)


def tighten(tx: Tx, session: SessionRow, permission: Permission, by: str) -> None:
    """Refuse what is pending in a locked session, if its new permission would have refused it."""
    if permission == "read-only":
        for row in tx.approvals.pending_in(session.key):
            if not only_asks(row.action):
                # In the bridge's name: whoever tightened need not be one who may decide.
                settle(tx, row, Step.DENIED, comment=f"{by} made the session read-only")


def follow_user(tx: Tx, user: UserRow) -> None:
    """Take from a user whatever they can no longer hold."""
    team = Team(tx)
    why = f"{user.name} " + ("was disabled" if user.disabled else f"is now a {user.role}")
    if not team.is_fit(user.name):
        for delegation in team.delegations:
            if user.name in (delegation.from_user, delegation.to_user):
                tx.approvals.delegations.drop(delegation)
    for found in tx.approvals.pending_about(user.name):
        row = locked(tx, found)
        if row is None or row.status is not ApprovalStatus.PENDING:
            continue
        if user.disabled and row.requester == user.name:
            settle(tx, row, Step.CANCELLED, comment=why)
        elif row.assignee == user.name and not team.is_fit(user.name):
            reassign(tx, row, team.first_assignee(row.requester, row.level), comment=why)
        elif row.voter == user.name and user.name not in team.entitled(row):
            lapse_vote(tx, row, why)
    tx.signal(Topic.APPROVAL, ANY_APPROVAL)


def lapse_vote(tx: Tx, row: ApprovalRow, why: str) -> None:
    voter = row.voter
    tx.approvals.update(row, voter=None, answer=None)
    advance(tx, row, Step.VOTE_LAPSED, from_user=voter, comment=why)


def _record(tx: Tx, row: ApprovalRow, step: Step, by: str, **details: Any) -> None:
    entry = HistoryEntry(event=step, by=by, at=moment(tx.now), **details)
    tx.approvals.record(row, entry, by if step in _DECIDING and by != BRIDGE else None)


def _announce(tx: Tx, row: ApprovalRow) -> None:
    if row.waited:
        tx.signal(Topic.APPROVAL, row.key)
    if row.session_key is None or row.turn_key is None:
        return
    if session := tx.sessions.get(row.session_key):
        origin = Origin.of(session, tx.turns.get(row.turn_key))
        tx.log.append(origin, ApprovalEvent(view(tx, row)))
