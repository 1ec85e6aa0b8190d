"""One Codex thread, on a socket that is opened again if it drops."""

import asyncio
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

from compat.acp.conversation import INITIALIZE
from compat.acp.peer import AgentFailure, Peer, RpcError, as_object
from compat.acp.prompts import IMAGE_TYPES, UNFINISHED_NOTE, text_block
from compat.acp.tools import objects
from compat.provider import Listener, Message, Outcome
from compat.remote.attachments import Upload, read_uploads
from compat.remote.channel import dial
from compat.remote.codex import items
from compat.remote.codex.inbox import Inbox, Turn
from compat.remote.endpoint import Endpoint, LinkError
from compat.remote.link import SocketLink
from compat.remote.provider import FAREWELL_SECONDS, persist
from contract.turns import AgentMode, Failure
from contract.wire import Json, new_id

# It works in a read-only sandbox and asks to leave it, and a person answers, not a model.
ASKING: Json = {"approvalPolicy": "on-request", "approvalsReviewer": "user"}
EFFORTS = ("minimal", "low", "medium", "high", "xhigh")
# The first two go to every client about every thread. The others repeat what items hold.
UNWANTED = [
    *("thread/started", "thread/status/changed", "thread/readState/changed"),
    *("account/rateLimits/updated", "turn/diff/updated", "item/commandExecution/outputDelta"),
]


class CodexConversation:
    """A `Conversation`. Call `connect`, then `open`, and `close` whatever comes of them."""

    def __init__(self, endpoint: Endpoint, listener: Listener) -> None:
        self.restored = False
        self.model: str | None = None
        self.version = ""
        # Its CODEX_HOME, if it tells.
        self.home: PurePosixPath | None = None
        self._endpoint = endpoint
        self._inbox = Inbox(listener, endpoint.mask)
        self._peer: Peer | None = None
        self._thread: Json = {}
        self._mode: AgentMode | None = None
        self._usual_model: str | None = None

    @property
    def ref(self) -> str:
        return self._inbox.thread_id

    @property
    def usable(self) -> bool:
        return self._peer is not None and self._peer.lost is None

    async def connect(self) -> None:
        if self._peer:
            await self._peer.close()
        link = partial(SocketLink, channel=await dial(self._endpoint), endpoint=self._endpoint)
        self._peer = self._inbox.peer = Peer(self._inbox, link)
        capabilities = {"experimentalApi": True, "optOutNotificationMethods": UNWANTED}
        hello = {"clientInfo": INITIALIZE["clientInfo"], "capabilities": capabilities}
        reply = await self.request("initialize", hello)
        self._peer.notify("initialized", {})
        self.version = str(reply.get("userAgent", "")).partition("/")[2].partition(" ")[0]
        self.home = PurePosixPath(str(reply["codexHome"])) if "codexHome" in reply else None

    async def request(self, method: str, params: Json) -> Json:
        assert self._peer
        return await self._peer.request(method, params)

    async def query(self, method: str, params: Json) -> Json:
        """If it refuses, the result is empty."""
        with suppress(RpcError):
            return await self.request(method, params)
        return {}

    async def open(self, directory: PurePosixPath, resume: str | None, more: Json) -> None:
        """Reload the thread `resume`, or else start one. `more` holds further params for that."""
        # A project that is trusted brings its own rules, hooks and servers. A hook can answer a
        # request, and the requests of a subagent belong to a thread that nobody here watches.
        places = {
            str(place): {"trust_level": "untrusted"} for place in (directory, *directory.parents)
        }
        config = {"projects": places, "features.hooks": False, "features.multi_agent": False}
        self._thread = ASKING | more | {"cwd": str(directory), "sandbox": "read-only"}
        self._thread["config"] = config
        state = None
        if resume:
            self._inbox.thread_id = resume
            with suppress(RpcError):
                state = await self._resume()
        self.restored = state is not None
        if state is None:
            state = await self.request("thread/start", self._thread)
            self._mode = "default"
        thread = as_object(state.get("thread"))
        self._inbox.thread_id = str(thread.get("id") or "")
        if not self.ref:
            raise AgentFailure(Failure.AGENT_ERROR, "It gave its thread no id.")
        self.model = self._usual_model = str(state.get("model") or "") or None
        if as_object(thread.get("status")).get("type") == "active":
            # A turn that this bridge has given up. A new prompt would be added to it.
            await self._interrupt(str((await self._latest_turn()).get("id")))

    async def send(self, message: Message) -> Outcome:
        turn = Turn()
        self._inbox.turn = turn
        try:
            outcome = await self._run(message, turn)
        except AgentFailure as error:
            unreachable = error.failure is Failure.PROVIDER_UNAVAILABLE
            failure = Failure.AGENT_EXITED if unreachable else error.failure
            outcome = Outcome(None, turn.usage, failure, error.reason)
        except RpcError as error:
            reason = self._endpoint.quote(error.explanation)
            outcome = Outcome(None, turn.usage, Failure.AGENT_ERROR, reason)
        self._inbox.end_turn()
        if turn.held is not None:
            # It never got back in step with the thread.
            await self.close()
        return Outcome("cancelled", turn.usage) if turn.cancelled else outcome

    def cancel(self) -> None:
        if turn := self._inbox.turn:
            turn.cancelled = True
            self._inbox.withdraw_questions()
            self._inbox.changed.set()

    async def discard(self) -> None:
        await self.close()

    async def close(self) -> None:
        turn = self._inbox.turn
        self.cancel()
        self._inbox.end_turn()
        try:
            with suppress(TimeoutError, AgentFailure):
                async with asyncio.timeout(FAREWELL_SECONDS):
                    if self.ref and self.usable:
                        await self._interrupt(turn.id if turn else None)
        finally:
            if self._peer:
                await self._peer.close()

    async def _run(self, message: Message, turn: Turn) -> Outcome:
        params = await self._turn_params(message)
        if turn.cancelled:
            return Outcome("cancelled")
        self._mode = None
        with suppress(LinkError):
            await self.request("turn/start", params)
        follow = partial(self._follow, turn, params["clientUserMessageId"])
        ended = await persist(follow, self._endpoint.start_timeout)
        self._mode, self.model = message.mode, params["model"]
        match ended.get("status"):
            case "completed":
                return Outcome("end_turn", turn.usage)
            case "interrupted":
                reason = f"The turn was interrupted on {self._endpoint.title}."
                return Outcome(None, turn.usage, Failure.INTERRUPTED, reason)
        error = as_object(ended.get("error"))
        reason = self._endpoint.quote(error.get("message") or "The model call failed.")
        return Outcome(None, turn.usage, items.failure_of(error), reason)

    async def _follow(self, turn: Turn, message_id: str) -> Json:
        if turn.ended is None and not self.usable:
            await self._rejoin(turn, message_id)
        interrupted = False
        while True:
            self._inbox.changed.clear()
            if turn.cancelled and turn.id and not interrupted and self.usable:
                interrupted = True
                await self._interrupt(None if turn.ended else turn.id)
            elif turn.ended is not None:
                return turn.ended
            elif self._peer and self._peer.lost:
                raise self._peer.lost
            else:
                await self._inbox.changed.wait()

    async def _rejoin(self, turn: Turn, message_id: str) -> None:
        """Pick the turn up where it now is. Its prompt is never sent again."""
        await self.connect()
        await self._resume()
        state = await self._latest_turn()
        sent = [item.get("clientId") for item in objects(state.get("items"))]
        # Nothing else starts turns in this thread, and a new one may not list its prompt yet.
        if turn.id is None and (message_id in sent or state.get("status") == "inProgress"):
            turn.id = str(state.get("id"))
        if turn.id is None or turn.id != state.get("id"):
            reason = f"The connection dropped, and {self._endpoint.title} does not have the turn."
            raise AgentFailure(Failure.AGENT_EXITED, reason)
        self._inbox.catch_up(turn, state)

    async def _resume(self) -> Json:
        thread = {"threadId": self.ref, "excludeTurns": True}
        return await self.request("thread/resume", self._thread | thread)

    async def _latest_turn(self) -> Json:
        newest = {"threadId": self.ref, "limit": 1, "itemsView": "full"}
        turns = await self.query("thread/turns/list", newest)
        return next(iter(objects(turns.get("data"))), {})

    async def _interrupt(self, turn_id: str | None) -> None:
        if turn_id:
            await self.query("turn/interrupt", {"threadId": self.ref, "turnId": turn_id})
        # An interrupt leaves the turn's commands running.
        await self.query("thread/backgroundTerminals/clean", {"threadId": self.ref})

    async def _turn_params(self, message: Message) -> Json:
        blocks = [text_block(message.text)]
        if message.follows_unfinished:
            blocks.append(text_block(UNFINISHED_NOTE))
        for upload in await read_uploads(message.attachments):
            blocks += await self._attach(upload)
        # Named each time, because a thread keeps a model even if that one does not exist.
        model = message.model or self._usual_model
        effort = message.thinking if message.thinking in EFFORTS else None
        params = ASKING | {
            "threadId": self.ref,
            "input": blocks,
            "clientUserMessageId": new_id("msg"),
            "sandboxPolicy": {"type": "readOnly", "networkAccess": False},
            "model": model,
            "effort": effort,
        }
        if message.mode != self._mode:
            settings = {"model": model, "reasoning_effort": effort, "developer_instructions": None}
            params["collaborationMode"] = {"mode": message.mode, "settings": settings}
        return params

    async def _attach(self, upload: Upload) -> list[Json]:
        if upload.mime_type in IMAGE_TYPES:
            image = {"type": "image", "url": f"data:{upload.mime_type};base64,{upload.base64}"}
            return [text_block(f"\n[{upload.label}]"), image]
        if self.home is None:
            reason = f"{self._endpoint.title} has no place to keep {upload.name}."
            raise AgentFailure(Failure.ATTACHMENT_FAILED, reason)
        folder = self.home / "acp-bridge" / "attachments" / new_id("file")
        path = folder / (PurePosixPath(upload.name).name.strip(".") or "file")
        await self.request("fs/createDirectory", {"path": str(folder)})
        await self.request("fs/writeFile", {"path": str(path), "dataBase64": upload.base64})
        return [text_block(f"\n[{upload.label}: {path}]")]
