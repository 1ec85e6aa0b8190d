"""One client's WebSocket or HTTP request, as the methods see it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable
from typing import Any, TypeVar

import structlog

from bridge.server.envelope import notification
from contract.accounts import Caller
from contract.errors import BridgeError, Code

T = TypeVar("T")
logger = structlog.get_logger()

# Writes messages in order. It waits while the client is slow, and does nothing once it has gone.
Send = Callable[[list[bytes]], Awaitable[None]]

# Calls that arrived just before the client left get this long to submit their work.
PARTING_SECONDS = 0.1


class Connection:
    """Owns the tasks that serve a client. No turn is among them: turns outlive connections."""

    def __init__(self, caller: Caller, token_digest: str, send: Send | None) -> None:
        """`send` is None for a plain HTTP reply, which can carry no notifications."""
        self.caller = caller
        self.token_digest = token_digest
        self.revoked = False
        # Closes the transport, where it would otherwise stay open.
        self.hang_up: Callable[[], Awaitable[None]] | None = None
        self.can_stream = send is not None
        self._send = send
        self._seq = 0
        self._tasks: set[asyncio.Task[None]] = set()
        self._waits: set[asyncio.Timeout] = set()
        self._deadline: float | None = None
        self._sending = asyncio.Lock()

    async def notify(self, method: bytes, params: Iterable[bytes], *, payload: bool) -> None:
        assert self._send is not None
        # Held across the write, so that `seq` rises by one from each notification to the next.
        async with self._sending:
            if self.revoked:
                return
            messages = [
                notification(method, each, seq, payload=payload)
                for seq, each in enumerate(params, self._seq + 1)
            ]
            self._seq += len(messages)
            await self._send(messages)

    async def send(self, messages: list[bytes]) -> None:
        """For a dialect with an envelope of its own."""
        assert self._send is not None
        async with self._sending:
            if not self.revoked:
                await self._send(messages)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def while_open(self, work: Awaitable[T]) -> T:
        """Await `work`, unless the connection is cut short first."""
        wait = asyncio.timeout_at(self._deadline)
        try:
            async with wait:
                self._waits.add(wait)
                try:
                    return await work
                finally:
                    self._waits.discard(wait)
        except TimeoutError:
            if not wait.expired():
                raise
            self.check_token()
            message = "the bridge is shutting down: ask again when it is back"
            raise BridgeError(Code.OVERLOADED, message, retryable=True) from None

    def cut_short(self, seconds: float) -> None:
        """End every call and stream that is still going in `seconds`."""
        deadline = asyncio.get_running_loop().time() + seconds
        if self._deadline is None or deadline < self._deadline:
            self._deadline = deadline
            for wait in self._waits:
                if not wait.expired():
                    wait.reschedule(deadline)

    def check_token(self) -> None:
        if self.revoked:
            raise BridgeError(Code.UNAUTHORIZED, "the token is no longer valid")

    def revoke(self) -> None:
        """Nothing more is sent or started. Calls in flight get a moment to reply."""

        async def close() -> None:
            await asyncio.sleep(PARTING_SECONDS * 2)
            if self.hang_up:
                await self.hang_up()

        if not self.revoked:
            self.revoked = True
            self.cut_short(PARTING_SECONDS)
            self.spawn(close())

    async def finished(self) -> None:
        while self._tasks:
            await asyncio.wait(self._tasks)

    def abandon(self) -> None:
        for task in self._tasks:
            task.cancel()

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("serving a client failed", user=self.caller.name, exc_info=error)
