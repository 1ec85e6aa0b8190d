"""Approvals as clients see them."""

from collections.abc import Iterator

from msgspec.structs import asdict, replace

from contract.approvals import (
    Action,
    Approval,
    ApprovalContext,
    ApprovalStatus,
    HistoryEntry,
    HistoryRecord,
)
from contract.wire import moment
from orchestrator.approvals.team import Team
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.transaction import Tx

_FROM_APPROVAL = set(HistoryRecord.__struct_fields__) - set(HistoryEntry.__struct_fields__)


def views(tx: Tx, rows: list[ApprovalRow]) -> list[Approval]:
    histories = tx.approvals.histories([row.key for row in rows])
    team = Team(tx)
    return [_view(row, histories[row.key], team) for row in rows]


def view(tx: Tx, row: ApprovalRow) -> Approval:
    return views(tx, [row])[0]


def _view(row: ApprovalRow, history: list[HistoryEntry], team: Team) -> Approval:
    pending = row.status is ApprovalStatus.PENDING
    allowed = row.status is ApprovalStatus.ALLOWED
    entitled = team.entitled(row) if pending else set()
    warning = None
    if pending and row.level == "P3" and len(entitled) < 2:
        warning = (
            f"too few people: P3 needs two, and only {len(entitled)} can vote. "
            "An admin can add an approver."
        )
    second = row.settled_by if row.voter and allowed else None
    return Approval(
        **asdict(row.action),
        approval_id=row.approval_id,
        level=row.level,
        status=row.status,
        reason=row.reason,
        rule=row.rule,
        requester=row.requester,
        assignee=row.assignee,
        deciders=sorted(name for name in entitled if name != row.voter),
        votes=[name for name in (row.voter, second) if name],
        warning=warning,
        session_id=row.session_id,
        turn_id=row.turn_id,
        context=row.context,
        created_at=moment(row.created_at),
        expires_at=moment(row.expires_at),
        history=history,
        answer=row.answer,
    )


def without_content(approval: Approval) -> Approval:
    """Who did what and when, for someone who may not read what was asked or said."""
    return replace(
        approval,
        **asdict(Action(kind=approval.kind, title="", tool_kind=approval.tool_kind)),
        context=ApprovalContext(),
        history=[replace(entry, comment=None) for entry in approval.history],
        answer=None,
    )


def views_for(tx: Tx, name: str, rows: list[ApprovalRow]) -> list[Approval]:
    """For rows that may include some that the user may not read."""
    team = Team(tx)
    return [
        approval if team.shows(name, row) else without_content(approval)
        for row, approval in zip(rows, views(tx, rows), strict=True)
    ]


def records(approval: Approval) -> Iterator[HistoryRecord]:
    shared = {name: getattr(approval, name) for name in _FROM_APPROVAL}
    return (HistoryRecord(**shared, **asdict(entry)) for entry in approval.history)
