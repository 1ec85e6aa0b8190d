"""`acp-bridge backup` and `acp-bridge copy-store`."""

from pathlib import Path

from bridge.cli.options import Home
from bridge.cli.output import note


def backup(file: Path, /, *, home: Home | None = None) -> None:
    """Copy the store to a new file. The bridge may be running.

    To restore, put the copy as bridge.db into a data directory that has no store.

    Args:
        file: Where the copy goes. It must not exist yet.
    """
    # Imported here so that the other commands do not load the store.
    from orchestrator.maintenance import back_up

    back_up((home or Home()).settings, file)
    note(f"Saved the store as {file}.")


def copy_store(url: str, /, *, home: Home | None = None) -> None:
    """Copy the SQLite store into an empty PostgreSQL database, and check the copy.

    Stop the bridge first. The SQLite store is left as it is.

    Args:
        url: Such as postgresql://bridge@db.example/bridge.
    """
    from orchestrator.maintenance import copy_to_postgres

    copy_to_postgres((home or Home()).settings, url, note)
    note("Copied. Start the bridge with --database and that URL.")
