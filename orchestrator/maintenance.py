"""Work that an operator does on the store directly, whether or not a bridge is serving it."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from contract.errors import SetupError
from contract.frames import body_budget
from contract.settings import Settings
from orchestrator.accounts.keyring import new_token
from orchestrator.accounts.lifecycle import reset_tokens
from orchestrator.clock import Clock
from orchestrator.store.backup import copy_store
from orchestrator.store.database import Location, locate, open_database
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx
from orchestrator.store.transfer import transfer

T = TypeVar("T")


async def reset_token(settings: Settings, user: str) -> str:
    """Give the user one new token in place of all that they have."""
    secret = new_token()
    await _visit(settings, lambda tx: reset_tokens(tx, user, secret))
    return secret


def back_up(settings: Settings, target: Path) -> None:
    if target.exists():
        raise SetupError(f"{target} already exists: name a new file")
    source = _location(settings)
    if not isinstance(source, Path):
        raise SetupError("the store is in PostgreSQL: back it up with pg_dump")
    copy_store(source, target)


def copy_to_postgres(settings: Settings, url: str, progress: Callable[[str], None]) -> None:
    source, target = _location(settings), locate(url, Path())
    if not isinstance(source, Path):
        source = Path(str(settings.data_dir), "bridge.db")
    if isinstance(target, Path):
        raise SetupError("the URL must be that of a PostgreSQL database")
    if not source.exists():
        raise SetupError(f"there is no store at {source}")
    with closing(open_database(source)) as old, closing(open_database(target)) as new:
        transfer(old, new, progress)


def _location(settings: Settings) -> Location:
    return locate(settings.database, Path(str(settings.data_dir)))


async def _visit(settings: Settings, job: Callable[[Tx], T]) -> T:
    with closing(open_database(_location(settings), visiting=True)) as database:
        store = Store(database, Clock(), body_budget(settings.limits.frame_bytes), lambda _: None)
        try:
            return await store.write(job)
        finally:
            await store.close()
