"""A notice as a message for a Slack-compatible incoming webhook.

Each chat server has its own markup for mentions and links, and not all let it be turned off. So the
formatted `text` holds only the bridge's own words, and whatever a user or an agent wrote goes in
a `plain_text` block, which a server either shows as it is or leaves out.
"""

import html
from collections.abc import Iterable
from itertools import accumulate

from contract.approvals import ApprovalStatus
from contract.webhooks import ApprovalNotice, Notice, OccurrenceNotice, TurnNotice
from contract.wire import Json

# Slack refuses a section of more than 3000 characters.
BLOCK_CHARS = 2900
CUT = "\n[Shortened: read the whole of it on the bridge.]"

_Details = list[tuple[str, str | None]]


def slack_message(notice: Notice) -> Json:
    data = notice.data
    if isinstance(data, ApprovalNotice):
        text, details = _approval(data)
    elif isinstance(data, TurnNotice):
        text, details = _turn(data)
    else:
        text, details = _occurrence(data)
    if data.url:
        text += f" <{html.escape(data.url, quote=False)}|Open>"
    cut = isinstance(data, ApprovalNotice) and data.truncated
    plain = _plain((f"{label}: {value}" for label, value in details if value), cut=cut)
    blocks = [
        {"type": "section", "text": {"type": "mrkdwn", "text": text, "verbatim": True}},
        {"type": "section", "text": {"type": "plain_text", "text": plain, "emoji": False}},
    ]
    return {"text": text, "blocks": blocks, "unfurl_links": False, "unfurl_media": False}


def _approval(data: ApprovalNotice) -> tuple[str, _Details]:
    state = "needs a decision" if data.status is ApprovalStatus.PENDING else f"is {data.status}"
    return f"Approval {data.approval_id} ({data.level}, {data.kind}) {state}.", [
        ("Requester", data.requester),
        ("Assignee", data.assignee),
        ("Settled by", data.settled_by),
        ("Command", data.command),
        ("Title", None if data.title == data.command else data.title),
        *(("Path", path) for path in data.paths),
    ]


def _turn(data: TurnNotice) -> tuple[str, _Details]:
    refused = data.approvals_denied + data.approvals_expired
    return f"A turn ended: {_outcome(data.status, data.code)}.", [
        ("User", data.user),
        ("Session", data.session_id),
        ("Provider", data.provider),
        ("Approvals denied or expired", str(refused or "")),
    ]


def _occurrence(data: OccurrenceNotice) -> tuple[str, _Details]:
    return f"Schedule {data.schedule_id} did not succeed: {_outcome(data.status, data.code)}.", [
        ("Name", data.name),
        ("User", data.user),
        ("Planned for", f"{data.planned_at:%Y-%m-%d %H:%M:%S} UTC"),
    ]


def _outcome(status: str, code: str | None) -> str:
    return f"{status} ({code})" if code else status


def _plain(lines: Iterable[str], *, cut: bool) -> str:
    """Line breaks inside a line are spelt out too, so that no text can pose as another line."""
    pieces = [piece for line in lines for piece in (*map(_shown, line), "\n")][:-1]
    fitting = sum(length <= BLOCK_CHARS for length in accumulate(map(_width, pieces)))
    return "".join(pieces[:fitting]) + (CUT if cut or fitting < len(pieces) else "")


def _shown(character: str) -> str:
    if character.isprintable():
        return html.escape(character, quote=False)
    return ascii(character)[1:-1]


def _width(text: str) -> int:
    """In UTF-16 units, the larger of the two ways to count."""
    return len(text.encode("utf-16-le")) // 2
