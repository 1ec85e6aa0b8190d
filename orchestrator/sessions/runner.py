"""The task of a session that has work or a live agent on this node. It alone drives that agent."""

import asyncio

import structlog

from contract.errors import BridgeError
from contract.turns import TurnStatus
from orchestrator.cluster import leases
from orchestrator.cluster.fitness import consider
from orchestrator.sessions.agent import Agent
from orchestrator.sessions.node import Node
from orchestrator.sessions.slots import Use
from orchestrator.sessions.spares import Spares
from orchestrator.sessions.turn import TurnRun
from orchestrator.sessions.work import Work
from orchestrator.store.rows import UNCLAIMED, SessionRow
from orchestrator.store.transaction import Tx

logger = structlog.get_logger()

RESTART_SECONDS = 1.0


class Runner:
    def __init__(self, node: Node, spares: Spares, claims: set[int], session_key: int) -> None:
        """`claims` holds the sessions that this node is taking on, and that have no slot yet."""
        self._node = node
        self._spares = spares
        self._claims = claims
        self._key = session_key
        self.woken = asyncio.Event()
        self.agent: Agent | None = None

    async def run(self) -> None:
        """Returns when there is neither work nor an agent, and never with a wake-up unheard."""
        try:
            while await self._try_step() or self.woken.is_set():
                pass
        finally:
            self._claims.discard(self._key)
            if self.agent:
                await self.agent.stop()

    async def _try_step(self) -> bool:
        self.woken.clear()
        try:
            return await self._step()
        except Exception as error:
            if not isinstance(error, BridgeError):
                logger.exception("session runner failed")
            await self._stop_agent()
        if self._node.draining:
            self.woken.clear()
            return False
        await asyncio.sleep(RESTART_SECONDS)
        return True

    async def _step(self) -> bool:
        """Do the next thing. False if there was none."""
        node = self._node
        session, work = await node.store.read_patiently(self._next_work)
        self._claims.discard(self._key)
        mine = session is not None and session.node_key == node.membership.key
        if work:
            await self._run(work)
        elif self.agent and mine and (patience := self._patience(self.agent, session)) > 0:
            node.slots.mark(self.agent.slot, Use.IDLE)
            await node.clock.wait(self.woken, patience)
        elif self.agent:
            await self._stop_agent()
        elif mine:
            await node.store.record(self._release)
            return False
        elif session and session.node_key == UNCLAIMED and not node.draining:
            return await self._consider()
        else:
            return False
        return True

    def _next_work(self, tx: Tx) -> tuple[SessionRow | None, Work | None]:
        session = tx.sessions.get(self._key)
        if session is None or session.node_key != self._node.membership.key:
            return session, None
        turn = next(iter(tx.turns.open(self._key)), None)
        if turn is None or (self._node.draining and turn.status is TurnStatus.QUEUED):
            return session, None
        return session, Work.of(tx, session, turn)

    async def _consider(self) -> bool:
        node = self._node
        room = node.slots.room > len(self._claims)
        if room:
            self._claims.add(self._key)
        return await node.store.write(
            lambda tx: consider(tx, node, self._key, room=room), durable=False
        )

    def _release(self, tx: Tx) -> None:
        session = tx.sessions.get(self._key)
        if session is None or session.node_key != self._node.membership.key:
            return
        # A turn that was admitted since the last look has woken this runner, which will see to it.
        turn = next(iter(tx.turns.open(self._key)), None)
        if turn is None or (self._node.draining and turn.status is TurnStatus.QUEUED):
            leases.release(tx, session)

    async def _run(self, work: Work) -> None:
        node = self._node
        self.agent = self.agent or Agent(node, self._spares, work.session, self.woken.set)
        if work.turn.status is TurnStatus.QUEUED and node.slots.is_owed_elsewhere(self.agent.slot):
            await self.agent.stop()
        with structlog.contextvars.bound_contextvars(
            user=work.session.user, session=work.session.session_id, turn=work.turn.turn_id
        ):
            await TurnRun(node, self.agent, work, self.woken).run()

    async def _stop_agent(self) -> None:
        if self.agent:
            self._node.slots.mark(self.agent.slot, Use.LEAVING)
            await self.agent.stop()
            self.agent = None

    def _patience(self, agent: Agent, session: SessionRow | None) -> float:
        """How much longer an idle agent is kept."""
        wanted = session and not (session.closed or self._node.draining)
        if not wanted or agent.conversation is None or agent.slot.use is Use.LEAVING:
            return 0
        idle_for = self._node.clock.monotonic() - agent.recorder.last_active
        return self._node.settings.runtime.idle_ttl - idle_for
