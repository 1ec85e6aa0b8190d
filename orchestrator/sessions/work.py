"""A turn in a runner's hands, and the commits that take it from start to finish."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from compat.provider import Attachment, Message, Outcome, Provider
from contract.accounts import Caller
from contract.events import StatusEvent
from contract.settings import Settings
from contract.turns import Failure, TurnParams, TurnStatus
from orchestrator.sessions import lifecycle
from orchestrator.sessions.budget import Budget
from orchestrator.sessions.endings import Activity, conclude
from orchestrator.sessions.transcript import retell
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.rows import Artifacts, Execution, Origin, SessionRow, Stop, TurnRow
from orchestrator.store.transaction import Tx
from routing.skills import skills_note
from routing.task import Route


class NotStarted(Exception):
    """The turn is still queued, but no longer ours to start."""


class CannotRun(Exception):
    """The turn fails before its prompt has gone out."""

    def __init__(self, failure: Failure, error: str) -> None:
        self.outcome = Outcome(failure=failure, error=error)


@dataclass(slots=True)
class Report:
    """What the runner saw of a turn."""

    outcome: Outcome = field(default_factory=Outcome)
    activity: Activity = field(default_factory=Activity)
    route: Route | None = None
    model_in_use: str | None = None
    artifacts: Artifacts | None = None


@dataclass(slots=True)
class Work:
    """`session` and `turn` are snapshots. Each job below reads them afresh, under the lock."""

    caller: Caller
    session: SessionRow
    turn: TurnRow
    params: TurnParams
    execution: Execution
    budget: Budget

    @classmethod
    def of(cls, tx: Tx, session: SessionRow, turn: TurnRow) -> "Work":
        user = lifecycle.user_of(tx, session)
        params, execution = tx.turns.request(turn)
        budget = Budget(params.max_tokens, params.max_tool_calls)
        if user.daily_tokens is not None:
            budget.tokens_left_today = user.daily_tokens - tx.accounts.tokens_used(
                user.name, tx.now
            )
        return cls(Caller(user.name, user.role), session, turn, params, execution, budget)

    def start(self, tx: Tx, settings: Settings) -> tuple[SessionRow, TurnRow]:
        session = tx.sessions.get(self.session.key)
        head = next(iter(tx.turns.open(self.session.key)), None)
        if session is None or head is None or head.key != self.turn.key:
            raise NotStarted
        if head.status is TurnStatus.QUEUED:
            lifecycle.start(tx, session, head, settings.workspaces)
        return session, head

    def dispatch(
        self,
        tx: Tx,
        provider: Provider,
        route: Route,
        ref: str,
        host: str,
        attachments: list[Attachment],
        *,
        blank: bool,
    ) -> Message | None:
        """Commit that the prompt goes out, and compose it. None if the turn has been stopped.

        `blank` says that the agent remembers nothing of the session.
        """
        session, turn = self._open(tx)
        if session is None or turn is None or turn.stop:
            return None
        if session.provider not in (None, provider.id):
            # Its model was the former provider's.
            tx.sessions.update(session, model=None)
            tx.turns.update(turn, model=self.params.named_model)
        retold = retell(tx, session) if blank or session.context_owed else ""
        if retold:
            tx.log.append(Origin.of(session, turn), StatusEvent("context_rebuilt"))
        message = Message(
            turn_id=turn.turn_id,
            text=retold + self._prompt(route, local=provider.metadata.local),
            model=turn.model or route.model,
            mode=turn.agent_mode or "default",
            thinking=self.params.thinking,
            read_only=turn.permission == "read-only",
            attachments=tuple(attachments),
            follows_unfinished=session.unfinished and not blank,
        )
        tx.turns.update(turn, dispatched=True, model=message.model, **_routed(route))
        tx.sessions.update(
            session,
            provider=provider.id,
            agent_ref=ref,
            host=host,
            context_owed=bool(retold),
            unfinished=True,
            model=self.params.named_model or session.model or message.model,
        )
        return message

    def stop(self, tx: Tx, why: Stop) -> None:
        session, turn = self._open(tx)
        if session and turn:
            lifecycle.stop(tx, session, turn, why)

    def refusals(self, tx: Tx) -> list[ApprovalRow]:
        turn = tx.turns.get(self.turn.key)
        return tx.approvals.refused_in(turn) if turn else []

    def answer_if_successful(self, tx: Tx, report: Report, max_chars: int) -> str | None:
        session, turn = self._open(tx)
        if session is None or turn is None:
            return None
        ending = conclude(report.outcome, turn.stop, report.activity, [])
        if ending.code or turn.approvals_denied or turn.approvals_expired:
            return None
        return ending.output or tx.log.answer(session, turn, max_chars)[0]

    def finish(self, tx: Tx, report: Report, settings: Settings) -> TurnStatus | None:
        """Returns the final status, unless the turn had already ended."""
        session, turn = self._open(tx)
        if session is None or turn is None:
            return None
        if turn.status is TurnStatus.QUEUED:
            lifecycle.start(tx, session, turn, settings.workspaces)
        if (report.activity.spoke or report.activity.acted) and not turn.stop:
            # It has heard the retelling. Some agents forget a prompt that was cancelled.
            tx.sessions.update(session, context_owed=False)
        self._undo_choices(tx, session, turn, report.outcome.failure)
        if report.route:
            tx.turns.update(turn, **_routed(report.route))
        tx.turns.update(turn, model=turn.model or report.model_in_use)
        ending = conclude(report.outcome, turn.stop, report.activity, tx.approvals.refused_in(turn))
        if report.artifacts and (report.artifacts.files or report.artifacts.truncated):
            tx.turns.add_artifacts(turn, report.artifacts)
            ending = replace(ending, has_artifacts=True)
        if turn.dispatched:
            tx.accounts.charge(
                turn.user,
                session.node_key or 0,
                tx.now,
                ending.usage.total_tokens or self.budget.tokens,
            )
        lifecycle.finish(tx, session, turn, ending)
        if settings.retention.events:
            lifecycle.trim(tx, session, settings.retention.events, turn)
        return turn.status

    def _open(self, tx: Tx) -> tuple[SessionRow | None, TurnRow | None]:
        session = tx.sessions.get(self.session.key)
        turn = tx.turns.get(self.turn.key)
        return session, None if turn is None or turn.status.is_final else turn

    def _prompt(self, route: Route, *, local: bool) -> str:
        notes = [skills_note(route.skills).strip()]
        if self.execution.briefing is not None:
            directory = f"Working directory: {self.session.directory}" if local else ""
            notes += [directory, self.execution.briefing]
        if preface := "\n".join(filter(None, notes)):
            return f"{preface}\n\nUser request:\n{self.params.task_prompt}"
        return self.params.task_prompt

    def _undo_choices(
        self, tx: Tx, session: SessionRow, turn: TurnRow, failure: Failure | None
    ) -> None:
        """Keep a mistake made for this turn from failing the turns after it."""
        earlier = self.session
        match failure:
            case Failure.MODEL_UNAVAILABLE if self.params.named_model or not earlier.model:
                model = None if earlier.model == turn.model else earlier.model
                tx.sessions.update(session, model=model)
            case Failure.MODE_UNAVAILABLE if self.params.agent_mode:
                tx.sessions.update(session, agent_mode="default")
            case Failure.CONTEXT_LOST:
                tx.sessions.update(session, context_owed=True)


def _routed(route: Route) -> dict[str, object]:
    provider = {"provider": route.provider} if route.provider else {}
    return {"target": route.target, "skills": list(route.skills), **provider}
