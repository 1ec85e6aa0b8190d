"""Tables for a terminal."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from bridge.cli.output import STDOUT, visible, write


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print aligned columns, one line a row. No cell is cut short, or can act on the terminal."""
    table = [list(headers), *([cell(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in table)
    write(STDOUT, "".join(f"{line}\n" for line in lines))


def cell(value: object) -> str:
    """A value as one safe line: a time in UTC to the second, and a dash for None."""
    if isinstance(value, datetime):
        return f"{value.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"
    return "-" if value is None else visible(str(value))
