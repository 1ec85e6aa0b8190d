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
from orchestrator.store.database import Database, database_path
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx

T = TypeVar("T")


async def reset_token(settings: Settings, user: str) -> str:
    """Give the user one new token in place of all that they have."""
    secret = new_token()
    await _visit(settings, lambda tx: reset_tokens(tx, user, secret))
    return secret


def back_up(settings: Settings, target: Path) -> None:
    if target.exists():
        raise SetupError(f"{target} already exists: name a new file")
    copy_store(_store_path(settings), target)


def _store_path(settings: Settings) -> Path:
    return database_path(settings.database, Path(str(settings.data_dir)))


async def _visit(settings: Settings, job: Callable[[Tx], T]) -> T:
    with closing(Database(_store_path(settings), visiting=True)) as database:
        store = Store(database, Clock(), body_budget(settings.limits.frame_bytes), lambda _: None)
        try:
            return await store.write(job)
        finally:
            await store.close()
