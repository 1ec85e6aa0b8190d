"""`acp-bridge stdio`: ACP on stdin and stdout, relayed to the bridge's socket."""

import asyncio
import threading
from contextlib import suppress

from websockets.asyncio.client import ClientConnection
from websockets.exceptions import ConnectionClosed

from bridge.cli.options import Target
from bridge.cli.output import STDOUT, note, write
from bridge.cli.relay import Relay
from bridge.client import RECONNECT_SECONDS, Backoff, Client, TokenRefused, Unreachable, why_closed
from contract.errors import BridgeError

UNSENT_LINES = 64
# After stdin ends: time for the replies to what was already asked.
PARTING_SECONDS = 2


def stdio(
    *,
    provider: str | None = None,
    workspace: str | None = None,
    reconnect_seconds: float = RECONNECT_SECONDS,
    target: Target | None = None,
) -> None:
    """Be an ACP agent on stdin and stdout, for an editor that can only launch a command.

    Args:
        provider: The agent for new sessions. Default: the first that works.
        workspace: Where new sessions work. Default: the editor's directory, if the bridge has it.
        reconnect_seconds: How long requests wait for a lost connection before they fail.
    """
    query = {"provider": provider, "workspace": workspace}
    client = (target or Target()).client()
    given = {name: value for name, value in query.items() if value}
    asyncio.run(_Pipe(client, given, reconnect_seconds).run())


class _Pipe:
    def __init__(self, client: Client, query: dict[str, str], patience: float) -> None:
        self._client = client
        self._query = query
        self._patience = patience
        self._relay = Relay(lambda line: write(STDOUT, f"{line}\n"))
        # None stands for the end of stdin.
        self._unsent: asyncio.Queue[str | None] = asyncio.Queue(UNSENT_LINES)
        self._spoke = asyncio.Event()
        self._left = asyncio.Event()
        self._all_sent = False

    @property
    def _is_done(self) -> bool:
        return self._all_sent and self._relay.is_idle

    async def run(self) -> None:
        socket = await self._client.dial(self._query)
        loop = asyncio.get_running_loop()
        # A thread, because stdin may be a file or a terminal as well as a pipe.
        threading.Thread(target=self._read_stdin, args=[loop], daemon=True).start()
        relaying = asyncio.create_task(self._relay_from(socket))
        leaving = asyncio.create_task(self._left.wait())
        try:
            await asyncio.wait([relaying, leaving], return_when=asyncio.FIRST_COMPLETED)
            with suppress(TimeoutError):
                await asyncio.wait_for(relaying, PARTING_SECONDS)
        except TokenRefused as error:
            self._relay.fail(str(error))
            raise
        finally:
            leaving.cancel()

    def _read_stdin(self, loop: asyncio.AbstractEventLoop) -> None:
        with open(0, encoding="utf-8", errors="replace", newline="\n", closefd=False) as stdin:
            for line in filter(str.strip, stdin):
                asyncio.run_coroutine_threadsafe(self._queue(line), loop).result()
        asyncio.run_coroutine_threadsafe(self._queue(None), loop)

    async def _queue(self, line: str | None) -> None:
        (self._left if line is None else self._spoke).set()
        await self._unsent.put(line)

    async def _relay_from(self, socket: ClientConnection) -> None:
        backoff = Backoff(self._patience)
        while True:
            try:
                async with socket:
                    with backoff.connected():
                        return await self._exchange(socket)
            except ConnectionClosed as closed:
                problem = why_closed(closed)
            self._relay.lost()
            note(str(problem))
            if isinstance(problem, BridgeError):
                # Sending it again would only close the next socket.
                self._relay.fail(problem.message)
            socket = await self._redial(backoff, Unreachable(str(problem)))
            note("Connected again.")

    async def _redial(self, backoff: Backoff, problem: Unreachable) -> ClientConnection:
        """After too long an outage, fail what waits, and try again when the editor next speaks."""
        while True:
            try:
                await backoff.pause_or_raise(problem)
            except Unreachable:
                while not self._unsent.empty():
                    self._relay.from_editor(self._unsent.get_nowait() or "")
                self._relay.fail(str(problem))
                self._spoke.clear()
                await self._spoke.wait()
                backoff.reset()
            try:
                return await self._client.dial(self._query)
            except Unreachable as error:
                problem = error

    async def _exchange(self, socket: ClientConnection) -> None:
        """Returns once stdin has ended and every request has its reply."""
        sending = asyncio.create_task(self._send_all(socket, self._relay.reopening()))
        try:
            async for text in socket:
                for line in self._relay.from_bridge(str(text)):
                    await socket.send(line)
                if self._is_done:
                    return
            if not self._is_done:
                # Iterating ends quietly at an orderly close, and this says why.
                await socket.recv()
        finally:
            sending.cancel()
            await asyncio.wait([sending])

    async def _send_all(self, socket: ClientConnection, first: list[str]) -> None:
        # The reader hears of a close too.
        with suppress(ConnectionClosed):
            for line in first:
                await socket.send(line)
            while (received := await self._unsent.get()) is not None:
                for line in self._relay.from_editor(received):
                    await socket.send(line)
            self._all_sent = True
            if self._is_done:
                await socket.close()
