"""The gateways that a configuration gives."""

import re
from collections.abc import Mapping
from pathlib import Path

from msgspec.structs import replace
from websockets.exceptions import InvalidURI
from websockets.uri import parse_uri

from compat.gateway.channel import Address
from compat.gateway.provider import Gateway
from compat.provider import Provider
from contract.errors import SetupError
from contract.providers import ProviderMetadata, is_provider_id
from contract.settings import GatewaySettings, Settings

DEFAULT_ID = "openclaw"
URL_VARIABLE = "GATEWAY_RPC_URL"


def gateway_providers(
    settings: Settings, data_dir: Path, environ: Mapping[str, str]
) -> list[Provider]:
    """Raises `SetupError`, naming the key, for any mistake. Nothing is dialled yet."""
    tables = {name: (f"gateways.{name}.url", own) for name, own in settings.gateways.items()}
    if url := environ.get(URL_VARIABLE, "").strip():
        own = settings.gateways.get(DEFAULT_ID, GatewaySettings(url))
        tables[DEFAULT_ID] = URL_VARIABLE, replace(own, url=url)
    gateways: list[Provider] = []
    for name, (source, own) in tables.items():
        if not is_provider_id(name):
            raise SetupError(
                f"`gateways.{name}`: an id has only lower-case letters, digits and hyphens, "
                "and is not `auto`"
            )
        label = own.label or ("OpenClaw" if name == DEFAULT_ID else name)
        metadata = ProviderMetadata(label, target="gateway", local=False, users=tuple(own.users))
        token = environ.get(own.token_env, "").strip()
        address = Address(_socket_url(own.url, source), own.token_env, token)
        gateways.append(Gateway(name, metadata, address, data_dir / "gateways" / name))
    return gateways


def _socket_url(url: str, source: str) -> str:
    """The error does not quote the URL, which may hold a password."""
    url = re.sub(r"^http", "ws", url)
    try:
        if parse_uri(url).user_info is None and not re.search(r"\s", url):
            return url
    except (InvalidURI, ValueError):
        pass
    raise SetupError(f"`{source}` must be a URL such as ws://127.0.0.1:18789, with no password")
