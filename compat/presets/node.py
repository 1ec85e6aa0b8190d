"""Finding a Node that is new enough."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from contract.errors import SetupError

VERSION_TIMEOUT_SECONDS = 10
# A version manager's shim names the program behind it.
VERSION_ARGUMENTS = ("-p", "process.version + ' ' + process.execPath")


def require_node(agent: str, oldest: int) -> Path:
    """The `node` on PATH, if its major version is at least `oldest`. Raises `SetupError`."""
    found, report = shutil.which("node"), ""
    if found:
        with suppress(OSError, subprocess.TimeoutExpired):
            report = subprocess.run(
                [found, *VERSION_ARGUMENTS],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=VERSION_TIMEOUT_SECONDS,
            ).stdout
    return check_node(agent, oldest, found, report)


def check_node(agent: str, oldest: int, found: str | None, report: str) -> Path:
    """The same for a program that has printed `report` for `VERSION_ARGUMENTS`."""
    needs = f"{agent} needs Node {oldest} or newer"
    if found is None:
        raise SetupError(f"{needs}, and there is no node on PATH.")
    if not (match := re.fullmatch(r"(v(\d+)\S*) (.+)\n", report)):
        raise SetupError(f"{needs}, and {found} does not run.")
    if int(match[2]) < oldest:
        raise SetupError(f"{needs}, but {found} is {match[1]}.")
    return Path(match[3])


def runs_on_path_node(program: str) -> bool:
    with suppress(OSError), Path(program).open("rb") as file:
        return re.match(rb"#!\S*/env .*\bnode\b", file.readline(200)) is not None
    return False


def node_remedy(agent: str, oldest: int) -> str:
    return f"Put Node {oldest} or newer first on PATH, then run `acp-bridge agent install {agent}`."
