"""Work that an operator does on the store directly, whether or not a bridge is serving it."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import TypeVar

from contract.frames import body_budget
from contract.settings import Settings
from orchestrator.accounts.keyring import new_token
from orchestrator.accounts.lifecycle import reset_tokens
from orchestrator.clock import Clock
from orchestrator.store.database import Database, database_path
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx

T = TypeVar("T")


async def reset_token(settings: Settings, user: str) -> str:
    """Give the user one new token in place of all that they have."""
    secret = new_token()
    await _visit(settings, lambda tx: reset_tokens(tx, user, secret))
    return secret


async def _visit(settings: Settings, job: Callable[[Tx], T]) -> T:
    path = database_path(settings.database, Path(str(settings.data_dir)))
    with closing(Database(path, visiting=True)) as database:
        store = Store(database, Clock(), body_budget(settings.limits.frame_bytes), lambda _: None)
        try:
            return await store.write(job)
        finally:
            await store.close()
