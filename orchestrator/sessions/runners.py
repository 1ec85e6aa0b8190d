"""The runners of this node."""

import asyncio

from compat.provider import Conversation
from contract.errors import BridgeError
from contract.sessions import WaitingOn
from contract.status import LiveAgent
from contract.turns import TurnStatus
from orchestrator.sessions import lifecycle
from orchestrator.sessions.agent import Agent
from orchestrator.sessions.node import Node
from orchestrator.sessions.runner import Runner
from orchestrator.sessions.spares import Spares
from orchestrator.store.rows import UNCLAIMED, Advert
from orchestrator.store.transaction import Tx
from orchestrator.store.writer import NO_LEASE


class Runners:
    """Owns their tasks. It is the node's `orchestrator.cluster.membership.Member`."""

    def __init__(self, node: Node) -> None:
        self._node = node
        self.spares = Spares(node)
        self._runners: dict[int, Runner] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._claims: set[int] = set()
        self._none_left = asyncio.Event()
        self._none_left.set()

    def attend(self, session_key: int) -> None:
        """See to a session that is this node's, or is on offer."""
        if session_key not in self._runners and self._node.membership.key != NO_LEASE:
            runner = Runner(self._node, self.spares, self._claims, session_key)
            task = self._node.tasks.create_task(runner.run(), name=f"session {session_key}")
            self._runners[session_key], self._tasks[session_key] = runner, task
            self._none_left.clear()
            task.add_done_callback(lambda _: self._forget(session_key))
        self.wake(session_key)

    def wake(self, session_key: int) -> None:
        if runner := self._runners.get(session_key):
            runner.woken.set()

    def wake_all(self) -> None:
        for runner in self._runners.values():
            runner.woken.set()

    async def look_for_work(self) -> None:
        def job(tx: Tx) -> list[int]:
            return tx.sessions.held_by(self._node.membership.key) + tx.sessions.held_by(UNCLAIMED)

        for key in await self._node.store.read(job):
            if key not in self._runners:
                self.attend(key)

    def standing(self) -> tuple[int, Advert]:
        agents = [
            LiveAgent(agent.user, agent.session_id, agent.provider.id, agent.recorder.in_turn)
            for agent in (runner.agent for runner in self._runners.values())
            if agent and agent.provider and agent.conversation
        ]
        return self._node.slots.room, Advert(self._node.catalog.states(), agents)

    def phase(self, session_key: int) -> WaitingOn | None:
        agent = self._agent(session_key)
        return agent.phase if agent else None

    def conversation(self, session_key: int) -> Conversation | None:
        agent = self._agent(session_key)
        return agent.conversation if agent else None

    def log_tail(self, session_key: int) -> str:
        agent = self._agent(session_key)
        return agent.recorder.log_tail if agent else ""

    async def abandon(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await self._none_left.wait()
        self._node.journal.flush()

    async def drain(self, hurry: asyncio.Event) -> None:
        """Let running turns end, interrupt those that take too long, and stop every agent."""
        self._node.membership.drain()
        self.wake_all()
        waits = [asyncio.create_task(event.wait()) for event in (self._none_left, hurry)]
        grace = self._node.settings.runtime.shutdown_grace
        await asyncio.wait(waits, timeout=grace, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        # A full disk must not keep the bridge up. The next start puts right what is not stored.
        self._node.store.stop_insisting()
        if self._runners:
            try:
                await self._node.store.record(self._interrupt)
            except BridgeError:
                await self.abandon()
        await self._none_left.wait()

    def _interrupt(self, tx: Tx) -> None:
        held = tx.sessions.held_by(self._node.membership.key)
        for session in filter(None, map(tx.sessions.get, held)):
            for turn in tx.turns.open(session.key):
                if turn.status is TurnStatus.RUNNING:
                    lifecycle.stop(tx, session, turn, lifecycle.INTERRUPTED)

    def _agent(self, session_key: int) -> Agent | None:
        runner = self._runners.get(session_key)
        return runner.agent if runner else None

    def _forget(self, session_key: int) -> None:
        runner, task = self._runners.pop(session_key), self._tasks.pop(session_key)
        # A wake-up can come between the runner's last look and this callback.
        if runner.woken.is_set() and not task.cancelled():
            self.attend(session_key)
        if not self._runners:
            self._none_left.set()
