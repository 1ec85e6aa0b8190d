"""Another bridge as a provider."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from compat.acp.peer import AgentFailure, RpcError
from compat.provider import Listener, Message, Outcome, SessionSpec
from compat.remote.attachments import read_uploads
from compat.remote.bridge import wire
from compat.remote.bridge.pool import Pool
from compat.remote.bridge.turns import DurableTurn, PlainTurn, RelayedTurn
from compat.remote.endpoint import Endpoint, LinkError
from compat.remote.provider import FAREWELL_SECONDS, RemoteProvider
from contract.providers import Health
from contract.settings import ProviderSettings
from contract.turns import Failure
from contract.wire import Json, new_id

FIRST_RECHECK_SECONDS = 0.25
LONGEST_RECHECK_SECONDS = 15
MAX_OWED_CANCELS = 10_000


class RemoteBridge(RemoteProvider):
    def __init__(self, endpoint: Endpoint, own: ProviderSettings) -> None:
        super().__init__(endpoint, own)
        self._pool = Pool(endpoint)
        self._greeting: asyncio.Future[Json | Exception] | None = None
        # The params that cancel turns which were given up while the other bridge was out of reach.
        self._owed: deque[Json] = deque(maxlen=MAX_OWED_CANCELS)

    async def start(self, spec: SessionSpec, listener: Listener) -> "BridgeConversation":
        place: Json = {}
        if self._own.directory or not spec.scratch:
            place["workingDirectory"] = self._directory(spec)
        if self._own.provider:
            place["provider"] = self._own.provider
        conversation = BridgeConversation(self._pool, listener, place, self._owe)
        async with self._starting():
            await self._greet()
            if spec.resume:
                await conversation.reload(spec.resume)
        return conversation

    async def maintain(self, report: Callable[[Health], None]) -> NoReturn:
        try:
            async with self._pool.kept_open():
                while True:
                    await self._pool.troubled.wait()
                    await self._recover(report)
        finally:
            if self._greeting:
                self._greeting.cancel()
                await asyncio.wait([self._greeting])

    async def _recover(self, report: Callable[[Health], None]) -> None:
        pause = FIRST_RECHECK_SECONDS
        while self._pool.troubled.is_set():
            await asyncio.sleep(pause)
            pause = min(pause * 2, LONGEST_RECHECK_SECONDS)
            self._pool.troubled.clear()
            report(await self.probe())
            with suppress(LinkError, TimeoutError):
                while self._owed:
                    with suppress(RpcError):
                        async with asyncio.timeout(self._endpoint.start_timeout):
                            await self._pool.call("session.cancel", self._owed[0])
                    self._owed.popleft()

    def _owe(self, cancel: Json) -> None:
        self._owed.append(cancel)
        self._pool.troubled.set()

    async def _examine(self) -> Health:
        return wire.health_of(await self._greet(), self._own.provider, self._endpoint)

    async def _greet(self) -> Json:
        """Its capabilities. Sessions that start together share one call."""
        if self._greeting is None or self._greeting.done():
            self._greeting = asyncio.create_task(self._ask_capabilities())
        reply = await asyncio.shield(self._greeting)
        if isinstance(reply, Exception):
            raise reply
        return reply

    async def _ask_capabilities(self) -> Json | Exception:
        try:
            async with asyncio.timeout(self._endpoint.start_timeout):
                capabilities = await self._pool.call("acp.capabilities", {})
        except (LinkError, RpcError, TimeoutError) as error:
            return error
        self._pool.dialect = wire.dialect_of(capabilities)
        return capabilities


class BridgeConversation:
    """A session on the other bridge. It holds no connection, so a lost one does not end it."""

    def __init__(
        self, pool: Pool, listener: Listener, place: Json, owe: Callable[[Json], None]
    ) -> None:
        # Over there all of this bridge's users are one, so nobody may choose or guess the id.
        self.ref = new_id("relay")
        self.restored = False
        self.usable = True
        self.model: str | None = None
        self._pool = pool
        self._listener = listener
        self._place = place
        self._owe = owe
        self._exists = False
        self._sent = False
        self._offset = 0
        self._cancelled = False
        # The running turn, or one whose end is not known.
        self._turn: RelayedTurn | None = None

    async def reload(self, ref: str) -> None:
        """A Go bridge cannot say whether it still has a session, so there it starts afresh."""
        if self._pool.dialect.durable:
            with suppress(RpcError):
                await self._pool.call("session.get", {"sessionId": ref})
                self.ref = ref
                self.restored = self._exists = self._sent = True

    async def send(self, message: Message) -> Outcome:
        self._cancelled = False
        try:
            params = await self._params(message)
            if self._cancelled:
                return Outcome("cancelled")
            turn = self._turn = self._new_turn(params)
            self._sent = True
            outcome = await turn.run()
        except AgentFailure as error:
            self.usable = False
            failure = error.failure
            if failure is Failure.PROVIDER_UNAVAILABLE and self._pool.dialect.durable:
                # It could not be reached again, but the turn may well have run.
                failure = Failure.AGENT_EXITED
            return Outcome(failure=failure, error=error.reason)
        self._turn, self._offset = None, turn.offset
        self._exists |= outcome.failure is None
        self.model = str(turn.result.get("resolvedModel") or "") or self.model
        if isinstance(turn, DurableTurn) and (turn.planned or message.mode == "plan"):
            await self._learn_mode(message)
        return outcome

    def cancel(self) -> None:
        self._cancelled = True
        if self._turn:
            self._turn.cancel()

    async def discard(self) -> None:
        await self.close()

    async def close(self) -> None:
        """Closing the session there also cancels its turn, and keeps its history."""
        self.usable = False
        if not self._sent:
            return
        self._sent = False
        try:
            async with asyncio.timeout(FAREWELL_SECONDS):
                await self._pool.call("session.close", {"sessionId": self.ref})
        except (TimeoutError, LinkError, RpcError):
            if self._turn and self._turn.turn_id:
                self._owe({"sessionId": self.ref, "turnId": self._turn.turn_id})

    async def _params(self, message: Message) -> Json:
        params = {"sessionId": self.ref, "taskPrompt": message.text} | self._place
        optional = {"model": message.model, "thinking": message.thinking}
        params |= {key: value for key, value in optional.items() if value}
        if uploads := await read_uploads(message.attachments):
            params["inlineAttachments"] = [
                {"name": each.name, "mimeType": each.mime_type, "content": each.base64}
                for each in uploads
            ]
        if self._pool.dialect.durable:
            # With `ask`, all that needs a decision comes here, whatever this turn's permission is.
            # A turn that still runs there is one that this bridge has given up.
            own = {"permission": "ask", "ifBusy": "interrupt", "agentMode": message.mode}
            return params | own | {"idempotencyKey": new_id("key")}
        if message.mode != "default":
            reason = f"{self._pool.endpoint.title} offers no {message.mode} mode."
            raise AgentFailure(Failure.MODE_UNAVAILABLE, reason)
        routing = {
            "routingMode": "explicit",
            "explicitExecutionTarget": "agent",
            "explicitProviderId": self._place.get("provider", ""),
            "explicitModel": message.model or "",
        }
        return params | {"threadId": self.ref, "routing": routing}

    def _new_turn(self, params: Json) -> RelayedTurn:
        method = "session.message" if self._exists else "session.start"
        if self._pool.dialect.durable:
            return DurableTurn(self._pool, self._listener, method, params, self._offset)
        return PlainTurn(self._pool, self._listener, method, params)

    async def _learn_mode(self, message: Message) -> None:
        """No event says that the agent entered or left plan mode."""
        with suppress(TimeoutError, LinkError, RpcError):
            async with asyncio.timeout(FAREWELL_SECONDS):
                session = await self._pool.call("session.get", {"sessionId": self.ref})
            mode = session.get("agentMode")
            if mode != message.mode:
                self._listener.mode_changed("plan" if mode == "plan" else "default")
