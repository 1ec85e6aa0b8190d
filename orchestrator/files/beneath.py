"""Reaching files in a directory that an agent can write, without following a link out of it."""

import errno
import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import BinaryIO

_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


@contextmanager
def directory_beneath(
    root: Path, parts: Sequence[str], *, create: bool = False, mode: int = 0o700
) -> Iterator[int]:
    """A descriptor of the directory. Raises `OSError` if any step to it is a link.

    `root` must be a real path. It is walked too, since it may lie in another agent's directory.
    """
    descriptor = os.open(root.anchor, _DIRECTORY)
    try:
        for depth, part in enumerate((*root.parts[1:], *parts), 1):
            if create and depth >= len(root.parts):
                with suppress(FileExistsError):
                    os.mkdir(part, mode, dir_fd=descriptor)
            # Above the root, the right to pass through is all that can be counted on.
            passing = getattr(os, "O_PATH", 0) if depth < len(root.parts) - 1 else 0
            parent, descriptor = descriptor, os.open(part, _DIRECTORY | passing, dir_fd=descriptor)
            os.close(parent)
        yield descriptor
    finally:
        os.close(descriptor)


def open_beneath(root: Path, relative: str) -> BinaryIO:
    """Open a regular file to read. Raises `OSError` for a link, a pipe or anything else."""
    *parents, name = PurePosixPath(relative).parts
    with directory_beneath(root, parents) as directory:
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=directory)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "Not a regular file")
    return os.fdopen(descriptor, "rb")


def create_in(directory: int, name: str, content: bytes) -> None:
    """Write a new private file. Raises `FileExistsError` if anything has that name."""
    descriptor = os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=directory)
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
