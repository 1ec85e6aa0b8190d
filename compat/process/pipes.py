"""Non-blocking ends of a child's pipes.

asyncio's transports cannot be drained on demand, which is how a child's last words are put
before the news of its exit even when a grandchild keeps the pipe open.
"""

import asyncio
import os
import time
from collections.abc import Callable
from typing import IO

READ_BYTES = 64 * 1024
# More than any pipe holds, so that a grandchild that goes on writing cannot prolong a drain.
MAX_DRAIN_READS = 32

# Waking up costs ten times what a chunk does. When small reads come close together, a short rest
# lets chunks gather in the pipe.
SMALL_READ_BYTES = 16 * 1024
CLOSE_READS_BEFORE_REST = 8
REST_SECONDS = 0.002


class PipeReader:
    def __init__(
        self, pipe: IO[bytes], received: Callable[[bytes], None], ended: Callable[[], None]
    ) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipe = pipe
        self._fd = pipe.fileno()
        self._received = received
        self._ended = ended
        self._pauses = 1
        self._last_read_at = 0.0
        self._close_reads = 0
        os.set_blocking(self._fd, False)
        self.resume()

    def pause(self) -> None:
        """Stop reading until a matching `resume`."""
        self._pauses += 1
        if self._pauses == 1 and not self._pipe.closed:
            self._loop.remove_reader(self._fd)

    def resume(self) -> None:
        self._pauses -= 1
        if self._pauses == 0 and not self._pipe.closed:
            self._loop.add_reader(self._fd, self._readable)

    def drain(self) -> None:
        """Deliver what is in the pipe now, paused or not, and close it."""
        for _ in range(MAX_DRAIN_READS):
            if self._pipe.closed or not self._read():
                break
        self.close()

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_reader(self._fd)
            self._pipe.close()

    def _readable(self) -> None:
        size = self._read()
        now = time.monotonic()
        close = now - self._last_read_at < 2 * REST_SECONDS
        self._close_reads = self._close_reads + 1 if close else 0
        self._last_read_at = now
        if self._close_reads >= CLOSE_READS_BEFORE_REST and 0 < size < SMALL_READ_BYTES:
            self.pause()
            self._loop.call_later(REST_SECONDS, self.resume)

    def _read(self) -> int:
        try:
            data = os.read(self._fd, READ_BYTES)
        except BlockingIOError:
            return 0
        if data:
            self._received(data)
        else:
            self.close()
            self._ended()
        return len(data)


class PipeWriter:
    def __init__(self, pipe: IO[bytes]) -> None:
        self._loop = asyncio.get_running_loop()
        self._pipe = pipe
        self._fd = pipe.fileno()
        self._unsent = bytearray()
        os.set_blocking(self._fd, False)

    @property
    def unsent_bytes(self) -> int:
        return len(self._unsent)

    def write(self, data: bytes) -> None:
        """Send now or when the pipe has room. If the reader has gone, the data is dropped."""
        if not self._pipe.closed:
            self._unsent += data
            self._flush()

    def close(self) -> None:
        if not self._pipe.closed:
            self._loop.remove_writer(self._fd)
            self._pipe.close()
            self._unsent.clear()

    def _flush(self) -> None:
        try:
            del self._unsent[: os.write(self._fd, self._unsent)]
        except BlockingIOError:
            pass
        except BrokenPipeError:
            self.close()
            return
        if self._unsent:
            self._loop.add_writer(self._fd, self._flush)
        else:
            self._loop.remove_writer(self._fd)
