"""Finding and ending all that an agent started.

Agents run commands in process groups of their own, and a killed bridge records nothing. So each
agent gets a tag in its environment, which its descendants inherit and which no stranger that
reuses a pid can have. Some clear or overwrite their environment, so on Linux the tag is also set
as the limit on file locks, which is inherited too and which the kernel does not enforce.
"""

import asyncio
import hashlib
import itertools
import os
import secrets
import signal
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import psutil

TAG_VARIABLE = "AGENT_PROCESS_TAG"
TERM_GRACE_SECONDS = 1.5
KILL_GRACE_SECONDS = 2
POLL_SECONDS = 0.01

# In hexadecimal digits: as many as a limit holds, of which the first stand for the data directory.
TAG_DIGITS = 15
PREFIX_DIGITS = 8
_LOCKS: int | None = getattr(psutil, "RLIMIT_LOCKS", None)
# `agent login` and `doctor` start agents beside the bridge, each from a number of its own.
_serial = itertools.count(secrets.randbits(32))


def new_tag(data_dir: Path) -> str:
    digits = TAG_DIGITS - PREFIX_DIGITS
    return f"{_tag_prefix(data_dir)}{next(_serial) % 16**digits:0{digits}x}"


@contextmanager
def branding(tag: str) -> Iterator[None]:
    """Children that are started in this block inherit the tag.

    Setting it on a child afterwards would miss what that had forked by then.
    """
    with ExitStack() as stack:
        if _LOCKS is not None:
            me = psutil.Process()
            usual = me.rlimit(_LOCKS)
            with suppress(OSError, ValueError):
                me.rlimit(_LOCKS, (int(tag, 16), usual[1]))
                stack.callback(me.rlimit, _LOCKS, usual)
        yield


def _is_tagged(process: psutil.Process, tag: str) -> bool:
    if _LOCKS is not None and f"{process.rlimit(_LOCKS)[0]:0{TAG_DIGITS}x}".startswith(tag):
        return True
    return process.environ().get(TAG_VARIABLE, "").startswith(tag)


async def sweep_orphans(data_dir: Path) -> int:
    """End what the agents of an earlier bridge on `data_dir` left running, and return how many.

    Call it with the directory locked and before any agent starts.
    """
    return await asyncio.to_thread(end_family, _tag_prefix(data_dir))


def _tag_prefix(data_dir: Path) -> str:
    digest = hashlib.sha256(os.fsencode(data_dir.resolve())).hexdigest()
    return digest.lstrip("0")[:PREFIX_DIGITS]


def find_family(tag: str, known: Iterable[psutil.Process] = ()) -> set[psutil.Process]:
    """The live processes that are known or tagged, or share a session or descend from such."""
    me = psutil.Process()
    spared = {me.pid, *(parent.pid for parent in me.parents())}
    found = set(filter(_is_alive, known))
    sessions: dict[int, int] = {}
    members: defaultdict[int, list[psutil.Process]] = defaultdict(list)
    children: defaultdict[int, list[psutil.Process]] = defaultdict(list)
    for pid in set(psutil.pids()) - spared:
        with suppress(psutil.Error, OSError):
            process = psutil.Process(pid)
            children[process.ppid()].append(process)
            sessions[pid] = os.getsid(pid)
            members[sessions[pid]].append(process)
            if _is_tagged(process, tag):
                found.add(process)
    # An agent starts a session of its own, and a session cannot be joined from outside.
    members.pop(os.getsid(0), None)
    pending = list(found)
    while pending:
        pid = pending.pop().pid
        relatives = {*children.pop(pid, ()), *members.pop(sessions.get(pid, -1), ())} - found
        found |= relatives
        pending += relatives
    return set(filter(_is_alive, found))


def end_family(tag: str, known: Iterable[psutil.Process] = ()) -> int:
    """Terminate, then kill, until none is left or the time is up. Blocks; returns how many."""
    seen = family = find_family(tag, known)
    if family:
        _signal_and_wait(family, signal.SIGTERM, time.monotonic() + TERM_GRACE_SECONDS)
        deadline = time.monotonic() + KILL_GRACE_SECONDS
        # Looking again finds what was forked in the meantime.
        while time.monotonic() < deadline and (family := find_family(tag, family)):
            seen |= family
            _signal_and_wait(family, signal.SIGKILL, deadline)
    return len(seen)


def _signal_and_wait(family: set[psutil.Process], number: int, deadline: float) -> None:
    # Parents mostly have the lower pids. A shell that outlived its child would run its next line.
    for process in sorted(family, key=lambda each: each.pid):
        # psutil compares start times first, so a reused pid is not signalled.
        with suppress(psutil.Error):
            process.send_signal(number)
    while any(map(_is_alive, family)) and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
