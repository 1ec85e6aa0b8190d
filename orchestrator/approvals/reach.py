"""Where the paths of an action really lead, and which path patterns they fit."""

import os
from dataclasses import dataclass
from pathlib import Path

from compat.own_config import AGENT_CONFIG_NAMES
from orchestrator.approvals.wildcards import matches

# The system would refuse a longer path, and resolving one takes quadratic time.
MAX_PATH_CHARS = 4096

_PROTECTED = AGENT_CONFIG_NAMES | {".git"}


@dataclass(frozen=True, slots=True)
class Reach:
    # There are paths, and all of them are in the working directory.
    inside: bool
    # One of them is where a change could make git or an agent run something later.
    protected: bool
    # One of them is, or holds, a file of the bridge's own.
    private: bool = False
    # Each with its links followed. Empty if where they lead cannot be known.
    real: tuple[str, ...] = ()


def is_readable(path: str) -> bool:
    return "\0" not in path and len(path) <= MAX_PATH_CHARS


def reach_of(paths: list[str], directory: Path, private: tuple[Path, ...]) -> Reach:
    """Follows links. The bridge's `private` paths count as outside, even under `directory`."""
    if not all(map(is_readable, paths)):
        return Reach(inside=False, protected=True, private=True)
    named = [directory / os.path.expanduser(path) for path in paths]  # noqa: PTH111
    real = [Path(os.path.realpath(path)) for path in named]
    hidden = [place for place in private if not directory.is_relative_to(place)]
    # A search of a directory reads all that is below it.
    exposes = any(
        path.is_relative_to(place) or place.is_relative_to(path)
        for path in real
        for place in hidden
    ) or any(
        path.is_relative_to(place) and not path.is_relative_to(directory)
        for path in real
        for place in private
    )
    inside = bool(paths) and not exposes and all(path.is_relative_to(directory) for path in real)
    # Folded, because macOS takes .GIT for .git.
    protected = any(
        part.casefold() in _PROTECTED
        for path in named + real
        if path.is_relative_to(directory)
        for part in path.relative_to(directory).parts
    )
    return Reach(inside, protected, exposes, tuple(map(str, real)))


def spelt_out(path: str, directory: str) -> str:
    """The absolute path that is meant if no link is on the way."""
    if path.startswith("~/"):
        path = _at_home(path)
    return "/" + os.path.normpath(os.path.join(directory, path)).lstrip("/")  # noqa: PTH118


def lies_within(pattern: str, path: str, directory: str) -> bool:
    """For a rule that allows: a relative pattern starts at the working directory."""
    pattern = _at_home(pattern)
    if not pattern.startswith("/"):
        if not Path(path).is_relative_to(directory):
            return False
        path = path.removeprefix(directory.rstrip("/"))
    return _fits(pattern, path, anchored=True)


def touches(pattern: str, paths: list[str], root: str) -> bool:
    """For a rule that holds back: a relative pattern may start at any depth, and case is ignored.

    The names of the directories above `root` do not count, unless the pattern starts with `*/`.
    """
    pattern = _at_home(pattern)
    anchored = pattern.startswith("/")
    patterns = {pattern, os.path.realpath(pattern)} if anchored else {pattern}
    if not pattern.lstrip("*").startswith("/"):
        above = root.rstrip("/")
        paths = [
            path[len(above) :] if f"{path}/".startswith(f"{above}/") else path for path in paths
        ]
    return any(
        _fits(each.casefold(), path.casefold(), anchored=anchored)
        for each in patterns
        for path in paths
    )


def _at_home(path: str) -> str:
    return os.path.expanduser(path)  # noqa: PTH111 (Path's may raise)


def _fits(pattern: str, path: str, *, anchored: bool) -> bool:
    """A pattern that fits a directory fits all that is below it."""
    pattern = f"{pattern}/".removeprefix("./").strip("/")
    start = r"(?<=\A/)" if anchored else "(?<=/)"
    return matches(pattern, f"{path}/", start=start, end="(?=/)", separator="/")
