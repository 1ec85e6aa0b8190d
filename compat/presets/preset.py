"""How an agent is installed, found and started. The defaults describe a plain ACP agent."""

import secrets
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from compat.acp.conversation import AcpConversation
from compat.acp.peer import AgentFailure
from compat.acp.quirks import Quirks
from compat.process.stdio import Launch
from contract.turns import Failure
from contract.wire import Json

SUBCOMMAND_SECONDS = 10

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
    label = ""
    # The program's name and its arguments.
    command: tuple[str, ...] = ()
    package: Package | None = None
    # Patterns for the variables that hold the agent's own credentials and configuration.
    variables: tuple[str, ...] = ()
    # What to do when it is not logged in. `{program}` stands for the program's path.
    login = "Log in with the agent's own command, or name its key in the provider's pass_env."

    def named_variables(self, env: Mapping[str, str]) -> list[str]:
        """The variables that the agent's own configuration refers to. May block."""
        return []

    def prepare(self, launch: Launch, state: Path) -> Launch:
        """Add what makes the agent ask. May block, and may write in the directory `state`.

        Raises `AgentFailure` or `ProviderError` if the agent cannot be started safely.
        """
        return launch

    async def verify(self, launch: Launch, conversation: AcpConversation) -> None:
        """Raise `AgentFailure` if the session that has just opened is not fit for a prompt."""

    def forget(self, launch: Launch, ref: str) -> None:
        """Remove what a probe's session left in the agent's history. May block."""


def installed_program(data_dir: Path, name: str, preset: Preset) -> Path:
    """Where `agent install` puts the program."""
    return data_dir / "agents" / name / "bin" / preset.command[0]


def home_path(env: Mapping[str, str], variable: str, default: str) -> Path:
    """The directory that `variable` names, or else `default` in the agent's home."""
    return Path(env.get(variable) or Path(env.get("HOME") or Path.home(), default))


def read_config(*files: Path) -> str:
    """The text of those files that exist."""
    return "\n".join(file.read_text(errors="replace") for file in files if file.is_file())


def json_variable(env: Mapping[str, str], name: str) -> Json:
    try:
        return msgspec.json.decode(env.get(name) or "{}", type=Json)
    except msgspec.DecodeError:
        raise AgentFailure(Failure.AGENT_ERROR, f"{name} is not a JSON object.") from None


def run_subcommand(launch: Launch, *arguments: str) -> None:
    """Run the agent's program with these arguments in place of `acp`, for what that is worth."""
    if "acp" in launch.command:
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(
                [*launch.command[: launch.command.index("acp")], *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                cwd=launch.directory,
                env=launch.env,
                timeout=SUBCOMMAND_SECONDS,
            )


def write_file(path: Path, text: str) -> None:
    """Replace a file in one step, since another session's agent may be reading it."""
    if read_config(path) != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(f".{secrets.token_hex(8)}")
        draft.write_text(text)
        draft.replace(path)
