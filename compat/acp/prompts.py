"""The content blocks of a prompt."""

import base64
import os
import re
from pathlib import Path

from compat.provider import Attachment
from contract.wire import Json

# What the model APIs take. Any other image is handed over as a file.
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

UNFINISHED_NOTE = (
    "[System note: the previous request was cancelled or failed. Do not carry it out or "
    "resume it unless this message asks for that.]"
)

# It hides a leading slash from an agent's parser, which would trim an ordinary space.
ZERO_WIDTH_SPACE = "\u200b"


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def disarm(text: str, commands: frozenset[str] | None) -> str:
    """Keep `text` from being taken for a slash command, unless it is one of `commands`.

    Agents run their commands without asking, and one of them runs what is in backticks.
    """
    if commands is None or not (match := re.match(r"[\s\ufeff]*([/$!])(\S*)", text)):
        return text
    if match[1] == "/" and match[2] in commands and "`" not in text:
        return text
    return ZERO_WIDTH_SPACE + text


def instruction_blocks(directory: Path, names: tuple[str, ...]) -> list[Json]:
    """Point the model at the first of these files that the project has. The bridge reads none."""
    found = [name for name in names if os.path.lexists(directory / name)][:1]
    note = "[System note: this project has instructions in {}. Read that file before you work.]"
    return [text_block(note.format(directory / name)) for name in found]


def attachment_blocks(attachments: tuple[Attachment, ...], *, images: bool) -> list[Json]:
    """Blocks that show the model each attachment.

    Paths go as text, because some agents drop a resource link and others fail on one that
    points outside the working directory.
    """
    blocks: list[Json] = []
    for attachment in attachments:
        label = f"[Attached file {attachment.name} ({attachment.mime_type}): {attachment.path}]"
        blocks.append(text_block(f"\n{label}"))
        if images and attachment.mime_type in IMAGE_TYPES:
            data = base64.b64encode(attachment.content).decode()
            blocks.append({"type": "image", "mimeType": attachment.mime_type, "data": data})
    return blocks
