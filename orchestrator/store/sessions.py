"""Queries on sessions. In a writing transaction, reading a session locks it."""

from collections.abc import Collection
from typing import Any

import msgspec
from sqlalchemy import Text, bindparam, exists, select, tuple_, type_coerce

from contract.sessions import ListParams
from orchestrator.store.queries import Mapper, Sql
from orchestrator.store.rows import SessionRow
from orchestrator.store.tables.sessions import agent_logs, sessions, turns

_rows = Mapper(sessions, SessionRow)
_c = sessions.c
_by_key = select(sessions).where(_c.key == bindparam("key"))
_by_id = select(sessions).where(_c.user == bindparam("user"), _c.session_id == bindparam("id"))
_BY_KEY = {False: _by_key, True: _by_key.with_for_update()}
_BY_ID = {False: _by_id, True: _by_id.with_for_update()}
_IF_FREE = _by_key.with_for_update(skip_locked=True)
_HELD_BY = select(_c.key).where(_c.node_key == bindparam("node")).order_by(_c.key)
_busy = exists().where(turns.c.session_key == _c.key, turns.c.ended_at.is_(None))
_STATUS = {
    "running": _c.key.in_(select(turns.c.session_key).where(turns.c.ended_at.is_(None))),
    "idle": ~_busy & ~_c.closed,
    "closed": ~_busy & _c.closed,
}


class SessionQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def get(self, key: int, *, skip_locked: bool = False) -> SessionRow | None:
        if skip_locked:
            return _rows.first(self._sql, _IF_FREE, key=key)
        return _rows.first(self._sql, _BY_KEY[self._sql.writing], key=key)

    def find(self, user: str, session_id: str) -> SessionRow | None:
        return _rows.first(self._sql, _BY_ID[self._sql.writing], user=user, id=session_id)

    def add(self, session: SessionRow) -> None:
        _rows.add(self._sql, session)

    def update(self, session: SessionRow, **changes: Any) -> None:
        _rows.update(self._sql, session, changes)

    def delete(self, session: SessionRow) -> None:
        self._sql.change(sessions.delete().where(_c.key == session.key))

    def page(
        self, user: str | None, filters: ListParams, before: tuple[float, int] | None, limit: int
    ) -> list[SessionRow]:
        """The sessions of one user or of all, last used first."""
        query = select(sessions)
        for column, wanted in (
            (_c.user, user),
            (_c.provider, filters.provider),
            (_c.thread_id, filters.thread_id),
        ):
            if wanted is not None:
                query = query.where(column == wanted)
        if directory := filters.working_directory:
            query = query.where((_c.directory == directory) | (_c.source == directory))
        for word in (filters.query or "").split():
            # As the title is stored: inside a JSON string.
            packed = msgspec.json.encode(word).decode()[1:-1]
            found = _c.session_id.icontains(word, autoescape=True)
            # Searching other people's titles would give them away.
            in_title = type_coerce(_c.title, Text).icontains(packed, autoescape=True)
            query = query.where(found | in_title if user else found)
        if filters.status:
            query = query.where(_STATUS[filters.status])
        if before:
            query = query.where(tuple_(_c.last_turn_at, _c.key) < before)
        query = query.order_by(_c.last_turn_at.desc(), _c.key.desc()).limit(limit)
        return _rows.all(self._sql, query)

    def held_by(self, node_key: int) -> list[int]:
        return list(self._sql.fetch(_HELD_BY, node=node_key).scalars())

    def heads(self, keys: Collection[int]) -> dict[int, int]:
        query = select(_c.key, _c.last_offset).where(_c.key.in_(list(keys)))
        return {key: head for key, head in self._sql.fetch(query)}  # noqa: C416

    def any_under(self, directory: str, besides: int = 0) -> bool:
        # A range, unlike LIKE, can use the index. "0" is the byte after "/".
        inside = (_c.directory > f"{directory}/") & (_c.directory < f"{directory}0")
        query = (
            select(_c.key).where((_c.directory == directory) | inside, _c.key != besides).limit(1)
        )
        return self._sql.fetch(query).first() is not None

    def unused(
        self, since: float, after: int, limit: int, *, scratch_only: bool
    ) -> list[SessionRow]:
        query = select(sessions).where(_c.last_activity_at < since, _c.key > after, ~_busy)
        query = query.where(_c.scratch) if scratch_only else query
        return _rows.all(self._sql, query.order_by(_c.key).limit(limit))

    def agent_log(self, key: int) -> str:
        query = select(agent_logs.c.tail).where(agent_logs.c.session_key == key)
        return self._sql.fetch(query).scalar() or ""

    def keep_agent_log(self, key: int, tail: str) -> None:
        if self.get(key):
            self._sql.change(agent_logs.delete().where(agent_logs.c.session_key == key))
            self._sql.change(agent_logs.insert(), {"session_key": key, "tail": tail})
