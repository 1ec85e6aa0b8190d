"""A gateway as a provider of turns, and as something that clients may call and watch."""

import asyncio
import secrets
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, Protocol

from compat.acp.peer import as_object
from compat.gateway import approvals, sessions, views
from compat.gateway.channel import Address, Channel, Powers, dial
from compat.gateway.conversation import GatewayConversation, list_models
from compat.gateway.device import Device
from compat.gateway.faults import GatewayError, Unanswered, Unusable
from compat.gateway.ledger import Ledger, describe
from compat.gateway.link import POWERS, Link
from compat.gateway.updates import string
from compat.provider import Conversation, Listener, ProviderError, SessionSpec
from contract.providers import Health, ProviderMetadata
from contract.wire import Json

# Clients' calls that are with the gateway at one time. Turns do not wait behind them.
MAX_RELAYED_CALLS = 16
MAX_QUEUED_DENIALS = 256

_ADMIN_POWERS = Powers(
    "acp-bridge (admins)", (*POWERS.scopes, "operator.admin", "operator.pairing"), caps=()
)


class Watcher(Protocol):
    """Hears a gateway on one user's behalf. Neither call may wait."""

    def changed(self) -> None:
        """The connection came, went or failed."""

    def push(self, event: str, payload: Json) -> None:
        """An event of one of the user's own runs."""


class Gateway:
    """A `compat.provider.Provider` that is `Linked`. It touches no file until it is maintained."""

    def __init__(
        self, name: str, metadata: ProviderMetadata, address: Address, directory: Path
    ) -> None:
        self.id = name
        self.metadata = metadata
        self.link = Link(address, directory / "device.json")
        self._admin_device = directory / "admin-device.json"
        self._ledger = Ledger(directory / "open-runs")
        self._conversations: dict[str, GatewayConversation] = {}
        self._watchers: dict[Watcher, str] = {}
        self._relaying = asyncio.Semaphore(MAX_RELAYED_CALLS)
        self._to_deny: asyncio.Queue[str] = asyncio.Queue(MAX_QUEUED_DENIALS)
        self._models: tuple[str, ...] = ()

    @property
    def defaults(self) -> Json:
        """What the gateway says of its default agent and session. Empty while it is down."""
        channel = self.link.channel
        return as_object(channel.hello.snapshot.get("sessionDefaults")) if channel else {}

    def glance(self) -> Health | None:
        return self.link.fault.health if self.link.fault else None

    async def probe(self) -> Health:
        try:
            return self._health(await self.link.settled())
        except Unusable as fault:
            return fault.health

    async def maintain(self, report: Callable[[Health], None]) -> NoReturn:
        def changed() -> None:
            if self.link.channel:
                report(self._health(self.link.channel))
            elif self.link.fault:
                report(self.link.fault.health)
            for watcher in self._watchers:
                watcher.changed()

        async def attend(channel: Channel) -> None:
            async with asyncio.TaskGroup() as duties:
                duties.create_task(self._ledger.retire_forever(channel))
                duties.create_task(self._deny_forever(channel))
                with suppress(GatewayError):
                    self._models = tuple(sorted(set((await list_models(channel)).values())))
                    report(self._health(channel))

        await self.link.maintain(self._hear, attend, changed, lambda: bool(self._ledger))

    async def start(self, spec: SessionSpec, listener: Listener) -> Conversation:
        try:
            try:
                key = await self._open_session(spec)
            except Unanswered:
                key = await self._open_session(spec)
        except Unusable as fault:
            raise ProviderError(fault.health) from None
        except GatewayError as error:
            health = Health("broken", f"The gateway opened no session: {error.message}")
            raise ProviderError(health, only_here=True) from None
        conversation = self._conversations[key] = GatewayConversation(
            self.link,
            self._ledger,
            key,
            listener,
            lambda: self._conversations.pop(key, None),
            restored=key == spec.resume,
        )
        return conversation

    async def view(self, user: str, method: str, params: Json) -> Json:
        """Call one of the harmless methods, and keep what `user` may see of the reply."""
        channel = await self.link.settled()
        view, mark = views.HARMLESS[method], self._mark(user)
        async with self._relaying:
            payload = await channel.call(method, view.params(params, mark))
        return view.payload(as_object(payload), mark)

    async def administer(self, method: str, params: Any, seconds: float) -> Any:
        """Call any method. What needs more power gets a connection and a device of its own."""
        channel = await self.link.settled()
        async with self._relaying:
            if method in views.HARMLESS:
                return await channel.call(method, params, seconds)
            device = Device(self._admin_device)
            async with dial(self.link.address, device, _ADMIN_POWERS) as channel:
                listening = asyncio.create_task(channel.listen())
                try:
                    return await channel.call(method, params, seconds)
                finally:
                    listening.cancel()

    @contextmanager
    def watch(self, user: str, watcher: Watcher) -> Iterator[None]:
        self._watchers[watcher] = user
        try:
            yield
        finally:
            del self._watchers[watcher]

    def _health(self, channel: Channel) -> Health:
        return Health("ok", version=channel.hello.server.version, models=self._models)

    def _mark(self, user: str) -> str:
        return f"acp-bridge-{self.link.device.tag(user)}-"

    async def _open_session(self, spec: SessionSpec) -> str:
        channel = await self.link.settled()
        # Anyone else is an admin, who can read all that the gateway has in any case.
        restricted = spec.user in (self.metadata.users or ())
        if spec.resume and not self._ledger.is_abandoned(spec.resume):
            session = await describe(channel, spec.resume)
            if session and not session.get("archived"):
                if session.get("status") == "running":
                    # Another node left it so.
                    self._ledger.abandon(spec.resume)
                # One from when its user was an admin can still reach everything.
                elif not restricted or await sessions.reopen_restricted(
                    channel, spec.resume, session
                ):
                    return spec.resume
        create = sessions.create_restricted if restricted else sessions.create
        return await create(channel, self._mark(spec.user) + secrets.token_hex(16))

    async def _hear(self, event: str, payload: Json) -> None:
        """The gateway sends everybody's events. Each goes only to the session that it names."""
        key = string(
            payload.get("sessionKey") or as_object(payload.get("request")).get("sessionKey")
        )
        if not key or self.link.channel is None:
            return
        for watcher, user in self._watchers.items():
            if views.is_own(key, self._mark(user)):
                for push in views.pushes(event, payload):
                    watcher.push(*push)
        if conversation := self._conversations.get(key):
            in_turn = conversation.hear(event, payload, self.link.channel)
            if event == approvals.REQUESTED and not in_turn:
                # One that is never answered expires, which also denies it.
                with suppress(asyncio.QueueFull):
                    self._to_deny.put_nowait(string(payload.get("id")))
            if backlog := conversation.listener.backlog():
                await asyncio.wait([backlog])

    async def _deny_forever(self, channel: Channel) -> NoReturn:
        while True:
            denial = {"id": await self._to_deny.get(), "decision": "deny"}
            with suppress(GatewayError):
                await channel.call(approvals.RESOLVE, denial)
