"""Seeing one turn through, from the head of its queue to its final state."""

import asyncio
from pathlib import Path
from typing import NamedTuple

import structlog

from compat.provider import Conversation, Message, Outcome, Provider, ProviderError
from contract.events import StatusEvent
from contract.providers import Health
from contract.turns import AgentMode, Failure, TurnParams, TurnStatus
from orchestrator.approvals.requests import TurnRequests
from orchestrator.clock import Countdown
from orchestrator.sessions import lifecycle
from orchestrator.sessions.agent import Agent
from orchestrator.sessions.endings import Activity, conclude
from orchestrator.sessions.node import Node
from orchestrator.sessions.placement import place
from orchestrator.sessions.slots import Use
from orchestrator.sessions.transcript import retell
from orchestrator.store.rows import Origin, SessionRow, Stop, TurnRow
from orchestrator.store.transaction import Tx
from routing.route import Wish

logger = structlog.get_logger()

_STOPPED = Outcome("cancelled")
_BROKEN = Outcome(failure=Failure.INTERNAL, error="The bridge failed. Its log has the cause.")
# Only the bridge's own failure leaves a turn both open and dispatched.
_ABANDONED = Outcome(failure=lifecycle.INTERRUPTED.code, error=lifecycle.INTERRUPTED.error)


class Work(NamedTuple):
    session: SessionRow
    turn: TurnRow
    params: TurnParams


class _NotStarted(Exception):
    """The turn is still queued, but no longer ours to start."""


class TurnRun:
    def __init__(self, node: Node, agent: Agent, work: Work, woken: asyncio.Event) -> None:
        """`woken` is set whenever the session's stored state may have changed."""
        self._node = node
        self._agent = agent
        self._session, self._turn, self._params = work
        self._woken = woken
        self._wish = Wish.of(self._params)
        self._countdown = Countdown(node.clock, self._turn.timeout, self._time_out)
        self._sending: Conversation | None = None
        self._told_to_stop = False
        self._model_in_use: str | None = None
        # What the session goes back to if this turn's choice proves not to exist.
        self._earlier_model = self._session.model
        self._earlier_mode: AgentMode = self._session.agent_mode
        self._activity = Activity()
        self._requests = TurnRequests(
            node.store,
            node.signals,
            node.settings,
            node.private,
            session=self._session,
            turn=self._turn,
            prompt=self._params.task_prompt,
            waiting=self._wait_for_person,
            stopping=self._tell_agent_to_stop,
        )

    async def run(self) -> None:
        try:
            outcome = await self._supervise()
        except _NotStarted:
            return
        except Exception:
            logger.exception("turn failed inside the bridge")
            outcome = _BROKEN
        finally:
            self._countdown.pause()
            self._agent.recorder.end()
        conversation = self._agent.conversation
        # Before the turn is reported as over, so that whatever it was running is over too.
        if (
            self._sending
            or outcome.failure is Failure.CONTEXT_LOST
            or not (conversation and conversation.usable)
        ):
            await self._agent.stop()
        elif outcome.failure:
            self._agent.keep_log()
        status = await self._node.store.record(lambda tx: self._finish(tx, outcome))
        await self._requests.close()
        logger.info("turn ended", status=status, provider=self._turn.provider)

    async def _supervise(self) -> Outcome:
        """Run the attempt, and end it if the stored turn says so."""
        if self._turn.stop or self._turn.dispatched:
            return _ABANDONED
        attempt = asyncio.create_task(self._attempt())
        attempt.add_done_callback(lambda _: self._woken.set())
        try:
            await self._until_done_or_stopped(attempt)
            if self._sending and not attempt.done():
                self._tell_agent_to_stop()
                ended = asyncio.Event()
                attempt.add_done_callback(lambda _: ended.set())
                await self._node.clock.wait(ended, self._node.settings.runtime.cancel_grace)
        finally:
            attempt.cancel()
            await asyncio.wait([attempt])
        return _STOPPED if attempt.cancelled() else attempt.result()

    async def _until_done_or_stopped(self, attempt: asyncio.Task[Outcome]) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            if attempt.done():
                return
            turn = await self._node.store.read(lambda tx: tx.turns.get(self._turn.key))
            if turn is None or turn.stop or turn.status.is_final:
                return
            if self._node.draining and turn.status is TurnStatus.QUEUED:
                raise _NotStarted

    async def _attempt(self) -> Outcome:
        catalog = self._node.catalog
        wish = self._wish.within(self._session.provider, bound=bool(self._session.agent_ref))
        while True:
            route = await place(catalog, wish)
            provider = catalog.get(route.provider) if route.provider else None
            if provider and provider.metadata.local:
                await self._node.slots.acquire(self._agent.slot)
            await self._start()
            if provider is None:
                return Outcome(failure=Failure.PROVIDER_UNAVAILABLE, error=route.reason)
            if missing := self._prepare_directory():
                return missing
            try:
                conversation = await self._agent.ready(provider, self._session)
            except ProviderError as error:
                if not error.only_here:
                    catalog.report(provider.id, error.health)
                if wish.provider:
                    return Outcome(failure=Failure.PROVIDER_UNAVAILABLE, error=str(error))
                wish = wish.without(provider.id, str(error))
            else:
                return await self._send(provider, conversation)

    async def _start(self) -> None:
        def job(tx: Tx) -> tuple[SessionRow, TurnRow]:
            session = tx.sessions.get(self._session.key)
            head = next(iter(tx.turns.open(self._session.key)), None)
            if session is None or head is None or head.key != self._turn.key:
                raise _NotStarted
            if head.status is TurnStatus.QUEUED:
                lifecycle.start(tx, session, head)
            return session, head

        if self._turn.status is TurnStatus.QUEUED:
            self._session, self._turn = await self._node.store.record(job, durable=True)
        self._countdown.run()

    def _prepare_directory(self) -> Outcome | None:
        directory = Path(self._session.directory)
        if self._session.scratch:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        if directory.is_dir():
            return None
        return Outcome(failure=Failure.WORKSPACE_NOT_FOUND, error=f"{directory} no longer exists.")

    async def _send(self, provider: Provider, conversation: Conversation) -> Outcome:
        node, recorder = self._node, self._agent.recorder
        blank = not (self._agent.prompted or conversation.restored)
        node.journal.flush()
        message = await node.store.record(
            lambda tx: self._dispatch(tx, provider, conversation.ref, blank=blank)
        )
        if message is None:
            return _STOPPED
        self._turn.provider = provider.id
        self._agent.prompted = True
        recorder.begin(Origin.of(self._session, self._turn), self._requests.ask)
        self._activity = recorder.activity
        self._sending = conversation
        outcome = await conversation.send(message)
        self._sending = None
        recorder.end()
        self._model_in_use = conversation.model
        if outcome.failure is Failure.AUTH_REQUIRED:
            node.catalog.report(provider.id, Health("unauthenticated", outcome.error or ""))
        elif outcome.failure is None:
            node.catalog.confirm(provider.id)
        return outcome

    def _dispatch(self, tx: Tx, provider: Provider, ref: str, *, blank: bool) -> Message | None:
        """Commit that the prompt goes out, and compose it. None if the turn has been stopped."""
        session = tx.sessions.get(self._session.key)
        turn = tx.turns.get(self._turn.key)
        if session is None or turn is None or turn.stop:
            return None
        retold = retell(tx, session) if blank or session.context_owed else ""
        if retold:
            tx.log.append(Origin.of(session, turn), StatusEvent("context_rebuilt"))
        message = Message(
            turn_id=turn.turn_id,
            text=retold + self._params.task_prompt,
            model=turn.model,
            mode=turn.agent_mode or "default",
            thinking=self._params.thinking,
            follows_unfinished=session.unfinished and not blank,
        )
        tx.turns.update(
            turn, dispatched=True, provider=provider.id, target=provider.metadata.target
        )
        tx.sessions.update(
            session,
            provider=provider.id,
            agent_ref=ref,
            context_owed=bool(retold),
            unfinished=True,
            model=self._wish.model or session.model,
            agent_mode=self._params.agent_mode or session.agent_mode,
        )
        return message

    def _finish(self, tx: Tx, outcome: Outcome) -> TurnStatus | None:
        session = tx.sessions.get(self._session.key)
        turn = tx.turns.get(self._turn.key)
        if session is None or turn is None or turn.status.is_final:
            return turn.status if turn else None
        if turn.status is TurnStatus.QUEUED:
            lifecycle.start(tx, session, turn)
        any_refused = turn.approvals_denied or turn.approvals_expired
        refused = tx.approvals.refused_in(turn) if any_refused else []
        self._undo_choices(tx, session, turn, outcome.failure)
        if outcome.failure is not Failure.MODEL_UNAVAILABLE:
            tx.turns.update(turn, model=turn.model or self._model_in_use)
        lifecycle.finish(tx, session, turn, conclude(outcome, turn.stop, self._activity, refused))
        if keep := self._node.settings.retention.events:
            lifecycle.trim(tx, session, keep, turn)
        return turn.status

    def _undo_choices(
        self, tx: Tx, session: SessionRow, turn: TurnRow, failure: Failure | None
    ) -> None:
        """Keep a mistake in this turn's params from failing the turns after it."""
        match failure:
            case Failure.MODEL_UNAVAILABLE if self._wish.model:
                earlier = self._earlier_model
                tx.sessions.update(session, model=None if earlier == turn.model else earlier)
            case Failure.MODE_UNAVAILABLE if self._params.agent_mode:
                tx.sessions.update(session, agent_mode=self._earlier_mode)
            case Failure.CONTEXT_LOST:
                tx.sessions.update(session, context_owed=True)

    def _wait_for_person(self, waiting: bool) -> None:
        if self._sending is None:
            return
        self._node.slots.mark(self._agent.slot, Use.WAITING if waiting else Use.BUSY)
        if waiting:
            self._countdown.pause()
        else:
            self._countdown.run()

    def _tell_agent_to_stop(self) -> None:
        if self._sending and not self._told_to_stop:
            self._told_to_stop = True
            self._sending.cancel()

    def _time_out(self) -> None:
        why = Stop(Failure.TIMEOUT, f"The turn ran past its limit of {self._turn.timeout:g} s.")

        def job(tx: Tx) -> None:
            session = tx.sessions.get(self._session.key)
            if session and (turn := tx.turns.get(self._turn.key)):
                lifecycle.stop(tx, session, turn, why)

        self._node.store.record(job)
