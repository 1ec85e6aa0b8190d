"""A message as `chat.send` takes it, with nothing in it that the gateway would obey itself."""

import base64
import re

from compat.acp.prompts import UNFINISHED_NOTE, ZERO_WIDTH_SPACE
from compat.provider import Message
from contract.wire import Json

# The gateway drops these before it looks for commands, so one could hide inside a command's name.
_CONTROLS = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f]")
# What it obeys in the middle of a message, and what must never get through. Other words after a
# slash are left alone, because they are paths.
_COMMANDS = (
    "allowlist|approve|bash|commands|elev|elevated|exec|fast|help|id|model|queue|reason|reasoning"
    "|skill|status|t|think|thinking|trace|v|verbose|whoami"
)
_INLINE = re.compile(rf"(?<![^\s\ufeff\]:])(?=/(?:{_COMMANDS})(?![\w/.-]))", re.IGNORECASE)
_LEVEL = re.compile(r"[a-z]+")


def disarm(text: str) -> str:
    """Text that only the model will act on.

    The first mark keeps the whole from being a command, such as `/approve`, `! ls` or `stop`.
    """
    return ZERO_WIDTH_SPACE + _INLINE.sub(ZERO_WIDTH_SPACE, _CONTROLS.sub("", text))


def content_of(message: Message) -> Json:
    note = f"{UNFINISHED_NOTE}\n\n" if message.follows_unfinished else ""
    content: Json = {"message": disarm(note + message.text)}
    # The gateway ignores a level that it does not know. Anything but a word could be a command.
    if message.thinking and _LEVEL.fullmatch(message.thinking):
        content["thinking"] = message.thinking
    if message.attachments:
        content["attachments"] = [
            {
                "fileName": attachment.name,
                "mimeType": attachment.mime_type,
                "content": base64.b64encode(attachment.content).decode(),
            }
            for attachment in message.attachments
        ]
    return content
