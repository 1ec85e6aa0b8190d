"""All that is particular to SQLite: one process, which holds a lock on the file."""

import sqlite3
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event
from sqlalchemy.exc import DBAPIError

from contract.errors import SetupError
from orchestrator.locks import exclusive
from orchestrator.store.backup import copy_store
from orchestrator.store.database import CONNECTIONS, Database
from orchestrator.store.migrate import REVISIONS, migrate, require_current, revision_of

_PRAGMAS = ("journal_mode = WAL", "foreign_keys = ON", "journal_size_limit = 67108864")


class Sqlite(Database):
    shared = False

    def __init__(self, path: Path, *, visiting: bool) -> None:
        with ExitStack() as opened:
            try:
                if visiting:
                    path.stat()
                else:
                    # Not on the database itself: closing a descriptor of it drops SQLite's locks.
                    lock = Path(f"{path.resolve()}.lock")
                    opened.enter_context(exclusive(lock, f"the store {path}"))
                    path.touch(mode=0o600)
                self.engine = create_engine(
                    URL.create("sqlite", database=str(path)),
                    pool_size=CONNECTIONS,
                    # Parameters are prompts and answers, which must stay out of the log.
                    hide_parameters=True,
                )
                opened.callback(self.engine.dispose)
                event.listen(self.engine, "connect", _prepare)
                with self.engine.connect() as connection:
                    old = revision_of(connection)
                    if old in REVISIONS[:-1] and not visiting:
                        copy_store(path, Path(f"{path}.format-{old}"))
                    self.begin_write(connection, None, durable=True)
                    (require_current if visiting else migrate)(connection)
                    connection.commit()
            except OSError as error:
                raise SetupError(f"cannot open the store {path}: {error.strerror}") from error
            except DBAPIError as error:
                raise SetupError(f"cannot open the store {path}: {error.orig}") from error
            self._opened = opened.pop_all()

    def begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_write(self, connection: Connection, lease: int | None, *, durable: bool) -> None:
        """A commit that is not durable still survives the death of the process."""
        if connection.info.get("durable") != durable:
            connection.exec_driver_sql(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            connection.info["durable"] = durable
        connection.exec_driver_sql("BEGIN IMMEDIATE")

    def close(self) -> None:
        self._opened.close()


def _prepare(connection: sqlite3.Connection, _: Any) -> None:
    # Left to itself the driver begins no transaction for a read, so reads would not be snapshots.
    connection.isolation_level = None
    for pragma in _PRAGMAS:
        connection.execute(f"PRAGMA {pragma}")
