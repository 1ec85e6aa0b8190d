"""Finding a Node that is new enough."""

import re
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from contract.errors import SetupError

VERSION_TIMEOUT_SECONDS = 10


def require_node(agent: str, oldest: int, path: str | None = None) -> Path:
    """The `node` on `path`, if its major version is at least `oldest`. Raises `SetupError`."""
    found = shutil.which("node", path=path)
    needs = f"{agent} needs Node {oldest} or newer"
    if found is None:
        raise SetupError(f"{needs}, and there is no node on PATH.")
    try:
        # A version manager's shim names the program behind it.
        report = subprocess.run(
            [found, "-p", "process.version + ' ' + process.execPath"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=VERSION_TIMEOUT_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        report = ""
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
