"""The configured receivers, and how a delivery to one is signed."""

import base64
import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import dataclass, field

from contract.errors import SetupError
from contract.settings import Settings
from contract.webhooks import WebhookEvent, WebhookFormat, WebhookSettings

MIN_KEY_BYTES = 16


@dataclass(frozen=True, slots=True)
class Endpoint:
    # Its place in the configuration, which is all that a log says of it.
    label: str
    # Stands for it in the store. It does not change when the list is reordered.
    digest: str
    events: frozenset[WebhookEvent]
    format: WebhookFormat
    url: str = field(repr=False)
    keys: tuple[bytes, ...] = field(repr=False)

    def headers(self, message_id: str, now: float, body: bytes) -> dict[str, str]:
        """As the Standard Webhooks specification has them, with a signature for each key."""
        timestamp = str(int(now))
        headers = {"webhook-id": message_id, "webhook-timestamp": timestamp}
        signed = f"{message_id}.{timestamp}.".encode() + body
        digests = [base64.b64encode(hmac.digest(key, signed, "sha256")) for key in self.keys]
        if digests:
            headers["webhook-signature"] = " ".join(f"v1,{each.decode()}" for each in digests)
        return headers | {"content-type": "application/json"}


def endpoints_of(settings: Settings, environ: Mapping[str, str]) -> list[Endpoint]:
    """Raises `SetupError`, naming the key. No message repeats an address or a secret."""
    endpoints: dict[str, Endpoint] = {}
    for place, webhook in enumerate(settings.webhooks):
        label = f"webhooks[{place}]"
        url = _url(label, webhook, environ)
        digest = hashlib.sha256(f"{webhook.format} {url}".encode()).hexdigest()
        if twin := endpoints.get(digest):
            raise SetupError(f"`{label}` has the same address as `{twin.label}`: join their events")
        keys = _keys(f"{label}.secret_env", webhook.secret_env, environ)
        endpoints[digest] = Endpoint(
            label, digest, frozenset(webhook.events), webhook.format, url, keys
        )
    return list(endpoints.values())


def _url(label: str, webhook: WebhookSettings, environ: Mapping[str, str]) -> str:
    # Imported here so that a bridge with no webhook starts without it.
    import httpx

    if (webhook.url is None) == (webhook.url_env is None):
        raise SetupError(f"`{label}` needs one of `url` and `url_env`")
    key = f"{label}.url" if webhook.url_env is None else f"{label}.url_env"
    url = (webhook.url or "") if webhook.url_env is None else _value(key, webhook.url_env, environ)
    try:
        parsed = httpx.URL(url)
        usable = parsed.scheme in ("http", "https") and parsed.host and (parsed.port or 0) < 2**16
    except (httpx.InvalidURL, ValueError):
        usable = False
    if not usable:
        raise SetupError(f"`{key}` must give an address such as https://hooks.example/bridge")
    return url


def _keys(key: str, variable: str | None, environ: Mapping[str, str]) -> tuple[bytes, ...]:
    if variable is None:
        return ()
    secrets = [each.removeprefix("whsec_") for each in _value(key, variable, environ).split()]
    try:
        keys = tuple(base64.b64decode(secret, validate=True) for secret in secrets)
    except ValueError:
        keys = (b"",)
    if min(map(len, keys)) < MIN_KEY_BYTES:
        raise SetupError(
            f"`{key}`: the secret must be whsec_ and at least {MIN_KEY_BYTES} bytes in base64. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return keys


def _value(key: str, variable: str, environ: Mapping[str, str]) -> str:
    if value := environ.get(variable, "").strip():
        return value
    # The name is left out, because the secret itself is easily put here by mistake.
    raise SetupError(f"`{key}` must name an environment variable that is set")
