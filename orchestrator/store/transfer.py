"""Copying a SQLite store into an empty PostgreSQL database, and checking the copy."""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Row, Table, func, select, text, tuple_
from sqlalchemy.exc import DBAPIError

from contract.errors import SetupError
from orchestrator.store.database import Database
from orchestrator.store.tables import metadata

ROWS_A_BATCH = 200


def transfer(source: Database, target: Database, progress: Callable[[str], None]) -> None:
    """All or nothing: the copy is committed only once it has been read back and compared."""
    try:
        with source.engine.connect() as old, target.engine.connect() as new:
            source.begin_read(old)
            target.begin_write(new, None, durable=True)
            new.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
            tables = metadata.sorted_tables
            if any(new.execute(select(table).limit(1)).first() for table in tables):
                raise SetupError("the database is not empty: copy into one that no bridge has used")
            for table in tables:
                for batch in _batches(old, table):
                    new.execute(table.insert(), [row._asdict() for row in batch])
                count, checksum = _summary(new, table)
                if (count, checksum) != _summary(old, table):
                    raise SetupError(f"the copy of {table.name} differs, so nothing was kept")
                progress(f"{table.name}: {count:,} rows copied and checked")
            # Past the keys of deleted rows too, which other rows may still name.
            for name, last in old.execute(text("SELECT name, seq FROM sqlite_sequence")).all():
                new.execute(
                    select(func.setval(func.pg_get_serial_sequence(name, "key"), max(last, 1)))
                )
            new.commit()
    except DBAPIError as error:
        raise SetupError(f"nothing was copied: {str(error.orig).splitlines()[0]}") from error


def _batches(connection: Connection, table: Table) -> Iterator[Sequence[Row[Any]]]:
    """By key, a page at a time, so that a store of any size fits in memory."""
    keys = list(table.primary_key)
    query = page = select(table).order_by(*keys).limit(ROWS_A_BATCH)
    while batch := connection.execute(page).all():
        yield batch
        page = query.where(tuple_(*keys) > tuple(batch[-1]._mapping[key] for key in keys))


def _summary(connection: Connection, table: Table) -> tuple[int, int]:
    """A sum, because the two databases sort text differently."""
    count = checksum = 0
    for batch in _batches(connection, table):
        count += len(batch)
        checksum += sum(
            int.from_bytes(hashlib.sha256(repr(tuple(row)).encode()).digest()) for row in batch
        )
    return count, checksum
