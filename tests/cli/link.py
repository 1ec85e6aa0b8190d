"""A TCP link to a test's server that can be cut."""

import asyncio
from contextlib import suppress
from urllib.parse import urlsplit


class Link:
    def __init__(self, target_url):
        self._port = urlsplit(target_url).port
        self._writers = set()
        self._handlers = set()
        self.connections = 0
        # If the server sends these bytes, they are dropped and the link is cut, once.
        self.cut_at = None

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self.close()
        await asyncio.gather(*self._handlers)

    def cut(self):
        while self._writers:
            self._writers.pop().transport.abort()

    def close(self):
        self._server.close()
        self.cut()

    async def _join(self, client_reader, client_writer):
        self.connections += 1
        self._handlers.add(asyncio.current_task())
        try:
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._port)
        except ConnectionError:
            client_writer.close()
            return
        self._writers |= {client_writer, server_writer}
        await asyncio.gather(
            self._copy(client_reader, server_writer), self._copy(server_reader, client_writer)
        )

    async def _copy(self, reader, writer):
        with suppress(ConnectionError):
            while (data := await reader.read(65536)) and not writer.is_closing():
                if self.cut_at and self.cut_at in data:
                    self.cut_at = None
                    self.cut()
                else:
                    writer.write(data)
        writer.close()
