"""Queries on approvals and their history, which only grows."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct
from sqlalchemy import ColumnElement, Select, bindparam, exists, func, select

from contract.accounts import BRIDGE
from contract.approvals import Action, ApprovalContext, ApprovalStatus, HistoryEntry, Level
from contract.policy import OnTimeout
from orchestrator.store.delegations import DelegationQueries, DelegationRow
from orchestrator.store.queries import Mapper, Sql, grouped
from orchestrator.store.rows import TurnRow
from orchestrator.store.tables.approvals import approval_history, approvals
from orchestrator.store.tables.sessions import turns

REFUSALS_LISTED = 50


class ApprovalRow(Struct, kw_only=True):
    key: int = 0
    approval_id: str
    status: ApprovalStatus = ApprovalStatus.PENDING
    level: Level
    reason: str
    rule: str | None = None
    requester: str
    assignee: str | None = None
    # It was put to people. What policy settled by itself concerns only its requester.
    waited: bool = False
    # For P3: who gave the first allow.
    voter: str | None = None
    settled_by: str | None = None
    settled_at: float | None = None
    consumed: bool = False
    session_key: int | None = None
    session_id: str | None = None
    turn_key: int | None = None
    turn_id: str | None = None
    created_at: float
    expires_at: float
    on_timeout: OnTimeout
    answer: str | None = None
    context: ApprovalContext
    action: Action


class Window(Struct):
    """A part of a list."""

    statuses: list[ApprovalStatus]
    after: int
    limit: int
    session_id: str | None = None


_rows = Mapper(approvals, ApprovalRow)
_c = approvals.c
_h = approval_history.c
_pending = _c.status == ApprovalStatus.PENDING
_BY_KEY = select(approvals).where(_c.key == bindparam("key"))
_LOCKED = _BY_KEY.with_for_update()
_BY_ID = select(approvals).where(_c.approval_id == bindparam("id"))
_pending_in = (_c.session_key == bindparam("session")) & _pending
_PENDING_IN = select(approvals).where(_pending_in).order_by(_c.key)
_PENDING_IDS_IN = select(_c.approval_id).where(_pending_in).order_by(_c.key)
_HISTORIES = (
    select(_h.approval_key, _h.entry)
    .where(_h.approval_key.in_(bindparam("keys", expanding=True)))
    .order_by(_h.key)
)
_RECORD = approval_history.insert()
_NEXT_DEADLINE = select(func.min(_c.expires_at)).where(_pending)
_GATES = select(func.count()).where(
    _c.requester == bindparam("user"), _pending, _c.turn_id.is_(None)
)


def _next_keys(key: ColumnElement[int], *conditions: ColumnElement[bool]) -> Select[Any]:
    session = bindparam("session", type_=_c.session_id.type)
    return (
        select(key)
        .where(*conditions, key > bindparam("after"))
        .where(session.is_(None) | (_c.session_id == session))
        .order_by(key)
        .limit(bindparam("limit"))
    )


# Each way in which an approval can concern someone is one range of an index, already in order.
_status = _c.status == bindparam("status")
_statuses = _c.status.in_(bindparam("statuses", expanding=True))
_waited = _c.waited == True  # noqa: E712 (SQLite uses the index only for a comparison)
_REQUESTED = _next_keys(_c.key, _c.requester == bindparam("user"), _status)
_ASSIGNED = _next_keys(
    _c.key,
    _c.assignee == bindparam("user"),
    _waited,
    _status,
    _pending | (_c.settled_at >= bindparam("since")),
)
_UNASSIGNED = _next_keys(_c.key, _c.assignee.is_(None), _waited, _status)
_ACTED_ON = _next_keys(
    _h.approval_key, _h.actor == bindparam("user"), _h.approval_key == _c.key, _statuses
).distinct()
# Behind a function, or the status index would be chosen and the whole table sorted for each page.
_ANYONES = _next_keys(_c.key, func.lower(_c.status).in_(bindparam("statuses", expanding=True)))


class ApprovalQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql
        self.delegations = DelegationQueries(sql)

    def get(self, key: int) -> ApprovalRow | None:
        return _rows.first(self._sql, _BY_KEY, key=key)

    def lock(self, key: int) -> ApprovalRow | None:
        return _rows.first(self._sql, _LOCKED, key=key)

    def several(self, keys: Collection[int]) -> list[ApprovalRow]:
        return _rows.all(self._sql, select(approvals).where(_c.key.in_(keys)).order_by(_c.key))

    def find(self, approval_id: str) -> ApprovalRow | None:
        return _rows.first(self._sql, _BY_ID, id=approval_id)

    def pending_in(self, session_key: int) -> list[ApprovalRow]:
        return _rows.all(self._sql, _PENDING_IN, session=session_key)

    def pending_ids_in(self, session_key: int) -> list[str]:
        return list(self._sql.fetch(_PENDING_IDS_IN, session=session_key).scalars())

    def refused_in(self, turn: TurnRow) -> list[ApprovalRow]:
        if not (turn.approvals_denied or turn.approvals_expired):
            return []
        withdrawn = (_c.status == ApprovalStatus.CANCELLED) & (_c.settled_by != BRIDGE)
        refused = _c.status.in_([ApprovalStatus.DENIED, ApprovalStatus.EXPIRED]) | withdrawn
        of_turn = select(approvals).where(
            _c.session_key == turn.session_key, _c.turn_key == turn.key
        )
        found = _rows.all(self._sql, of_turn.where(refused).order_by(_c.key).limit(REFUSALS_LISTED))
        if len(found) < min(turn.approvals_denied + turn.approvals_expired, REFUSALS_LISTED):
            allowed = _rows.all(self._sql, of_turn.where(_c.status == ApprovalStatus.ALLOWED))
            found += [row for row in allowed if not row.action.grantable]
        return found

    def pending_about(self, user: str) -> list[ApprovalRow]:
        named = (_c.requester == user) | (_c.assignee == user) | (_c.voter == user)
        return _rows.all(self._sql, select(approvals).where(_pending, named).order_by(_c.key))

    def pending_gates(self, user: str) -> int:
        return int(self._sql.fetch(_GATES, user=user).scalar_one())

    def overdue(self, now: float, limit: int) -> list[int]:
        query = select(_c.key).where(_pending, _c.expires_at <= now).limit(limit)
        return list(self._sql.fetch(query).scalars())

    def count_pending(self) -> int:
        return int(self._sql.fetch(select(func.count()).where(_pending)).scalar_one())

    def next_deadline(self) -> float | None:
        return self._sql.fetch(_NEXT_DEADLINE).scalar()

    def keys_for(
        self, user: str, window: Window, held: Collection[DelegationRow], *, approver: bool
    ) -> list[int]:
        """What the user asked for, may decide, could have decided or acted on. Oldest first."""
        keys: set[int] = set()
        assignees = {user: 0.0} | {each.from_user: each.since for each in held}
        for status in window.statuses:
            keys.update(self._keys(_REQUESTED, window, user=user, status=status))
            for name, since in assignees.items():
                keys.update(self._keys(_ASSIGNED, window, user=name, status=status, since=since))
            if approver:
                keys.update(self._keys(_UNASSIGNED, window, status=status))
        if settled := [each for each in window.statuses if each is not ApprovalStatus.PENDING]:
            keys.update(self._keys(_ACTED_ON, window, user=user, statuses=settled))
        return sorted(keys)[: window.limit]

    def keys_for_anyone(self, window: Window) -> list[int]:
        return self._keys(_ANYONES, window, statuses=window.statuses)

    def _keys(self, query: Select[Any], window: Window, **values: Any) -> list[int]:
        values |= {"session": window.session_id, "after": window.after, "limit": window.limit}
        return list(self._sql.fetch(query, **values).scalars())

    def add(self, approval: ApprovalRow) -> None:
        _rows.add(self._sql, approval)

    def update(self, approval: ApprovalRow, **changes: Any) -> None:
        _rows.update(self._sql, approval, changes)

    def record(self, approval: ApprovalRow, entry: HistoryEntry, actor: str | None) -> None:
        self._sql.change(_RECORD, {"approval_key": approval.key, "entry": entry, "actor": actor})

    def histories(self, keys: Collection[int]) -> dict[int, list[HistoryEntry]]:
        return grouped((key, entry) for key, entry in self._sql.fetch(_HISTORIES, keys=list(keys)))

    def actors(self, approval: ApprovalRow) -> set[str | None]:
        query = select(_h.actor).where(_h.approval_key == approval.key)
        return set(self._sql.fetch(query).scalars())

    def removable(self, before: float, limit: int) -> list[int]:
        """Those settled before then, but for the ones that a running turn may still report."""
        running = exists().where(turns.c.key == _c.turn_key, turns.c.ended_at.is_(None))
        query = select(_c.key).where(_c.settled_at <= before, ~running).limit(limit)
        return list(self._sql.fetch(query).scalars())

    def remove(self, keys: Collection[int]) -> None:
        self._sql.change(approvals.delete().where(_c.key.in_(keys)))

    def detach(self, session_key: int) -> None:
        """Keep what was asked and decided in a session, and drop the conversation around it."""
        self._sql.change(
            approvals.update().where(_c.session_key == session_key),
            {"session_key": None, "turn_key": None, "context": ApprovalContext()},
        )
