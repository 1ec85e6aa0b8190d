"""Checking the files that come with a prompt, and putting them where the agent can read them."""

import base64
import hashlib
import mimetypes
import re
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from compat.provider import Attachment
from contract.errors import BridgeError, Code
from contract.files import InlineAttachment
from contract.settings import Limits
from orchestrator.files.beneath import create_in, directory_beneath
from orchestrator.store.rows import AttachmentRow

# In the working directory, because agents ask before they read anywhere else, or refuse to.
FOLDER = (".xworkmate", "attachments")
NAME_BYTES = 200

_DATA_URL = re.compile(r"data:[^,]{0,256},")
_UNSAFE = re.compile(r'[\x00-\x1f\x7f-\x9f:*?"<>|\u2028\u2029\u202a-\u202e\u2066-\u2069]')


def decode_attachments(given: Sequence[InlineAttachment], limits: Limits) -> list[AttachmentRow]:
    if len(given) > limits.attachments:
        message = f"a turn may have at most {limits.attachments} attachments"
        raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="attachments")
    rows = [_decode(place, attachment, limits) for place, attachment in enumerate(given)]
    if sum(len(row.content) for row in rows) > limits.turn_attachment_bytes:
        message = f"a turn's attachments may total at most {limits.turn_attachment_bytes} bytes"
        raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="turnAttachmentBytes")
    return rows


def _decode(place: int, attachment: InlineAttachment, limits: Limits) -> AttachmentRow:
    name = safe_name(attachment.name)
    where = f"`inlineAttachments[{place}]` ({name})"
    prefix = _DATA_URL.match(attachment.content)
    # The `base64` command wraps its lines.
    text = "".join(attachment.content[prefix.end() if prefix else 0 :].split())
    try:
        content = base64.b64decode(text + "=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise BridgeError(Code.INVALID_PARAMS, f"{where} is not base64") from None
    if len(content) > limits.attachment_bytes:
        message = f"{where} is larger than {limits.attachment_bytes} bytes"
        raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="attachmentBytes")
    if attachment.size_bytes not in (None, len(content)):
        raise BridgeError(Code.INVALID_PARAMS, f"{where} has {len(content)} bytes, not `sizeBytes`")
    if attachment.sha256 and attachment.sha256.lower() != hashlib.sha256(content).hexdigest():
        raise BridgeError(Code.INVALID_PARAMS, f"{where} does not match its `sha256`")
    return AttachmentRow(name, attachment.mime_type or content_type(name), content)


def content_type(name: str) -> str:
    kind, compression = mimetypes.guess_type(f"./{name}")
    return kind if kind and not compression else "application/octet-stream"


def safe_name(name: str) -> str:
    """The last part of a path from any system. A long one keeps its end, and so its type."""
    last = _UNSAFE.sub("_", re.split(r"[/\\]", name)[-1])
    return last.encode()[-NAME_BYTES:].decode(errors="ignore").strip(" .") or "attachment"


def describe(directory: Path, turn_id: str, rows: Sequence[AttachmentRow]) -> list[Attachment]:
    folder = directory.joinpath(*FOLDER, turn_id)
    return [
        Attachment(row.name, row.mime_type, folder / f"{place:02}-{row.name}", row.content)
        for place, row in enumerate(rows, 1)
    ]


def save(directory: Path, turn_id: str, attachments: Sequence[Attachment]) -> None:
    """Blocks. Raises `OSError`."""
    with directory_beneath(directory, FOLDER, create=True) as folder, suppress(FileExistsError):
        create_in(folder, ".gitignore", b"*\n")
    with directory_beneath(directory, (*FOLDER, turn_id), create=True) as folder:
        for attachment in attachments:
            create_in(folder, attachment.path.name, attachment.content)


def remove(directory: Path, turn_ids: Iterable[str]) -> None:
    """Blocks."""
    with suppress(OSError), directory_beneath(directory, FOLDER) as folder:
        for turn_id in turn_ids:
            shutil.rmtree(turn_id, ignore_errors=True, dir_fd=folder)
