"""Webhooks: their settings, and what they send."""

from datetime import datetime
from typing import Annotated, Literal, get_args

import msgspec

from contract.approvals import ApprovalKind, ApprovalStatus, Level
from contract.schedules import OccurrenceStatus
from contract.turns import Failure, Source, TurnStatus, Usage
from contract.wire import Record, Table

WebhookEvent = Literal["approval.requested", "approval.settled", "turn.ended", "occurrence.failed"]
WebhookFormat = Literal["json", "slack"]


class WebhookSettings(Table):
    """One of the `[[webhooks]]` tables."""

    url: str | None = None
    # In place of `url`, for an address that is itself a secret.
    url_env: str | None = None
    secret_env: str | None = None
    events: Annotated[list[WebhookEvent], msgspec.Meta(min_length=1)] = msgspec.field(
        default_factory=lambda: list(get_args(WebhookEvent))
    )
    format: WebhookFormat = "json"


class ApprovalNotice(Record, kw_only=True):
    approval_id: str
    kind: ApprovalKind
    level: Level
    status: ApprovalStatus
    title: str
    command: str | None
    paths: list[str]
    # The title, the command or the paths are not whole.
    truncated: bool
    requester: str
    assignee: str | None
    settled_by: str | None
    session_id: str | None
    turn_id: str | None
    expires_at: datetime
    url: str | None


class TurnNotice(Record, kw_only=True):
    session_id: str
    turn_id: str
    user: str
    source: Source
    provider: str | None
    status: TurnStatus
    code: Failure | None
    approvals_denied: int
    approvals_expired: int
    usage: Usage
    url: str | None


class OccurrenceNotice(Record, kw_only=True):
    schedule_id: str
    name: str
    user: str
    planned_at: datetime
    status: OccurrenceStatus
    code: str | None
    session_id: str | None
    turn_id: str | None
    url: str | None


class Notice(Record):
    """The body of a delivery in the `json` format."""

    type: WebhookEvent
    timestamp: datetime
    data: ApprovalNotice | TurnNotice | OccurrenceNotice
