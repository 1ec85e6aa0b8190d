"""Who gets in: the Host, Origin and token checks, made on headers alone. Pure rules."""

import ipaddress
import re
from collections.abc import Mapping, Sequence
from urllib.parse import unquote, urlsplit

from contract.settings import Settings

_PORT = re.compile(r":\d+$")
SUBPROTOCOL_PREFIX = "bearer."


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


class Gate:
    def __init__(self, settings: Settings, listen_host: str) -> None:
        self._origins = set(settings.allowed_origins)
        self._public_host = None
        # The path under which a proxy serves the bridge, with no slash at its end.
        self.prefix = unquote(urlsplit(settings.public_url or "").path).rstrip("/")
        if settings.public_url:
            public = urlsplit(settings.public_url.lower())
            # Browsers leave out the default port.
            default_port = ":443" if public.scheme == "https" else ":80"
            self._origins.add(f"{public.scheme}://{public.netloc.removesuffix(default_port)}")
            self._public_host = _PORT.sub("", public.netloc)
        # Off loopback the bridge is meant to be reached, under names that it cannot know.
        self._local_only = is_loopback(listen_host)

    def objection(self, headers: Mapping[str, str]) -> str | None:
        """Why a request from a web page is refused, or None."""
        host = headers.get("host", "").lower()
        name = _PORT.sub("", host)
        if self._local_only and name != self._public_host and not is_loopback(name):
            return "this Host is not one of the bridge's names: set `public_url` to use it"
        origin = headers.get("origin")
        if origin is None or origin.lower() in (f"http://{host}", f"https://{host}"):
            return None
        if {origin.lower(), _PORT.sub("", origin.lower()) + ":*"} & self._origins:
            return None
        return "this Origin is not allowed: list it in ACP_ALLOWED_ORIGINS"


def offered_tokens(headers: Mapping[str, str], subprotocols: Sequence[str] = ()) -> list[str]:
    """A browser cannot set a header on a WebSocket, so it offers its token as a subprotocol."""
    if header := headers.get("authorization", "").strip():
        scheme, _, token = header.partition(" ")
        return [token.strip() if scheme.lower() == "bearer" else header]
    return [offer.removeprefix(SUBPROTOCOL_PREFIX) for offer in subprotocols]


def cors_headers(origin: str | None) -> dict[str, str]:
    """For an origin that the gate has let through."""
    if origin is None:
        return {}
    return {
        "access-control-allow-origin": origin,
        "access-control-allow-methods": "POST, OPTIONS, GET",
        "access-control-allow-headers": "Authorization, Content-Type, Accept, Range",
        "access-control-max-age": "600",
        "vary": "Origin",
    }
