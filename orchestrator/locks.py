"""Keeping a second bridge off what only one may use."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from contract.errors import SetupError


@contextmanager
def exclusive(lock_file: Path, what: str) -> Iterator[None]:
    """The kernel drops the lock when the process dies, so there is never a stale one."""
    with lock_file.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise SetupError(f"{what} is locked: another bridge is using it") from None
        yield
