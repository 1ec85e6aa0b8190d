"""Copying a SQLite store while it is in use."""

import os
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from contract.errors import SetupError


def copy_store(source: Path, target: Path) -> None:
    """Write one consistent, private file, which appears whole or not at all."""
    try:
        source.stat()
        descriptor, draft = tempfile.mkstemp(dir=target.parent, prefix=f".{target.name}.")
        try:
            with closing(sqlite3.connect(source)) as store:
                store.execute("VACUUM INTO ?", [draft])
            os.fsync(descriptor)
            Path(draft).replace(target)
        finally:
            os.close(descriptor)
            Path(draft).unlink(missing_ok=True)
    except OSError as error:
        raise SetupError(f"cannot copy {source} to {target}: {error.strerror}") from error
    except sqlite3.Error as error:
        raise SetupError(f"cannot copy {source} to {target}: {error}") from error
