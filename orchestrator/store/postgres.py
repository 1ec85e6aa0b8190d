"""All that is particular to PostgreSQL, which any number of nodes share."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg.types.string import StrDumperUnknown
from sqlalchemy import URL, Connection, create_engine, event, text
from sqlalchemy.exc import DBAPIError

from contract.errors import SetupError
from orchestrator.store.database import CONNECTIONS, Database, LeaseLost
from orchestrator.store.migrate import migrate, require_current

CHANNEL = "acp_bridge"
MIGRATION_LOCK = 0x6163705F627269

# So that a database which has vanished is noticed in seconds, where TCP would take minutes.
_CONNECTING: dict[str, Any] = {
    "connect_timeout": 5,
    "keepalives_idle": 5,
    "keepalives_interval": 1,
    "tcp_user_timeout": 8000,
    "application_name": "acp-bridge",
}
_SESSION = (
    # Two nodes can want the same sessions in opposite orders. The one that waited backs off.
    "SET lock_timeout = '100ms';"
    # A frozen node must not hold its locks for as long as its lease lasts.
    "SET idle_in_transaction_session_timeout = '4s';"
    # An event that was shown must outlive a crash of the database too.
    "SELECT set_config('synchronous_commit', 'on', false) "
    "WHERE current_setting('synchronous_commit') = 'off'"
)
# Holding the row makes whoever would reap this node wait until the transaction has ended.
_FENCE = text(
    "UPDATE nodes SET room = room WHERE key = :lease RETURNING pg_current_xact_id()::text"
)
# After a crash, a lost transaction's number goes to another. Only its own left this mark.
_MARK = text("SELECT 1 FROM nodes WHERE key = :lease AND xmin = CAST(CAST(:name AS xid8) AS xid)")
_STATUS = text("SELECT pg_xact_status(CAST(:name AS xid8))")
_NOTIFY = text(f"SELECT pg_notify('{CHANNEL}', :message)")
# A deadlock, a lock that was not had in time, and a row that another node inserted first.
_CONTENTION = ("40P01", "55P03", "23505")
# The connection, resources, an operator, the system, and a standby. The rest is the job's fault.
_PASSING = ("08", "53", "57", "58", "25P03", "25006")


class _TextDumper(StrDumperUnknown):
    """PostgreSQL refuses NUL in text. Free text is kept as JSON, so only a name can hold one."""

    def dump(self, obj: str) -> Any:
        return super().dump(obj.replace("\0", "\ufffd"))


class Postgres(Database):
    shared = True

    def __init__(self, url: URL, *, visiting: bool) -> None:
        self.engine = create_engine(
            url.update_query_dict(
                {k: str(v) for k, v in _CONNECTING.items() if k not in url.query}
            ),
            pool_size=CONNECTIONS,
            # Parameters are prompts and answers, which must stay out of the log.
            hide_parameters=True,
            # Transactions are begun by name below, each with its own isolation.
            isolation_level="AUTOCOMMIT",
        )
        event.listen(self.engine, "connect", _prepare)
        try:
            with self.engine.connect() as connection:
                connection.exec_driver_sql("BEGIN; SET LOCAL lock_timeout = 0")
                connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
                # Nodes that start together wait here, and all but the first find the work done.
                connection.execute(text(f"SELECT pg_advisory_xact_lock({MIGRATION_LOCK})"))
                (require_current if visiting else migrate)(connection)
                connection.commit()
        except DBAPIError as error:
            self.close()
            cause = " ".join(str(error.orig).split("\n")[0].split())
            raise SetupError(f"cannot open the database {url.database}: {cause}") from error
        except SetupError:
            self.close()
            raise

    def begin_read(self, connection: Connection) -> None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")

    def begin_write(
        self, connection: Connection, lease: int | None, *, durable: bool
    ) -> str | None:
        connection.exec_driver_sql("BEGIN ISOLATION LEVEL READ COMMITTED")
        if lease is None:
            return None
        name: str | None = connection.execute(_FENCE, {"lease": lease}).scalar()
        if name is None:
            raise LeaseLost
        return f"{lease}:{name}"

    def did_commit(self, connection: Connection, transaction: str) -> bool | None:
        lease, name = transaction.split(":")
        try:
            status = connection.execute(_STATUS, {"name": name}).scalar()
        except DBAPIError as error:
            # After a crash, a transaction that left no trace is "in the future".
            if getattr(error.orig, "sqlstate", None) != "22023":
                raise
            return False
        if status == "in progress":
            return None
        return bool(connection.execute(_MARK, {"lease": int(lease), "name": name}).scalar())

    def is_passing(self, error: Exception) -> bool:
        if isinstance(error, DBAPIError) and not error.connection_invalidated:
            state: str | None = getattr(error.orig, "sqlstate", None)
            if state:
                return state.startswith(_PASSING) or state in _CONTENTION[:2]
        return super().is_passing(error)

    def is_contention(self, error: Exception) -> bool:
        return isinstance(error, DBAPIError) and getattr(error.orig, "sqlstate", "") in _CONTENTION

    def broadcast(self, connection: Connection, message: bytes) -> None:
        connection.execute(_NOTIFY, {"message": message.decode()})

    async def listen(self, hear: Callable[[bytes | None], None]) -> None:
        _, options = self.engine.dialect.create_connect_args(self.engine.url)
        options = {name: value for name, value in options.items() if name != "context"}
        with suppress(psycopg.OperationalError):
            async with await psycopg.AsyncConnection.connect(
                autocommit=True, **options
            ) as listener:
                await listener.execute(f"LISTEN {CHANNEL}")
                hear(None)
                async for notice in listener.notifies():
                    hear(notice.payload.encode())

    def close(self) -> None:
        self.engine.dispose()


def _prepare(connection: psycopg.Connection[Any], _: Any) -> None:
    connection.adapters.register_dumper(str, _TextDumper)
    connection.execute(_SESSION)
    connection.commit()
