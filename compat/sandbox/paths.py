"""Resolving and opening paths on which an agent may have put a link."""

import errno
import os
import stat
from pathlib import Path

from compat.sandbox.view import ROOT

MAX_LINKS = 40
# Opens a file only to stand for it. Where there is no such flag, it must be readable.
HANDLE: int = getattr(os, "O_PATH", os.O_RDONLY)


def real(path: str | Path) -> Path:
    return Path(os.path.realpath(path))


def open_exact(path: Path, flags: int = HANDLE) -> int:
    """Open an absolute path. Raises `OSError` if any part of it is a link."""
    opened = os.open(ROOT, HANDLE)
    try:
        for left, name in enumerate(path.parts[1:], 2 - len(path.parts)):
            inner = os.open(name, (HANDLE if left else flags) | os.O_NOFOLLOW, dir_fd=opened)
            os.close(opened)
            opened = inner
            if stat.S_ISLNK(os.fstat(opened).st_mode):
                raise OSError(errno.ELOOP, "A link has taken the place of a part of this path")
    except OSError as error:
        os.close(opened)
        raise OSError(error.errno, error.strerror, str(path)) from None
    return opened


def links_on(path: Path) -> dict[Path, Path]:
    """The links that are followed on the way to an absolute path, with their targets."""
    links: dict[Path, Path] = {}
    for _ in range(MAX_LINKS):
        link = next(filter(os.path.islink, (*reversed(path.parents), path)), None)
        if link is None:
            break
        place = real(link.parent)
        target = links[place / link.name] = link.readlink()
        path = place / target / path.relative_to(link)
    return links


def identity(path: Path) -> tuple[int, int] | None:
    try:
        found = path.stat()
    except OSError:
        return None
    return found.st_dev, found.st_ino
