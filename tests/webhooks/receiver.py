"""The other end of a webhook."""

import asyncio
import base64
import json
from dataclasses import dataclass

from tests.support.rpc import eventually

SECRET = "whsec_" + base64.b64encode(b"a test key of thirty-two bytes..").decode()
PATH = "/hooks/path-that-is-a-secret"


@dataclass
class Post:
    path: str
    headers: dict
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


class Receiver:
    """A loopback HTTP server. It answers with `replies` in turn, and then with `otherwise`.

    A reply is a status with any headers, or None to say nothing until the sender leaves.
    """

    def __init__(self, replies, otherwise):
        self.posts = []
        self.replies = list(replies)
        self.otherwise = otherwise
        self._handlers = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}{PATH}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        await asyncio.gather(*self._handlers)

    async def heard(self, count):
        await eventually(lambda: len(self.posts) >= count)
        return self.posts

    async def _serve(self, reader, writer):
        self._handlers.add(asyncio.current_task())
        try:
            first, *lines = (await reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {k.lower(): v for k, v in (line.split(": ", 1) for line in lines)}
            body = await reader.readexactly(int(headers["content-length"]))
            self.posts.append(Post(first.split()[1], headers, body))
            if reply := self.replies.pop(0) if self.replies else self.otherwise:
                writer.write(f"HTTP/1.1 {reply}\r\ncontent-length: 0\r\n\r\n".encode())
            await reader.read()
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()
