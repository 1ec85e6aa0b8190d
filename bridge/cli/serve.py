"""`acp-bridge serve`."""

from pathlib import Path


def serve(
    *,
    listen: str | None = None,
    config: Path | None = None,
    data_dir: Path | None = None,
    database: str | None = None,
    check: bool = False,
) -> None:
    """Run the server.

    Args:
        listen: HOST:PORT to listen on. Default: ACP_LISTEN_ADDR, or 127.0.0.1:8787.
        config: The configuration file. Default: BRIDGE_CONFIG_PATH. None is needed.
        data_dir: Where the token, the database and agents are kept. Default: BRIDGE_DATA_DIR.
        database: A database URL. Default: BRIDGE_DATABASE_URL, or SQLite in the data directory.
        check: Validate the settings and exit.
    """
    # Imported here so that `serve --help` does not load the server.
    from bridge.server import main

    main.serve(listen=listen, config=config, data_dir=data_dir, database=database, check=check)
