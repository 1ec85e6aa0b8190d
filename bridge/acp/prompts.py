"""An ACP prompt as a turn's params, and a turn's end as the prompt's reply. Pure rules."""

import base64
import mimetypes
from urllib.parse import unquote

import msgspec

from bridge.acp import wire
from contract.errors import BridgeError, Code
from contract.files import InlineAttachment
from contract.mistakes import explain
from contract.turns import Failure, Turn, TurnParams, TurnStatus
from contract.wire import Json


def turn_params(prompt: wire.Prompt) -> TurnParams:
    """A file that the prompt names stays in its place in the text, as its URI."""
    words: list[str] = []
    files: list[Json] = []
    for block in prompt.prompt:
        match block:
            case wire.Text(text):
                words.append(text)
            case wire.Link(uri):
                words.append(uri)
            case wire.Image(data, mime_type):
                name = f"image{mimetypes.guess_extension(mime_type) or ''}"
                files.append({"name": name, "content": data, "mimeType": mime_type})
            case wire.Embedded(resource):
                words.append(resource.uri)
                files.append(_attachment(resource))
    try:
        attachments = msgspec.convert(files, list[InlineAttachment])
    except msgspec.ValidationError as error:
        mistake = explain(error, files, list[InlineAttachment])
        raise BridgeError(Code.INVALID_PARAMS, f"among the prompt's files, {mistake}") from None
    text = _joined(words)
    if not (text.strip() or files):
        raise BridgeError(Code.INVALID_PARAMS, "`prompt` is empty", param="prompt")
    return TurnParams(
        session_id=prompt.session_id,
        task_prompt=text if text.strip() else "See the attachment.",
        inline_attachments=attachments,
        idempotency_key=prompt.meta.idempotency_key,
        wait=False,
    )


def _joined(pieces: list[str]) -> str:
    """Editors cut a sentence around each mention, and other clients send a block a paragraph."""
    parts: list[str] = []
    for piece in filter(None, pieces):
        if parts and not (parts[-1][-1].isspace() or piece[0].isspace()):
            parts.append("\n")
        parts.append(piece)
    return "".join(parts)


def _attachment(resource: wire.Resource) -> Json:
    name = unquote(resource.uri.partition("#")[0].partition("?")[0]).rpartition("/")[2]
    content = resource.blob or base64.b64encode((resource.text or "").encode()).decode()
    return {"name": name, "content": content, "mimeType": resource.mime_type or ""}


def prompt_result(turn: Turn) -> Json:
    """ACP has a stop reason for only some endings. Any other is an error, never `end_turn`."""
    if turn.status is TurnStatus.COMPLETED:
        reason = "end_turn"
    elif turn.status is TurnStatus.CANCELLED:
        reason = "cancelled"
    elif turn.code is Failure.MODEL_REFUSED:
        reason = "refusal"
    elif turn.code is Failure.MODEL_LIMIT:
        reason = "max_turn_requests" if turn.stop_reason == "max_turn_requests" else "max_tokens"
    else:
        error = BridgeError(Code.INTERNAL, turn.error or "The turn failed.")
        error.data = {"code": turn.code, "status": turn.status, "turnId": turn.turn_id}
        raise error
    meta = {
        "turnId": turn.turn_id,
        "offset": turn.offset,
        "approvalsDenied": turn.approvals_denied,
        "approvalsExpired": turn.approvals_expired,
        "usage": turn.usage,
    }
    return {"stopReason": reason, "_meta": meta}
