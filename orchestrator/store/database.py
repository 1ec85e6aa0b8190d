"""What the store needs of a database, and opening the one that the settings name."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from pathlib import Path

from sqlalchemy import URL, Connection, Engine, make_url
from sqlalchemy.exc import ArgumentError, DBAPIError, OperationalError

from contract.errors import SetupError

# One writer and the readers.
CONNECTIONS = 3

# A SQLite file, or a PostgreSQL database.
Location = Path | URL


class LeaseLost(Exception):
    """The other nodes have given this one up, so it may write nothing more."""


class Database(ABC):
    engine: Engine
    # Other nodes may be using it too.
    shared: bool

    @abstractmethod
    def begin_read(self, connection: Connection) -> None:
        """Begin a transaction that sees one snapshot."""

    @abstractmethod
    def begin_write(
        self, connection: Connection, lease: int | None, *, durable: bool
    ) -> str | None:
        """Begin a transaction, which a power cut does not undo if it is `durable`.

        Raises `LeaseLost`. Returns a name for `did_commit`, if a commit can be left in doubt.
        """

    def did_commit(self, connection: Connection, transaction: str) -> bool | None:
        """None while it is still undecided."""
        return False

    def is_contention(self, error: Exception) -> bool:
        """Whether another node got in the way, so that trying again at once may work."""
        return False

    def is_passing(self, error: Exception) -> bool:
        """Whether the database is away or full, as opposed to the job being at fault."""
        lost = isinstance(error, DBAPIError) and error.connection_invalidated
        return lost or isinstance(error, OperationalError)

    def broadcast(self, connection: Connection, message: bytes) -> None:  # noqa: B027
        """Have a short message reach every listener if the transaction commits."""

    async def listen(self, hear: Callable[[bytes | None], None]) -> None:  # noqa: B027
        """Pass on broadcasts until the connection breaks. None means that some were missed."""

    @abstractmethod
    def close(self) -> None: ...


def locate(url: str | None, data_dir: Path) -> Location:
    if url is None:
        return data_dir / "bridge.db"
    try:
        parsed = make_url(url)
    except (ArgumentError, ValueError):
        parsed = URL.create("")
    if parsed.drivername in ("postgresql", "postgres", "postgresql+psycopg"):
        return parsed.set(drivername="postgresql+psycopg")
    if parsed.drivername == "sqlite" and parsed.database not in (None, "", ":memory:"):
        return Path(str(parsed.database)).absolute()
    # The URL is not repeated, because it may hold a password.
    raise SetupError("`database` must be a URL such as postgresql://host/name or sqlite:////path")


def open_database(location: Location, *, visiting: bool = False) -> Database:
    """Migrates it, unless a command is only `visiting` beside a bridge that may be serving it."""
    if isinstance(location, Path):
        from orchestrator.store.sqlite import Sqlite

        return Sqlite(location, visiting=visiting)
    try:
        from orchestrator.store.postgres import Postgres
    except ImportError as error:
        raise SetupError(
            "PostgreSQL needs the `postgres` extra: pip install '.[postgres]'"
        ) from error
    return Postgres(location, visiting=visiting)
