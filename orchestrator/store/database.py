"""Opening a database. All that is particular to SQLite is here."""

import sqlite3
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, create_engine, event, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError

from contract.errors import SetupError
from orchestrator.locks import exclusive
from orchestrator.store.backup import copy_store
from orchestrator.store.migrate import REVISIONS, migrate, require_current, revision_of

# One writer and the readers.
CONNECTIONS = 3
_PRAGMAS = ("journal_mode = WAL", "foreign_keys = ON", "journal_size_limit = 67108864")


def database_path(url: str | None, data_dir: Path) -> Path:
    if url is None:
        return data_dir / "bridge.db"
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = None
    # The URL is not repeated, because it may hold a password.
    if parsed is None or parsed.drivername != "sqlite" or parsed.database in (None, "", ":memory:"):
        raise SetupError("database: expected a URL such as sqlite:////var/lib/bridge.db")
    return Path(str(parsed.database)).absolute()


class Database:
    """A migrated SQLite file that no other bridge has open."""

    def __init__(self, path: Path, *, visiting: bool = False) -> None:
        """A `visiting` command leaves the file to the bridge that may be serving it."""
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
                    self.begin_write(connection, durable=True)
                    (require_current if visiting else migrate)(connection)
                    connection.commit()
            except OSError as error:
                raise SetupError(f"cannot open the store {path}: {error.strerror}") from error
            except DBAPIError as error:
                raise SetupError(f"cannot open the store {path}: {error.orig}") from error
            self._opened = opened.pop_all()

    def begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN")

    def begin_write(self, connection: Connection, *, durable: bool) -> None:
        """Every commit survives the death of the process. A durable one survives a power cut."""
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
