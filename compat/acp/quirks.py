"""Where an agent may depart from plain ACP. The defaults describe one that does not."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from compat.acp.peer import AUTH_REQUIRED, RpcError
from compat.acp.selectors import Category
from contract.turns import AgentMode, Failure
from contract.wire import Json


@dataclass(slots=True)
class TurnTrace:
    """What the client has seen of the running turn."""

    # The prompt has gone out and has not been answered.
    prompting: bool = False
    # The agent was told to cancel, as opposed to never having got the prompt.
    interrupted: bool = False
    cancelled: bool = False
    # The agent sent text, a tool call, a plan or a question.
    produced: bool = False
    # The end of the text since the last tool call.
    last_text: str = ""
    # The ids of the tool calls that were not allowed.
    refused: set[str] = field(default_factory=set)
    # What an update said about the turn having failed, whatever the reply will say.
    failure: str | None = None


class Quirks:
    # What to select for each of the bridge's modes. By default `plan`, and for asking `default`
    # if the agent offers it, or else the mode that it starts in.
    modes: Mapping[AgentMode, Mapping[Category, str]] | None = None
    # Seconds after which the agent gives up on a permission request.
    patience: float | None = None
    # The usage in a prompt's reply is the total since the model was chosen.
    cumulative_usage = False
    # Matches the names of models that the agent runs without listing them.
    unlisted_models: re.Pattern[str] | None = None
    # If set, only these slash commands reach the agent as commands. Others are plain text.
    slash_commands: frozenset[str] | None = None
    # Files of project instructions that the agent does not load by itself as it is run here.
    instruction_files: tuple[str, ...] = ()
    # A prompt that was cancelled or failed stays in the history, where the model may act on it.
    keeps_unanswered_prompts = False
    # If the agent offers `session/resume` and `session/delete`, they do what they say.
    resumes = True
    deletes = True

    def session_params(self) -> Json:
        """Further params for opening a session."""
        return {}

    def confirms_reload(self, reply: Json) -> bool:
        return True

    def read_text(self, text: str) -> tuple[str, list[Json]]:
        """Split the agent's text into the model's words and the updates that it stands for."""
        return text, []

    def failure_in(self, update: Json) -> str | None:
        """If the update says that the turn has failed: why, or "" if the last text says why."""
        return None

    def standard_call(self, call: Json) -> Json:
        """A tool call or an update to one, in the form that other agents use."""
        return call

    def requested_call(self, call: Json, open_calls: list[Json]) -> Json:
        """The same for the tool call of a permission request."""
        return self.standard_call(call)

    def offered_options(self, options: list[Json]) -> list[Json]:
        """The options of a permission request that may be chosen."""
        return options

    def classify(self, error: RpcError) -> Failure:
        return Failure.AUTH_REQUIRED if error.code == AUTH_REQUIRED else Failure.AGENT_ERROR

    def needs_restart(self, turn: TurnTrace) -> bool:
        """Whether the process must end now that this turn has."""
        return False
