"""The `session.*` methods."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any, TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from contract import sessions as wire
from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.routing import RoutingParams
from contract.sessions import Session, SessionRef
from contract.turns import Turn, TurnParams
from contract.wire import Count
from orchestrator.paging import cursor_at, position_of
from orchestrator.sessions import lifecycle
from orchestrator.sessions.admission import Admission, Admitted, check_rights
from orchestrator.sessions.feed import Cursor
from orchestrator.sessions.node import Node
from orchestrator.sessions.removal import Removal
from orchestrator.sessions.runners import Runners
from orchestrator.sessions.spares import Habit
from orchestrator.sessions.views import (
    check_offset,
    existing_session,
    find_session,
    session_view,
    turn_view,
)
from orchestrator.signals import Topic
from orchestrator.store.rows import Execution, SessionRow, TurnRow
from orchestrator.store.transaction import Tx
from routing.task import Task

T = TypeVar("T")

# What a page of events leaves of a frame for its envelope.
_PAGE_OVERHEAD = 4096
_POSITION: Any = tuple[float, Count]


class Sessions:
    def __init__(self, node: Node, runners: Runners, removal: Removal) -> None:
        self._removal = removal
        self._node = node
        self._store = node.store
        self._runners = runners
        self._admitting = 0
        self._lanes: dict[object, asyncio.Event] = {}

    def prepare(self, caller: Caller, params: TurnParams, execution: Execution) -> Admission:
        """The only way to run work: check a request, then `admit` it in a transaction.

        May be called on any thread.
        """
        node = self._node
        if not isinstance(caller, Caller):
            raise BridgeError(Code.UNAUTHORIZED, "a turn needs a user to run as")
        if node.draining:
            raise BridgeError(Code.OVERLOADED, "the bridge is shutting down", retryable=True)
        self._check_provider(caller, params.named_provider)
        waiting = self._runners.spares.scratch_directories(caller.name, params.named_provider)
        return Admission(caller, params, execution, node, waiting)

    async def admit(
        self, caller: Caller, params: TurnParams, execution: Execution
    ) -> tuple[Admitted, Turn | None]:
        """Admit a turn in a transaction of its own. Cancelling this does not withdraw it.

        A caller that does not wait also gets the turn as admitted, so that a subscription from its
        offset misses nothing of it.
        """

        lane = (caller.name, params.session_id) if caller else None
        if params.inline_attachments or lane in self._lanes:
            return await self._in_lane(lane, lambda: self._admit_slowly(caller, params, execution))
        # Submitted before the first suspension, so that requests are admitted in order.
        return await self._admit(self.prepare(caller, params, execution), params.wait)

    async def _admit_slowly(
        self, caller: Caller, params: TurnParams, execution: Execution
    ) -> tuple[Admitted, Turn | None]:
        admission = await asyncio.to_thread(self.prepare, caller, params, execution)
        return await self._admit(admission, params.wait)

    async def _in_lane(self, lane: object, change: Callable[[], Awaitable[T]]) -> T:
        """Make a change after those to the same session that came before it and take longer."""
        before, done = self._lanes.get(lane), asyncio.Event()
        self._lanes[lane] = done

        async def in_turn() -> T:
            try:
                if before:
                    await before.wait()
                return await change()
            finally:
                done.set()
                if self._lanes.get(lane) is done:
                    del self._lanes[lane]

        return await self._node.see_through(in_turn())

    async def _after_lane(self, user: str, session_id: str) -> None:
        if before := self._lanes.get((user, session_id)):
            await before.wait()

    async def _admit(self, admission: Admission, waits: bool) -> tuple[Admitted, Turn | None]:
        # Starting in the same commit saves a wait for the disk. A turn that may have to wait for
        # a slot stays queued instead, so that it still runs after a crash.
        may_start = self._node.slots.room > self._admitting

        def job(tx: Tx) -> tuple[Admitted, Turn | None]:
            admitted = admission.admit(tx, may_start=may_start)
            if waits:
                return admitted, None
            return admitted, self._turn_view(tx, admitted.session_key, admitted.turn_key)

        self._admitting += 1
        try:
            return await self._store.write(job)
        finally:
            self._admitting -= 1

    async def create(self, caller: Caller, params: wire.NewSession) -> Session:
        """A session with no turn yet. Its agent starts while the user types."""
        first_turn = TurnParams(task_prompt="…", **msgspec.structs.asdict(params))
        admission = self.prepare(caller, first_turn, Execution())
        session = await self._store.write(lambda tx: self._view(tx, admission.open_session(tx)))
        task = Task(
            caller=caller,
            prompt="",
            directory=None,
            routing=RoutingParams(),
            provider=params.provider,
        )
        provider = (await self._node.router.resolve(task)).provider
        if (
            provider
            and params.working_directory
            and self._node.catalog.get(provider).metadata.local
        ):
            self._runners.spares.expect(Habit(caller.name, provider, session.working_directory))
        return session

    def _turn_view(self, tx: Tx, session_key: int, turn_key: int) -> Turn:
        session = existing_session(tx, session_key)
        turn = tx.turns.get(turn_key)
        assert turn is not None
        return turn_view(tx, session, turn, self._node.settings)

    async def ended(self, session_key: int, turn_key: int, seconds: float | None = None) -> Turn:
        await self._node.signals.until(
            (Topic.TURN_ENDED, session_key),
            lambda: self._store.read(lambda tx: tx.turns.get(turn_key)),
            lambda turn: turn is None or turn.status.is_final,
            seconds,
        )
        return await self._store.read(lambda tx: self._turn_view(tx, session_key, turn_key))

    async def wait(self, caller: Caller, params: wire.WaitParams) -> Turn:
        def job(tx: Tx) -> tuple[int, int]:
            session = find_session(tx, caller, params)
            latest = iter(tx.turns.newest(session.key, 1))
            turn = tx.turns.find(params.turn_id) if params.turn_id else next(latest, None)
            if turn is None or turn.session_key != session.key:
                raise BridgeError(Code.NOT_FOUND, "the session has no such turn")
            return session.key, turn.key

        return await self.ended(*await self._store.read(job), params.timeout_seconds)

    async def get(self, caller: Caller, params: SessionRef) -> Session:
        return await self._store.read(lambda tx: self._view(tx, find_session(tx, caller, params)))

    async def list(self, caller: Caller, params: wire.ListParams) -> wire.SessionPage:
        if params.all_users:
            _check_admin(caller, "allUsers")
        whose = None if params.all_users else caller.name
        before = position_of(params.cursor, _POSITION) if params.cursor else None
        if params.working_directory and caller.is_owner:
            params = replace(params, working_directory=os.path.realpath(params.working_directory))

        def job(tx: Tx) -> wire.SessionPage:
            rows = tx.sessions.page(whose, params, before, params.limit + 1)
            page = rows[: params.limit]
            more = len(rows) > len(page)
            cursor = cursor_at((page[-1].last_turn_at, page[-1].key)) if more else None
            views = [self._view(tx, row) for row in page]
            # A title is the start of a prompt.
            own = [v if v.user == caller.name else replace(v, title="") for v in views]
            return wire.SessionPage(own, cursor)

        return await self._store.read(job)

    async def events(self, caller: Caller, params: wire.EventsParams) -> wire.EventPage[Raw]:
        room = self._node.settings.limits.frame_bytes - _PAGE_OVERHEAD

        def job(tx: Tx) -> wire.EventPage[Raw]:
            session = find_session(tx, caller, params)
            after = session.trimmed_offset if params.after is None else params.after
            check_offset(session, after)
            page = tx.log.page(session.key, after, params.limit, room)
            return wire.EventPage([Raw(event.body) for event in page], after + len(page))

        return await self._store.read(job)

    async def event(self, caller: Caller, params: wire.EventParams) -> Raw:
        def job(tx: Tx) -> Raw:
            session = find_session(tx, caller, params)
            if body := tx.log.whole(session.key, params.offset):
                return Raw(body)
            first, last = session.trimmed_offset + 1, session.last_offset
            message = f"`offset` must be from {first} to {last}, and is {params.offset}"
            raise BridgeError(Code.OFFSET_OUT_OF_RANGE, message, min=first, max=last)

        return await self._store.read(job)

    async def locate(self, caller: Caller, params: wire.SubscribeParams) -> SessionRow:
        """Check that the caller may follow this log from this offset."""
        session = await self._store.read(lambda tx: find_session(tx, caller, params))
        if params.after is not None:
            check_offset(session, params.after)
        return session

    def follow(self, session_key: int, after: int) -> AbstractContextManager[Cursor]:
        return self._node.feed.follow(self._store, session_key, after)

    async def configure(self, caller: Caller, params: wire.ConfigureParams) -> Session:
        def job(tx: Tx) -> Session:
            session = find_session(tx, caller, params)
            check_rights(tx, caller, params.permission)
            tx.sessions.update(
                session,
                model=session.model if params.model is msgspec.UNSET else params.model,
                permission=params.permission or session.permission,
                agent_mode=params.agent_mode or session.agent_mode,
            )
            if params.permission:
                lifecycle.tighten(tx, session, params.permission, caller.name)
            return self._view(tx, session)

        return await self._store.write(job)

    async def cancel(self, caller: Caller, params: wire.CancelParams) -> wire.Cancelled:
        why = lifecycle.CANCELLED
        if params.user not in (None, caller.name):
            _check_admin(caller, "user")
            why = replace(why, error=f"The turn was cancelled by {caller.name}.")

        def goes_too(tx: Tx, turn: TurnRow) -> bool:
            return params.clear_queue or (
                not params.turn_id and tx.turns.request(turn)[1].stops_together
            )

        def job(tx: Tx) -> bool:
            session = tx.sessions.find(params.user or caller.name, params.session_id)
            if session is None:
                return False
            turns = tx.turns.open(session.key)
            named = params.turn_id or (turns[0].turn_id if turns else None)
            stopped = [
                lifecycle.stop(tx, session, turn, why)
                for place, turn in enumerate(turns)
                if turn.turn_id == named or (place > 0 and goes_too(tx, turn))
            ]
            return any(stopped)

        await self._after_lane(params.user or caller.name, params.session_id)
        return wire.Cancelled(accepted=True, cancelled=await self._store.write(job))

    async def close(self, caller: Caller, params: SessionRef) -> wire.Closed:
        await self._after_lane(caller.name, params.session_id)
        _, was_open = await self._removal.close(caller.name, params.session_id)
        return wire.Closed(accepted=True, closed=was_open)

    def _check_provider(self, caller: Caller, name: str | None) -> None:
        for state in self._node.catalog.states():
            if state.id == name and not state.metadata.admits(caller):
                raise BridgeError(Code.FORBIDDEN, f"{name} is only for admins and its `users`")

    def _view(self, tx: Tx, session: SessionRow) -> Session:
        return session_view(tx, session, self._runners.phase(session.key), self._node.settings)


def _check_admin(caller: Caller, param: str) -> None:
    if caller.role != "admin":
        raise BridgeError(Code.FORBIDDEN, f"`{param}` is only for admins")
