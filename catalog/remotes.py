"""The remote providers that a configuration gives."""

import base64
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Literal
from urllib.parse import SplitResult, unquote, urlsplit

from msgspec.structs import replace

from compat.acp.quirks import Quirks
from compat.presets import PRESETS
from compat.provider import Provider
from compat.remote.acp import RemoteAcp
from compat.remote.bridge.provider import RemoteBridge
from compat.remote.codex.provider import RemoteCodex
from compat.remote.endpoint import Endpoint
from contract.errors import SetupError
from contract.settings import ProviderSettings, Settings

# The Go bridge's variables: the provider that each one makes, and what is spoken there.
URL_VARIABLES: dict[str, tuple[str, Literal["bridge", "codex"]]] = {
    "codex": ("CODEX_RPC_URL", "codex"),
    "opencode": ("OPENCODE_RPC_URL", "bridge"),
    "gemini": ("GEMINI_RPC_URL", "bridge"),
    "hermes": ("HERMES_RPC_URL", "bridge"),
}
HEADER_VARIABLE = "UPSTREAM_AUTHORIZATION_HEADER"

_SCHEMES = {"acp": ("ws", "wss"), "codex": ("ws", "wss"), "bridge": ("ws", "wss", "http", "https")}
_LOCAL_KEYS = ("command", "env", "pass_env")
_REMOTE_KEYS = ("protocol", "token_env", "directory", "provider", "users")
_UNSET = ProviderSettings()


def remote_providers(settings: Settings, environ: Mapping[str, str]) -> list[Provider]:
    """Nothing is dialled yet. Raises `SetupError`, naming the key, for any mistake."""
    providers = []
    for name in dict.fromkeys([*settings.providers, *URL_VARIABLES]):
        own = settings.providers.get(name, _UNSET)
        variable, protocol = URL_VARIABLES.get(name, ("", own.protocol))
        if url := environ.get(variable, "").strip():
            own = replace(own, url=url, protocol=protocol)
        elif own.enabled:
            _check_keys(name, own)
        else:
            continue
        if own.url is not None:
            endpoint = _endpoint(name, own, variable if url else None, settings, environ)
            providers.append(_provider(name, own, endpoint))
    return providers


def _provider(name: str, own: ProviderSettings, endpoint: Endpoint) -> Provider:
    if own.directory is not None and not PurePosixPath(own.directory).is_absolute():
        raise SetupError(f"`providers.{name}.directory` must be an absolute path")
    if own.provider is not None and own.protocol != "bridge":
        raise SetupError(f"`providers.{name}.provider` is only for the protocol `bridge`")
    preset = PRESETS.get(name)
    own = replace(own, label=own.label or (preset.label if preset else name))
    match own.protocol:
        case "acp":
            return RemoteAcp(endpoint, own, preset or Quirks())
        case "codex":
            return RemoteCodex(endpoint, own)
        case "bridge":
            # Whoever asks for a known agent by name must not get another.
            wanted = own.provider or (name if preset else None)
            return RemoteBridge(endpoint, replace(own, provider=wanted))


def _check_keys(name: str, own: ProviderSettings) -> None:
    remote = own.url is not None
    for key in _LOCAL_KEYS if remote else _REMOTE_KEYS:
        if getattr(own, key) != getattr(_UNSET, key):
            problem = "cannot be used together with" if remote else "needs"
            raise SetupError(f"`providers.{name}.{key}` {problem} `providers.{name}.url`")


def _endpoint(
    name: str,
    own: ProviderSettings,
    variable: str | None,
    settings: Settings,
    environ: Mapping[str, str],
) -> Endpoint:
    """`variable` is the one that the URL came from, if it is not from the file."""
    url_key = variable or f"providers.{name}.url"
    url = _parse(own.url or "", url_key, own.protocol)
    token_key, authorization = _credentials(name, own, environ)
    if url.username is not None:
        if authorization:
            raise SetupError(f"`{url_key}` cannot hold a user name together with {token_key}")
        login = f"{unquote(url.username)}:{unquote(url.password or '')}"
        token_key, authorization = url_key, f"Basic {base64.b64encode(login.encode()).decode()}"
    if own.protocol == "bridge" or variable:
        base = url.path.rstrip("/").removesuffix("/acp/rpc").removesuffix("/acp")
        url = url._replace(path=base + ("/acp" if url.scheme.startswith("ws") else "/acp/rpc"))
    return Endpoint(name, url, authorization, settings, url_key=url_key, token_key=token_key)


def _parse(text: str, key: str, protocol: str) -> SplitResult:
    """The error never quotes the URL, which may hold a secret."""
    try:
        url = urlsplit(text)
        (url.hostname or "").encode("idna")
        sound = url.hostname and url.port != 0 and "#" not in text
    except ValueError:
        sound = False
    if not (sound and text.isascii() and text.isprintable() and " " not in text):
        raise SetupError(f"`{key}` must be a URL such as wss://agents.example/acp")
    if url.scheme not in _SCHEMES[protocol]:
        schemes = " or ".join(f"{scheme}://" for scheme in _SCHEMES[protocol])
        raise SetupError(f"`{key}` must start with {schemes} for the protocol `{protocol}`")
    return url


def _credentials(
    name: str, own: ProviderSettings, environ: Mapping[str, str]
) -> tuple[str, str | None]:
    """Where the `Authorization` header is set, and its value."""
    key = f"providers.{name}.token_env"
    if name in URL_VARIABLES and (header := environ.get(HEADER_VARIABLE, "").strip()):
        source, header = HEADER_VARIABLE, header if " " in header else f"Bearer {header}"
    elif own.token_env is None:
        return f"{key} or {HEADER_VARIABLE}" if name in URL_VARIABLES else key, None
    elif own.token_env == "BRIDGE_AUTH_TOKEN":
        raise SetupError(f"`{key}` cannot be BRIDGE_AUTH_TOKEN, which opens this bridge")
    elif token := environ.get(own.token_env, "").strip():
        source, header = f"the variable that {key} names", f"Bearer {token}"
    else:
        # Not quoted, because people put the token itself there.
        raise SetupError(f"`{key}` must name an environment variable that is set")
    if not (header.isascii() and header.isprintable()):
        raise SetupError(f"The token in {source} holds characters that a header cannot carry")
    return source, header
