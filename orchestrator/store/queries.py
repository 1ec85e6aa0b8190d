"""What the query classes share: running statements, and moving rows to and from records.

Statements on hot paths are built once at import, because building one costs more than running it.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Generic, TypeAlias, TypeVar

import msgspec
from sqlalchemy import Connection, CursorResult, Executable, Table, bindparam

R = TypeVar("R", bound=msgspec.Struct)
Rows: TypeAlias = "CursorResult[*tuple[Any, ...]]"


class Sql:
    """One transaction's connection."""

    def __init__(self, connection: Connection, *, writing: bool) -> None:
        self._connection = connection
        self.writing = writing
        # Counts changes, so that a job which refused before making any needs no rollback.
        self.changes = 0

    def fetch(self, statement: Executable, **values: Any) -> Rows:
        return self._connection.execute(statement, values)

    def change(
        self,
        statement: Executable,
        values: Mapping[str, Any] | Sequence[Mapping[str, Any]] | None = None,
    ) -> Rows:
        self.changes += 1
        return self._connection.execute(statement, values)


class Mapper(Generic[R]):
    """Ties a record type to the table whose columns have the same names."""

    def __init__(self, table: Table, record: type[R]) -> None:
        self._record = record
        self._insert = table.insert()
        (self._key,) = (column.name for column in table.primary_key)
        self._numbered = self._key == "key"
        self._update = table.update().where(table.c[self._key] == bindparam("row_key"))

    def all(self, sql: Sql, statement: Executable, **values: Any) -> list[R]:
        result = sql.fetch(statement, **values)
        names = [str(name) for name in result.keys()]  # noqa: SIM118
        return [self._record(**dict(zip(names, row, strict=True))) for row in result]

    def first(self, sql: Sql, statement: Executable, **values: Any) -> R | None:
        return next(iter(self.all(sql, statement, **values)), None)

    def add(self, sql: Sql, row: R) -> None:
        """Insert the row, and give it its key if the table numbers its rows."""
        values = msgspec.structs.asdict(row)
        if self._numbered:
            del values["key"]
        inserted = sql.change(self._insert, values).inserted_primary_key
        assert inserted is not None
        setattr(row, self._key, inserted[0])

    def update(self, sql: Sql, row: R, changes: Mapping[str, Any]) -> None:
        """Change the record and its row alike."""
        fresh = {name: value for name, value in changes.items() if getattr(row, name) != value}
        if fresh:
            sql.change(self._update, fresh | {"row_key": getattr(row, self._key)})
            for name, value in fresh.items():
                setattr(row, name, value)


def grouped(rows: Iterable[tuple[int, Any]]) -> dict[int, list[Any]]:
    groups: dict[int, list[Any]] = {}
    for key, item in rows:
        groups.setdefault(key, []).append(item)
    return groups
