"""Where the paths of an action really lead."""

import os
from dataclasses import dataclass
from pathlib import Path

from compat.own_config import AGENT_CONFIG_NAMES

_PROTECTED = AGENT_CONFIG_NAMES | {".git"}


@dataclass(frozen=True, slots=True)
class Reach:
    # There are paths, and all of them are in the working directory.
    inside: bool
    # One of them is where a change could make git or an agent run something later.
    protected: bool


def reach_of(paths: list[str], directory: Path, private: tuple[Path, ...]) -> Reach:
    """Follows links. The bridge's `private` paths count as outside, even under `directory`."""
    if any("\0" in path for path in paths):
        return Reach(inside=False, protected=True)
    named = [directory / os.path.expanduser(path) for path in paths]  # noqa: PTH111
    real = [Path(os.path.realpath(path)) for path in named]
    hidden = [place for place in private if not directory.is_relative_to(place)]
    inside = all(
        path.is_relative_to(directory)
        # A search of a directory reads all that is below it.
        and not any(path.is_relative_to(place) or place.is_relative_to(path) for place in hidden)
        for path in real
    )
    # Folded, because macOS takes .GIT for .git.
    protected = any(
        part.casefold() in _PROTECTED
        for path in named + real
        if path.is_relative_to(directory)
        for part in path.relative_to(directory).parts
    )
    return Reach(inside=inside and bool(paths), protected=protected)
