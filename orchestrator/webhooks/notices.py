"""What a receiver is told of a fact.

A receiver hears of every user's work, so a notice holds no prompt, answer, diff, comment or error
text: only what is asked of an approver, and a link to the rest.
"""

from urllib.parse import quote

from contract.approvals import Approval, ApprovalStatus
from contract.turns import Usage
from contract.webhooks import ApprovalNotice, Notice, OccurrenceNotice, TurnNotice, WebhookEvent
from contract.wire import moment
from orchestrator.facts import ApprovalRequested, ApprovalSettled, Fact, TurnEnded
from orchestrator.schedules.facts import OccurrenceFailed

TEXT_CHARS = 2000
LISTED_PATHS = 20

EVENT_OF: dict[type[Fact], WebhookEvent] = {
    ApprovalRequested: "approval.requested",
    ApprovalSettled: "approval.settled",
    TurnEnded: "turn.ended",
    OccurrenceFailed: "occurrence.failed",
}


def notice_of(fact: Fact, now: float, public_url: str | None) -> Notice:
    """The fact must be of a type in `EVENT_OF`."""
    data: ApprovalNotice | TurnNotice | OccurrenceNotice
    if isinstance(fact, ApprovalRequested | ApprovalSettled):
        data = _approval(fact.approval, public_url)
    elif isinstance(fact, TurnEnded):
        data = _turn(fact, public_url)
    else:
        assert isinstance(fact, OccurrenceFailed)
        data = _occurrence(fact, public_url)
    return Notice(EVENT_OF[type(fact)], moment(now), data)


def _approval(approval: Approval, public_url: str | None) -> ApprovalNotice:
    texts = [approval.title, approval.command or "", *approval.paths]
    pending = approval.status is ApprovalStatus.PENDING
    return ApprovalNotice(
        approval_id=approval.approval_id,
        kind=approval.kind,
        level=approval.level,
        status=approval.status,
        title=approval.title[:TEXT_CHARS],
        command=approval.command and approval.command[:TEXT_CHARS],
        paths=[path[:TEXT_CHARS] for path in approval.paths[:LISTED_PATHS]],
        truncated=max(map(len, texts)) > TEXT_CHARS or len(approval.paths) > LISTED_PATHS,
        requester=approval.requester,
        assignee=approval.assignee,
        settled_by=None if pending else approval.history[-1].by,
        session_id=approval.session_id,
        turn_id=approval.turn_id,
        expires_at=approval.expires_at,
        url=_link(public_url, "approvals", approval.approval_id),
    )


def _turn(fact: TurnEnded, public_url: str | None) -> TurnNotice:
    session, turn = fact.session, fact.turn
    return TurnNotice(
        session_id=session.session_id,
        turn_id=turn.turn_id,
        user=turn.user,
        source=turn.source,
        provider=turn.provider,
        status=turn.status,
        code=turn.ending.code if turn.ending else None,
        approvals_denied=turn.approvals_denied,
        approvals_expired=turn.approvals_expired,
        usage=turn.ending.usage if turn.ending else Usage(),
        url=_link(public_url, "sessions", session.session_id),
    )


def _occurrence(fact: OccurrenceFailed, public_url: str | None) -> OccurrenceNotice:
    schedule, occurrence = fact.schedule, fact.occurrence
    return OccurrenceNotice(
        schedule_id=schedule.schedule_id,
        name=schedule.name,
        user=schedule.user,
        planned_at=moment(occurrence.planned_at),
        status=occurrence.status,
        code=occurrence.code,
        session_id=occurrence.session_id,
        turn_id=occurrence.turn_id,
        url=_link(public_url, "sessions", occurrence.session_id),
    )


def _link(public_url: str | None, page: str, name: str | None) -> str | None:
    if not (public_url and name):
        return None
    return f"{public_url.rstrip('/')}/#/{page}/{quote(name, safe='')}"
