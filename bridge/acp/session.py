"""A session that an editor has open: all of its log goes there, whoever began the turn."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from bridge.acp import prompts
from bridge.acp.editor import Editor
from bridge.acp.selectors import Selectors, change_of
from bridge.acp.updates import Translator, chunk, remark
from bridge.acp.votes import Votes
from bridge.acp.wire import Prompt
from bridge.server.envelope import Id
from contract import methods
from contract.account_methods import USER_ME
from contract.approvals import ApprovalStatus
from contract.errors import BridgeError
from contract.events import DeltaEvent, Event
from contract.frames import body_budget, split_text
from contract.methods import NoParams
from contract.permissions import Permission
from contract.sessions import CancelParams, Session, SessionRef, SubscribeParams
from contract.turns import Turn
from contract.wire import Json, Record
from orchestrator.core import Orchestrator
from orchestrator.store.rows import FINAL, Execution, Stored

_decode_event = msgspec.json.Decoder(Event).decode


class _ApprovalState(Record):
    approval_id: str
    status: ApprovalStatus


class _ApprovalNews(Record):
    """All of an approval event that is sure to be left once it has been cut to fit a frame."""

    approval: _ApprovalState


class OpenSession:
    def __init__(self, core: Orchestrator, editor: Editor, session_id: str) -> None:
        self.id = session_id
        # Said before the first answer.
        self.caveat: str | None = None
        self._core = core
        self._editor = editor
        self._votes = Votes(core, editor, session_id)
        # Keeps prompts and cancels in the order sent, and makes a turn known as this editor's
        # before its first event is passed on.
        self._in_order = asyncio.Lock()
        # The turns whose prompts wait for their reply, with the request's id.
        self._own: dict[str, Id] = {}
        self._has_prompted = False
        self._requests = 0
        self._answered: set[str] = set()
        self._selectors: Selectors | None = None
        self._ceiling: Permission = "read-only"
        self._pump: asyncio.Task[None] | None = None
        # Offsets: where following began, where the log ended then, and what has gone out.
        self._start = self._head = self._sent = 0
        self._progress = asyncio.Event()
        # Why the log stopped coming.
        self._fault: BridgeError | None = None

    @property
    def is_followed(self) -> bool:
        return self._pump is not None and not self._pump.done()

    @property
    def is_unused(self) -> bool:
        return not (self.is_followed or self._requests)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        self._requests += 1
        try:
            yield
        finally:
            self._requests -= 1

    async def open(self, after: int | None, *, replay: bool) -> Json:
        """Send the log past `after`, or all of it for a replay, then describe the session."""
        async with self._in_order:
            if replay or not self.is_followed:
                await self._follow(after, replay=replay)
        await self._reach(self._head)
        session = await self._get()
        self._selectors = self._selectors_of(session)
        meta = {
            "offset": self._head,
            "workingDirectory": session.working_directory,
            "pendingApprovals": session.pending_approvals,
        }
        return self._selectors.described() | {"_meta": meta}

    async def ask_pending(self) -> None:
        for approval_id in (await self._get()).pending_approvals:
            await self._votes.review(approval_id, pending=True)

    async def prompt(self, request_id: Id, prompt: Prompt) -> Json:
        """Returns once the turn has ended and all of its updates have been sent."""
        params = prompts.turn_params(prompt)
        async with self._in_order:
            if joins := not self.is_followed:
                await self._follow(prompt.meta.after, replay=False)
            if caveat := self.caveat:
                self.caveat = None
                await self._editor.tell(self.id, [remark(caveat)])
            caller = self._editor.caller_of(methods.SESSION_MESSAGE)
            admitted, turn = await self._core.sessions.admit(caller, params, Execution())
            assert turn is not None
            self._own[turn.turn_id] = request_id
            self._has_prompted = True
        try:
            if joins:
                await self.ask_pending()
            turn = await self._core.sessions.ended(admitted.session_key, admitted.turn_key)
            await self._reach(turn.offset)
            if admitted.first_offset > self._start and turn.turn_id not in self._answered:
                await self._say_output(turn)
        finally:
            self._own.pop(turn.turn_id, None)
            self._answered.discard(turn.turn_id)
        return prompts.prompt_result(turn)

    async def cancel(self) -> None:
        """Stop this editor's turns or, if it has only watched, the one that is running."""
        async with self._in_order:
            # The last first, so that none starts as the one before it ends.
            for turn_id in reversed(list(self._own)) if self._has_prompted else [None]:
                await self._stop(turn_id)

    async def cancel_request(self, request_id: Id) -> None:
        async with self._in_order:
            for turn_id in [turn for turn, request in self._own.items() if request == request_id]:
                await self._stop(turn_id)

    async def select(self, option: str, value: str) -> Selectors:
        async with self._in_order:
            await self._read_ceiling()
            change = change_of(self.id, option, value, self._ceiling)
            caller = self._editor.caller_of(methods.SESSION_CONFIGURE)
            return await self._announce(await self._core.sessions.configure(caller, change))

    async def leave(self) -> None:
        if self._pump:
            self._pump.cancel()
        await self._votes.withdraw_all()

    async def _stop(self, turn_id: str | None) -> None:
        caller = self._editor.caller_of(methods.SESSION_CANCEL)
        await self._core.sessions.cancel(caller, CancelParams(self.id, turn_id=turn_id))

    async def _get(self) -> Session:
        caller = self._editor.caller_of(methods.SESSION_GET)
        return await self._core.sessions.get(caller, SessionRef(self.id))

    async def _read_ceiling(self) -> None:
        user = await self._core.accounts.me(self._editor.caller_of(USER_ME), NoParams())
        self._ceiling = user.max_permission or self._ceiling

    async def _say_output(self, turn: Turn) -> None:
        """When the agent said nothing, the bridge says what was refused."""
        budget = body_budget(self._core.settings.limits.frame_bytes)
        await self._editor.tell(self.id, map(chunk, split_text(turn.output.strip(), budget)))

    def _selectors_of(self, session: Session) -> Selectors:
        states = self._core.catalog.states()
        models = next((s.health.models for s in states if s.id == session.provider), ())
        return Selectors.of(session, self._ceiling, models)

    async def _announce(self, session: Session) -> Selectors:
        before, now = self._selectors, self._selectors_of(session)
        self._selectors = now
        if before and before != now:
            updates = [{"sessionUpdate": "config_option_update", "configOptions": now.options()}]
            if before.mode != now.mode:
                updates.append({"sessionUpdate": "current_mode_update", "currentModeId": now.mode})
            await self._editor.tell(self.id, updates)
        return now

    async def _follow(self, after: int | None, *, replay: bool) -> None:
        caller = self._editor.caller_of(methods.SESSION_SUBSCRIBE)
        session = await self._core.sessions.locate(caller, SubscribeParams(self.id))
        await self._read_ceiling()
        await self.leave()
        self._head, self._fault = session.last_offset, None
        if after is None:
            after = 0 if replay else self._head
        self._start = self._sent = min(max(after, session.trimmed_offset), self._head)
        self._pump = self._editor.connection.spawn(self._relay(session.key, replay))
        self._pump.add_done_callback(lambda _: self._progress.set())

    async def _reach(self, offset: int) -> None:
        while self._sent < offset and self.is_followed:
            self._progress.clear()
            await self._progress.wait()
        if self._sent < offset and self._fault:
            raise self._fault

    async def _relay(self, session_key: int, replay: bool) -> None:
        """Ends when the session is deleted, or its log is trimmed past a reader this slow."""
        try:
            await self._editor.connection.while_open(self._pump_log(session_key, replay))
        except BridgeError as error:
            self._fault = error
        await self._votes.withdraw_all()

    async def _pump_log(self, session_key: int, replay: bool) -> None:
        translator = Translator()
        with self._core.sessions.follow(session_key, self._start) as cursor:
            while True:
                await self._pass_on(await cursor.next(), translator, replay)
                self._sent = cursor.position
                self._progress.set()

    async def _pass_on(self, batch: list[Stored], translator: Translator, replay: bool) -> None:
        if any(stored.kind == "prompt" for stored in batch):
            async with self._in_order:
                pass
        frames: list[bytes] = []
        for stored in batch:
            if stored.kind != "approval":
                frames += self._frames_of(stored, translator, replay)
            elif stored.offset > self._head:
                await self._editor.connection.send(frames)
                frames = []
                approval = msgspec.json.decode(stored.body, type=_ApprovalNews).approval
                pending = approval.status is ApprovalStatus.PENDING
                await self._votes.review(approval.approval_id, pending=pending)
        await self._editor.connection.send(frames)
        # A turn can change the mode, and settles the provider.
        if any(stored.kind == FINAL and stored.offset > self._head for stored in batch):
            await self._announce(await self._get())

    def _frames_of(self, stored: Stored, translator: Translator, replay: bool) -> list[bytes]:
        event: Event = _decode_event(stored.body)
        if event.turn_id and event.turn_id in self._own:
            if isinstance(event, DeltaEvent) and not event.delta.isspace():
                self._answered.add(event.turn_id)
            replayed = replay and stored.offset <= self._head
            # The editor has its own prompt, and hears how the turn ended in the reply.
            if stored.kind in ("prompt", FINAL) and not replayed:
                return []
        meta = {"offset": stored.offset, "turnId": event.turn_id}
        update = translator.update(event)
        return [self._editor.frame(self.id, update, meta)] if update else []
