"""How an agent is installed, found and started. The defaults describe a plain ACP agent."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec

from compat.acp.conversation import AcpConversation
from compat.acp.peer import AgentFailure
from compat.acp.quirks import Quirks
from compat.process.child import Launch
from compat.sandbox.cell import Cell
from compat.sandbox.view import Access
from contract.turns import Failure
from contract.wire import Json

# For agents that work with many vendors. `*_API_KEY` would also pass keys that are not for models.
VENDOR_VARIABLES = tuple(
    f"{vendor}_{suffix}"
    for vendor in (
        *("ANTHROPIC", "OPENAI", "OPENROUTER", "GEMINI", "GOOGLE", "GOOGLE_GENERATIVE_AI"),
        *("AZURE", "AZURE_OPENAI", "CEREBRAS", "DASHSCOPE", "DEEPSEEK", "FIREWORKS", "GLM"),
        *("GROQ", "KIMI", "MINIMAX", "MISTRAL", "MOONSHOT", "NOUS", "OLLAMA", "TOGETHER"),
        *("XAI", "ZAI", "ZHIPU"),
    )
    for suffix in ("API_KEY", "BASE_URL")
)


@dataclass(frozen=True, slots=True)
class Package:
    """The release that a preset was tested with."""

    name: str
    version: str
    # For a package from npm, the oldest major version of Node that will do. Others are from PyPI.
    node: int | None = None
    # It does not work unless its install scripts are run.
    scripts: bool = False


class Preset(Quirks):
    """Its methods run in the bridge, unconfined. Whatever an agent can write, its home included,
    they read, change and run only through the `Cell`.
    """

    label = ""
    # The program's name and its arguments.
    command: tuple[str, ...] = ()
    package: Package | None = None
    # Patterns for the variables that hold the agent's own credentials and configuration.
    variables: tuple[str, ...] = ()
    # What to do when it is not logged in. `{program}` stands for the program's path.
    login = "Log in with the agent's own command, or name its key in the provider's pass_env."
    # What its program takes, in place of the arguments in `command`, to log a person in.
    login_arguments: tuple[str, ...] | None = None
    # Directories in `Cell.state`, which the agent can otherwise only read, outermost first.
    state: Mapping[str, Access] = {}

    def named_variables(self, cell: Cell) -> list[str]:
        """The variables that the agent's own configuration refers to. May block."""
        return []

    def prepare(self, launch: Launch, cell: Cell) -> Launch:
        """Add what makes the agent ask. May block, and may write in `cell.state`.

        Raises `AgentFailure` or `ProviderError` if the agent cannot be started safely.
        """
        return launch

    async def verify(self, launch: Launch, cell: Cell, conversation: AcpConversation) -> None:
        """Raise `AgentFailure` if the session that has just opened is not fit for a prompt."""

    async def forget(self, launch: Launch, cell: Cell, ref: str) -> None:
        """Remove what a session that had no prompt left in the agent's history, and no more."""


def installed_program(data_dir: Path, name: str, preset: Preset) -> Path:
    """Where `agent install` puts the program."""
    return data_dir / "agents" / name / "bin" / preset.command[0]


def home_path(env: Mapping[str, str], variable: str, default: str) -> Path:
    """The directory that `variable` names, or else `default` in the agent's home."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), default))


def json_variable(env: Mapping[str, str], name: str) -> Json:
    try:
        return msgspec.json.decode(env.get(name) or "{}", type=Json)
    except msgspec.DecodeError:
        raise AgentFailure(Failure.AGENT_ERROR, f"{name} is not a JSON object.") from None


async def run_subcommand(launch: Launch, cell: Cell, *arguments: str) -> None:
    """Run the agent's program with these arguments in place of `acp`, for what that is worth."""
    if "acp" in launch.command:
        program = launch.command[: launch.command.index("acp")]
        await cell.run(replace(launch, command=[*program, *arguments]))


def write_file(path: Path, text: str) -> None:
    """Replace a file that agents can only read. In one step, since one may be reading it."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{secrets.token_hex(8)}")
        draft.write_text(text)
        draft.replace(path)
