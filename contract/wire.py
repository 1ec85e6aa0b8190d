"""What every wire type shares: naming, bounded scalars, times and text repair."""

import re
import secrets
from datetime import UTC, datetime
from typing import Annotated, Any

import msgspec

Json = dict[str, Any]

# Names reach logs, indexes and terminals, so they hold no control characters.
Name = Annotated[
    str, msgspec.Meta(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f\x7f]*$(?!\n)")
]
PathText = Annotated[str, msgspec.Meta(max_length=4096, pattern=r"^[^\x00]*$")]
Comment = Annotated[str, msgspec.Meta(max_length=8192)]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**53)]
PositiveCount = Annotated[int, msgspec.Meta(ge=1, le=2**53)]
Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
PositiveSeconds = Annotated[float, msgspec.Meta(gt=0, le=1e9)]
Command = Annotated[list[str], msgspec.Meta(min_length=1)]
PageSize = Annotated[int, msgspec.Meta(ge=1, le=1000)]


class Record(msgspec.Struct, rename="camel"):
    """Something that the bridge sends, with every field present."""


class Sparse(msgspec.Struct, rename="camel", omit_defaults=True):
    """Something that the bridge sends, less the fields that are at their default."""


class Params(Sparse, forbid_unknown_fields=True):
    """Something that a client sends. A misspelt field is an error, never ignored."""


class Table(msgspec.Struct, forbid_unknown_fields=True):
    """A table of the configuration file. A misspelt key is an error, never ignored."""


def moment(timestamp: float) -> datetime:
    return datetime.fromtimestamp(timestamp, UTC)


def new_id(prefix: str) -> str:
    return f"{prefix}-{secrets.token_hex(10)}"


_ESCAPES = re.compile(
    rb"(\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2})|\\ud[89a-f][0-9a-f]{2}", re.IGNORECASE
)


def decode_json(document: bytes) -> Any:
    """Decode JSON from outside, with U+FFFD for half a surrogate pair.

    JavaScript programs send such halves when they cut a string. msgspec refuses them, and no
    later encoder could write one.
    """
    try:
        return msgspec.json.decode(document)
    except msgspec.DecodeError:
        return msgspec.json.decode(_ESCAPES.sub(lambda match: match[1] or rb"\ufffd", document))
