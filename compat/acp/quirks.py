"""Where an agent may depart from plain ACP. The defaults describe one that does not."""

from dataclasses import dataclass, field

from compat.acp.peer import AUTH_REQUIRED, AgentFailure, RpcError
from compat.provider import Message
from contract.turns import Failure
from contract.wire import Json


@dataclass(slots=True)
class TurnTrace:
    """What the client has seen of the running turn."""

    # The prompt has gone out and has not been answered.
    prompting: bool = False
    cancelled: bool = False
    # The agent sent text, a tool call, a plan or a question.
    produced: bool = False
    # The end of the text since the last tool call.
    last_text: str = ""
    # The ids of the tool calls that were not allowed.
    refused: set[str] = field(default_factory=set)
    # An update said that the turn failed, whatever the reply will say.
    failed: bool = False
    # The turn ended with a command that the agent had not reported as finished.
    command_left: bool = False


class Quirks:
    # The mode in which the agent asks. Default: `default` if offered, else the one it starts in.
    asking_mode: str | None = None
    plan_mode = "plan"
    # Seconds after which the agent gives up on a permission request.
    patience: float | None = None
    # The usage in a prompt's reply is the total so far.
    cumulative_usage = False
    # The agent runs models that it does not list.
    unlisted_models = False

    def session_params(self) -> Json:
        """Further params for opening a session."""
        return {}

    def prompt_text(self, message: Message, commands: frozenset[str]) -> str:
        """The text to send, given the slash commands that the agent has announced."""
        return message.text

    def is_noise(self, text: str) -> bool:
        """Whether this is the agent's own notice, which belongs in the log."""
        return False

    def signals_failure(self, update: Json) -> bool:
        return False

    def requested_call(self, call: Json, open_calls: list[Json]) -> Json:
        """The tool call of a permission request, put into standard form."""
        return call

    def offered_options(self, call: Json, options: list[Json]) -> list[Json]:
        """The options of a permission request that may be chosen."""
        return options

    def usage(self, reply: Json) -> object:
        """The token counts in a prompt's reply, under ACP's names."""
        return reply.get("usage")

    def classify(self, error: RpcError) -> Failure:
        """What an error in reply to a prompt means."""
        return Failure.AUTH_REQUIRED if error.code == AUTH_REQUIRED else Failure.AGENT_ERROR

    def hidden_failure(self, turn: TurnTrace, reply: Json) -> AgentFailure | None:
        """The failure behind a reply that looks like success."""
        return None

    def needs_restart(self, turn: TurnTrace, failure: Failure | None) -> bool:
        """Whether the process must end now that this turn has."""
        return False
