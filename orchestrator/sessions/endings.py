"""How a turn is reported, given what happened. Pure rules: success means success."""

from dataclasses import dataclass, field

from msgspec.structs import replace

from compat.provider import Outcome
from contract.turns import Failure, TurnStatus
from orchestrator.sessions.budget import Budget
from orchestrator.store.approvals import ApprovalRow
from orchestrator.store.rows import Ending, Stop

# Any other failure is `failed`.
_STATUS_OF = {
    Failure.CANCELLED: TurnStatus.CANCELLED,
    Failure.APPROVAL_EXPIRED: TurnStatus.CANCELLED,
    Failure.INTERRUPTED: TurnStatus.INTERRUPTED,
    Failure.PROVIDER_UNAVAILABLE: TurnStatus.UNAVAILABLE,
}
_BAD_STOP_REASONS = {
    "cancelled": Stop(Failure.CANCELLED, "The agent cancelled the turn."),
    "refusal": Stop(Failure.MODEL_REFUSED, "The model refused the request."),
    "max_tokens": Stop(Failure.MODEL_LIMIT, "The answer was cut off at the model's token limit."),
    "max_turn_requests": Stop(
        Failure.MODEL_LIMIT, "The agent stopped at its limit of model requests for a turn."
    ),
}
_NOTHING = Stop(Failure.NO_OUTPUT, "The agent ended the turn without saying or doing anything.")
_QUOTED_CHARS = 200


@dataclass(slots=True)
class Activity:
    """What the agent was seen to do in a turn."""

    spoke: bool = False
    first_text_at: float | None = None
    acted: bool = False
    # The paths that its tool calls named, other than to read them.
    paths: set[str] = field(default_factory=set)
    budget: Budget = field(default_factory=Budget)


def ending_of_stop(stop: Stop) -> Ending:
    return Ending(_STATUS_OF.get(stop.code, TurnStatus.FAILED), stop.code, stop.error)


def conclude(
    outcome: Outcome, stop: Stop | None, activity: Activity, refused: list[ApprovalRow]
) -> Ending:
    """A stop that was asked for beats whatever the agent says about it."""
    spoke = activity.spoke or bool(outcome.output)
    # Some agents take a refused approval for a cancellation.
    reason = "end_turn" if refused and outcome.stop_reason == "cancelled" else outcome.stop_reason
    problem = stop or _problem(outcome, reason, busy=spoke or activity.acted or bool(refused))
    problem = problem or activity.budget.past_max_tokens(outcome.usage.total_tokens)
    ending = ending_of_stop(problem) if problem else Ending(TurnStatus.COMPLETED)
    silent = refused and not (problem or spoke)
    output = "\n".join(refusal_lines(refused)) if silent else outcome.output
    return replace(
        ending, stop_reason="cancelled" if stop else reason, usage=outcome.usage, output=output
    )


def _problem(outcome: Outcome, reason: str | None, *, busy: bool) -> Stop | None:
    if outcome.failure:
        return Stop(outcome.failure, outcome.error or "The agent failed.")
    if reason != "end_turn":
        unknown = Stop(Failure.AGENT_ERROR, f"The agent gave the unknown stop reason {reason!r}.")
        return _BAD_STOP_REASONS.get(reason or "", unknown)
    return None if busy else _NOTHING


def refusal_lines(refused: list[ApprovalRow]) -> list[str]:
    def line(row: ApprovalRow) -> str:
        why = f"approval {row.status}" if row.action.grantable else "it cannot be allowed just once"
        return f"Not done ({why}): {(row.action.command or row.action.title)[:_QUOTED_CHARS]}"

    return list(map(line, refused))
