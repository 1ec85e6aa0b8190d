"""Bringing a database up to today's schema."""

from pathlib import Path

from sqlalchemy import Connection, inspect, text

from contract.errors import SetupError

_MIGRATIONS = Path(__file__).with_name("migrations")
# A file is named after its revision, so the usual start need not import Alembic, which is slow.
REVISIONS = sorted(path.name.partition("_")[0] for path in _MIGRATIONS.glob("versions/*.py"))


def revision_of(connection: Connection) -> str | None:
    if not inspect(connection).has_table("alembic_version"):
        return None
    return connection.execute(text("SELECT version_num FROM alembic_version")).scalar()


def migrate(connection: Connection) -> None:
    """Upgrade inside the caller's transaction. A store from a newer release is refused."""
    revision = revision_of(connection)
    if revision == REVISIONS[-1]:
        return
    if revision is not None and revision not in REVISIONS:
        raise SetupError(
            f"the store has format {revision}, from a newer release: upgrade acp-bridge to open it"
        )
    from alembic import command, config

    settings = config.Config(attributes={"connection": connection})
    settings.set_main_option("script_location", str(_MIGRATIONS).replace("%", "%%"))
    command.upgrade(settings, "head")


def require_current(connection: Connection) -> None:
    if revision_of(connection) != REVISIONS[-1]:
        raise SetupError("the store is from another release: use the acp-bridge that serves it")
