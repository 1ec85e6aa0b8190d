"""Which files a program needs in order to run, as far as can be told without running it."""

import os
import re
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from compat.sandbox.paths import real

# The parts of an installation that hold code. The rest of `~/.cargo`, say, holds a login.
INSTALLED_PARTS = ("bin", "lib", "lib64", "libexec", "include", "pyvenv.cfg")
HEAD_BYTES = 1024

_EXEC_LINE = re.compile(r"""^(?:''')?exec'? +['"]?(/[^\s'"]+)""", re.MULTILINE)
_NAMED_FILE = re.compile(r"(?:--?[\w-]+=|unix://|unix:path=)?(/[^,\0]+)(?:,.*)?")


def installation(directory: Path) -> list[Path]:
    """A directory of programs, with the libraries beside it."""
    if directory.name != "bin":
        return [directory]
    return [directory.with_name(part) for part in INSTALLED_PARTS]


def search_path(env: Mapping[str, str]) -> list[Path]:
    entries = map(Path, env.get("PATH", os.defpath).split(os.pathsep))
    return [entry for entry in entries if entry.is_absolute()]


def named_files(words: Iterable[str]) -> list[Path]:
    """The files and sockets that arguments or the values of variables name."""
    paths = (Path(match[1]) for word in words if (match := _NAMED_FILE.fullmatch(word)))
    return [path for path in paths if os.path.exists(path) and not os.path.isdir(path)]  # noqa: PTH110, PTH112


def needs(
    files: Iterable[Path],
    env: Mapping[str, str],
    homes: list[Path],
    trusted: Callable[[Path], bool],
) -> Iterator[Path]:
    """The files, their interpreters and their installations. Only what is `trusted` is followed."""
    personal = {place / "bin" for home in homes for place in (home, home / ".local")}
    pending, seen = list(files), set()
    while pending:
        file = pending.pop()
        if file in seen or not trusted(file):
            continue
        seen.add(file)
        yield file
        for place in {file.parent, real(file).parent}:
            if modules := [each for each in place.parents if each.name == "node_modules"]:
                yield modules[-1]
            elif place.name == "bin" and place not in personal:
                yield from installation(place)
        pending += _interpreters(file, env)


def _interpreters(file: Path, env: Mapping[str, str]) -> list[Path]:
    head = ""
    with suppress(OSError):
        if file.is_file() and os.access(file, os.X_OK):
            with file.open("rb") as opened:
                head = os.fsdecode(opened.read(HEAD_BYTES))
    if not head.startswith("#!"):
        return []
    words = [word for word in head[2:].partition("\n")[0].split() if not word.startswith("-")]
    found = (shutil.which(word, path=env.get("PATH")) for word in words + _EXEC_LINE.findall(head))
    return [Path(path) for path in found if path and path.startswith("/")]
