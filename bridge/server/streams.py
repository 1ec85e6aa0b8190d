"""Sending session logs and the approval inbox to one client."""

import asyncio
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

import msgspec

from bridge.server.connection import Connection
from contract.errors import BridgeError, Code
from contract.frames import body_budget, shorten
from contract.sessions import SubscribeParams
from contract.turns import Turn
from orchestrator.core import Orchestrator
from orchestrator.sessions.admission import Admitted
from orchestrator.store.rows import FINAL

SESSION_UPDATE = b"session.update"
SESSION_UNSUBSCRIBED = b"session.unsubscribed"
APPROVAL_UPDATE = b"approval.update"


@dataclass(slots=True)
class _Subscription:
    session_key: int
    after: int
    # Everything up to here has been written to the client.
    sent: int
    ended: bool = False
    progress: asyncio.Event = field(default_factory=asyncio.Event)
    task: asyncio.Task[None] | None = None

    def end(self) -> None:
        self.ended = True
        self.progress.set()

    async def reach(self, offset: int) -> None:
        while self.sent < offset and not self.ended:
            self.progress.clear()
            await self.progress.wait()


class Streams:
    def __init__(self, core: Orchestrator, connection: Connection) -> None:
        self._core = core
        self._connection = connection
        self._subscriptions: dict[str, _Subscription] = {}
        self._inbox: asyncio.Task[None] | None = None

    async def relay_turn(self, admitted: Admitted, *, payload: bool) -> Turn:
        """Send the turn's events, then return its result.

        A subscription of the same client sends those that it covers, so none arrives twice.
        """
        if self._connection.can_stream:
            # If the start of an old turn has been trimmed from the log, there is still its result.
            with suppress(BridgeError):
                await self._relay_events(admitted, payload)
        turn = await self._core.sessions.ended(admitted.session_key, admitted.turn_key)
        if subscription := self._subscription_to(admitted):
            await subscription.reach(turn.offset)
        return turn

    async def subscribe(self, params: SubscribeParams, *, payload: bool) -> int:
        """Start streaming, in place of any earlier subscription. Returns the log's last offset."""
        self._require_stream()
        session = await self._core.sessions.locate(self._connection.caller, params)
        self.unsubscribe(params.session_id)
        most = self._core.settings.limits.subscriptions
        if len(self._subscriptions) >= most:
            message = f"a connection may have at most {most} subscriptions"
            raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="subscriptions")
        after = session.last_offset if params.after is None else params.after
        subscription = _Subscription(session.key, after, sent=after)
        self._subscriptions[params.session_id] = subscription
        subscription.task = self._connection.spawn(
            self._serve(params.session_id, subscription, payload)
        )
        return session.last_offset

    def unsubscribe(self, session_id: str) -> None:
        if subscription := self._subscriptions.pop(session_id, None):
            subscription.end()
            assert subscription.task is not None
            subscription.task.cancel()

    def subscribe_inbox(self, *, payload: bool) -> None:
        self._require_stream()
        if self._inbox:
            self._inbox.cancel()
        self._inbox = self._connection.spawn(self._serve_inbox(payload))

    def _require_stream(self) -> None:
        if not self._connection.can_stream:
            raise BridgeError(
                Code.INVALID_REQUEST,
                "a subscription needs the WebSocket, or `Accept: text/event-stream`",
            )

    def _subscription_to(self, admitted: Admitted) -> _Subscription | None:
        found = self._subscriptions.get(admitted.session_id)
        return found if found and found.session_key == admitted.session_key else None

    async def _relay_events(self, admitted: Admitted, payload: bool) -> None:
        with self._core.sessions.follow(admitted.session_key, admitted.first_offset - 1) as cursor:
            while True:
                events = [e for e in await cursor.next() if e.turn_key == admitted.turn_key]
                covering = self._subscription_to(admitted)
                if own := [e.body for e in events if not covering or e.offset <= covering.after]:
                    await self._connection.notify(SESSION_UPDATE, own, payload=payload)
                if events and events[-1].kind == FINAL:
                    return

    async def _serve(self, session_id: str, subscription: _Subscription, payload: bool) -> None:
        try:
            await self._connection.while_open(self._pump(subscription, payload))
        except BridgeError as error:
            del self._subscriptions[session_id]
            subscription.end()
            why = {"sessionId": session_id, "offset": subscription.sent, "code": error.code}
            params = msgspec.json.encode(why | error.data | {"error": error.message})
            await self._connection.notify(SESSION_UNSUBSCRIBED, [params], payload=payload)
        finally:
            subscription.end()

    async def _pump(self, subscription: _Subscription, payload: bool) -> None:
        with self._core.sessions.follow(subscription.session_key, subscription.after) as cursor:
            while True:
                # Not kept in a variable, so that an idle subscriber holds no events.
                await self._connection.notify(
                    SESSION_UPDATE, [event.body for event in await cursor.next()], payload=payload
                )
                subscription.sent = cursor.position
                subscription.progress.set()

    async def _serve_inbox(self, payload: bool) -> None:
        with suppress(BridgeError):
            await self._connection.while_open(self._pump_inbox(payload))

    async def _pump_inbox(self, payload: bool) -> None:
        budget = body_budget(self._core.settings.limits.frame_bytes)
        async with aclosing(self._core.approvals.inbox(self._connection.caller)) as inbox:
            async for approval in inbox:
                body = msgspec.json.encode(approval)
                body = body if len(body) <= budget else shorten(body, budget)
                await self._connection.notify(APPROVAL_UPDATE, [body], payload=payload)
