"""Writing to stdout and stderr so that no text from an agent can act on a terminal."""

import os
import re
from contextlib import suppress

import msgspec

from contract.errors import SetupError

STDOUT = 1
STDERR = 2

# What JSON leaves bare although a terminal acts on it: DEL, C1 controls and bidi controls.
_BEYOND_C0 = r"\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069"
_ACTIVE_IN_JSON = re.compile(f"[{_BEYOND_C0}]")
_ACTIVE_IN_PROSE = re.compile(rf"[\x00-\x08\x0b-\x1f{_BEYOND_C0}]")


def _escape(character: str) -> str:
    return character.encode("unicode_escape").decode()


def visible(text: str) -> str:
    """One line in which whatever would not show as itself is written as an escape."""
    return (
        text if text.isprintable() else "".join(c if c.isprintable() else _escape(c) for c in text)
    )


def prose(text: str) -> str:
    """Running text for a terminal. Line breaks, tabs and the joiners in emoji are kept."""
    return _ACTIVE_IN_PROSE.sub(lambda match: _escape(match[0]), text.replace("\r", ""))


def write(descriptor: int, text: str) -> None:
    """Write all of the text now, as UTF-8. A reader that has left is not an error."""
    try:
        with suppress(BrokenPipeError), open(descriptor, "wb", closefd=False) as stream:
            stream.write(text.encode(errors="backslashreplace"))
    except OSError as error:
        if descriptor == STDOUT:
            raise SetupError(f"Cannot write to stdout: {os.strerror(error.errno or 0)}") from error


def note(line: str) -> None:
    """Tell the user something, on stderr."""
    write(STDERR, visible(line) + "\n")


def print_text(text: str) -> None:
    """A pipe or a file gets the text exactly, and a terminal gets it made harmless."""
    write(STDOUT, prose(text) if os.isatty(STDOUT) else text)


def json_line(value: object, indent: int = -1) -> str:
    document = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return _ACTIVE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", document) + "\n"


def print_json(value: object) -> None:
    write(STDOUT, json_line(value, indent=2))
