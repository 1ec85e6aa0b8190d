"""Queries on approvals and their history, which only grows."""

from collections.abc import Collection
from typing import Any

from msgspec import Struct
from sqlalchemy import bindparam, func, select

from contract.approvals import Action, ApprovalContext, ApprovalStatus, HistoryEntry, Level
from contract.policy import OnTimeout
from orchestrator.store.queries import Mapper, Sql, grouped
from orchestrator.store.rows import TurnRow
from orchestrator.store.tables.approvals import approval_history, approvals

REFUSALS_LISTED = 50


class ApprovalRow(Struct, kw_only=True):
    key: int = 0
    approval_id: str
    status: ApprovalStatus = ApprovalStatus.PENDING
    level: Level
    reason: str
    requester: str
    assignee: str | None
    session_key: int | None
    session_id: str | None
    turn_key: int | None
    turn_id: str | None
    created_at: float
    expires_at: float
    on_timeout: OnTimeout
    answer: str | None = None
    context: ApprovalContext
    action: Action


_rows = Mapper(approvals, ApprovalRow)
_c = approvals.c
_h = approval_history.c
_pending = _c.status == ApprovalStatus.PENDING
_BY_KEY = select(approvals).where(_c.key == bindparam("key"))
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


class ApprovalQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def get(self, key: int) -> ApprovalRow | None:
        return _rows.first(self._sql, _BY_KEY, key=key)

    def find(self, approval_id: str) -> ApprovalRow | None:
        return _rows.first(self._sql, _BY_ID, id=approval_id)

    def pending_in(self, session_key: int) -> list[ApprovalRow]:
        return _rows.all(self._sql, _PENDING_IN, session=session_key)

    def pending_ids_in(self, session_key: int) -> list[str]:
        return list(self._sql.fetch(_PENDING_IDS_IN, session=session_key).scalars())

    def refused_in(self, turn: TurnRow) -> list[ApprovalRow]:
        if not (turn.approvals_denied or turn.approvals_expired):
            return []
        refused = _c.status.in_([ApprovalStatus.DENIED, ApprovalStatus.EXPIRED])
        query = select(approvals).where(
            _c.session_key == turn.session_key, refused, _c.turn_key == turn.key
        )
        return _rows.all(self._sql, query.order_by(_c.key).limit(REFUSALS_LISTED))

    def overdue(self, now: float) -> list[int]:
        query = select(_c.key).where(_pending, _c.expires_at <= now)
        return list(self._sql.fetch(query).scalars())

    def next_deadline(self) -> float | None:
        return self._sql.fetch(select(func.min(_c.expires_at)).where(_pending)).scalar()

    def page(
        self, user: str, status: str | None, session_id: str | None, after: int, limit: int
    ) -> list[ApprovalRow]:
        """What the user asked for or is to decide, oldest first."""
        query = select(approvals).where((_c.requester == user) | (_c.assignee == user))
        if status:
            query = query.where(_c.status == status)
        if session_id:
            query = query.where(_c.session_id == session_id)
        return _rows.all(self._sql, query.where(_c.key > after).order_by(_c.key).limit(limit))

    def add(self, approval: ApprovalRow) -> None:
        _rows.add(self._sql, approval)

    def update(self, approval: ApprovalRow, **changes: Any) -> None:
        _rows.update(self._sql, approval, changes)

    def record(self, approval: ApprovalRow, entry: HistoryEntry) -> None:
        self._sql.change(_RECORD, {"approval_key": approval.key, "entry": entry})

    def histories(self, keys: Collection[int]) -> dict[int, list[HistoryEntry]]:
        return grouped((key, entry) for key, entry in self._sql.fetch(_HISTORIES, keys=list(keys)))

    def detach(self, session_key: int) -> None:
        """Keep what was asked and decided in a session, and drop the conversation around it."""
        self._sql.change(
            approvals.update().where(_c.session_key == session_key),
            {"session_key": None, "turn_key": None, "context": ApprovalContext()},
        )
