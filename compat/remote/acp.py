"""Standard ACP over WebSocket. A conversation keeps one socket for all of its turns."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from compat.acp.conversation import AcpConversation
from compat.acp.peer import AgentFailure, as_object
from compat.acp.prompts import IMAGE_TYPES, text_block
from compat.acp.quirks import Quirks
from compat.local import _Deaf
from compat.provider import Listener, Message, SessionSpec
from compat.remote.attachments import Upload, read_uploads
from compat.remote.channel import dial
from compat.remote.endpoint import Endpoint
from compat.remote.link import SocketLink
from compat.remote.provider import RemoteProvider
from contract.providers import Health
from contract.settings import ProviderSettings
from contract.turns import Failure
from contract.wire import Json

# A probe's session needs a directory that exists on a machine of which nothing is known.
PROBE_DIRECTORY = "/tmp"


class RemoteAcp(RemoteProvider):
    def __init__(self, endpoint: Endpoint, own: ProviderSettings, quirks: Quirks) -> None:
        super().__init__(endpoint, own)
        self._quirks = quirks

    async def start(self, spec: SessionSpec, listener: Listener) -> AcpConversation:
        async with self._starting():
            return await self._open(self._directory(spec), spec.resume, listener)

    async def _examine(self) -> Health:
        conversation = await self._open(self._own.directory or PROBE_DIRECTORY, None, _Deaf())
        try:
            await conversation.discard()
        finally:
            await conversation.close()
        return Health("ok", version=conversation.agent_version, models=conversation.models)

    async def _open(
        self, directory: str, resume: str | None, listener: Listener
    ) -> AcpConversation:
        endpoint = self._endpoint
        connect = partial(SocketLink, channel=await dial(endpoint), endpoint=endpoint)
        conversation = _Embedding(connect, Path(directory), listener, self._quirks, endpoint.mask)
        try:
            await conversation.open(resume)
        except BaseException as error:
            await conversation.close()
            if isinstance(error, AgentFailure) and _blames(error, directory):
                raise self._bad_directory(f"cannot work in {directory}: {error.reason}") from None
            raise
        return conversation


def _blames(error: AgentFailure, directory: str) -> bool:
    named = directory in error.reason or "cwd" in error.reason
    return named and error.failure is Failure.AGENT_ERROR


class _Embedding(AcpConversation):
    """Puts attachments into the prompt."""

    async def _blocks(self, message: Message) -> list[Json]:
        blocks = await super()._blocks(replace(message, attachments=()))
        accepted = as_object(self._capabilities.get("promptCapabilities"))
        for upload in await read_uploads(message.attachments):
            blocks += [text_block(f"\n[{upload.label}]\n"), _content_block(upload, accepted)]
        return blocks


def _content_block(upload: Upload, accepted: Json) -> Json:
    if upload.mime_type in IMAGE_TYPES and accepted.get("image"):
        return {"type": "image", "mimeType": upload.mime_type, "data": upload.base64}
    if upload.text is not None:
        return text_block(upload.text)
    if accepted.get("embeddedContext"):
        resource = {"uri": f"attachment:{quote(upload.name)}", "mimeType": upload.mime_type}
        return {"type": "resource", "resource": resource | {"blob": upload.base64}}
    reason = f"The remote agent takes only text, so it cannot be sent {upload.name}."
    raise AgentFailure(Failure.ATTACHMENT_FAILED, reason)
