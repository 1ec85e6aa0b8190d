"""Queries on standing delegations. There is at most one for each pair of users."""

from typing import NamedTuple

from sqlalchemy import bindparam, func, select

from orchestrator.store.queries import Sql
from orchestrator.store.tables.approvals import delegations


class DelegationRow(NamedTuple):
    from_user: str
    to_user: str
    since: float
    until: float | None


_c = delegations.c
_IN_FORCE = (
    select(_c.from_user, _c.to_user, _c.since, _c.until)
    .where(_c.until.is_(None) | (_c.until > bindparam("now")))
    .order_by(_c.from_user, _c.to_user)
)
_NEXT_END = select(func.min(_c.until))


class DelegationQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def in_force(self, now: float) -> list[DelegationRow]:
        return [DelegationRow(*row) for row in self._sql.fetch(_IN_FORCE, now=now)]

    def next_end(self) -> float | None:
        return self._sql.fetch(_NEXT_END).scalar()

    def put(self, delegation: DelegationRow) -> None:
        self.drop(delegation)
        self._sql.change(delegations.insert(), delegation._asdict())

    def drop(self, delegation: DelegationRow) -> None:
        pair = (_c.from_user == delegation.from_user) & (_c.to_user == delegation.to_user)
        self._sql.change(delegations.delete().where(pair))

    def drop_ended(self, now: float) -> bool:
        return self._sql.change(delegations.delete().where(_c.until <= now)).rowcount > 0
