"""What people do to an approval. Each refuses before it writes, and needs the approval locked."""

from collections.abc import Callable
from typing import NoReturn

from contract.approvals import (
    APPROVAL_TRANSITIONS,
    Approval,
    ApprovalStatus,
    DecideParams,
    Step,
    TransferParams,
)
from contract.errors import BridgeError, Code
from orchestrator.approvals import lifecycle
from orchestrator.approvals.team import Team
from orchestrator.approvals.views import views_for
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.transaction import Tx

# Each event carries the whole history, so people cannot pass an approval around for ever.
MAX_HISTORY = 100


def find(tx: Tx, name: str, approval_id: str, *, as_admin: bool = False) -> ApprovalRow:
    """One that the user may not see looks the same as one that does not exist."""
    row, team = tx.approvals.find(approval_id), Team(tx)
    if row is None or not (team.shows(name, row) or (as_admin and team.is_admin(name))):
        raise _missing(approval_id)
    return row


def attempt(
    tx: Tx,
    name: str,
    approval_id: str,
    change: Callable[[Tx, ApprovalRow], None],
    *,
    as_admin: bool = False,
) -> Approval | BridgeError:
    """A refusal is returned, not raised, so that an expiry which this comes upon still commits."""
    try:
        row = lifecycle.locked(tx, find(tx, name, approval_id, as_admin=as_admin))
        if row is None:
            raise _missing(approval_id)
        lifecycle.expire_if_due(tx, row)
        change(tx, row)
    except BridgeError as refusal:
        return refusal
    return views_for(tx, name, [row])[0]


def decide(tx: Tx, row: ApprovalRow, name: str, params: DecideParams) -> None:
    step = Step.ALLOWED if params.decision == "allow" else Step.DENIED
    entitled = Team(tx).entitled(row)
    if row.waited and name not in entitled and name != row.settled_by:
        _forbid(row, name)
    if row.status is not ApprovalStatus.PENDING:
        _check_repeat(row, step)
        if step is Step.ALLOWED and params.answer not in (None, row.answer):
            _conflict(row, "already has another answer")
        return
    details = {"comment": params.comment, "on_behalf_of": _principal(row, name)}
    if step is Step.DENIED:
        lifecycle.settle(tx, row, step, name, **details)
        return
    answer = _answer_to(row, params.answer)
    # Another node may have disabled the voter while the vote was being committed.
    if row.voter and row.voter not in entitled:
        lifecycle.lapse_vote(tx, row, f"{row.voter} may no longer vote")
    if row.voter and answer != row.answer:
        _conflict(row, f"already has a vote for the answer {row.answer!r}")
    if row.level == "P3" and row.voter is None:
        tx.approvals.update(row, voter=name, answer=answer)
        lifecycle.advance(tx, row, Step.VOTED, name, **details)
    elif row.voter != name:
        tx.approvals.update(row, answer=answer)
        lifecycle.settle(tx, row, step, name, **details)


def transfer(tx: Tx, row: ApprovalRow, name: str, params: TransferParams) -> None:
    team = Team(tx)
    if row.level == "P3":
        message = f"approval {row.approval_id} is P3, which cannot be transferred"
        raise BridgeError(Code.TRANSFER_NOT_ALLOWED, message)
    if row.waited and name not in team.entitled(row):
        _forbid(row, name)
    if row.status is not ApprovalStatus.PENDING:
        _conflict(row, f"is already {row.status}")
    check_fit(tx, params.to_user)
    if params.to_user == row.assignee:
        _conflict(row, f"is already assigned to {row.assignee}")
    if len(tx.approvals.histories([row.key])[row.key]) >= MAX_HISTORY:
        message = f"approval {row.approval_id} has been transferred too often: decide it"
        raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="transfers")
    principal = _principal(row, name)
    lifecycle.reassign(
        tx, row, params.to_user, name, comment=params.comment, on_behalf_of=principal
    )


def cancel(tx: Tx, row: ApprovalRow, name: str, comment: str | None) -> None:
    if name != row.requester and not Team(tx).is_admin(name):
        raise BridgeError(Code.FORBIDDEN, "only its requester or an admin can cancel an approval")
    if row.status is ApprovalStatus.PENDING:
        lifecycle.settle(tx, row, Step.CANCELLED, name, comment=comment)
    _check_repeat(row, Step.CANCELLED)


def consume(tx: Tx, row: ApprovalRow, name: str) -> None:
    if name != row.requester:
        raise BridgeError(Code.FORBIDDEN, "only its requester can consume an approval")
    if row.action.kind != "external":
        _conflict(row, "is an agent's, and only a staged one can be consumed")
    if row.status is not ApprovalStatus.ALLOWED:
        _conflict(row, f"is {row.status}")
    if row.consumed:
        _conflict(row, "has already been consumed")
    tx.approvals.update(row, consumed=True)
    lifecycle.advance(tx, row, Step.CONSUMED, name)


def check_fit(tx: Tx, name: str) -> None:
    """For the target of a transfer or a delegation. The lock keeps them fit until the commit."""
    user = tx.accounts.user(name, lock=True)
    if not Team(tx).is_fit(name):
        why = "is not a user" if user is None else "is disabled" if user.disabled else "is a runner"
        message = f"`toUser` must be someone who may decide, and {name!r} {why}"
        raise BridgeError(Code.INVALID_PARAMS, message, param="toUser")


def _principal(row: ApprovalRow, name: str) -> str | None:
    """For whom someone who is entitled acts, if not for themselves."""
    return None if row.assignee == name else row.assignee


def _check_repeat(row: ApprovalRow, step: Step) -> None:
    if row.status is not APPROVAL_TRANSITIONS[ApprovalStatus.PENDING, step]:
        _conflict(row, f"is already {row.status}")


def _answer_to(row: ApprovalRow, answer: str | None) -> str | None:
    choices = [choice.id for choice in row.action.choices]
    if row.action.kind != "question":
        problem = None if answer is None else "`answer` is only for a question"
    elif choices and answer not in choices:
        problem = f"`answer` must be one of: {', '.join(choices)}"
    else:
        problem = "a question needs an `answer`" if answer is None else None
    if problem:
        raise BridgeError(Code.INVALID_PARAMS, problem, param="answer")
    return answer


def _missing(approval_id: str) -> BridgeError:
    return BridgeError(Code.NOT_FOUND, f"no approval {approval_id!r}")


def _forbid(row: ApprovalRow, name: str) -> NoReturn:
    message = f"approval {row.approval_id} is for {row.assignee or 'approvers'}, not for {name}"
    raise BridgeError(Code.FORBIDDEN, message, status=row.status)


def _conflict(row: ApprovalRow, problem: str) -> NoReturn:
    raise BridgeError(Code.CONFLICT, f"approval {row.approval_id} {problem}", status=row.status)
