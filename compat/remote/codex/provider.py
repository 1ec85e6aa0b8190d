"""The Codex app-server as a provider. A conversation keeps one socket for all of its turns."""

import base64
from pathlib import PurePosixPath

from compat.acp.peer import AgentFailure
from compat.acp.tools import objects
from compat.local import _Deaf
from compat.presets.codex import Codex
from compat.provider import Listener, ProviderError, SessionSpec
from compat.remote.codex.conversation import CodexConversation
from compat.remote.codex.items import allows_unasked
from compat.remote.provider import RemoteProvider
from contract.providers import Health
from contract.turns import Failure
from contract.wire import Json


class RemoteCodex(RemoteProvider):
    async def start(self, spec: SessionSpec, listener: Listener) -> CodexConversation:
        conversation = CodexConversation(self._endpoint, listener)
        try:
            async with self._starting():
                await self._connect(conversation)
                directory, names = await self._place(conversation, spec)
                await conversation.open(directory, spec.resume, _instructions(directory, names))
        except BaseException:
            await conversation.close()
            raise
        return conversation

    async def _examine(self) -> Health:
        conversation = CodexConversation(self._endpoint, _Deaf())
        try:
            await self._connect(conversation)
            models = objects((await conversation.query("model/list", {})).get("data"))
        finally:
            await conversation.close()
        names = tuple(str(model["model"]) for model in models if "model" in model)
        return Health("ok", version=conversation.version, models=names)

    async def _connect(self, conversation: CodexConversation) -> None:
        await conversation.connect()
        account = await conversation.query("account/read", {})
        if account.get("requiresOpenaiAuth") and not account.get("account"):
            raise AgentFailure(Failure.AUTH_REQUIRED, "It has no account or key")
        if conversation.home:
            await self._check_rules(conversation, conversation.home / "rules")

    async def _check_rules(self, conversation: CodexConversation, folder: PurePosixPath) -> None:
        """What a rule allows runs unasked and outside the sandbox, and no client can stop that."""
        for name in await _list(conversation, folder) or ():
            if name.endswith(".rules"):
                file = await conversation.request("fs/readFile", {"path": str(folder / name)})
                if allows_unasked(base64.b64decode(file["dataBase64"]).decode(errors="replace")):
                    reason = f"{self._endpoint.title} would run commands without asking."
                    remedy = f'Give each rule in {folder / name} there `decision = "prompt"`.'
                    raise ProviderError(Health("broken", reason, remedy))

    async def _place(
        self, conversation: CodexConversation, spec: SessionSpec
    ) -> tuple[PurePosixPath, list[str]]:
        """The directory and the names in it. It would take one that does not exist."""
        directory = PurePosixPath(self._directory(spec))
        if conversation.home is None:
            return directory, []
        if (names := await _list(conversation, directory)) is not None:
            return directory, names
        if self._own.directory or not spec.scratch:
            raise self._bad_directory(f"has no directory {directory}")
        directory = conversation.home / "acp-bridge" / "scratch" / directory.name
        await conversation.request("fs/createDirectory", {"path": str(directory)})
        return directory, []


async def _list(conversation: CodexConversation, folder: PurePosixPath) -> list[str] | None:
    listing = await conversation.query("fs/readDirectory", {"path": str(folder)})
    names = [str(entry.get("fileName")) for entry in objects(listing.get("entries"))]
    return names if listing else None


def _instructions(directory: PurePosixPath, names: list[str]) -> Json:
    """It does not load the instructions of a project that it does not trust."""
    for name in Codex.instruction_files:
        if name in names:
            return {"developerInstructions": f"Read {directory / name} before you work."}
    return {}
