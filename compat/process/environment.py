"""Which variables an agent gets, and how their secret values are kept out of what it says."""

import codecs
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from contract.settings import Settings

# What any program needs in order to find its files, its locale and the network.
BASIC = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TMPDIR", "TZ", "LANG", "LANGUAGE", "LC_*"),
    *("XDG_*_HOME", "XDG_*_DIRS", "XDG_RUNTIME_DIR"),
    *("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"),
    *("http_proxy", "https_proxy", "all_proxy", "no_proxy"),
    *("SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
)
# The bridge's own settings and secrets. No pattern and no `pass_env` lets these through.
WITHHELD = (
    *("BRIDGE_*", "ACP_*", "OPENCLAW_GATEWAY_*"),
    *("UPSTREAM_AUTHORIZATION_HEADER", "AI_WORKSPACE_AUTH_TOKEN"),
)
# The basic variables that lead to the owner's own files.
PERSONAL = ("HOME", "TMPDIR", "XDG_*")

# Masking a shorter value would garble ordinary words.
MIN_SECRET_CHARS = 8
MASK = "***"

_SECRET_NAME = re.compile(
    r"KEY|TOKEN|SECRET|PASS|CREDENTIAL|AUTH(?!OR_)|COOKIE|HEADERS", re.IGNORECASE
)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")


def inherit(environ: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    """The basic variables and those that match `patterns`."""
    allowed = (*BASIC, *patterns)
    return {
        name: value
        for name, value in environ.items()
        if _matches(name, allowed) and not _matches(name, WITHHELD)
    }


def for_other_user(environ: Mapping[str, str], patterns: Iterable[str]) -> dict[str, str]:
    """The same, without the owner's directories, and with a password only if it is asked for."""
    return {
        name: value
        for name, value in inherit(environ, patterns).items()
        if _matches(name, patterns) or not (_matches(name, PERSONAL) or _URL_PASSWORD.search(value))
    }


def secret_names(settings: Settings, environ: Mapping[str, str]) -> list[str]:
    """The variables of `environ` that are the bridge's own."""
    named = {own.token_env for own in settings.providers.values()}
    named |= {gateway.token_env for gateway in settings.gateways.values()}
    named |= {name for hook in settings.webhooks for name in (hook.secret_env, hook.url_env)}
    if settings.database and "://" in settings.database:
        named |= {"PGPASSWORD", "PGPASSFILE"}
    return [name for name in environ if name in named or _matches(name, WITHHELD)]


def _matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


class Secrets:
    """The values in an environment that must not be shown."""

    def __init__(self, env: Mapping[str, str], named: Iterable[str] = ()) -> None:
        values = {env[name] for name in named if name in env}
        values |= {value for name, value in env.items() if _SECRET_NAME.search(name)}
        values |= {found for value in env.values() for found in _URL_PASSWORD.findall(value)}
        long_enough = (value for value in values if len(value) >= MIN_SECRET_CHARS)
        self._values = sorted(long_enough, key=len, reverse=True)

    def __or__(self, other: "Secrets") -> "Secrets":
        values = {value: value for value in (*self._values, *other._values)}
        return Secrets(values, values)

    def mask(self, text: str) -> str:
        for value in self._values:
            text = text.replace(value, MASK)
        return text

    def mask_stream(self, text: str) -> tuple[str, str]:
        """Mask `text`, and split off an end that may be the start of a secret."""
        text = self.mask(text)
        cut = len(text)
        for value in self._values:
            start = text.find(value[0], max(0, len(text) - len(value) + 1))
            while start != -1 and not value.startswith(text[start:]):
                start = text.find(value[0], start + 1)
            if start != -1:
                cut = min(cut, start)
        return text[:cut], text[cut:]


class MaskedText:
    """Turns a stream of bytes into text, with secrets masked even where a read splits one."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._held = ""

    def feed(self, data: bytes) -> str:
        text, self._held = self._secrets.mask_stream(self._held + self._decoder.decode(data))
        return text

    def finish(self) -> str:
        text, self._held = self._held + self._decoder.decode(b"", final=True), ""
        return text
