"""Seeing one turn through, from the head of its queue to its final state."""

import asyncio
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

import structlog

from compat.provider import Attachment, Conversation, Outcome, Provider, ProviderError
from contract.providers import Health
from contract.routing import RoutingParams
from contract.turns import Failure, TurnStatus
from orchestrator.approvals.requests import TurnRequests
from orchestrator.clock import Countdown
from orchestrator.files import artifacts, attachments
from orchestrator.files.changes import Watch
from orchestrator.sessions import lifecycle
from orchestrator.sessions.agent import Agent
from orchestrator.sessions.directory import prepare_directory
from orchestrator.sessions.endings import Activity, conclude
from orchestrator.sessions.node import Node
from orchestrator.sessions.slots import Use
from orchestrator.sessions.spares import Habit
from orchestrator.sessions.specs import spec_of
from orchestrator.sessions.verify import verify
from orchestrator.sessions.work import CannotRun, NotStarted, Report, Work
from orchestrator.store.rows import Origin, Stop
from orchestrator.workspaces import defaults_for
from routing.task import Route, Task

logger = structlog.get_logger()

REMEMBERED_CHARS = 4000
# Starting a spare takes CPU from a first answer, which is what people wait for.
WARMING_DELAY = 2.0
STRAGGLER_SECONDS = 0.15

_LOG_IN = "Log the agent in again, or check its key."
_STOPPED = Outcome("cancelled")
_BROKEN = Outcome(failure=Failure.INTERNAL, error="The bridge failed. Its log has the cause.")
# Only the bridge's own failure leaves a turn both open and dispatched.
_ABANDONED = Outcome(failure=lifecycle.INTERRUPTED.code, error=lifecycle.INTERRUPTED.error)


class TurnRun:
    def __init__(self, node: Node, agent: Agent, work: Work, woken: asyncio.Event) -> None:
        """`woken` is set whenever the session's stored state may have changed."""
        self._node = node
        self._agent = agent
        self._work = work
        self._woken = woken
        self._report = Report(activity=Activity(budget=work.budget))
        self._countdown = Countdown(node.clock, work.turn.timeout, self._time_out)
        self._sending: Conversation | None = None
        self._told_to_stop = False
        self._requests: TurnRequests | None = None
        self._watch: Watch | None = None
        self._held = ExitStack()

    async def run(self) -> None:
        node, report = self._node, self._report
        with self._held:
            try:
                report.outcome = await self._supervise()
                await self._wind_down()
            except NotStarted:
                return
            except Exception:
                logger.exception("turn failed inside the bridge")
                report.outcome = _BROKEN
                await self._agent.stop()
        status = await node.store.record(lambda tx: self._work.finish(tx, report, node.settings))
        if self._requests:
            await self._requests.close()
        logger.info("turn ended", status=status, provider=report.route and report.route.provider)

    async def _supervise(self) -> Outcome:
        """Run the attempt, and end it if the stored turn says so."""
        if self._work.turn.stop or self._work.turn.dispatched:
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
            self._countdown.cancel()
            self._agent.recorder.end()
        if attempt.cancelled():
            return replace(_STOPPED, usage=self._report.outcome.usage)
        try:
            return attempt.result()
        except CannotRun as refusal:
            return refusal.outcome

    async def _until_done_or_stopped(self, attempt: asyncio.Task[Outcome]) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            if attempt.done():
                return
            turn = await self._node.store.read_patiently(
                lambda tx: tx.turns.get(self._work.turn.key)
            )
            if turn is None or turn.stop or turn.status.is_final:
                return
            if self._node.draining and turn.status is TurnStatus.QUEUED:
                raise NotStarted

    async def _attempt(self) -> Outcome:
        node, work, task = self._node, self._work, self._task()
        if why := self._work.budget.overrun():
            await self._start()
            raise CannotRun(why.code, why.error)
        while True:
            self._report.route = route = await node.router.place(task)
            if route.provider is None:
                await self._start()
                raise CannotRun(Failure.PROVIDER_UNAVAILABLE, route.reason)
            provider = node.catalog.get(route.provider)
            if not provider.metadata.local and (work.params.verify or work.session.checkout):
                await self._start()
                problem = f"`verify` and `isolation` need a local agent, and {provider.id} is not."
                raise CannotRun(Failure.PROVIDER_UNAVAILABLE, problem)
            async with self._agent.room_on(provider, self._work.session):
                await self._start()
                await prepare_directory(node, self._work)
                try:
                    conversation = await self._agent.ready(provider, self._work.session)
                except ProviderError as error:
                    if not error.only_here:
                        node.catalog.report(provider.id, error.health)
                    if route.named:
                        raise CannotRun(Failure.PROVIDER_UNAVAILABLE, str(error)) from error
                    task = replace(task, failed=(*task.failed, (provider.id, str(error))))
                else:
                    return await self._send(provider, route, conversation)

    def _task(self) -> Task:
        session, params = self._work.session, self._work.params
        workspace = defaults_for(session.user, session.home, self._node.settings.workspaces)
        task = Task(
            caller=self._work.caller,
            prompt=params.task_prompt,
            directory=None if session.scratch else Path(session.home),
            routing=params.routing or RoutingParams(),
            provider=params.provider,
            model=params.model,
            skills=tuple(params.selected_skills),
            session_provider=session.provider,
            bound=session.agent_ref is not None,
            default_provider=workspace.provider,
        )
        if self._work.execution.may_switch:
            targets = {state.id: state.metadata.target for state in self._node.catalog.states()}
            fits = task.asked_target in (None, targets.get(session.provider or ""))
            if not fits or task.asked_provider not in (None, session.provider):
                return replace(task, session_provider=None, bound=False)
        return task

    async def _start(self) -> None:
        node, work = self._node, self._work
        if work.turn.status is TurnStatus.QUEUED:
            work.session, work.turn = await node.store.record(
                lambda tx: work.start(tx, node.settings), durable=True
            )
        self._countdown.run()

    async def _attachments(self, provider: Provider) -> list[Attachment]:
        turn, directory = self._work.turn, Path(self._work.session.directory)
        if not turn.has_attachments:
            return []
        rows = await self._node.store.read_patiently(lambda tx: tx.turns.attachments(turn))
        files = attachments.describe(directory, turn.turn_id, rows)
        try:
            if provider.metadata.local:
                await asyncio.to_thread(attachments.save, directory, turn.turn_id, files)
        except OSError as error:
            where = directory.joinpath(*attachments.FOLDER)
            problem = f"Attachments cannot be saved in {where}: {error.strerror}."
            raise CannotRun(Failure.ATTACHMENT_FAILED, problem) from error
        return files

    async def _send(self, provider: Provider, route: Route, conversation: Conversation) -> Outcome:
        node, agent, work, report = self._node, self._agent, self._work, self._report
        files = await self._attachments(provider)
        if agent.prompted and work.turn.created_at < agent.recorder.ended_at:
            # Agents send stragglers just after a reply, which must not open the next answer.
            await asyncio.sleep(STRAGGLER_SECONDS - (node.clock.now() - agent.recorder.ended_at))
        blank = not (agent.prompted or conversation.restored)
        node.journal.flush()
        message = await node.store.record(
            lambda tx: work.dispatch(
                tx, provider, route, conversation.ref, node.membership.name, files, blank=blank
            )
        )
        if message is None:
            return _STOPPED
        agent.prompted = True
        local = provider.metadata.local
        self._requests = TurnRequests(
            node,
            work,
            local=local,
            waiting=self._wait_for_person,
            stopping=self._tell_agent_to_stop,
        )
        if local:
            watch = node.changes.watch(Path(work.session.directory), report.activity)
            self._watch = self._held.enter_context(watch)
        agent.recorder.begin(
            Origin.of(work.session, work.turn), self._requests.ask, report.activity, self._stop
        )
        self._sending = conversation
        with self._then_warming(provider):
            report.outcome = outcome = await conversation.send(message)
        self._sending = None
        report.model_in_use = conversation.model
        if heard := report.activity.first_text_at:
            node.observers.note_first_text(provider.id, heard - work.turn.created_at)
        answered = outcome.stop_reason == "end_turn" and outcome.failure is None
        # Each user has logins of their own, and the catalog speaks of the owner's.
        if work.caller.is_owner or not local:
            if outcome.failure is Failure.AUTH_REQUIRED:
                node.catalog.report(
                    provider.id, Health("unauthenticated", outcome.error or "", _LOG_IN)
                )
            elif answered:
                node.catalog.confirm(provider.id)
        if outcome.files and work.session.scratch:
            directory = Path(work.session.directory)
            self._watch = self._held.enter_context(node.changes.watch(directory, report.activity))
            await asyncio.to_thread(artifacts.receive, directory, outcome.files)
        if work.params.verify and not self._told_to_stop:
            outcome = await self._verify(outcome, work.params.verify)
        agent.recorder.end()
        return outcome

    @contextmanager
    def _then_warming(self, provider: Provider) -> Iterator[None]:
        """Have a spare started for the next session like this one, once this one is under way."""
        session = self._work.session
        if session.agent_ref or session.checkout or not provider.metadata.local:
            yield
            return
        habits = [Habit(session.user, provider.id, None if session.scratch else session.directory)]

        def expect() -> None:
            if habits:
                self._agent.spares.expect(habits.pop())

        timer = self._node.clock.call_later(WARMING_DELAY, expect)
        try:
            yield
        finally:
            timer.cancel()
            expect()

    async def _verify(self, outcome: Outcome, command: str) -> Outcome:
        node, report = self._node, self._report
        # First, so that what the command leaves behind is not taken for the agent's work.
        await self._collect_artifacts()
        refused = await node.store.read_patiently(self._work.refusals)
        if (ending := conclude(outcome, None, report.activity, refused)).code:
            return outcome
        # The command is the caller's, and does not count against the agent's budget.
        report.activity.budget.max_tool_calls = None
        spec = spec_of(node, self._work.session)
        outcome = replace(outcome, stop_reason=ending.stop_reason)
        return await verify(node.confinement, spec, self._agent.recorder, command, outcome)

    async def _collect_artifacts(self) -> None:
        agent, report = self._agent, self._report
        if self._watch and report.artifacts is None:
            report.artifacts = await self._node.changes.collect(self._watch, agent.last_artifacts)
            agent.last_artifacts = report.artifacts
            report.activity.acted |= bool(report.artifacts.files)

    async def _wind_down(self) -> None:
        """All that must be true by the time that the turn is reported as over."""
        agent, report = self._agent, self._report
        failure = report.outcome.failure
        sound = agent.conversation and agent.conversation.usable and not self._sending
        if not sound or failure is Failure.CONTEXT_LOST:
            await agent.stop()
        elif failure:
            agent.keep_log()
        await self._collect_artifacts()
        task = self._task()
        if report.route and task.routing.routing_mode == "auto":
            answer = await self._node.store.record(
                lambda tx: self._work.answer_if_successful(tx, report, REMEMBERED_CHARS)
            )
            if answer is not None:
                await self._node.router.remember(task, report.route, answer)

    def _wait_for_person(self, waiting: bool) -> None:
        if not self._agent.recorder.in_turn:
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
        limit = self._work.turn.timeout
        self._stop(Stop(Failure.TIMEOUT, f"The turn ran past its limit of {limit:g} s."))

    def _stop(self, why: Stop) -> None:
        self._node.store.record(lambda tx: self._work.stop(tx, why))
