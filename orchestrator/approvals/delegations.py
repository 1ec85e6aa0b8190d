"""Standing delegations: someone else may also decide a user's P2 approvals."""

from datetime import UTC, datetime

from contract.approvals import DelegateParams, Delegation
from contract.errors import BridgeError, Code
from contract.wire import moment
from orchestrator.approvals.decisions import check_fit
from orchestrator.approvals.lifecycle import ANY_APPROVAL
from orchestrator.approvals.team import Team
from orchestrator.signals import Topic
from orchestrator.store.delegations import DelegationRow
from orchestrator.store.transaction import Tx

# With an offset, a client can name a time that UTC has no year for.
_LATEST = datetime.max.replace(microsecond=0, tzinfo=UTC).timestamp()


def delegate(tx: Tx, name: str, params: DelegateParams) -> Delegation:
    """Delegating to the same person again only moves the end."""
    tx.accounts.user(name, lock=True)
    if not Team(tx).is_fit(name):
        raise BridgeError(Code.FORBIDDEN, f"{name} has no approvals to delegate")
    if params.to_user == name:
        raise BridgeError(Code.INVALID_PARAMS, "`toUser` must be someone else", param="toUser")
    check_fit(tx, params.to_user)
    until = min(params.until.timestamp(), _LATEST) if params.until else None
    if until is not None and until <= tx.now:
        raise BridgeError(Code.INVALID_PARAMS, "`until` must be in the future", param="until")
    since = next((each.since for each in _given(tx, name, params.to_user)), tx.now)
    row = DelegationRow(name, params.to_user, since, until)
    tx.approvals.delegations.put(row)
    tx.signal(Topic.APPROVAL, ANY_APPROVAL)
    return _view(row)


def revoke(tx: Tx, name: str, to_user: str | None) -> bool:
    """False if there was nothing to revoke."""
    given = _given(tx, name, to_user)
    for row in given:
        tx.approvals.delegations.drop(row)
        tx.signal(Topic.APPROVAL, ANY_APPROVAL)
    return bool(given)


def standing(tx: Tx, name: str) -> list[Delegation]:
    return [_view(row) for row in Team(tx).delegations if name in (row.from_user, row.to_user)]


def _given(tx: Tx, name: str, to_user: str | None) -> list[DelegationRow]:
    rows = Team(tx).delegations
    return [row for row in rows if row.from_user == name and to_user in (None, row.to_user)]


def _view(row: DelegationRow) -> Delegation:
    until = None if row.until is None else moment(row.until)
    return Delegation(row.from_user, row.to_user, moment(row.since), until)
