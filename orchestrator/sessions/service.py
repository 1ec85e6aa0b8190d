"""The `session.*` methods."""

import asyncio
import os
from collections.abc import Coroutine
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec
from msgspec import Raw
from msgspec.structs import replace

from compat.provider import Conversation
from contract import sessions as wire
from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.routing import RoutingParams
from contract.sessions import Session, SessionRef
from contract.turns import Turn, TurnParams
from contract.wire import Count
from orchestrator.checkouts import worktrees
from orchestrator.checkouts.git import GitError
from orchestrator.checkouts.layout import Worktree
from orchestrator.files import artifacts
from orchestrator.paging import cursor_at, position_of
from orchestrator.sessions import lifecycle
from orchestrator.sessions.admission import Admission, Admitted, check_directory, check_rights
from orchestrator.sessions.feed import Cursor
from orchestrator.sessions.node import Node
from orchestrator.sessions.removal import Removal
from orchestrator.sessions.runner import Runners
from orchestrator.sessions.spares import Habit
from orchestrator.sessions.specs import spec_of
from orchestrator.sessions.views import (
    check_offset,
    existing_session,
    find_session,
    session_view,
    turn_view,
)
from orchestrator.signals import Topic
from orchestrator.store.rows import ArtifactRow, Execution, SessionRow
from orchestrator.store.transaction import Tx
from routing.task import Task

T = TypeVar("T")

# What a page of events leaves of a frame for its envelope.
_PAGE_OVERHEAD = 4096
_POSITION: Any = tuple[float, Count]


class Sessions:
    def __init__(
        self, node: Node, runners: Runners, removal: Removal, tasks: asyncio.TaskGroup
    ) -> None:
        self._removal = removal
        self._tasks = tasks
        self._node = node
        self._store = node.store
        self._runners = runners
        self._admitting = 0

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
        return Admission(caller, params, execution, node.settings, node.data_dir, waiting)

    async def admit(
        self, caller: Caller, params: TurnParams, execution: Execution
    ) -> tuple[Admitted, Turn | None]:
        """Admit a turn in a transaction of its own. Cancelling this does not withdraw it.

        A caller that does not wait also gets the turn as admitted, so that a subscription from its
        offset misses nothing of it.
        """

        async def with_attachments() -> tuple[Admitted, Turn | None]:
            admission = await asyncio.to_thread(self.prepare, caller, params, execution)
            return await self._admit(admission, params.wait)

        if params.inline_attachments:
            return await self._see_through(with_attachments())
        # Submitted before the first suspension, so that requests are admitted in order.
        return await self._admit(self.prepare(caller, params, execution), params.wait)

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

    async def logs(self, caller: Caller, params: SessionRef) -> wire.AgentLogs:
        def job(tx: Tx) -> str:
            key = find_session(tx, caller, params).key
            return self._runners.log_tail(key) or tx.sessions.agent_log(key)

        return wire.AgentLogs(params.session_id, await self._store.read(job))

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
                model=params.model or session.model,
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

        def job(tx: Tx) -> bool:
            session = tx.sessions.find(params.user or caller.name, params.session_id)
            if session is None:
                return False
            turns = tx.turns.open(session.key)
            named = params.turn_id or (turns[0].turn_id if turns else None)
            stopped = [
                lifecycle.stop(tx, session, turn, why)
                for place, turn in enumerate(turns)
                if turn.turn_id == named or (params.clear_queue and place > 0)
            ]
            return any(stopped)

        return wire.Cancelled(accepted=True, cancelled=await self._store.write(job))

    async def close(self, caller: Caller, params: SessionRef) -> wire.Closed:
        _, was_open = await self._removal.close(caller.name, params.session_id)
        return wire.Closed(accepted=True, closed=was_open)

    async def delete(self, caller: Caller, params: wire.DeleteParams) -> wire.Deleted:
        deleting = self._removal.delete(
            caller.name, params.session_id, discard=params.discard_changes
        )
        return wire.Deleted(accepted=True, deleted=await self._see_through(deleting))

    async def diff(self, caller: Caller, params: SessionRef) -> wire.Diff:
        node = self._node
        session = await self._store.read(lambda tx: find_session(tx, caller, params))
        check_directory(session, node.settings.workspaces)
        if session.base_commit is None:
            raise BridgeError(Code.CONFLICT, "the session has not begun from a git commit")
        spec, most = spec_of(node, session), node.settings.limits.patch_bytes
        try:
            if session.checkout:
                worktrees.prepare(Worktree(session.checkout))
            patch = await worktrees.patch(node.confinement, spec, session.base_commit, most)
        except (GitError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise BridgeError(Code.CONFLICT, f"no patch can be made: {cause}") from error
        return wire.Diff(session.base_commit, patch)

    async def conversation(self, caller: Caller, params: SessionRef) -> Conversation | None:
        """The session's live agent. Asking never starts one."""
        session = await self._store.read(lambda tx: find_session(tx, caller, params))
        return self._runners.conversation(session.key)

    async def open_artifact(self, caller: Caller, turn_id: str, path: str) -> BinaryIO:
        """The artifact as its turn left it, for the caller to close."""

        def job(tx: Tx) -> tuple[str, ArtifactRow]:
            turn = tx.turns.find(turn_id)
            if turn and turn.user == caller.name:
                for row in tx.turns.artifacts(turn).files:
                    if row.path == path:
                        return existing_session(tx, turn.session_key).directory, row
            raise BridgeError(Code.NOT_FOUND, "no such artifact")

        directory, row = await self._store.read(job)
        return await asyncio.to_thread(artifacts.reopen, Path(directory), row)

    async def _see_through(self, steps: Coroutine[Any, Any, T]) -> T:
        """Carry out a change of several steps, even if its caller leaves half-way."""

        async def attempt() -> T | Exception:
            try:
                return await steps
            except Exception as error:
                return error

        result = await asyncio.shield(self._tasks.create_task(attempt()))
        if isinstance(result, Exception):
            raise result
        return result

    def _check_provider(self, caller: Caller, name: str | None) -> None:
        for state in self._node.catalog.states():
            if state.id == name and not state.metadata.admits(caller):
                raise BridgeError(Code.FORBIDDEN, f"{name} is only for admins and its `users`")

    def _view(self, tx: Tx, session: SessionRow) -> Session:
        return session_view(tx, session, self._runners.phase(session.key), self._node.settings)


def _check_admin(caller: Caller, param: str) -> None:
    if caller.role != "admin":
        raise BridgeError(Code.FORBIDDEN, f"`{param}` is only for admins")
