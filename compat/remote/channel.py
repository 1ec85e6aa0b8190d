"""A WebSocket that is driven by callbacks, so that it costs no task and no await for a message."""

import asyncio
from http import HTTPStatus
from typing import Any, Protocol, cast

from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import InvalidStatus, PayloadTooBig, WebSocketException
from websockets.frames import DATA_OPCODES, CloseCode, Frame
from websockets.protocol import Event, State

from compat.remote.endpoint import (
    CONNECT_SECONDS,
    SILENT_HEARTBEATS,
    Endpoint,
    LinkError,
    tls_context,
)

CLOSE_SECONDS = 1
MAX_UNSENT_BYTES = 256 * 1024 * 1024


class Receiver(Protocol):
    def messages_received(self, messages: list[bytes]) -> None:
        """All that one read completed."""

    def link_lost(self, error: LinkError) -> None:
        """Called once, and nothing is called after it."""


class Channel(ClientConnection):
    """Use `attach`, `write` and `hang_up` in place of the inherited `recv`, `send` and `close`."""

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        # The other side is known not to answer pings just now.
        self.excused = False
        self._receiver: Receiver | None = None
        self._fragments: list[bytes] = []
        self._arrived: list[bytes] = []
        self._pauses = 0
        self._silences = 0
        self._unsent = 0

    def attach(self, endpoint: Endpoint, receiver: Receiver) -> None:
        """Start delivering, from the next pass of the event loop on."""
        self._endpoint = endpoint
        self._receiver = receiver
        self._watch = self.loop.call_later(endpoint.heartbeat, self._check_life)
        self.loop.call_soon(self._deliver)

    def write(self, message: bytes) -> None:
        """Send a text message without blocking. A closed channel drops it."""
        if self.state is not State.OPEN or self.transport.is_closing():
            return
        if self.transport.get_write_buffer_size() > MAX_UNSENT_BYTES:
            self.fail(self._endpoint.lost("it has stopped reading"))
        else:
            self.protocol.send_text(message)
            self.send_data()

    def pause_reading(self) -> None:
        self._pauses += 1
        if self._pauses == 1 and not self.transport.is_closing():
            self.transport.pause_reading()

    def resume_reading(self) -> None:
        self._pauses -= 1
        if self._pauses == 0 and not self.transport.is_closing():
            self.transport.resume_reading()

    def fail(self, error: LinkError) -> None:
        self.transport.abort()
        if receiver := self._receiver:
            self._receiver = None
            self._watch.cancel()
            receiver.link_lost(error)

    async def hang_up(self) -> None:
        """Close in bounded time, once what was written has gone out. Safe to repeat."""
        try:
            async with asyncio.timeout(CLOSE_SECONDS):
                await self.close()
        except TimeoutError:
            pass
        finally:
            self.transport.abort()

    def process_event(self, event: Event) -> None:
        if not isinstance(event, Frame):
            super().process_event(event)
        elif event.opcode in DATA_OPCODES:
            self._fragments.append(bytes(event.data))
            if event.fin:
                self._arrived.append(b"".join(self._fragments))
                self._fragments.clear()

    def data_received(self, data: bytes) -> None:
        self._silences = 0
        super().data_received(data)
        self._deliver()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._deliver()

    def _deliver(self) -> None:
        if self._receiver and self._arrived:
            messages, self._arrived = self._arrived, []
            self._receiver.messages_received(messages)
        if self._receiver and self.state is not State.OPEN:
            self.fail(self._why_closed())

    def _why_closed(self) -> LinkError:
        if isinstance(self.protocol.parser_exc, PayloadTooBig):
            return self._endpoint.too_long()
        close = self.protocol.close_rcvd
        if close and close.code == CloseCode.MESSAGE_TOO_BIG:
            return self._endpoint.refused(HTTPStatus.REQUEST_ENTITY_TOO_LARGE)
        how = f"it closed the connection {close.reason}" if close else "the connection dropped"
        return self._endpoint.lost(how)

    def _check_life(self) -> None:
        """Any byte in either direction is life. A pong alone could be stuck behind other data."""
        unsent = self.transport.get_write_buffer_size()
        if self._pauses or self.excused or unsent < self._unsent:
            self._silences = 0
        self._unsent = unsent
        if self._silences >= SILENT_HEARTBEATS:
            self.fail(self._endpoint.silent())
            return
        self._silences += 1
        self._watch = self.loop.call_later(self._endpoint.heartbeat, self._check_life)
        if self.state is State.OPEN and not self.transport.is_closing():
            self.protocol.send_ping(b"")
            self.send_data()


class _Dial(connect):
    def process_redirect(self, exc: Exception) -> Exception:
        """Only the configured address gets the token."""
        return exc


async def dial(endpoint: Endpoint) -> Channel:
    """Raises `LinkError`. Attach a receiver before the next await."""
    try:
        connection = await _Dial(
            endpoint.url,
            additional_headers=endpoint.headers,
            ssl=tls_context() if endpoint.secure else None,
            proxy=None if endpoint.on_this_machine else True,
            compression=None,
            open_timeout=CONNECT_SECONDS,
            ping_interval=None,
            max_size=endpoint.message_bytes,
            create_connection=Channel,
        )
    except InvalidStatus as error:
        raise endpoint.refused(error.response.status_code) from None
    # websockets raises ImportError for a SOCKS proxy whose library is not installed.
    except (OSError, WebSocketException, ImportError) as error:
        raise endpoint.unreachable(error) from None
    return cast(Channel, connection)
