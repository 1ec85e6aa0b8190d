"""Attachments by content, because their paths mean nothing on another machine."""

import asyncio
import base64
from contextlib import suppress
from typing import NamedTuple

from compat.provider import Attachment


class Upload(NamedTuple):
    name: str
    mime_type: str
    base64: str
    # None unless the file is UTF-8 text.
    text: str | None

    @property
    def label(self) -> str:
        return f"Attached file {self.name} ({self.mime_type})"


async def read_uploads(attachments: tuple[Attachment, ...]) -> list[Upload]:
    return [await asyncio.to_thread(_encode, attachment) for attachment in attachments]


def _encode(attachment: Attachment) -> Upload:
    content, text = attachment.content, None
    if b"\0" not in content:
        with suppress(UnicodeDecodeError):
            text = content.decode()
    return Upload(attachment.name, attachment.mime_type, base64.b64encode(content).decode(), text)
