"""Closing and deleting sessions: when asked to, and when retention says so."""

import asyncio
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from contract.errors import BridgeError, Code
from orchestrator.checkouts import worktrees
from orchestrator.checkouts.layout import Worktree
from orchestrator.files import attachments
from orchestrator.sessions import lifecycle
from orchestrator.sessions.node import Node
from orchestrator.sessions.specs import spec_of
from orchestrator.signals import Topic
from orchestrator.store.rows import SessionRow
from orchestrator.store.transaction import Tx

SWEEP_SECONDS = 3600
SWEEP_PAGE = 100
# On top of `cancel_grace`: time for a process to be stopped.
STOP_SECONDS = 15.0


class Removal:
    def __init__(self, node: Node) -> None:
        self._node = node

    async def close(
        self, user: str, session_id: str, unused_since: float | None = None
    ) -> tuple[SessionRow | None, bool]:
        """Returns, once its agent has gone, the session and whether it was open."""

        def job(tx: Tx) -> tuple[SessionRow | None, bool]:
            session = tx.sessions.find(user, session_id)
            if session is None or (unused_since and _in_use(tx, session, unused_since)):
                return None, False
            return session, lifecycle.close(tx, session)

        session, was_open = await self._node.store.write(job)
        if session and session.node_key is not None:
            node = self._node
            await node.signals.until(
                (Topic.WORK, session.key),
                lambda: node.store.read(lambda tx: tx.sessions.get(session.key)),
                lambda now: now is None or now.node_key is None or not now.closed,
                node.settings.runtime.cancel_grace + STOP_SECONDS,
            )
        return session, was_open

    async def delete(
        self, user: str, session_id: str, *, discard: bool, unused_since: float | None = None
    ) -> bool:
        # Closing first lets whoever waits on a turn hear that it was cancelled.
        closed, _ = await self.close(user, session_id, unused_since)
        if closed is None:
            return False
        node, spec = self._node, spec_of(self._node, closed)
        tree = closed.checkout and Worktree(closed.checkout)
        guarded = tree and closed.base_commit and not discard
        elsewhere = node.store.database.shared and closed.host not in (None, node.membership.name)
        if tree and guarded and elsewhere and not tree.path.exists():
            message = f"{tree.path} is on a node that is down: wait, or pass `discardChanges`"
            raise BridgeError(Code.CONFLICT, message)
        if tree and guarded and await worktrees.has_unsaved_work(node.confinement, spec, tree):
            message = f"{tree.path} has uncommitted work: commit it, or pass `discardChanges`"
            raise BridgeError(Code.CONFLICT, message)

        def job(tx: Tx) -> tuple[list[str], bool] | None:
            session = tx.sessions.get(closed.key)
            if session is None:
                return None
            if not session.closed or session.last_turn_at != closed.last_turn_at:
                raise BridgeError(Code.CONFLICT, "the session was used while it was being deleted")
            attached = tx.turns.ids_with_attachments(session.key)
            lifecycle.delete(tx, session)
            return attached, tx.sessions.any_under(str(tree.path) if tree else session.directory)

        if (left := await node.store.write(job)) is None:
            return False
        attached, shared = left
        if tree and not shared:
            await worktrees.remove(node.confinement, spec, tree, closed.base_commit)
        elif closed.scratch and not shared:
            await asyncio.to_thread(shutil.rmtree, closed.directory, ignore_errors=True)
        else:
            await asyncio.to_thread(attachments.remove, Path(closed.directory), attached)
        return True

    async def sweep_forever(self) -> NoReturn:
        retention = self._node.settings.retention
        ages = [age for age in (retention.sessions, retention.scratch) if age]
        while True:
            if retention.sessions:
                await self._sweep(retention.sessions, whole=True)
            if retention.scratch:
                await self._sweep(retention.scratch, whole=False)
            await self._node.clock.wait(
                asyncio.Event(), min(SWEEP_SECONDS, *ages) if ages else None
            )

    async def _sweep(self, age: float, *, whole: bool) -> None:
        cutoff, after = self._node.clock.now() - age, 0
        while page := await self._unused(cutoff, after, whole):
            after = page[-1].key
            # The node that has a session's files is the one to remove them.
            for session in [each for each in page if not self._node.membership.peer(each.host)]:
                # One with uncommitted work is kept.
                with suppress(BridgeError):
                    if whole:
                        await self.delete(
                            session.user, session.session_id, discard=False, unused_since=cutoff
                        )
                    elif Path(session.directory).exists():
                        await self._clear_scratch(session, cutoff)

    async def _unused(self, cutoff: float, after: int, whole: bool) -> list[SessionRow]:
        return await self._node.store.read(
            lambda tx: tx.sessions.unused(cutoff, after, SWEEP_PAGE, scratch_only=not whole)
        )

    async def _clear_scratch(self, session: SessionRow, cutoff: float) -> None:
        """Remove the session's files, and keep its history."""
        aside = Path(f"{session.directory}.removing")

        def job(tx: Tx) -> None:
            current = tx.sessions.get(session.key)
            shared = tx.sessions.any_under(session.directory, besides=session.key)
            # Renamed under the session's lock, so that no turn can start in between.
            if current and current.closed and not shared:
                with suppress(OSError):
                    Path(session.directory).rename(aside)

        closed, _ = await self.close(session.user, session.session_id, cutoff)
        if closed:
            await self._node.store.write(job, durable=False)
            await asyncio.to_thread(shutil.rmtree, aside, ignore_errors=True)


def _in_use(tx: Tx, session: SessionRow, since: float) -> bool:
    return session.last_activity_at >= since or bool(tx.turns.open(session.key))
