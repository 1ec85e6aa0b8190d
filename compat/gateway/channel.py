"""One WebSocket to a gateway: the handshake, calls matched to their replies, and events."""

import asyncio
import itertools
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from importlib.metadata import version
from ssl import SSLCertVerificationError
from typing import Any

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException

from compat.acp.peer import as_object
from compat.gateway import faults
from compat.gateway.device import Device
from compat.gateway.faults import GatewayError, TooLarge, Unanswered
from contract.settings import MIB
from contract.wire import Json, decode_json

HANDSHAKE_SECONDS = 20.0
CALL_SECONDS = 60.0
CLOSE_SECONDS = 1.0
PING_SECONDS = 30.0
SILENT_TICKS = 2
MAX_FRAME_BYTES = 64 * MIB

# The gateway takes ids and modes from a closed list. This pair is paired, and gets a token.
CLIENT_ID, CLIENT_MODE, ROLE = "gateway-client", "ui", "operator"

Hear = Callable[[str, Json], Awaitable[None]]


@dataclass(frozen=True, slots=True)
class Address:
    url: str
    token_env: str
    token: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class Powers:
    """What a connection asks for."""

    label: str
    scopes: tuple[str, ...]
    caps: tuple[str, ...]


class _Server(msgspec.Struct, rename="camel"):
    version: str = ""
    # Changes when the gateway restarts.
    boot_id: str = ""


class _Auth(msgspec.Struct, rename="camel"):
    scopes: list[str] = []
    device_token: str = ""


class _Policy(msgspec.Struct, rename="camel"):
    max_payload: int = 25 * MIB
    tick_interval_ms: float = 30_000


class _Features(msgspec.Struct):
    methods: list[str] = []


class Hello(msgspec.Struct):
    server: _Server = msgspec.field(default_factory=_Server)
    auth: _Auth = msgspec.field(default_factory=_Auth)
    policy: _Policy = msgspec.field(default_factory=_Policy)
    features: _Features = msgspec.field(default_factory=_Features)
    snapshot: Json = {}


class Channel:
    def __init__(self, socket: ClientConnection, hello: Hello, clock_ahead: float) -> None:
        self._socket = socket
        self._clock_ahead = clock_ahead
        self._ids = itertools.count(1)
        self._replies: dict[str, asyncio.Future[Json | None]] = {}
        self.hello = hello
        self.open = True

    def seconds_until(self, milliseconds: float) -> float:
        """How far off a moment on the gateway's clock is."""
        return milliseconds / 1000 - time.time() - self._clock_ahead

    async def call(self, method: str, params: Any, seconds: float = CALL_SECONDS) -> Any:
        """The reply's payload, or a `GatewayError`. `listen` must be running."""
        call_id = str(next(self._ids))
        frame = _request(call_id, method, params)
        if len(frame) > (most := self.hello.policy.max_payload):
            # The gateway would close the socket, which everybody shares.
            raise TooLarge("LIMIT_EXCEEDED", f"The gateway takes at most {most} bytes a request.")
        waiting = self._replies[call_id] = asyncio.get_running_loop().create_future()
        reply = None
        try:
            async with asyncio.timeout(seconds):
                with suppress(ConnectionClosed):
                    if self.open:
                        await self._socket.send(frame, text=True)
                        reply = await waiting
        except TimeoutError:
            message = f"The gateway did not answer {method} within {seconds:g} s."
            raise Unanswered("RPC_TIMEOUT", message) from None
        finally:
            del self._replies[call_id]
        if reply is None:
            raise Unanswered("SOCKET_CLOSED", "The connection to the gateway was lost.")
        return _payload(reply)

    async def listen(self, hear: Hear | None = None) -> None:
        """Deliver replies and events, in order, until the socket closes or falls silent."""
        silence = SILENT_TICKS * self.hello.policy.tick_interval_ms / 1000
        try:
            with suppress(ConnectionClosed, TimeoutError, msgspec.DecodeError):
                while True:
                    async with asyncio.timeout(silence):
                        frame = await _read(self._socket)
                    if frame.get("type") == "res":
                        waiting = self._replies.get(str(frame.get("id")))
                        if waiting and not waiting.done():
                            waiting.set_result(frame)
                    elif hear:
                        await hear(str(frame.get("event")), as_object(frame.get("payload")))
        finally:
            self.open = False
            for waiting in self._replies.values():
                if not waiting.done():
                    waiting.set_result(None)


class _Connect(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Follow none: the token is for the configured address alone."""
        return exc


@asynccontextmanager
async def dial(address: Address, device: Device, powers: Powers) -> AsyncIterator[Channel]:
    """A channel that has all of `powers`. Raises `Unusable` if there is none to be had."""
    socket = None
    try:
        try:
            async with asyncio.timeout(HANDSHAKE_SECONDS):
                socket = await _Connect(
                    address.url,
                    proxy=None,
                    compression=None,
                    open_timeout=None,
                    ping_interval=PING_SECONDS,
                    ping_timeout=PING_SECONDS,
                    close_timeout=CLOSE_SECONDS,
                    max_size=MAX_FRAME_BYTES,
                )
                channel = await _shake_hands(socket, address, device, powers)
        except (OSError, WebSocketException, msgspec.DecodeError) as error:
            raise faults.unreachable(_reason(error)) from None
        yield channel
    finally:
        if socket:
            await socket.close()


async def _shake_hands(
    socket: ClientConnection, address: Address, device: Device, powers: Powers
) -> Channel:
    challenge = msgspec.convert((await _read(socket)).get("payload"), _Challenge)
    clock_ahead = challenge.ts / 1000 - time.time()
    params = _connect_params(challenge, address, device, powers)
    await socket.send(_request("connect", "connect", params), text=True)
    while (reply := await _read(socket)).get("type") != "res":
        pass
    try:
        hello = msgspec.convert(_payload(reply), Hello)
    except GatewayError as error:
        raise faults.refused(error, address.token_env) from None
    if missing := [scope for scope in powers.scopes if scope not in hello.auth.scopes]:
        raise faults.lacks_scopes(missing)
    device.keep_token(hello.auth.device_token or device.token)
    return Channel(socket, hello, clock_ahead)


class _Challenge(msgspec.Struct):
    nonce: str
    ts: int = msgspec.field(default_factory=lambda: int(time.time() * 1000))


def _connect_params(
    challenge: _Challenge, address: Address, device: Device, powers: Powers
) -> Json:
    token = address.token or device.token
    who = [device.id, CLIENT_ID, CLIENT_MODE, ROLE, ",".join(powers.scopes)]
    signed = ["v3", *who, str(challenge.ts), token, challenge.nonce, sys.platform, ""]
    return {
        "minProtocol": faults.PROTOCOL,
        "maxProtocol": faults.PROTOCOL,
        "role": ROLE,
        "scopes": powers.scopes,
        "caps": powers.caps,
        "auth": {"token" if address.token else "deviceToken": token} if token else {},
        "client": {
            "id": CLIENT_ID,
            "mode": CLIENT_MODE,
            "displayName": powers.label,
            "version": version("acp-bridge"),
            "platform": sys.platform,
        },
        "device": {
            "id": device.id,
            "publicKey": device.public_key,
            "signature": device.sign("|".join(signed)),
            "signedAt": challenge.ts,
            "nonce": challenge.nonce,
        },
    }


def _reason(error: Exception) -> str:
    match error:
        case TimeoutError():
            return f"The gateway did not answer within {HANDSHAKE_SECONDS:g} s."
        case SSLCertVerificationError():
            return f"The gateway's certificate is not trusted: {error.verify_message}."
        case InvalidStatus():
            return f"The gateway's address answered with HTTP {error.response.status_code}."
        case ConnectionClosed():
            return "The gateway closed the connection during the handshake."
        case OSError():
            return "The gateway cannot be reached."
    return "What is at the gateway's address does not speak its protocol."


async def _read(socket: ClientConnection) -> Json:
    return as_object(decode_json(await socket.recv(decode=False)))


def _request(call_id: str, method: str, params: Any) -> bytes:
    return msgspec.json.encode({"type": "req", "id": call_id, "method": method, "params": params})


def _payload(reply: Json) -> Any:
    if not reply.get("ok"):
        raise GatewayError.of(as_object(reply.get("error")))
    return reply.get("payload")
