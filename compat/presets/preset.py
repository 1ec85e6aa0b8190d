"""How an agent is installed, found and started. The defaults describe a plain ACP agent."""

from dataclasses import dataclass
from pathlib import Path

from compat.acp.quirks import Quirks
from compat.process.stdio import Launch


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
    login = "Log in with the agent's own command, or name its key in the provider's pass_env."

    def prepare(self, launch: Launch, state: Path) -> Launch:
        """Add what makes the agent ask. May block, and may write in the directory `state`.

        Raises `ProviderError` if the agent cannot be started safely.
        """
        return launch


def installed_program(data_dir: Path, name: str, preset: Preset) -> Path:
    """Where `agent install` puts the program."""
    return data_dir / "agents" / name / "bin" / preset.command[0]
