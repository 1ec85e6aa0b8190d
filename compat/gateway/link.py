"""The bridge's standing connection to a gateway, which comes back by itself."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NoReturn

from compat.gateway import faults
from compat.gateway.channel import HANDSHAKE_SECONDS, Address, Channel, Hear, Powers, dial
from compat.gateway.device import Device
from compat.gateway.faults import Unusable

# No admin scope: the gateway would lend it to the model, in every user's turn.
POWERS = Powers(
    "acp-bridge",
    scopes=("operator.read", "operator.write", "operator.approvals"),
    caps=("tool-events", "exec-approvals"),
)
NEEDED_METHODS = (
    "agent.wait",
    "chat.abort",
    "chat.history",
    "chat.send",
    "sessions.abort",
    "sessions.create",
    "sessions.describe",
    "sessions.patch",
)

FIRST_RETRY_SECONDS = 0.25
# The longest pause while runs are open there, while it is merely down, and when it refuses us.
URGENT_RETRY_SECONDS, DOWN_RETRY_SECONDS, REFUSED_RETRY_SECONDS = 1.0, 10.0, 30.0
# A connection that lasts this long is no failure.
STEADY_SECONDS = 10.0
# After this many failures in a row, even a connection that was accepted is reported as one.
FLAPS = 4


def retry_pause(failures: int, *, passing: bool, urgent: bool) -> float:
    if not passing:
        longest = REFUSED_RETRY_SECONDS
    else:
        longest = URGENT_RETRY_SECONDS if urgent else DOWN_RETRY_SECONDS
    return min(FIRST_RETRY_SECONDS * 2.0 ** min(failures, 16), longest)


def _flapping() -> Unusable:
    return faults.unreachable("The connection to the gateway keeps dropping.")


class Link:
    """With neither `channel` nor `fault`, it has yet to find out how things stand."""

    def __init__(self, address: Address, device_path: Path) -> None:
        self.address = address
        self._device_path = device_path
        self._changed = asyncio.Event()
        self.channel: Channel | None = None
        self.fault: Unusable | None = None
        self.connected_at: float | None = None

    @cached_property
    def device(self) -> Device:
        return Device(self._device_path)

    async def settled(self) -> Channel:
        """The channel. Waits out an attempt whose end is unknown, and raises `Unusable`."""
        with suppress(TimeoutError):
            async with asyncio.timeout(2 * HANDSHAKE_SECONDS):
                while not (self.fault or (self.channel and self.channel.open)):
                    await self._changed.wait()
        if self.channel:
            return self.channel
        # An exception that is raised again and again would grow its traceback without end.
        raise (self.fault or _flapping()).with_traceback(None)

    async def up(self) -> Channel:
        """The channel, however long that takes."""
        while not (self.channel and self.channel.open):
            await self._changed.wait()
        return self.channel

    async def maintain(
        self,
        hear: Hear,
        attend: Callable[[Channel], Coroutine[None, None, None]],
        changed: Callable[[], None],
        urgent: Callable[[], bool],
    ) -> NoReturn:
        """`attend` runs beside each channel for as long as that is open."""

        def become(channel: Channel | None, fault: Unusable | None) -> None:
            self.channel, self.fault = channel, fault
            self._changed.set()
            self._changed = asyncio.Event()
            changed()

        failures = 0
        while True:
            try:
                async with dial(self.address, self.device, POWERS) as channel:
                    offered = channel.hello.features.methods
                    if missing := [name for name in NEEDED_METHODS if name not in offered]:
                        raise faults.lacks_methods(missing)
                    self.connected_at = time.time()
                    become(channel, None)
                    try:
                        async with asyncio.TaskGroup() as tasks:
                            duty = tasks.create_task(attend(channel))
                            await channel.listen(hear)
                            duty.cancel()
                    finally:
                        become(None, None)
                if time.time() - self.connected_at > STEADY_SECONDS:
                    failures = 0
                elif failures >= FLAPS:
                    become(None, _flapping())
            except Unusable as fault:
                become(None, fault)
            passing = self.fault is None or self.fault.passing
            pause = retry_pause(failures, passing=passing, urgent=urgent())
            await asyncio.sleep(pause * random.uniform(0.8, 1))
            failures += 1
