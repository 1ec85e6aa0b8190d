"""Where memory files are, and reading and writing them in directories that agents can change.

No link is followed, nothing but a regular file is read, and every read and wait has a limit.
"""

import asyncio
import fcntl
import hashlib
import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import NamedTuple

import structlog

from contract.accounts import Caller
from contract.routing import MemoryScope, MemorySource
from routing.memory import Memory, parse, with_block

logger = structlog.get_logger()

# Of a longer file only the end is read, and nothing is added to it.
MAX_FILE_BYTES = 64 * 1024
LOCK_SECONDS = 2.0
LOCK_POLL_SECONDS = 0.005
# A file that is younger could change again with no change in its times.
SETTLED_SECONDS = 2.0
MAX_CACHED_USERS = 256

_NOTHING = Memory()
_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class _File(NamedTuple):
    scope: MemoryScope
    # Trusted as it is. No link below it is followed.
    root: str
    folders: tuple[str, ...]
    name: str

    @property
    def path(self) -> str:
        return "/".join((self.root.rstrip("/"), *self.folders, self.name))


class MemoryFiles:
    def __init__(self, home: Path, data_dir: Path) -> None:
        self._home = os.path.realpath(home)
        self._data_dir = os.path.realpath(data_dir)
        self._globals: dict[str, tuple[tuple[int, ...], Memory]] = {}

    async def read(self, caller: Caller, directory: Path | None) -> Memory:
        """What the caller's files say together. One that cannot be read says nothing."""
        files = self._files(caller, directory)
        if directory is not None:
            return await asyncio.to_thread(_read_all, files)
        # With only the global file to read, one `stat` mostly saves the trip to a thread.
        try:
            found = os.lstat(files[0].path)
        except OSError:
            return _NOTHING
        version = (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns)
        cached_version, memory = self._globals.get(caller.name, ((), _NOTHING))
        if cached_version != version:
            settled = time.time() - found.st_ctime > SETTLED_SECONDS
            memory = await asyncio.to_thread(_read_all, files)
            if len(self._globals) >= MAX_CACHED_USERS:
                self._globals.clear()
            if settled:
                self._globals[caller.name] = version, memory
        return memory

    async def add(self, caller: Caller, directory: Path, block: str) -> None:
        """Add to the project's own file or, if it cannot have one, to the caller's for it."""
        _, *projects = self._files(caller, directory)
        await asyncio.to_thread(_add_to_first, projects[::-1], block)

    def _files(self, caller: Caller, directory: Path | None) -> list[_File]:
        if caller.is_owner:
            root, own = self._home, ["self-improving"]
        else:
            root, own = self._data_dir, ["memory", _folder_name(caller.name)]
        files = [_File("global", root, (*own,), "memory.md")]
        if directory is not None:
            files += [
                _File("project-home", root, (*own, "projects"), f"{directory.name or 'root'}.md"),
                _File("project-local", str(directory), (".xworkmate",), "memory.md"),
            ]
        return files


def _folder_name(user: str) -> str:
    """Unique even where file names ignore case."""
    if user.isascii() and user.isalnum() and user.islower():
        return user
    return f"user-{hashlib.sha256(user.encode()).hexdigest()[:16]}"


def _read_all(files: list[_File]) -> Memory:
    return reduce(Memory.then, map(_read, files))


def _read(file: _File) -> Memory:
    try:
        with _folder(file) as folder:
            content, found = _end_of(file.name, folder)
    except (FileNotFoundError, NotADirectoryError):
        return _NOTHING
    except OSError as error:
        logger.warning("memory not read", path=file.path, why=error.strerror)
        return _NOTHING
    if found.st_size > MAX_FILE_BYTES:
        content = content.partition(b"\n")[2]
    memory = parse(content.decode("utf-8-sig", "replace"))
    return replace(memory, sources=(MemorySource(file.path, file.scope),))


def _add_to_first(files: list[_File], block: str) -> None:
    for file in files:
        with ExitStack() as stack:
            try:
                folder = stack.enter_context(_folder(file, make=True))
            except OSError as error:
                logger.info("no place for memory", path=file.path, why=error.strerror)
                continue
            try:
                _lock(folder)
                _add(file.name, folder, block)
            except OSError as error:
                logger.warning("memory not written", path=file.path, why=error.strerror)
            return


@contextmanager
def _folder(file: _File, *, make: bool = False) -> Iterator[int]:
    """A descriptor, so that nothing can be swapped for a link between the check and the use."""
    if os.path.realpath(file.root) != file.root:
        raise OSError(0, "Its directory has been replaced by a link")
    with ExitStack() as stack:
        folder = os.open(file.root, _DIRECTORY)
        stack.callback(os.close, folder)
        for name in file.folders:
            if make:
                with suppress(FileExistsError):
                    os.mkdir(name, 0o777 if file.scope == "project-local" else 0o700, dir_fd=folder)
            folder = os.open(name, _DIRECTORY, dir_fd=folder)
            stack.callback(os.close, folder)
        yield folder


def _end_of(name: str, folder: int) -> tuple[bytes, os.stat_result]:
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        found = os.fstat(descriptor)
        if not stat.S_ISREG(found.st_mode):
            raise OSError(0, "It is not a regular file")
        return os.pread(descriptor, MAX_FILE_BYTES, max(0, found.st_size - MAX_FILE_BYTES)), found
    finally:
        os.close(descriptor)


def _lock(folder: int) -> None:
    """Held until the folder is closed. An agent could hold it for ever, hence the limit."""
    deadline = time.monotonic() + LOCK_SECONDS
    while time.monotonic() < deadline:
        with suppress(BlockingIOError):
            return fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.sleep(LOCK_POLL_SECONDS)
    raise OSError(0, "Its directory stays locked")


def _add(name: str, folder: int, block: str) -> None:
    try:
        old, found = _end_of(name, folder)
    except FileNotFoundError:
        old, found = b"", None
    if found and not found.st_mode & stat.S_IWUSR:
        raise OSError(0, "It is read-only")
    if b"\0" in old:
        raise OSError(0, "It is not UTF-8 text")
    # Bytes that are not UTF-8 go back as they came.
    new = with_block(old.decode(errors="surrogateescape"), block).encode(errors="surrogateescape")
    if max(len(new), found.st_size if found else 0) > MAX_FILE_BYTES:
        raise OSError(0, f"It would be longer than {MAX_FILE_BYTES} bytes")
    temporary = f".{secrets.token_hex(8)}.tmp"
    descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
    try:
        with os.fdopen(descriptor, "wb") as stream:
            if found:
                os.fchmod(descriptor, found.st_mode & 0o777)
            stream.write(new)
            stream.flush()
            os.fsync(descriptor)
        os.rename(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
    except OSError:
        os.unlink(temporary, dir_fd=folder)
        raise
