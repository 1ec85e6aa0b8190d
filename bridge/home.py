"""Where the bridge keeps its files. Client commands import this, so it stays light."""

from pathlib import Path

import platformdirs

APP_NAME = "acp-bridge"


def default_data_dir() -> Path:
    return platformdirs.user_data_path(APP_NAME)


def default_config_path() -> Path:
    return platformdirs.user_config_path(APP_NAME) / "config.toml"


def token_path(data_dir: Path) -> Path:
    """The owner's token, made at the first start unless `BRIDGE_AUTH_TOKEN` is set."""
    return data_dir / "token"


def url_path(data_dir: Path) -> Path:
    """The base URL of the server that is running on this data directory."""
    return data_dir / "url"
