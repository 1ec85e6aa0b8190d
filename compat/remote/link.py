"""A WebSocket as the link of a JSON-RPC peer."""

import re

import msgspec

from compat.acp.framing import LineTooLong
from compat.acp.peer import Peer
from compat.remote.channel import Channel
from compat.remote.endpoint import Endpoint, LinkError

_SYNTAX = msgspec.json.Decoder(msgspec.Raw)
_NOISE = re.compile(rb"\s*[^\s{]")


class Reframer:
    """Turns WebSocket messages into lines.

    A standard server sends one JSON message in each. A relay may instead pass on an agent's
    output as it reads it, cut anywhere. There a newline follows every message, which gives it away.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._rest = bytearray()
        self._one_each = False

    def feed(self, message: bytes) -> bytes:
        """Return the lines that `message` completes, or raise `LineTooLong`."""
        if self._one_each and b"\n" not in message:
            return message + b"\n"
        if not self._rest and _is_object(message):
            self._one_each = b"\n" not in message
            return message.replace(b"\n", b" ") + b"\n"
        self._one_each = False
        lines, newline, rest = message.rpartition(b"\n")
        if newline:
            lines = b"".join((self._rest, lines, newline))
            self._rest.clear()
        self._rest += rest
        if len(self._rest) > self._limit:
            raise LineTooLong
        if (rest.endswith(b"}") and _is_object(self._rest)) or self._is_noise():
            lines += self._rest + b"\n"
            self._rest.clear()
        return lines

    def _is_noise(self) -> bool:
        return _NOISE.match(self._rest) is not None


def _is_object(data: bytes | bytearray) -> bool:
    try:
        # Half a surrogate pair would be refused, and has no bearing on where a message ends.
        _SYNTAX.decode(data.replace(rb"\u", rb"\/"))
    except (msgspec.DecodeError, RecursionError):
        return False
    return data.lstrip().startswith(b"{")


class SocketLink:
    """A `Link`, and the receiver of its channel."""

    def __init__(self, peer: Peer, *, channel: Channel, endpoint: Endpoint) -> None:
        self._peer = peer
        self._channel = channel
        self._endpoint = endpoint
        self._lines = Reframer(endpoint.message_bytes)
        channel.attach(endpoint, self)

    def write(self, message: bytes) -> None:
        # A relay needs the newline, and to any other server it is white space.
        self._channel.write(message + b"\n")

    def pause_reading(self) -> None:
        self._channel.pause_reading()

    def resume_reading(self) -> None:
        self._channel.resume_reading()

    async def close(self) -> None:
        await self._channel.hang_up()

    def messages_received(self, messages: list[bytes]) -> None:
        try:
            lines = b"".join(map(self._lines.feed, messages))
        except LineTooLong:
            self._channel.fail(self._endpoint.too_long())
            return
        if lines and not self._peer.lost:
            self._peer.feed(lines)

    def link_lost(self, error: LinkError) -> None:
        self._peer.lose(error)
