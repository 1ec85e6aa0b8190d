"""Where a remote provider is, what it is sent as proof, and how trouble with it is worded."""

import ipaddress
import ssl
from functools import cache
from http import HTTPStatus
from urllib.parse import SplitResult, parse_qsl, unquote

from compat.acp.conversation import MAX_ERROR_CHARS
from compat.acp.peer import AgentFailure
from compat.process.environment import Secrets
from contract.providers import Health
from contract.settings import Settings
from contract.turns import Failure

CONNECT_SECONDS = 10
# A link that stays silent for this many heartbeats is dead.
SILENT_HEARTBEATS = 3


class LinkError(AgentFailure):
    """No connection could be made, or it was lost."""

    def __init__(self, failure: Failure, health: Health) -> None:
        super().__init__(failure, health.explanation)
        self.health = health

    @property
    def passing(self) -> bool:
        """Whether another attempt may do better."""
        return self.failure in (Failure.PROVIDER_UNAVAILABLE, Failure.AGENT_EXITED)

    @property
    def unsent(self) -> bool:
        """Whether it is certain that the request did not arrive."""
        return self.failure in (Failure.PROVIDER_UNAVAILABLE, Failure.AUTH_REQUIRED)


class Endpoint:
    def __init__(
        self,
        name: str,
        url: SplitResult,
        authorization: str | None,
        settings: Settings,
        *,
        url_key: str,
        token_key: str,
    ) -> None:
        """The keys say where the operator sets the URL and the token."""
        self.name = name
        self.parts = url._replace(netloc=url.netloc.rpartition("@")[2])
        self.url = self.parts.geturl()
        self.secure = url.scheme in ("wss", "https")
        self.headers = {"Authorization": authorization} if authorization else {}
        self.heartbeat = settings.runtime.heartbeat
        self.start_timeout = settings.runtime.start_timeout
        self.message_bytes = settings.limits.agent_line_bytes
        # Without the path and the query, which may be what grants access.
        self.title = f"{name} at {url.scheme}://{self.parts.netloc}"
        self._url_key = url_key
        self._token_key = token_key
        hidden = [(authorization or "").partition(" ")[2], url.query]
        hidden += [url.password or "", unquote(url.password or "")]
        hidden += [value for _, value in parse_qsl(url.query)]
        self.mask = Secrets({value: value for value in hidden}, hidden).mask

    @property
    def on_this_machine(self) -> bool:
        """If so, no proxy is used. No name is looked up."""
        try:
            return ipaddress.ip_address(self.parts.hostname or "").is_loopback
        except ValueError:
            return self.parts.hostname == "localhost"

    def quote(self, words: object) -> str:
        """What the other side or a library said, made fit for a client."""
        return self.mask(str(words)).strip()[:MAX_ERROR_CHARS]

    def broken(self, problem: str) -> Health:
        reason = f"{self.title} {self.quote(problem).rstrip('.')}."
        return Health("broken", reason, f"Check that it runs, and check {self._url_key}.")

    def unreachable(self, cause: Exception) -> LinkError:
        health = self.broken(f"cannot be reached: {str(cause) or 'no answer in time'}")
        return LinkError(Failure.PROVIDER_UNAVAILABLE, health)

    def lost(self, how: str) -> LinkError:
        return LinkError(Failure.AGENT_EXITED, self.broken(f"was cut off: {how}"))

    def silent(self) -> LinkError:
        return self.lost(f"nothing came from it for {SILENT_HEARTBEATS * self.heartbeat:g} s")

    def garbled(self) -> LinkError:
        return LinkError(Failure.AGENT_ERROR, self.broken("did not answer in its protocol"))

    def too_long(self) -> LinkError:
        reason = f"{self.title} sent a message of more than {self.message_bytes} bytes."
        health = Health("broken", reason, "Raise limits.agent_line_bytes.")
        return LinkError(Failure.LIMIT_EXCEEDED, health)

    def refused(self, status: int) -> LinkError:
        """The error for an HTTP status other than the one that was hoped for."""
        if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            what = "refused the token" if self.headers else "wants a token"
            reason = f"{self.title} {what} (HTTP {status})."
            health = Health("unauthenticated", reason, f"Set a valid one with {self._token_key}.")
            return LinkError(Failure.AUTH_REQUIRED, health)
        if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE:
            health = Health("broken", f"The request is larger than {self.title} accepts.")
            return LinkError(Failure.LIMIT_EXCEEDED, health)
        if HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.BAD_REQUEST:
            reason = (
                f"{self.title} answered with a redirect (HTTP {status}), which is not followed."
            )
            health = Health("broken", reason, f"Put the final address in {self._url_key}.")
            return LinkError(Failure.AGENT_ERROR, health)
        # A proxy says these while what is behind it restarts, perhaps after passing the request on.
        busy = status >= HTTPStatus.INTERNAL_SERVER_ERROR or status == HTTPStatus.TOO_MANY_REQUESTS
        health = self.broken(f"answered with HTTP {status}")
        return LinkError(Failure.AGENT_EXITED if busy else Failure.AGENT_ERROR, health)


@cache
def tls_context() -> ssl.SSLContext:
    """One for all connections, because loading the system's certificates is slow."""
    return ssl.create_default_context()
