"""Finding the files that a turn made or changed.

Nothing is recorded beforehand: a file belongs to the turn if it changed after the turn began. So a
turn starts at once, however large its directory is.
"""

import base64
import hashlib
import os
import sys
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import BinaryIO
from urllib.parse import urlencode

from contract.errors import BridgeError, Code
from contract.files import Artifact
from contract.settings import Limits
from orchestrator.files.attachments import content_type
from orchestrator.files.beneath import create_in, directory_beneath, open_beneath
from orchestrator.store.rows import ArtifactRow, Artifacts

SCAN_SECONDS = 10.0
# A turn that used no tool has almost surely changed nothing, and should not wait for a large scan.
GLANCE_ENTRIES = 500

# With names that start with a dot, these are the by-products of work and not its results.
SKIPPED_DIRECTORIES = frozenset({"__pycache__", "cache", "logs", "node_modules", "tmp", "venv"})
SKIPPED_SUFFIXES = (".bak", ".lock", ".log", ".pyc", ".swp", ".tmp")

_CLOCK_REALTIME_COARSE = 5


def file_clock() -> int:
    """Now, as a file changed at this moment would be stamped. Linux stamps by its last tick."""
    if sys.platform == "linux":
        return time.clock_gettime_ns(_CLOCK_REALTIME_COARSE)
    return time.time_ns()


@dataclass(frozen=True, slots=True)
class Search:
    directory: Path
    since: int
    thorough: bool
    private: tuple[Path, ...]
    # Given a relative path and its change time: whether the change is known to be someone else's.
    is_foreign: Callable[[str, int], bool]


def find(search: Search, limits: Limits) -> Artifacts:
    """Blocks. Shallow files come first, so that a flood of build output cannot hide them."""
    found = Artifacts([])
    room = limits.turn_inline_bytes
    for relative in _changed(search, found):
        if len(found.files) == limits.artifacts:
            found.truncated = True
            break
        with suppress(OSError), open_beneath(search.directory, relative) as file:
            row = _describe(file, relative, min(room, limits.inline_artifact_bytes))
            room -= len(row.content or b"")
            found.files.append(row)
    found.files.sort(key=lambda row: row.path)
    return found


def _changed(search: Search, found: Artifacts) -> Iterator[str]:
    deadline = time.monotonic() + SCAN_SECONDS
    hidden = {str(path) for path in search.private}
    # As prefixes, because a database has further files beside it.
    secret = tuple(str(path) for path in search.private if path.is_file())
    since, seen = search.since, 0
    pending = deque([(str(search.directory), "")])
    while pending:
        path, prefix = pending.popleft()
        with suppress(OSError), os.scandir(path) as entries:
            for entry in entries:
                seen += 1
                if seen % GLANCE_ENTRIES == 0:
                    found.truncated = time.monotonic() > deadline
                    if found.truncated or not search.thorough:
                        return
                name = entry.name
                if name[0] == ".":
                    continue
                if entry.is_dir(follow_symlinks=False):
                    if name not in SKIPPED_DIRECTORIES and entry.path not in hidden:
                        pending.append((entry.path, f"{prefix}{name}/"))
                    continue
                try:
                    # Unlike the modification time, this moves when a file is copied or moved in.
                    changed = entry.stat(follow_symlinks=False).st_ctime_ns
                except FileNotFoundError:
                    continue
                if (
                    changed >= since
                    and _is_result(prefix + name)
                    and not entry.path.startswith(secret)
                    and not search.is_foreign(prefix + name, changed)
                ):
                    yield prefix + name


def _is_result(relative: str) -> bool:
    # A name that is not Unicode cannot be put in JSON.
    printable = relative == relative.encode(errors="replace").decode()
    return printable and not relative.lower().endswith(SKIPPED_SUFFIXES)


def _describe(file: BinaryIO, relative: str, inline_bytes: int) -> ArtifactRow:
    status = os.fstat(file.fileno())
    content = file.read(inline_bytes) if status.st_size <= inline_bytes else None
    size = status.st_size if content is None else len(content)
    return ArtifactRow(relative, size, status.st_mtime_ns, status.st_ctime_ns, content)


def receive(directory: Path, files: Iterable[tuple[str, bytes]]) -> None:
    """Save what a turn made on another machine, so that it is found like any other. Blocks."""
    for relative, content in files:
        path = PurePosixPath(relative)
        if not path.parts or path.is_absolute() or ".." in path.parts or "\0" in relative:
            continue
        with (
            suppress(OSError),
            directory_beneath(directory, path.parts[:-1], create=True) as folder,
        ):
            with suppress(FileNotFoundError):
                os.unlink(path.name, dir_fd=folder)
            create_in(folder, path.name, content)


def reopen(directory: Path, row: ArtifactRow) -> BinaryIO:
    """The file as the turn left it. Only a small one is kept, and so outlives changes. Blocks."""
    if row.content is not None:
        copy = tempfile.TemporaryFile()  # noqa: SIM115
        os.pwrite(copy.fileno(), row.content, 0)
        return copy
    with suppress(OSError):
        file = open_beneath(directory, row.path)
        status = os.fstat(file.fileno())
        if (status.st_size, status.st_mtime_ns) == (row.size, row.modified):
            return file
        file.close()
    raise BridgeError(Code.CONFLICT, "the file has been changed or removed since that turn")


def view(row: ArtifactRow, turn_id: str, download_path: str) -> Artifact:
    artifact = Artifact(
        relative_path=row.path,
        label=row.path.rpartition("/")[2],
        content_type=content_type(row.path),
        size_bytes=row.size,
        download_url=f"{download_path}?{urlencode({'runId': turn_id, 'relativePath': row.path})}",
    )
    if row.content is not None:
        artifact.encoding = "base64"
        artifact.content = base64.b64encode(row.content).decode()
        artifact.sha256 = hashlib.sha256(row.content).hexdigest()
    return artifact
