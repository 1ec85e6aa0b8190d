"""The sessions in which a run may be going, and putting an end to those that nobody follows.

A gateway carries on when the bridge dies, and after a restart of its own it resumes interrupted
runs unasked. An abort does not prevent that, but archiving the session does.
"""

import asyncio
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NoReturn
from urllib.parse import quote, unquote

import structlog

from compat.acp.peer import as_object
from compat.gateway.channel import Channel
from compat.gateway.faults import GatewayError
from contract.wire import Json

logger = structlog.get_logger()

FIRST_RETRY_SECONDS, LAST_RETRY_SECONDS = 0.5, 60.0


async def describe(channel: Channel, key: str) -> Json:
    """The gateway's row for a session. Empty if it has none."""
    return as_object(
        as_object(await channel.call("sessions.describe", {"key": key})).get("session")
    )


class Ledger:
    """An empty file for each such session, so that the list outlives the bridge."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._followed: set[str] = set()
        self._more = asyncio.Event()

    @cached_property
    def _abandoned(self) -> set[str]:
        return {unquote(path.name) for path in self._directory.glob("*")} - self._followed

    def __bool__(self) -> bool:
        return bool(self._followed or self._abandoned)

    def is_abandoned(self, key: str) -> bool:
        return key in self._abandoned

    def begin(self, key: str) -> None:
        """Call this before the prompt goes out."""
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._path(key).touch()
        self._followed.add(key)

    def end(self, key: str) -> None:
        """Nothing is running in the session."""
        self._followed.discard(key)
        self._abandoned.discard(key)
        self._path(key).unlink(missing_ok=True)

    def abandon(self, key: str) -> None:
        """Have the session stopped for good, now or when the gateway is next reached."""
        self._followed.discard(key)
        self._abandoned.add(key)
        self._more.set()

    async def retire_forever(self, channel: Channel) -> NoReturn:
        pause = FIRST_RETRY_SECONDS
        while True:
            self._more.clear()
            await asyncio.gather(*(self._retire(channel, key) for key in self._abandoned))
            pause = min(pause * 2, LAST_RETRY_SECONDS) if self._abandoned else FIRST_RETRY_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(pause if self._abandoned else None):
                    await self._more.wait()

    async def _retire(self, channel: Channel, key: str) -> None:
        try:
            if session := await describe(channel, key):
                await stop(channel, key)
                archive = {"archived": True, "expectedSessionId": session.get("sessionId")}
                await channel.call("sessions.patch", {"key": key} | archive)
                # The gateway may have resumed the run between the two.
                await stop(channel, key)
        except GatewayError as error:
            logger.warning("could not stop an abandoned gateway run yet", code=error.code)
        else:
            self.end(key)

    def _path(self, key: str) -> Path:
        return self._directory / quote(key, safe="")


async def stop(channel: Channel, key: str) -> None:
    """Abort whatever the session is running or has queued."""
    await channel.call("sessions.abort", {"key": key, "clearQueued": True})
