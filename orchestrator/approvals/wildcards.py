"""Patterns in which `*` stands for any text, matched in time linear in the text."""

import re
from functools import lru_cache

_CACHED_PATTERNS = 4096


def matches(pattern: str, text: str, *, start: str, end: str, separator: str) -> bool:
    """Whether the pattern occurs in `text`, between the regular expressions `start` and `end`.

    In `a * b` the star may also stand for nothing at all, so that one `separator` is enough.
    """
    position = 0
    # The leftmost place for each piece leaves the most room for the rest: nothing is tried twice.
    for piece in _pieces(pattern, start, end):
        if (found := piece.search(text, position)) is None:
            return False
        position = found.end() - found[0].endswith(separator)
    return True


@lru_cache(_CACHED_PATTERNS)
def _pieces(pattern: str, start: str, end: str) -> list[re.Pattern[str]]:
    pieces = [re.escape(piece) for piece in re.split(r"\*+", pattern)]
    pieces[0] = pieces[0] and start + pieces[0]
    pieces[-1] = pieces[-1] and pieces[-1] + end
    return [re.compile(piece) for piece in pieces if piece]
