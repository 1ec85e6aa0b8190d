"""Queries on turns. Lock the session before changing one of its turns."""

from typing import Any

import msgspec
from sqlalchemy import bindparam, func, select

from contract.turns import TurnParams, TurnStatus
from orchestrator.store.queries import Mapper, Sql
from orchestrator.store.rows import Artifacts, AttachmentRow, Execution, TurnRow
from orchestrator.store.tables.sessions import artifacts, attachments, requests, turns

_rows = Mapper(turns, TurnRow)
_c = turns.c
_of_session = select(turns).where(_c.session_key == bindparam("session"))
_BY_KEY = select(turns).where(_c.key == bindparam("key"))
_BY_ID = select(turns).where(_c.turn_id == bindparam("id"))
_BY_IDEMPOTENCY_KEY = select(turns).where(
    _c.user == bindparam("user"), _c.idempotency_key == bindparam("key")
)
_OPEN = _of_session.where(_c.ended_at.is_(None))
_NEWEST = _of_session.order_by(_c.key.desc()).limit(bindparam("count"))
_ADD_REQUEST = requests.insert()
_REQUEST = select(requests.c.params, requests.c.execution).where(
    requests.c.turn_key == bindparam("key")
)


class TurnQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def get(self, key: int) -> TurnRow | None:
        return _rows.first(self._sql, _BY_KEY, key=key)

    def find(self, turn_id: str) -> TurnRow | None:
        return _rows.first(self._sql, _BY_ID, id=turn_id)

    def with_idempotency_key(self, user: str, key: str) -> TurnRow | None:
        return _rows.first(self._sql, _BY_IDEMPOTENCY_KEY, user=user, key=key)

    def open(self, session_key: int) -> list[TurnRow]:
        """The turns that have not ended, in the order in which they run."""
        found = _rows.all(self._sql, _OPEN, session=session_key)
        return sorted(found, key=lambda t: (t.status is TurnStatus.QUEUED, t.rank, t.key))

    def newest(self, session_key: int, count: int) -> list[TurnRow]:
        return _rows.all(self._sql, _NEWEST, session=session_key, count=count)

    def busy_sessions(self, user: str) -> list[int]:
        # Filtered here, so that the database reads the open turns and not all of the user's.
        query = select(_c.session_key, _c.user).where(_c.ended_at.is_(None))
        return sorted({key for key, whose in self._sql.fetch(query) if whose == user})

    def count_open(self) -> dict[TurnStatus, int]:
        query = select(_c.status, func.count()).where(_c.ended_at.is_(None)).group_by(_c.status)
        return {status: count for status, count in self._sql.fetch(query)}  # noqa: C416

    def add(
        self, turn: TurnRow, params: TurnParams, execution: Execution, files: list[AttachmentRow]
    ) -> None:
        _rows.add(self._sql, turn)
        request = {"turn_key": turn.key, "params": params, "execution": execution}
        self._sql.change(_ADD_REQUEST, request)
        for place, file in enumerate(files):
            values = {"turn_key": turn.key, "place": place, **msgspec.structs.asdict(file)}
            self._sql.change(attachments.insert(), values)

    def update(self, turn: TurnRow, **changes: Any) -> None:
        _rows.update(self._sql, turn, changes)

    def request(self, turn: TurnRow) -> tuple[TurnParams, Execution]:
        """As admitted, less the attachments."""
        params, execution = self._sql.fetch(_REQUEST, key=turn.key).one()
        return params, execution

    def attachments(self, turn: TurnRow) -> list[AttachmentRow]:
        a = attachments.c
        query = select(a.name, a.mime_type, a.content).where(a.turn_key == turn.key)
        return [AttachmentRow(*row) for row in self._sql.fetch(query.order_by(a.place))]

    def drop_attachments(self, turn: TurnRow) -> None:
        self._sql.change(attachments.delete().where(attachments.c.turn_key == turn.key))

    def ids_with_attachments(self, session_key: int) -> list[str]:
        query = select(_c.turn_id).where(_c.session_key == session_key, _c.has_attachments)
        return list(self._sql.fetch(query).scalars())

    def artifacts(self, turn: TurnRow) -> Artifacts:
        if not (turn.ending and turn.ending.has_artifacts):
            return Artifacts([])
        query = select(artifacts.c.found).where(artifacts.c.turn_key == turn.key)
        found: Artifacts = self._sql.fetch(query).scalar_one()
        return found

    def add_artifacts(self, turn: TurnRow, found: Artifacts) -> None:
        self._sql.change(artifacts.insert(), {"turn_key": turn.key, "found": found})
