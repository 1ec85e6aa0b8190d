"""The content blocks of a prompt."""

import base64

from compat.provider import Attachment
from contract.wire import Json

# What the model APIs take. Any other image is handed over as a file.
IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")

UNFINISHED_NOTE = (
    "[System note: the previous request was cancelled or failed. Do not carry it out or "
    "resume it unless this message asks for that.]"
)


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def attachment_blocks(attachments: tuple[Attachment, ...], *, images: bool) -> list[Json]:
    """Blocks that show the model each attachment. Reads the images from disk.

    Paths go as text, because some agents drop a resource link and others fail on one that
    points outside the working directory.
    """
    blocks: list[Json] = []
    for attachment in attachments:
        label = f"[Attached file {attachment.name} ({attachment.mime_type}): {attachment.path}]"
        blocks.append(text_block(f"\n{label}"))
        if images and attachment.mime_type in IMAGE_TYPES:
            data = base64.b64encode(attachment.path.read_bytes()).decode()
            blocks.append({"type": "image", "mimeType": attachment.mime_type, "data": data})
    return blocks
