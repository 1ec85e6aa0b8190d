"""A task for each session that has work or a live agent. It alone drives that agent."""

import asyncio
from contextlib import suppress

import structlog

from compat.provider import Conversation
from contract.errors import BridgeError
from contract.sessions import WaitingOn
from contract.turns import TurnStatus
from orchestrator.sessions import lifecycle
from orchestrator.sessions.agent import Agent
from orchestrator.sessions.node import Node
from orchestrator.sessions.slots import Use
from orchestrator.sessions.spares import Spares
from orchestrator.sessions.turn import TurnRun
from orchestrator.sessions.work import Work
from orchestrator.store.rows import SessionRow
from orchestrator.store.transaction import Tx

logger = structlog.get_logger()

RESTART_SECONDS = 1.0
# On top of `cancel_grace`: time for a process to be stopped.
STOP_SECONDS = 15.0


class Runner:
    def __init__(self, node: Node, spares: Spares, session_key: int) -> None:
        self._spares = spares
        self._node = node
        self._key = session_key
        self._woken = asyncio.Event()
        self.agent: Agent | None = None
        # Set when it has acted on every close and cancel that it was woken for.
        self.caught_up = asyncio.Event()

    def wake(self) -> None:
        self.caught_up.clear()
        self._woken.set()

    async def run(self) -> None:
        """Returns when there is neither work nor an agent, and never with a wake-up unheard."""
        while True:
            try:
                self._woken.clear()
                if not await self._step() and not self._woken.is_set():
                    self.caught_up.set()
                    return
            except Exception:
                logger.exception("session runner failed")
                if self.agent:
                    await self.agent.stop()
                if self._node.draining:
                    return
                await asyncio.sleep(RESTART_SECONDS)

    async def _step(self) -> bool:
        """Do the next thing. False if there was none."""
        session, work = await self._node.store.read(self._next_work)
        if work:
            await self._run(work)
        elif self.agent is None:
            return False
        elif (patience := self._patience(self.agent, session)) > 0:
            self._note_caught_up()
            self._node.slots.mark(self.agent.slot, Use.IDLE)
            await self._node.clock.wait(self._woken, patience)
        else:
            self._node.slots.mark(self.agent.slot, Use.LEAVING)
            await self.agent.stop()
            self.agent = None
        return True

    def _next_work(self, tx: Tx) -> tuple[SessionRow | None, Work | None]:
        session = tx.sessions.get(self._key)
        turn = next(iter(tx.turns.open(self._key)), None)
        if not (session and turn) or (self._node.draining and turn.status is TurnStatus.QUEUED):
            return session, None
        return session, Work.of(tx, session, turn)

    async def _run(self, work: Work) -> None:
        self.agent = self.agent or Agent(self._node, self._spares, work.session, self._woken.set)
        if work.turn.status is TurnStatus.QUEUED and self._node.slots.is_owed_elsewhere(
            self.agent.slot
        ):
            await self.agent.stop()
        if work.turn.stop is None:
            self._note_caught_up()
        with structlog.contextvars.bound_contextvars(
            user=work.session.user, session=work.session.session_id, turn=work.turn.turn_id
        ):
            await TurnRun(self._node, self.agent, work, self._woken).run()

    def _patience(self, agent: Agent, session: SessionRow | None) -> float:
        """How much longer an idle agent is kept."""
        wanted = session and not (session.closed or self._node.draining)
        if not wanted or agent.conversation is None or agent.slot.use is Use.LEAVING:
            return 0
        idle_for = self._node.clock.monotonic() - agent.recorder.last_active
        return self._node.settings.runtime.idle_ttl - idle_for

    def _note_caught_up(self) -> None:
        if not self._woken.is_set():
            self.caught_up.set()


class Runners:
    """Owns the runners of this process."""

    def __init__(self, node: Node, tasks: asyncio.TaskGroup) -> None:
        self._node = node
        self._tasks = tasks
        self.spares = Spares(node)
        self._runners: dict[int, Runner] = {}
        self._running: set[asyncio.Task[None]] = set()
        self._none_left = asyncio.Event()
        self._none_left.set()

    def wake(self, session_key: int) -> None:
        if session_key not in self._runners:
            self._runners[session_key] = Runner(self._node, self.spares, session_key)
            self._none_left.clear()
            task = self._tasks.create_task(self._run(session_key), name=f"session {session_key}")
            self._running.add(task)
            task.add_done_callback(self._running.discard)
        self._runners[session_key].wake()

    def live_agents(self) -> list[Agent]:
        agents = [runner.agent for runner in self._runners.values()]
        return [agent for agent in agents if agent and agent.conversation]

    def phase(self, session_key: int) -> WaitingOn | None:
        agent = self._agent(session_key)
        return agent.phase if agent else None

    def conversation(self, session_key: int) -> Conversation | None:
        agent = self._agent(session_key)
        return agent.conversation if agent else None

    def log_tail(self, session_key: int) -> str:
        agent = self._agent(session_key)
        return agent.recorder.log_tail if agent else ""

    async def catch_up(self, session_key: int) -> None:
        """Wait, for a bounded time, until a closed session's agent has gone."""
        if runner := self._runners.get(session_key):
            with suppress(TimeoutError):
                async with asyncio.timeout(self._node.settings.runtime.cancel_grace + STOP_SECONDS):
                    await runner.caught_up.wait()

    async def drain(self, hurry: asyncio.Event) -> None:
        """Let running turns end, interrupt those that take too long, and stop every agent."""
        self._node.draining = True
        for runner in self._runners.values():
            runner.wake()
        waits = [asyncio.create_task(event.wait()) for event in (self._none_left, hurry)]
        grace = self._node.settings.runtime.shutdown_grace
        await asyncio.wait(waits, timeout=grace, return_when=asyncio.FIRST_COMPLETED)
        for wait in waits:
            wait.cancel()
        # A full disk must not keep the bridge up. The next start puts right what is not stored.
        self._node.store.stop_insisting()
        if keys := list(self._runners):
            try:
                await self._node.store.record(lambda tx: _interrupt(tx, keys))
            except BridgeError:
                for task in self._running:
                    task.cancel()
        await self._none_left.wait()

    def _agent(self, session_key: int) -> Agent | None:
        runner = self._runners.get(session_key)
        return runner.agent if runner else None

    async def _run(self, session_key: int) -> None:
        runner = self._runners[session_key]
        try:
            await runner.run()
        except asyncio.CancelledError:
            if runner.agent:
                await runner.agent.stop()
            raise
        finally:
            del self._runners[session_key]
            if not self._runners:
                self._none_left.set()


def _interrupt(tx: Tx, session_keys: list[int]) -> None:
    for session in filter(None, map(tx.sessions.get, session_keys)):
        for turn in tx.turns.open(session.key):
            if turn.status is TurnStatus.RUNNING:
                lifecycle.stop(tx, session, turn, lifecycle.INTERRUPTED)
