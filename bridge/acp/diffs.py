"""A unified diff as ACP's diff blocks, which editors show side by side. Pure rules."""

import re
from collections.abc import Iterator

from contract.wire import Json

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@.*")
_NO_NEWLINE = "\\ No newline at end of file"
_NO_FILE = "/dev/null"


def diff_blocks(diff: str) -> list[Json]:
    """A block for each hunk. Nothing at all unless the blocks hold every line of the diff."""
    try:
        return list(_blocks(diff.removesuffix("\n").split("\n")[::-1]))
    except (IndexError, ValueError):
        return []


def _blocks(unread: list[str]) -> Iterator[Json]:
    while unread:
        source, path = _after(unread.pop(), "--- "), _after(unread.pop(), "+++ ")
        if not (path.startswith("/") and source in (path, _NO_FILE) and _HUNK.match(unread[-1])):
            raise ValueError
        while unread and (header := _HUNK.fullmatch(unread[-1])):
            unread.pop()
            old, new = _hunk(unread, int(header[1] or 1), int(header[2] or 1))
            old_text = None if source == _NO_FILE else old
            yield {"type": "diff", "path": path, "oldText": old_text, "newText": new}


def _hunk(unread: list[str], removed: int, added: int) -> tuple[str, str]:
    old: list[str] = []
    new: list[str] = []
    while (len(old), len(new)) != (removed, added):
        line = unread.pop()
        sign, text = line[0], f"{line[1:]}\n"
        if sign not in " -+":
            raise ValueError
        if unread and unread[-1] == _NO_NEWLINE:
            unread.pop()
            text = line[1:]
        if sign != "+":
            old.append(text)
        if sign != "-":
            new.append(text)
    return "".join(old), "".join(new)


def _after(line: str, prefix: str) -> str:
    if not line.startswith(prefix):
        raise ValueError
    return line.removeprefix(prefix)
