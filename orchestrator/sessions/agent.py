"""A session's live agent, and the slot that it occupies."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace

from compat.provider import Conversation, Provider, ProviderError
from contract.sessions import WaitingOn
from orchestrator.sessions.node import Node
from orchestrator.sessions.recorder import Recorder
from orchestrator.sessions.slots import Slot, Use
from orchestrator.sessions.spares import Spare, Spares
from orchestrator.sessions.specs import spec_of
from orchestrator.store.rows import Artifacts, SessionRow


class Agent:
    def __init__(
        self, node: Node, spares: Spares, session: SessionRow, wake: Callable[[], None]
    ) -> None:
        self._node = node
        self._session_key = session.key
        self.user, self.session_id = session.user, session.session_id
        self.spares = spares
        self._spare: Spare | None = None
        self._kept_log = ""
        self._closing: asyncio.Task[None] | None = None
        self.slot = Slot(session.user, wake)
        self.recorder = Recorder(node.store, node.journal, node.clock, session)
        self.provider: Provider | None = None
        self.conversation: Conversation | None = None
        # It has had a prompt, so the context that it started with has been dealt with.
        self.prompted = False
        self.awaits_remote_slot = False
        self.last_artifacts: Artifacts | None = None

    @property
    def phase(self) -> WaitingOn:
        if self.slot.use is Use.QUEUED or self.awaits_remote_slot:
            return "slot"
        if self.conversation is None:
            return "startup"
        return "tool" if self.recorder.open_tools else "agent"

    @asynccontextmanager
    async def room_on(self, provider: Provider, session: SessionRow) -> AsyncIterator[None]:
        """Wait until the provider has room for a turn. A local agent keeps its slot afterwards."""
        if provider.metadata.local:
            if self.slot.use is Use.NONE:
                self._spare = self.spares.take(provider.id, spec_of(self._node, session), self.slot)
            await self._node.slots.acquire(self.slot)
            yield
            return
        self.awaits_remote_slot = True
        try:
            async with self._node.remote_slots[provider.id]:
                self.awaits_remote_slot = False
                yield
        finally:
            self.awaits_remote_slot = False

    async def ready(self, provider: Provider, session: SessionRow) -> Conversation:
        """The live conversation, started with the session's context if there is none."""
        if self.conversation and not (self.conversation.usable and self.provider is provider):
            await self._close()
        if self.conversation is None:
            self.conversation = await self._adopt_spare() or await self._start(provider, session)
            self.provider = provider
            self.prompted = False
        return self.conversation

    async def stop(self) -> None:
        try:
            await self._close()
        finally:
            self._node.slots.release(self.slot)
        self.keep_log()

    def keep_log(self) -> None:
        """Store the end of the agent's stderr, to be read when the agent is gone."""
        tail = self.recorder.log_tail
        if tail != self._kept_log:
            self._kept_log = tail
            self._node.store.record(lambda tx: tx.sessions.keep_agent_log(self._session_key, tail))

    async def _start(self, provider: Provider, session: SessionRow) -> Conversation:
        spec = spec_of(self._node, session)
        if spec.resume and provider.id == session.provider:
            try:
                return await provider.start(spec, self.recorder)
            except ProviderError as error:
                # It may be the stored conversation that it cannot get past.
                if not (provider.metadata.local and error.health.status == "broken"):
                    raise
        return await provider.start(replace(spec, resume=None), self.recorder)

    async def _adopt_spare(self) -> Conversation | None:
        if self._spare is None:
            return None
        self._spare.relay.connect(self.recorder)
        conversation = await self._spare.conversation()
        self._spare = None
        return conversation

    async def _close(self) -> None:
        if spare := self._spare:
            self._spare = None
            await spare.dismiss()
        # A cancelled turn must not leave the process half stopped: the next call waits it out.
        if self.conversation:
            self._closing = asyncio.create_task(self.conversation.close())
            self.conversation = None
        if self._closing:
            await asyncio.shield(self._closing)
            self._closing = None
