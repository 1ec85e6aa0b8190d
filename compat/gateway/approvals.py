"""A run's requests for approval, from the gateway to a person and back."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from compat.acp.peer import as_object
from compat.acp.tools import objects
from compat.gateway.channel import Channel
from compat.gateway.faults import GatewayError
from compat.gateway.updates import string
from compat.provider import Answer, Listener, Verdict
from contract.approvals import Action
from contract.wire import Json

REQUESTED, RESOLVED = "exec.approval.requested", "exec.approval.resolved"
RESOLVE = "exec.approval.resolve"

_SHOWN = ("cwd", "host", "nodeId", "resolvedPath", "envKeys", "warningText")


def action_of(request: Json) -> Action:
    command = string(request.get("command"))
    return Action(
        kind="tool",
        title=command or "Run a command on the gateway",
        tool_kind="execute",
        tool_call_id=string(request.get("toolCallId")) or None,
        command=command or None,
        detail={key: request[key] for key in _SHOWN if request.get(key)},
    )


class Approvals:
    def __init__(
        self,
        listener: Listener,
        deliver: Callable[[str, Json], Awaitable[Any]],
        stopping: asyncio.Event,
        tasks: asyncio.TaskGroup,
    ) -> None:
        """`deliver` makes a call, again if need be, but never to a gateway that has restarted."""
        self._listener = listener
        self._deliver = deliver
        self._stopping = stopping
        self._tasks = tasks
        self._asked: dict[str, asyncio.Future[Answer]] = {}
        self._relays: list[asyncio.Task[None]] = []

    def ask(self, approval: Json, channel: Channel) -> None:
        approval_id = string(approval.get("id"))
        if approval_id in self._asked:
            return
        deadline = approval.get("expiresAtMs")
        patience = channel.seconds_until(deadline) if isinstance(deadline, int | float) else None
        answer = self._listener.ask(action_of(as_object(approval.get("request"))), patience)
        self._asked[approval_id] = answer
        self._relays.append(self._tasks.create_task(self._relay(approval_id, answer)))

    def withdraw(self, approval_id: str) -> None:
        if answer := self._asked.get(approval_id):
            answer.cancel()

    async def catch_up(self, channel: Channel, key: str) -> None:
        """Ask what was raised, and withdraw what was settled, while the socket was down."""
        earlier = set(self._asked)
        for approval in objects(await channel.call("exec.approval.list", {})):
            if as_object(approval.get("request")).get("sessionKey") == key:
                earlier.discard(string(approval.get("id")))
                self.ask(approval, channel)
        for approval_id in earlier:
            self.withdraw(approval_id)

    def close(self) -> None:
        for answer in self._asked.values():
            answer.cancel()
        for relay in self._relays:
            relay.cancel()

    async def _relay(self, approval_id: str, answer: asyncio.Future[Answer]) -> None:
        allowed = (await answer).verdict is Verdict.ALLOW
        # The abort settles it. A denial that came first would let the model go on.
        if not self._stopping.is_set():
            # A refusal means that it was settled at the gateway in the meantime.
            with suppress(GatewayError):
                decision = "allow-once" if allowed else "deny"
                await self._deliver(RESOLVE, {"id": approval_id, "decision": decision})
