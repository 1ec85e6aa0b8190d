"""A typed async client for the bridge's WebSocket.

    async with Client("http://127.0.0.1:8787", token) as client:
        turn = await client.start(TurnParams(task_prompt="Fix the test"))
        async for event in client.follow(turn):
            print(event)
        print((await client.finish(turn)).output)

A refused call raises `contract.errors.BridgeError`. Everything else is a `ClientError`.
"""

import asyncio
import ipaddress
import itertools
import ssl
import time
from collections.abc import AsyncGenerator, Iterator, Mapping
from contextlib import aclosing, contextmanager
from typing import Any, Self, TypeVar, cast
from urllib.parse import urlencode, urlsplit

import msgspec
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, InvalidStatus, WebSocketException
from websockets.frames import CloseCode

from contract import methods
from contract.errors import BridgeError, Code
from contract.events import Event
from contract.methods import Method, P, R
from contract.sessions import EventPage, EventParams, EventsParams, SubscribeParams, WaitParams
from contract.turns import Turn, TurnParams, TurnStatus
from contract.wire import Json, Record, new_id

OPEN_SECONDS = 10
CLOSE_SECONDS = 1
RECONNECT_SECONDS = 60
FIRST_RETRY_SECONDS = 0.05
LONGEST_RETRY_SECONDS = 1

SCHEMES = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}
FINAL_STATUSES = frozenset(status.value for status in TurnStatus if status.is_final)

# Read as plain JSON, so that one event from a newer bridge does not spoil its page.
_RAW_EVENTS = Method(methods.SESSION_EVENTS.name, EventsParams, EventPage[Json], "")

T = TypeVar("T")


class ClientError(Exception):
    """The bridge gave no usable answer."""


class Unreachable(ClientError):
    """No connection could be made, or it was lost. A call in flight may have taken effect."""


class TokenRefused(ClientError):
    """The bridge does not accept this token."""


class UnknownEvent(Record):
    """An event that this version cannot read, from a newer bridge. `fields` has all of it."""

    type: str
    session_id: str
    offset: int
    turn_id: str | None = None
    fields: Json = {}


class _Error(Record):
    message: str
    data: Json = {}

    def exception(self) -> BridgeError:
        known = self.data.get("code") in list(Code)
        error = BridgeError(Code(self.data.pop("code")) if known else Code.INTERNAL, self.message)
        error.data = self.data
        return error


class _Frame(Record):
    id: int | None = None
    method: str | None = None
    params: Json = {}
    result: Any = None
    error: _Error | None = None


def socket_url(url: str) -> str:
    """The WebSocket address for a bridge's base URL, or a `ValueError` that says what is wrong."""
    parts = urlsplit(url)
    if parts.scheme not in SCHEMES or not parts.hostname or parts.port == 0:
        raise ValueError("expected an address such as http://127.0.0.1:8787")
    if parts.username is not None:
        raise ValueError("the address must not hold a user name or a password")
    prefix = parts.path.rstrip("/").removesuffix("/acp/rpc").removesuffix("/acp")
    return f"{SCHEMES[parts.scheme]}://{parts.netloc}{prefix}/acp"


def is_loopback(url: str) -> bool:
    """Whether the URL can only lead to this machine. No name is looked up."""
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost"
    return address.is_loopback or address.is_unspecified


class Client:
    """One user's connection to a bridge. Any number of tasks may use it at once.

    Calls share a socket, which is opened again when needed. Each stream of events has a socket
    of its own, so a slow reader holds up nothing else and costs no memory.

    `reconnect_seconds` bounds how long streams and repeatable calls try to get through again.
    `tls` says whom to trust at an `https` address. Default: the system's authorities.
    """

    def __init__(
        self,
        url: str,
        token: str,
        *,
        reconnect_seconds: float = RECONNECT_SECONDS,
        tls: ssl.SSLContext | None = None,
    ) -> None:
        if not (token.isascii() and token.isprintable()):
            raise TokenRefused("The token holds characters that no token has.")
        self.url = url
        self._socket_url = socket_url(url)
        self._token = token
        self._tls: Json = {"ssl": tls} if tls and self._socket_url.startswith("wss:") else {}
        self._reconnect_seconds = reconnect_seconds
        self._calls: _Calls | None = None
        self._opening = asyncio.Lock()

    async def __aenter__(self) -> Self:
        """Connect, without retrying."""
        await self._connected()
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._calls:
            await self._calls.close()

    async def call(self, method: Method[P, R], params: P, *, repeatable: bool = False) -> R:
        """Call a method of `contract.methods`. Cancelling the call stops nothing on the bridge.

        A `repeatable` call is sent again if the connection is lost, so it must be safe to repeat.
        """
        backoff = Backoff(self._reconnect_seconds if repeatable else 0)
        while True:
            try:
                calls = await self._connected()
                with backoff.connected():
                    return _read(await calls.call(method.name, params), method.result)
            except (Unreachable, BridgeError) as error:
                await backoff.pause_or_raise(error)

    async def call_raw(self, method: str, params: Json | None = None) -> Any:
        """Call any method by name, once, and return its result as plain JSON values."""
        return await (await self._connected()).call(method, params or {})

    async def start(self, params: TurnParams) -> Turn:
        """Admit a turn exactly once, even if the connection drops, and return it as it stands."""
        key = params.idempotency_key or new_id("key")
        params = msgspec.structs.replace(params, wait=False, idempotency_key=key)
        return await self.call(methods.SESSION_START, params, repeatable=True)

    async def follow(self, turn: Turn) -> AsyncGenerator[Event | UnknownEvent, None]:
        """The turn's events after `turn.offset`, ending with its final status.

        `turn.output` and the deltas that follow make up the answer, with no gap or repeat.
        """
        if turn.status.is_final:
            return
        async with aclosing(self._updates(turn.session_id, turn.offset)) as updates:
            async for update in updates:
                if update.get("turnId") == turn.turn_id:
                    yield _event(update)
                    if update["type"] == "status" and update["event"] in FINAL_STATUSES:
                        return

    async def finish(self, turn: Turn) -> Turn:
        """The turn once it is final."""
        params = WaitParams(session_id=turn.session_id, turn_id=turn.turn_id)
        while not turn.status.is_final:
            turn = await self.call(methods.SESSION_WAIT, params, repeatable=True)
        return turn

    async def subscribe(
        self, session_id: str, after: int | None = None
    ) -> AsyncGenerator[Event | UnknownEvent, None]:
        """Every event of a session past the offset `after`, or from now on.

        Each comes once and in order, also across lost connections. It ends only with an error,
        as when the session is deleted. To leave, iterate inside `contextlib.aclosing`, which
        closes the stream's socket at once.
        """
        async with aclosing(self._updates(session_id, after)) as updates:
            async for update in updates:
                yield _event(update)

    async def whole(self, event: Event) -> Event | UnknownEvent:
        """The event with nothing cut, fetched if it arrived `truncated`."""
        if not event.truncated:
            return event
        params = EventParams(session_id=event.session_id, offset=event.offset)
        return _event(await self.call(methods.SESSION_EVENT, params, repeatable=True))

    async def history(
        self, session_id: str, through: int
    ) -> AsyncGenerator[Event | UnknownEvent, None]:
        """Every kept event of a session up to an offset, with nothing cut."""
        params = EventsParams(session_id=session_id)
        while (params.after or 0) < through:
            page = await self.call(_RAW_EVENTS, params, repeatable=True)
            for event in map(_event, page.events):
                if event.offset <= through:
                    yield event if isinstance(event, UnknownEvent) else await self.whole(event)
            params.after = page.offset

    async def _updates(self, session_id: str, after: int | None) -> AsyncGenerator[Json, None]:
        backoff = Backoff(self._reconnect_seconds)
        while True:
            params = SubscribeParams(session_id=session_id, after=after)
            try:
                async with await self.dial() as socket:
                    with backoff.connected():
                        await _send(socket, 0, methods.SESSION_SUBSCRIBE.name, params)
                        while True:
                            frame = await _receive(socket)
                            if frame.error:
                                raise frame.error.exception()
                            if frame.method == "session.update":
                                after = frame.params["offset"]
                                yield frame.params
                            elif frame.method == "session.unsubscribed":
                                raise _Error(frame.params.pop("error"), frame.params).exception()
                            elif frame.id == 0 and after is None:
                                after = frame.result["offset"]
            except (Unreachable, BridgeError) as error:
                await backoff.pause_or_raise(error)

    async def _connected(self) -> "_Calls":
        async with self._opening:
            if self._calls is None or self._calls.ended:
                self._calls = _Calls(await self.dial())
            return self._calls

    async def dial(self, query: Mapping[str, str] | None = None) -> ClientConnection:
        """A bare socket to `/acp`, for the caller to speak on and to close."""
        try:
            return await connect(
                f"{self._socket_url}?{urlencode(query)}" if query else self._socket_url,
                additional_headers={"Authorization": f"Bearer {self._token}"},
                proxy=None if is_loopback(self.url) else True,
                compression=None,
                open_timeout=OPEN_SECONDS,
                close_timeout=CLOSE_SECONDS,
                # A reply holds a turn's whole output, which the bridge bounds.
                max_size=None,
                **self._tls,
            )
        except ssl.SSLCertVerificationError as error:
            problem = f"The certificate of {self.url} is not trusted: {error.verify_message}."
            raise Unreachable(f"{problem} SSL_CERT_FILE can name its authority.") from error
        # websockets raises ImportError for a SOCKS proxy whose library is not installed.
        except (OSError, WebSocketException, ImportError) as error:
            if isinstance(error, InvalidStatus) and error.response.status_code == 401:
                raise TokenRefused(f"The bridge at {self.url} refused the token.") from None
            raise Unreachable(f"Cannot reach a bridge at {self.url}: {error}") from error


class _Calls:
    """A socket, and the task that hands each reply on it to its caller."""

    def __init__(self, socket: ClientConnection) -> None:
        self._socket = socket
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[_Frame]] = {}
        self._reader = asyncio.create_task(self._read())

    @property
    def ended(self) -> bool:
        return self._reader.done()

    async def call(self, method: str, params: object) -> Any:
        call_id = next(self._ids)
        reply = self._waiting[call_id] = asyncio.get_running_loop().create_future()
        try:
            await _send(self._socket, call_id, method, params)
            await asyncio.wait([reply, self._reader], return_when=asyncio.FIRST_COMPLETED)
        finally:
            del self._waiting[call_id]
        if not reply.done():
            raise self._reader.result()
        frame = reply.result()
        if frame.error:
            raise frame.error.exception()
        return frame.result

    async def close(self) -> None:
        await self._socket.close()
        await self._reader

    async def _read(self) -> Exception:
        """Deliver replies, and return the reason why no more will come."""
        try:
            while True:
                frame = await _receive(self._socket)
                if frame.id is None and frame.error:
                    # The bridge could not read a request as far as its id.
                    if len(self._waiting) != 1:
                        raise ClientError(f"A call in flight was refused: {frame.error.message}")
                    [frame.id] = self._waiting
                if frame.id in self._waiting:
                    self._waiting[frame.id].set_result(frame)
        except (ClientError, BridgeError) as error:
            await self._socket.close()
            return error


class Backoff:
    """Paces the attempts to get through again, and gives up when an outage lasts too long."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._pause = FIRST_RETRY_SECONDS
        self._deadline: float | None = None

    @contextmanager
    def connected(self) -> Iterator[None]:
        """A connection ends the outage only if it lasts: one that keeps dropping is given up."""
        began = time.monotonic()
        try:
            yield
        finally:
            if time.monotonic() - began > LONGEST_RETRY_SECONDS:
                self.reset()

    def reset(self) -> None:
        self._pause, self._deadline = FIRST_RETRY_SECONDS, None

    async def pause_or_raise(self, error: Unreachable | BridgeError) -> None:
        """A bridge that is restarting, or has lost its database, is waited for like a lost link."""
        if isinstance(error, BridgeError) and not error.data.get("retryable"):
            raise error
        self._deadline = self._deadline or time.monotonic() + self._seconds
        if time.monotonic() >= self._deadline:
            raise error
        await asyncio.sleep(self._pause)
        self._pause = min(self._pause * 2, LONGEST_RETRY_SECONDS)


async def _send(socket: ClientConnection, call_id: int, method: str, params: object) -> None:
    request = {"jsonrpc": "2.0", "id": call_id, "method": method, "params": params}
    try:
        await socket.send(msgspec.json.encode(request), text=True)
    except ConnectionClosed as closed:
        raise why_closed(closed) from closed


async def _receive(socket: ClientConnection) -> _Frame:
    try:
        return msgspec.json.decode(await socket.recv(decode=False), type=_Frame)
    except ConnectionClosed as closed:
        raise why_closed(closed) from closed
    except msgspec.DecodeError as error:
        raise ClientError(f"The server does not speak the bridge's protocol: {error}") from error


def why_closed(closed: ConnectionClosed) -> Exception:
    if closed.rcvd and closed.rcvd.code == CloseCode.MESSAGE_TOO_BIG:
        return BridgeError(Code.LIMIT_EXCEEDED, "The request is larger than the bridge accepts.")
    return Unreachable(f"The connection to the bridge was lost: {closed}")


def _read(value: object, kind: type[T]) -> T:
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError as error:
        raise ClientError(f"This client cannot read the reply; upgrade it. {error}") from error


def _event(update: Json) -> Event | UnknownEvent:
    try:
        return cast(Event, msgspec.convert(update, Event))
    except msgspec.ValidationError:
        return _read(update | {"fields": update}, UnknownEvent)
