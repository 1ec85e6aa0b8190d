"""Fetching the files that a run made or changed."""

import asyncio
import base64
import json
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field

from compat.acp.peer import as_object
from compat.acp.tools import objects
from compat.gateway.faults import GatewayError, Unanswered
from compat.gateway.link import Link
from compat.gateway.updates import string
from contract.wire import Json

MAX_FILES = 64
# The gateway's own limit, which a later one may raise.
MAX_FILE_BYTES = 256 * 1024
MAX_DIRECTORIES = 32
FETCH_SECONDS = 30.0
MAX_NAMED = 10

# With names that start with a dot, these would use up the limits and hold no result.
_SKIPPED = frozenset({"__pycache__", "node_modules", "venv"})


@dataclass(slots=True)
class Haul:
    files: dict[str, bytes] = field(default_factory=dict)
    # Every path that is known to have changed, whether it was fetched or not.
    changed: list[str] = field(default_factory=list)
    finished: bool = False

    @property
    def note(self) -> str:
        """What the user should know of files that did not come. Empty if all did."""
        if not self.finished:
            return "The gateway did not hand over all of this task's files."
        if not (left := [path for path in self.changed if path not in self.files]):
            return ""
        names = ", ".join(json.dumps(path, ensure_ascii=False) for path in left[:MAX_NAMED])
        more = f" and {len(left) - MAX_NAMED} more" if len(left) > MAX_NAMED else ""
        return (
            f"Left on the gateway: {names}{more}. Only text and images can be fetched, "
            f"up to {MAX_FILES} files of {MAX_FILE_BYTES // 1024} KiB."
        )


async def fetch(link: Link, key: str, since: float) -> Haul:
    """What changed in a session's directory since a time on the gateway's clock, in ms.

    Ends in bounded time and never raises: the run's answer counts for more than its files.
    """

    async def call(method: str, path: str) -> Json:
        while True:
            channel = await link.up()
            with suppress(Unanswered):
                return as_object(await channel.call(method, {"sessionKey": key, "path": path}))

    haul = Haul()
    with suppress(GatewayError, TimeoutError):
        async with asyncio.timeout(FETCH_SECONDS):
            sizes: dict[str, object] = {}
            directories = deque([""])
            for _ in range(MAX_DIRECTORIES):
                if directories:
                    listing = await call("sessions.files.list", directories.popleft())
                    sizes |= _changed(listing, since)
                    directories += _directories(listing)
            haul.changed = list(sizes)
            small = [p for p, n in sizes.items() if isinstance(n, int) and n <= MAX_FILE_BYTES]
            for path in small[:MAX_FILES]:
                # It may have gone or grown since it was listed.
                with suppress(GatewayError):
                    if (content := _content(await call("sessions.files.get", path))) is not None:
                        haul.files[path] = content
            haul.finished = True
    return haul


def _changed(listing: Json, since: float) -> dict[str, object]:
    """Sizes by path. What the file tools wrote is listed wherever it is, and comes first."""
    written = [row for row in objects(listing.get("files")) if row.get("kind") == "modified"]
    rows = [(string(row.get("workspacePath")), row) for row in written] + _entries(listing, "file")
    return {
        path: row.get("size")
        for path, row in rows
        if _is_wanted(path)
        and isinstance(at := row.get("updatedAtMs"), int | float)
        and at >= since
    }


def _directories(listing: Json) -> list[str]:
    return [path for path, _ in _entries(listing, "directory") if _is_wanted(path)]


def _entries(listing: Json, kind: str) -> list[tuple[str, Json]]:
    rows = objects(as_object(listing.get("browser")).get("entries"))
    return [(string(row.get("path")), row) for row in rows if row.get("kind") == kind]


def _is_wanted(path: str) -> bool:
    """Also false for any path that leads out of the directory."""
    names = path.split("/")
    return "\0" not in path and all(n and n[0] != "." and n not in _SKIPPED for n in names)


def _content(reply: Json) -> bytes | None:
    """None unless it is the whole file."""
    file = as_object(reply.get("file"))
    if not isinstance(text := file.get("content"), str):
        return None
    try:
        content = (
            base64.b64decode(text) if file.get("contentEncoding") == "base64" else text.encode()
        )
    except ValueError:
        return None
    return content if len(content) == file.get("size") and len(content) <= MAX_FILE_BYTES else None
