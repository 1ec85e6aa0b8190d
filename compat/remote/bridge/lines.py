"""One connection to another bridge: a WebSocket for many calls, or HTTP for one at a time."""

import asyncio
import urllib.request
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass
from http import HTTPStatus
from typing import Protocol

import httpx
import msgspec

from compat.acp.framing import LineBuffer, LineTooLong
from compat.acp.peer import METHOD_NOT_FOUND, RpcError, as_object
from compat.remote.bridge.wire import read_reply
from compat.remote.channel import Channel, dial
from compat.remote.endpoint import (
    CONNECT_SECONDS,
    SILENT_HEARTBEATS,
    Endpoint,
    LinkError,
    tls_context,
)
from contract.wire import Json, decode_json

# Servers commonly close an idle connection after 5 s. One that is about to be is not used.
KEEP_ALIVE_SECONDS = 4
# For the end of a stream after its reply, without which the connection cannot be used again.
DRAIN_SECONDS = 0.25


class Sink(Protocol):
    """Hears what belongs to one session."""

    def notified(self, method: str, params: Json) -> None: ...

    def permission_requested(self, params: Json, reply: Callable[[Json], None]) -> None: ...

    def backlog(self) -> asyncio.Future[None] | None: ...


@dataclass(frozen=True, slots=True)
class Call:
    id: int
    request: bytes
    session_id: str
    sink: Sink | None = None
    # For a subscription: the sink goes on hearing after the reply, until this is done.
    until: asyncio.Future[None] | None = None
    # A Go bridge sends nothing while it works, and does not answer pings either.
    may_be_silent: bool = False


def encode(**message: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **message})


class Line(Protocol):
    lost: LinkError | None

    async def run(self, call: Call) -> Json | RpcError:
        """Raises `LinkError`."""

    async def close(self) -> None: ...


def _decode(data: bytes) -> Json:
    try:
        return as_object(decode_json(data))
    except (ValueError, RecursionError):
        return {}


class SocketLine:
    def __init__(self, endpoint: Endpoint, dropped: Callable[[], None]) -> None:
        self.lost: LinkError | None = None
        self._endpoint = endpoint
        self._dropped = dropped
        self._channel: Channel | None = None
        self._dialling = asyncio.Lock()
        self._replies: dict[int, asyncio.Future[Json | RpcError | LinkError]] = {}
        self._streams: dict[str, Call] = {}
        # The call that has the socket to itself, and so gets what names no session.
        self._alone: Call | None = None

    async def run(self, call: Call) -> Json | RpcError:
        channel = await self._connected()
        reply = self._replies[call.id] = asyncio.get_running_loop().create_future()
        if call.sink:
            self._streams[call.session_id] = call
        if call.may_be_silent:
            self._alone, channel.excused = call, True
        try:
            channel.write(call.request)
            result: Json | RpcError | LinkError = await reply
            if call.until and isinstance(result, dict):
                await call.until
                result = self.lost or result
        except asyncio.CancelledError:
            if call.may_be_silent:
                # It serves one call at a time, so the next would wait behind this one.
                channel.fail(self._endpoint.lost("a call was given up"))
            raise
        finally:
            del self._replies[call.id]
            self._end_stream(channel, call)
        if isinstance(result, LinkError):
            raise result
        return result

    async def close(self) -> None:
        self._dropped = lambda: None
        if self._channel:
            await self._channel.hang_up()

    def messages_received(self, messages: list[bytes]) -> None:
        heard = None
        for message in map(_decode, messages):
            if "method" in message:
                heard = self._route(message) or heard
            else:
                self._replied(message)
        if heard and (backlog := heard.backlog()) is not None and (channel := self._channel):
            channel.pause_reading()
            backlog.add_done_callback(lambda _: channel.resume_reading())

    def link_lost(self, error: LinkError) -> None:
        if not error.passing and len(self._replies) > 1:
            # One call's oversized message must not fail the others for good.
            error = self._endpoint.lost(error.reason)
        self.lost = error
        for reply in self._replies.values():
            if not reply.done():
                reply.set_result(error)
        for call in self._streams.values():
            if call.until and not call.until.done():
                call.until.set_result(None)
        self._dropped()

    async def _connected(self) -> Channel:
        async with self._dialling:
            if self.lost:
                raise self.lost
            if self._channel is None:
                try:
                    self._channel = await dial(self._endpoint)
                except LinkError as error:
                    self.lost = error
                    raise
                self._channel.attach(self._endpoint, self)
            return self._channel

    def _end_stream(self, channel: Channel, call: Call) -> None:
        if call is self._alone:
            self._alone, channel.excused = None, False
        if call.sink:
            del self._streams[call.session_id]
        if call.until:
            session = {"sessionId": call.session_id}
            channel.write(encode(method="session.unsubscribe", params=session))

    def _route(self, message: Json) -> Sink | None:
        params = as_object(message.get("params") or message.get("payload"))
        call = self._alone or self._streams.get(str(params.get("sessionId")))
        sink = call.sink if call else None
        if message.get("id") is None:
            if sink:
                sink.notified(str(message["method"]), params)
        elif sink and message["method"] == "session/request_permission":
            sink.permission_requested(params, lambda result: self._answer(message, result=result))
        else:
            self._answer(message, error={"code": METHOD_NOT_FOUND, "message": "Method not found"})
        return sink

    def _answer(self, request: Json, **body: Json) -> None:
        assert self._channel
        self._channel.write(encode(id=request["id"], **body))

    def _replied(self, message: Json) -> None:
        call_id = message.get("id")
        if call_id is None and "error" in message and len(self._replies) == 1:
            # It could not read the request as far as its id.
            [call_id] = self._replies
        reply = self._replies.get(call_id) if isinstance(call_id, int) else None
        if reply and not reply.done():
            reply.set_result(read_reply(message))


class HttpLine:
    """Each has a transport of its own, because httpx's pool is quadratic in its connections."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.lost: LinkError | None = None
        self._endpoint = endpoint
        self._headers = endpoint.headers | {
            "Accept": "text/event-stream, application/json",
            "Content-Type": "application/json",
        }
        self._transport = httpx.AsyncHTTPTransport(
            verify=tls_context(),
            proxy=_proxy_for(endpoint),
            limits=httpx.Limits(max_connections=1, keepalive_expiry=KEEP_ALIVE_SECONDS),
        )

    async def run(self, call: Call) -> Json | RpcError:
        endpoint = self._endpoint
        silence = None if call.may_be_silent else SILENT_HEARTBEATS * endpoint.heartbeat
        timeout = httpx.Timeout(CONNECT_SECONDS, read=silence, write=None).as_dict()
        request = httpx.Request(
            "POST",
            endpoint.url,
            headers=self._headers,
            content=call.request,
            extensions={"timeout": timeout},
        )
        try:
            async with aclosing(await self._transport.handle_async_request(request)) as response:
                if response.status_code != HTTPStatus.OK:
                    raise endpoint.refused(response.status_code)
                if response.headers.get("content-type", "").startswith("text/event-stream"):
                    return await self._read_stream(call, response)
                return await self._read_document(response)
        except (httpx.ConnectError, httpx.ConnectTimeout, httpx.ProxyError) as error:
            raise endpoint.unreachable(error) from None
        except httpx.ReadTimeout:
            raise endpoint.silent() from None
        except httpx.HTTPError:
            raise endpoint.lost("the connection dropped") from None
        except LineTooLong:
            raise endpoint.too_long() from None

    async def close(self) -> None:
        await self._transport.aclose()

    async def _read_document(self, response: httpx.Response) -> Json | RpcError:
        body = bytearray()
        async for data in response.aiter_raw():
            body += data
            if len(body) > self._endpoint.message_bytes:
                raise LineTooLong
        if not (message := _decode(bytes(body))):
            raise self._endpoint.garbled()
        return read_reply(message)

    async def _read_stream(self, call: Call, response: httpx.Response) -> Json | RpcError:
        events = EventParser(self._endpoint.message_bytes)
        result = None
        # From the stream itself, which unlike httpx's iterators is closed with the response.
        assert isinstance(response.stream, httpx.AsyncByteStream)
        chunks = aiter(response.stream)
        async for data in chunks:
            for message in map(_decode, events.feed(data)):
                if "method" in message and call.sink:
                    params = as_object(message.get("params") or message.get("payload"))
                    call.sink.notified(str(message["method"]), params)
                elif message and "method" not in message:
                    result = read_reply(message)
            if isinstance(result, dict) and call.until:
                if call.until.done():
                    return result
            elif result is not None:
                await _drain(chunks)
                return result
            if call.sink and (backlog := call.sink.backlog()) is not None:
                await backlog
        raise self._endpoint.lost("its stream ended early")


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    with suppress(TimeoutError, httpx.HTTPError):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in chunks:
                pass


def _proxy_for(endpoint: Endpoint) -> str | None:
    if endpoint.on_this_machine or urllib.request.proxy_bypass(endpoint.parts.netloc):
        return None
    return urllib.request.getproxies().get(endpoint.parts.scheme)


class EventParser:
    """Server-sent events, of which only the data matters."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._lines = LineBuffer(limit)
        self._data = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        """The data of each event that `data` completes. Raises `LineTooLong`."""
        events = []
        for line in self._lines.feed(data).splitlines():
            if line.startswith(b"data:"):
                self._data += line[len(b"data:") :]
                if len(self._data) > self._limit:
                    raise LineTooLong
            elif not line and self._data:
                events.append(bytes(self._data))
                self._data.clear()
        return events
