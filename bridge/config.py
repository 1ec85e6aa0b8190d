"""Settings from flags, the environment and the configuration file, in that order of precedence."""

import os
import re
import ssl
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import msgspec

from bridge import home
from contract.errors import SetupError
from contract.mistakes import explain
from contract.providers import is_provider_id
from contract.settings import Settings, Tls

_VARIABLES = {
    "listen": "ACP_LISTEN_ADDR",
    "data_dir": "BRIDGE_DATA_DIR",
    "database": "BRIDGE_DATABASE_URL",
    "public_url": "BRIDGE_PUBLIC_URL",
}
_ORIGIN = re.compile(r"[a-z][a-z0-9+.-]*://(\[[0-9a-f:]+\]|[^\s/:*@]+)(:(\d+|\*))?")
_ADDRESS = re.compile(r"(?:\[(?P<v6>[0-9A-Fa-f:]+)\]|(?P<host>[^\s:/]*)):(?P<port>[0-9]{1,5})")


def config_path(flag: Path | None, environ: Mapping[str, str]) -> Path | None:
    """The file to read. One that is named must exist; the default need not."""
    if named := flag or environ.get("BRIDGE_CONFIG_PATH"):
        return Path(named).expanduser().absolute()
    default = home.default_config_path()
    return default if default.exists() else None


def load_settings(config: Path | None, environ: Mapping[str, str], **flags: Any) -> Settings:
    """Raises `SetupError`, naming the key, for any mistake. `data_dir` is always filled in."""
    path = config_path(config, environ)
    settings = _read(path) if path else Settings()
    for key, variable in _VARIABLES.items():
        if value := flags.get(key) or environ.get(variable):
            setattr(settings, key, str(value))
    if origins := environ.get("ACP_ALLOWED_ORIGINS"):
        settings.allowed_origins = list(filter(str.strip, origins.split(",")))
    settings.data_dir = str(
        Path(settings.data_dir or home.default_data_dir()).expanduser().resolve()
    )
    settings.allowed_origins = [_origin(origin) for origin in settings.allowed_origins]
    _check(settings)
    return settings


def listen_address(listen: str) -> tuple[str, int]:
    match = _ADDRESS.fullmatch(listen.strip())
    if match is None or int(match["port"]) > 65535:
        raise SetupError(f"`listen` must be HOST:PORT, such as 127.0.0.1:8787, and is {listen!r}")
    return match["v6"] or match["host"] or "0.0.0.0", int(match["port"])


def _read(path: Path) -> Settings:
    try:
        document = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SetupError(f"{path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise SetupError(f"{path}: is not UTF-8 (byte {error.start}); save it as UTF-8") from error
    except tomllib.TOMLDecodeError as error:
        raise SetupError(f"{path}: is not valid TOML: {error}") from error
    try:
        settings = msgspec.convert(document, Settings)
    except msgspec.ValidationError as error:
        raise SetupError(f"{path}: {explain(error, document, Settings)}") from error
    _anchor_paths(settings, path.parent)
    return settings


def _anchor_paths(settings: Settings, base: Path) -> None:
    """A path in the file means the same wherever the bridge is started from."""

    def anchored(path: str) -> str:
        return str(base / Path(path).expanduser())

    if settings.data_dir:
        settings.data_dir = anchored(settings.data_dir)
    for workspace in settings.workspaces.values():
        workspace.path = os.path.realpath(anchored(workspace.path))
    if settings.tls:
        settings.tls = Tls(anchored(settings.tls.cert), anchored(settings.tls.key))
    commands = [provider.command for provider in settings.providers.values()]
    commands += [mcp.command for each in settings.workspaces.values() for mcp in each.mcp.values()]
    for command in (*commands, settings.routing.find_skills, settings.routing.install_skill):
        if command and "/" in command[0]:
            command[0] = anchored(command[0])


def _origin(entry: str) -> str:
    origin = entry.strip().rstrip("/").lower()
    if not _ORIGIN.fullmatch(origin):
        raise SetupError(
            "`allowed_origins` (ACP_ALLOWED_ORIGINS) takes origins such as https://app.example "
            f"or http://localhost:*, and has {entry!r}"
        )
    # Browsers leave out the default port.
    return origin.removesuffix({"http": ":80", "https": ":443"}.get(urlsplit(origin).scheme, ""))


def _check(settings: Settings) -> None:
    listen_address(settings.listen)
    if settings.public_url and not re.fullmatch(
        r"https?://(\[[0-9a-fA-F:]+\]|[^\s/?#@:\[\]]+)(:[0-9]{1,5})?(/\S*)?", settings.public_url
    ):
        raise SetupError("`public_url` must be a URL such as https://bridge.example")
    if settings.desktop.workspace not in (None, *settings.workspaces):
        raise SetupError(
            f"`desktop.workspace`: there is no [workspaces.{settings.desktop.workspace}]"
        )
    ids = {f"providers.{name}": name for name in settings.providers}
    for key, name in (ids | {f"gateways.{name}": name for name in settings.gateways}).items():
        if not is_provider_id(name):
            raise SetupError(
                f"`{key}`: an id has only lower-case letters, digits and hyphens, and is not `auto`"
            )


def check_against_host(settings: Settings, provider_ids: Collection[str]) -> None:
    """The checks that only a server needs to make."""
    chosen = {"desktop.provider": settings.desktop.provider}
    for name, workspace in settings.workspaces.items():
        chosen[f"workspaces.{name}.provider"] = workspace.provider
        # In a cluster, it is enough for some node to have it.
        if not (Path(workspace.path).is_dir() or str(settings.database).startswith("postgres")):
            raise SetupError(f"`workspaces.{name}.path`: {workspace.path} is not a directory")
    for key, provider in chosen.items():
        if provider is not None and provider not in provider_ids:
            raise SetupError(f"`{key}` must be one of {', '.join(provider_ids)}")
    if settings.tls:
        _check_certificate(settings.tls)


def _check_certificate(tls: Tls) -> None:
    try:
        # An empty password, so that an encrypted key is refused and nobody is prompted.
        ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(tls.cert, tls.key, password="")
    except ssl.SSLError as error:
        problem = "must be a certificate and its unencrypted key, in PEM"
        raise SetupError(f"`tls.cert` and `tls.key` {problem}") from error
    except OSError as error:
        raise SetupError(f"`tls.cert` or `tls.key`: {error.strerror}") from error
