"""Seeing one turn through, from the head of its queue to its final state."""

import asyncio
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import structlog

from compat.provider import Attachment, Conversation, Outcome, Provider, ProviderError
from contract.errors import BridgeError
from contract.providers import Health
from contract.routing import RoutingParams
from contract.turns import Failure, TurnStatus
from orchestrator.approvals.requests import TurnRequests
from orchestrator.clock import Countdown
from orchestrator.files import attachments
from orchestrator.files.changes import Watch
from orchestrator.sessions import lifecycle
from orchestrator.sessions.admission import check_directory
from orchestrator.sessions.agent import Agent
from orchestrator.sessions.endings import Activity
from orchestrator.sessions.node import Node
from orchestrator.sessions.slots import Use
from orchestrator.sessions.work import NotStarted, Report, Work
from orchestrator.store.rows import Origin, Stop
from orchestrator.workspaces import defaults_for
from routing.task import Route, Task

logger = structlog.get_logger()

REMEMBERED_CHARS = 4000

_STOPPED = Outcome("cancelled")
_BROKEN = Outcome(failure=Failure.INTERNAL, error="The bridge failed. Its log has the cause.")
# Only the bridge's own failure leaves a turn both open and dispatched.
_ABANDONED = Outcome(failure=lifecycle.INTERRUPTED.code, error=lifecycle.INTERRUPTED.error)


class _CannotRun(Exception):
    def __init__(self, failure: Failure, error: str) -> None:
        self.outcome = Outcome(failure=failure, error=error)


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
        try:
            return _STOPPED if attempt.cancelled() else attempt.result()
        except _CannotRun as refusal:
            return refusal.outcome

    async def _until_done_or_stopped(self, attempt: asyncio.Task[Outcome]) -> None:
        while True:
            await self._woken.wait()
            self._woken.clear()
            if attempt.done():
                return
            turn = await self._node.store.read(lambda tx: tx.turns.get(self._work.turn.key))
            if turn is None or turn.stop or turn.status.is_final:
                return
            if self._node.draining and turn.status is TurnStatus.QUEUED:
                raise NotStarted

    async def _attempt(self) -> Outcome:
        node, task = self._node, self._task()
        if why := self._work.budget.overrun():
            await self._start()
            raise _CannotRun(why.code, why.error)
        while True:
            self._report.route = route = await node.router.place(task)
            if route.provider is None:
                await self._start()
                raise _CannotRun(Failure.PROVIDER_UNAVAILABLE, route.reason)
            provider = node.catalog.get(route.provider)
            async with self._agent.room_on(provider):
                await self._start()
                self._prepare_directory()
                try:
                    conversation = await self._agent.ready(provider, self._work.session)
                except ProviderError as error:
                    if not error.only_here:
                        node.catalog.report(provider.id, error.health)
                    if route.named:
                        raise _CannotRun(Failure.PROVIDER_UNAVAILABLE, str(error)) from error
                    task = replace(task, failed=(*task.failed, (provider.id, str(error))))
                else:
                    return await self._send(provider, route, conversation)

    def _task(self) -> Task:
        session, params = self._work.session, self._work.params
        workspace = defaults_for(session.user, session.directory, self._node.settings.workspaces)
        return Task(
            caller=self._work.caller,
            prompt=params.task_prompt,
            directory=None if session.scratch else Path(session.directory),
            routing=params.routing or RoutingParams(),
            provider=params.provider,
            model=params.model,
            skills=tuple(params.selected_skills),
            session_provider=session.provider,
            bound=session.agent_ref is not None,
            default_provider=workspace.provider,
        )

    async def _start(self) -> None:
        node, work = self._node, self._work
        if work.turn.status is TurnStatus.QUEUED:
            work.session, work.turn = await node.store.record(
                lambda tx: work.start(tx, node.settings), durable=True
            )
        self._countdown.run()

    def _prepare_directory(self) -> None:
        try:
            check_directory(self._work.session, self._node.settings.workspaces)
        except BridgeError as error:
            raise _CannotRun(Failure.WORKSPACE_NOT_FOUND, error.message) from error
        directory = Path(self._work.session.directory)
        if self._work.session.scratch:
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # An agent of another session may have put a link in its place.
        if not directory.is_dir() or directory.resolve() != directory:
            raise _CannotRun(Failure.WORKSPACE_NOT_FOUND, f"{directory} no longer exists.")

    async def _attachments(self, provider: Provider) -> list[Attachment]:
        turn, directory = self._work.turn, Path(self._work.session.directory)
        if not turn.has_attachments:
            return []
        rows = await self._node.store.read(lambda tx: tx.turns.attachments(turn))
        files = attachments.describe(directory, turn.turn_id, rows)
        try:
            if provider.metadata.local:
                await asyncio.to_thread(attachments.save, directory, turn.turn_id, files)
        except OSError as error:
            where = directory.joinpath(*attachments.FOLDER)
            problem = f"Attachments cannot be saved in {where}: {error.strerror}."
            raise _CannotRun(Failure.ATTACHMENT_FAILED, problem) from error
        return files

    async def _send(self, provider: Provider, route: Route, conversation: Conversation) -> Outcome:
        node, agent, work, report = self._node, self._agent, self._work, self._report
        files = await self._attachments(provider)
        blank = not (agent.prompted or conversation.restored)
        node.journal.flush()
        message = await node.store.record(
            lambda tx: work.dispatch(tx, provider, route, conversation.ref, files, blank=blank)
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
        outcome = await conversation.send(message)
        self._sending = None
        agent.recorder.end()
        report.model_in_use = conversation.model
        if outcome.failure is Failure.AUTH_REQUIRED:
            node.catalog.report(provider.id, Health("unauthenticated", outcome.error or ""))
        elif outcome.stop_reason == "end_turn" and outcome.failure is None:
            node.catalog.confirm(provider.id)
        return outcome

    async def _wind_down(self) -> None:
        """All that must be true by the time that the turn is reported as over."""
        agent, report = self._agent, self._report
        failure = report.outcome.failure
        sound = agent.conversation and agent.conversation.usable and not self._sending
        if not sound or failure is Failure.CONTEXT_LOST:
            await agent.stop()
        elif failure:
            agent.keep_log()
        if self._watch:
            report.artifacts = await self._node.changes.collect(self._watch, agent.last_artifacts)
            agent.last_artifacts = report.artifacts
            report.activity.acted |= bool(report.artifacts.files)
        task = self._task()
        if report.route and task.routing.routing_mode == "auto":
            answer = await self._node.store.record(
                lambda tx: self._work.answer_if_successful(tx, report, REMEMBERED_CHARS)
            )
            if answer is not None:
                await self._node.router.remember(task, report.route, answer)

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
        limit = self._work.turn.timeout
        self._stop(Stop(Failure.TIMEOUT, f"The turn ran past its limit of {limit:g} s."))

    def _stop(self, why: Stop) -> None:
        self._node.store.record(lambda tx: self._work.stop(tx, why))
