"""`acp-bridge completion`."""

from typing import Literal

from bridge.cli import app
from bridge.cli.output import STDOUT, write


def completion(shell: Literal["bash", "zsh", "fish"], /) -> None:
    """Print the script that completes commands and flags in a shell.

    Args:
        shell: The shell to print it for.
    """
    write(STDOUT, app.generate_completion(shell=shell))
