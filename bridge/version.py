"""Which build of the bridge this is."""

import functools
import importlib.metadata
import subprocess
from pathlib import Path

import msgspec

from contract.wire import Record

PACKAGE = Path(__file__).resolve().parent
# Written into wheels and source distributions by `.ci/hatch_build.py`.
STAMP = PACKAGE / "build.json"
GIT_SECONDS = 10


class BuildInfo(Record):
    version: str
    commit: str = "unknown"
    build_date: str = "unknown"


@functools.cache
def build_info() -> BuildInfo:
    """The version and commit. In a checkout, the build date is the date of the commit.

    The first call in a checkout runs git, so make it before an event loop has other work.
    """
    if STAMP.exists():
        return msgspec.json.decode(STAMP.read_bytes(), type=BuildInfo)
    return BuildInfo(importlib.metadata.version("acp-bridge"), *_head())


def _head() -> list[str]:
    # Naming the git directory stops git from answering for a repository further up.
    command = ["git", f"--git-dir={PACKAGE.parent / '.git'}", "log", "-1", "--no-show-signature"]
    command += ["--format=%H %cd", "--date=format-local:%Y-%m-%dT%H:%M:%SZ"]
    try:
        return subprocess.check_output(
            ["env", "TZ=UTC", *command], text=True, stderr=subprocess.DEVNULL, timeout=GIT_SECONDS
        ).split()
    except (OSError, subprocess.SubprocessError):
        return []
