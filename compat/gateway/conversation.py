"""One session of the bridge as one session of the gateway."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from compat.acp.peer import as_object
from compat.acp.tools import objects
from compat.gateway import files
from compat.gateway.channel import Channel
from compat.gateway.faults import GatewayError, Unanswered, Unusable
from compat.gateway.ledger import Ledger, stop
from compat.gateway.link import Link
from compat.gateway.prompts import content_of
from compat.gateway.run import RUN_PREFIX, Run, refusal
from compat.gateway.sessions import GUARDED
from compat.gateway.updates import PARAGRAPH, text_of
from compat.provider import Listener, Message, Outcome
from contract.events import DeltaEvent
from contract.turns import Failure
from contract.wire import Json

CLOSE_SECONDS = 3.0
PREPARE_ATTEMPTS = 3


def _permission_mode(message: Message) -> str:
    """Each makes the gateway ask before a command, or refuse it, whatever its configuration."""
    return "read-only" if message.read_only or message.mode == "plan" else GUARDED


class _NoSuchModel(Exception):
    pass


async def list_models(channel: Channel) -> dict[str, str]:
    """The full name of each model that can be used, under every name that it goes by."""
    names: dict[str, str] = {}
    for model in objects(as_object(await channel.call("models.list", {})).get("models")):
        full = f"{model.get('provider')}/{model.get('id')}"
        if model.get("available") is not False:
            names |= {
                str(name): full for name in (full, model.get("id"), model.get("alias")) if name
            }
    return names


class GatewayConversation:
    """A `compat.provider.Conversation`."""

    def __init__(
        self,
        link: Link,
        ledger: Ledger,
        key: str,
        listener: Listener,
        closed: Callable[[], object],
        *,
        restored: bool,
    ) -> None:
        self._link = link
        self._ledger = ledger
        self._closed = closed
        self._open = True
        self._stopping = asyncio.Event()
        self._run: Run | None = None
        self._chosen_model: str | None = None
        self.listener = listener
        self.ref = key
        self.restored = restored
        self.usable = True
        self.model: str | None = None

    def hear(self, event: str, payload: Json, channel: Channel) -> bool:
        """Take an event of this session. False if no turn is running."""
        if self._run:
            self._run.hear(event, payload, channel)
            return True
        # The gateway starts runs of its own, such as to report on a background command.
        ours = str(payload.get("runId")).startswith(RUN_PREFIX)
        if event == "chat" and payload.get("state") == "final" and not ours:
            self.listener.text(DeltaEvent, text_of(payload.get("message")))
        return False

    async def send(self, message: Message) -> Outcome:
        try:
            channel = await self._prepared(message)
            if self._stopping.is_set():
                return Outcome("cancelled")
            return await self._perform(channel, message)
        except _NoSuchModel as error:
            return Outcome(failure=Failure.MODEL_UNAVAILABLE, error=str(error))
        except Unusable as fault:
            return Outcome(failure=Failure.PROVIDER_UNAVAILABLE, error=fault.message)
        except GatewayError as error:
            self.usable = False
            return refusal(error)
        finally:
            self._stopping.clear()

    def cancel(self) -> None:
        self._stopping.set()

    async def discard(self) -> None:
        await self.close()

    async def close(self) -> None:
        self.usable = False
        if not self._open:
            return
        self._open = False
        self._closed()
        if channel := self._link.channel:
            with suppress(GatewayError, TimeoutError):
                async with asyncio.timeout(CLOSE_SECONDS):
                    await stop(channel, self.ref)

    async def _prepared(self, message: Message) -> Channel:
        for _ in range(PREPARE_ATTEMPTS - 1):
            with suppress(Unanswered):
                return await self._prepare(message)
        return await self._prepare(message)

    async def _prepare(self, message: Message) -> Channel:
        """Set the mode for every turn, since anyone at the gateway may have changed it."""
        channel = await self._link.settled()
        settings = {"key": self.ref, "permissionMode": _permission_mode(message)}
        if message.model and message.model != self._chosen_model:
            # The gateway itself passes an unknown name on to the model's provider.
            models = await list_models(channel)
            if message.model not in models:
                known = ", ".join(sorted(set(models.values())))
                raise _NoSuchModel(f"The gateway has no model {message.model}. It has: {known}.")
            settings["model"] = models[message.model]
        await channel.call("sessions.patch", settings)
        self._chosen_model = message.model
        return channel

    async def _perform(self, channel: Channel, message: Message) -> Outcome:
        params = content_of(message) | {
            "expectedPermissionMode": _permission_mode(message),
            # Otherwise the prompt would be folded into a run that the gateway started itself.
            "queueMode": "interrupt",
        }
        async with asyncio.TaskGroup() as tasks:
            run = Run(self._link, channel, self.ref, self.listener, self._stopping, tasks)
            self._ledger.begin(self.ref)
            self._run = run
            try:
                outcome = await run.perform(params)
            finally:
                self._run = None
                self.model = run.model or self.model
                if run.over:
                    self._ledger.end(self.ref)
                else:
                    self.usable = False
                    self._ledger.abandon(self.ref)
        if run.used_tools and outcome.stop_reason not in (None, "cancelled"):
            return await self._with_files(outcome, run.started_at)
        return outcome

    async def _with_files(self, outcome: Outcome, since: float | None) -> Outcome:
        haul = await files.fetch(self._link, self.ref, since) if since else files.Haul()
        if haul.note:
            self.listener.text(DeltaEvent, PARAGRAPH + haul.note)
            if outcome.output is not None:
                outcome = replace(outcome, output=outcome.output + PARAGRAPH + haul.note)
        return replace(outcome, files=tuple(haul.files.items()))
