"""Queries on the outbox of webhook deliveries."""

from collections.abc import Collection

from msgspec import Struct
from sqlalchemy import bindparam, func, select

from orchestrator.store.queries import Mapper, Sql
from orchestrator.store.tables.webhooks import deliveries


class DeliveryRow(Struct, kw_only=True):
    key: int = 0
    endpoint: str
    message_id: str
    attempts: int = 0
    due_at: float
    body: bytes


_rows = Mapper(deliveries, DeliveryRow)
_c = deliveries.c
_for_endpoint = _c.endpoint == bindparam("to")
_NEXT_TIME = select(func.min(_c.due_at)).where(_for_endpoint)
_FIRST_DUE = (
    select(deliveries)
    .where(_for_endpoint, _c.due_at <= bindparam("now"))
    .order_by(_c.due_at, _c.key)
    .limit(1)
    .with_for_update(skip_locked=True)
)
_POSTPONE = deliveries.update().where(_c.key == bindparam("row"))
_REMOVE = deliveries.delete().where(_c.key == bindparam("row"))
_NEWEST_SURPLUS = (
    select(_c.key).where(_for_endpoint).order_by(_c.key.desc()).offset(bindparam("keep")).limit(1)
)


class WebhookQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def add(self, delivery: DeliveryRow) -> None:
        _rows.add(self._sql, delivery)

    def postpone(self, delivery: DeliveryRow, until: float) -> None:
        values = {"row": delivery.key, "attempts": delivery.attempts, "due_at": until}
        self._sql.change(_POSTPONE, values)

    def remove(self, delivery: DeliveryRow) -> None:
        self._sql.change(_REMOVE, {"row": delivery.key})

    def next_time(self, endpoint: str) -> float | None:
        return self._sql.fetch(_NEXT_TIME, to=endpoint).scalar()

    def first_due(self, endpoint: str, now: float) -> DeliveryRow | None:
        """Locks it, and passes over any that another node has locked."""
        return _rows.first(self._sql, _FIRST_DUE, to=endpoint, now=now)

    def trim(self, endpoint: str, keep: int) -> int:
        """Drop all but the newest `keep`. Returns how many went."""
        last = self._sql.fetch(_NEWEST_SURPLUS, to=endpoint, keep=keep).scalar()
        if last is None:
            return 0
        surplus = deliveries.delete().where(_c.endpoint == endpoint, _c.key <= last)
        return self._sql.change(surplus).rowcount

    def drop_strays(self, known: Collection[str], due_before: float) -> None:
        stray = _c.endpoint.not_in(list(known)) & (_c.due_at < due_before)
        self._sql.change(deliveries.delete().where(stray))
