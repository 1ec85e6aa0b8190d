"""The calls that need a session's files or its live agent, and so run on the node that has them."""

import asyncio
import os
import tempfile
from pathlib import Path
from typing import BinaryIO

from compat.provider import HasTerminals
from contract import methods as m
from contract import sessions as wire
from contract import terminals as t
from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.methods import Method
from contract.sessions import SessionRef
from contract.wire import Params
from orchestrator.checkouts import worktrees
from orchestrator.checkouts.git import GitError
from orchestrator.checkouts.layout import Worktree
from orchestrator.cluster.errands import Errands
from orchestrator.files import artifacts
from orchestrator.sessions.admission import check_directory
from orchestrator.sessions.node import Node
from orchestrator.sessions.removal import Removal
from orchestrator.sessions.runners import Runners
from orchestrator.sessions.specs import spec_of
from orchestrator.sessions.views import existing_session, find_session
from orchestrator.store.rows import ArtifactRow, SessionRow
from orchestrator.store.transaction import Tx

PIECE_BYTES = 4 * 1024 * 1024


class _Piece(Params):
    turn_id: str
    path: str
    start: int = 0


_READ_PIECE = Method("artifact.piece", _Piece, bytes, "Part of a file, for another node.")


class OnSite:
    def __init__(self, node: Node, runners: Runners, removal: Removal, errands: Errands) -> None:
        self._node = node
        self._runners = runners
        self._removal = removal
        self._errands = errands
        errands.offer(m.SESSION_LOGS, self._logs)
        errands.offer(m.SESSION_DIFF, self._diff)
        errands.offer(m.SESSION_DELETE, self._delete)
        errands.offer(t.SESSION_TERMINALS, self._terminals)
        errands.offer(t.SESSION_STOP_TERMINAL, self._stop_terminal)
        errands.offer(_READ_PIECE, self._read_piece)

    async def logs(self, caller: Caller, params: SessionRef) -> wire.AgentLogs:
        where = self._with_agent(await self._find(caller, params))
        return await self._errands.run(where, m.SESSION_LOGS, caller, params)

    async def terminals(self, caller: Caller, params: SessionRef) -> t.TerminalPage:
        where = self._with_agent(await self._find(caller, params))
        return await self._errands.run(where, t.SESSION_TERMINALS, caller, params)

    async def stop_terminal(self, caller: Caller, params: t.TerminalRef) -> t.Stopped:
        where = self._with_agent(await self._find(caller, params))
        return await self._errands.run(where, t.SESSION_STOP_TERMINAL, caller, params)

    async def diff(self, caller: Caller, params: SessionRef) -> wire.Diff:
        where = self._with_files(await self._find(caller, params))
        return await self._errands.run(where, m.SESSION_DIFF, caller, params)

    async def delete(self, caller: Caller, params: wire.DeleteParams) -> wire.Deleted:
        where = None
        if self._node.membership.peers:
            found = await self._node.store.read(
                lambda tx: tx.sessions.find(caller.name, params.session_id)
            )
            where = self._with_files(found) if found else None
        return await self._errands.run(where, m.SESSION_DELETE, caller, params)

    async def open_artifact(self, caller: Caller, turn_id: str, path: str) -> BinaryIO:
        """The artifact as its turn left it, for the caller to close."""
        piece = _Piece(turn_id, path)
        session, row = await self._artifact(caller, piece)
        if row.content is not None or (where := self._with_files(session)) is None:
            return await asyncio.to_thread(artifacts.reopen, Path(session.directory), row)
        copy = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            for piece.start in range(0, row.size, PIECE_BYTES):
                content = await self._errands.run(where, _READ_PIECE, caller, piece)
                await asyncio.to_thread(os.pwrite, copy.fileno(), content, piece.start)
        except BaseException:
            copy.close()
            raise
        return copy

    def _with_agent(self, session: SessionRow) -> int | None:
        """The other node that runs the session, if one does."""
        peers = self._node.membership.peers
        return next((peer.key for peer in peers if peer.key == session.node_key), None)

    def _with_files(self, session: SessionRow) -> int | None:
        """The other node that last ran it, if that is still there."""
        peer = self._node.membership.peer(session.host)
        return peer.key if peer else None

    async def _find(self, caller: Caller, params: SessionRef) -> SessionRow:
        return await self._node.store.read(lambda tx: find_session(tx, caller, params))

    async def _logs(self, caller: Caller, params: SessionRef) -> wire.AgentLogs:
        def job(tx: Tx) -> str:
            key = find_session(tx, caller, params).key
            return self._runners.log_tail(key) or tx.sessions.agent_log(key)

        return wire.AgentLogs(params.session_id, await self._node.store.read(job))

    async def _terminals(self, caller: Caller, params: SessionRef) -> t.TerminalPage:
        agent = self._runners.conversation((await self._find(caller, params)).key)
        return t.TerminalPage(agent.terminals() if isinstance(agent, HasTerminals) else [])

    async def _stop_terminal(self, caller: Caller, params: t.TerminalRef) -> t.Stopped:
        agent = self._runners.conversation((await self._find(caller, params)).key)
        return t.Stopped(
            isinstance(agent, HasTerminals) and await agent.stop_terminal(params.terminal_id)
        )

    async def _diff(self, caller: Caller, params: SessionRef) -> wire.Diff:
        node, session = self._node, await self._find(caller, params)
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

    async def _delete(self, caller: Caller, params: wire.DeleteParams) -> wire.Deleted:
        deleting = self._removal.delete(
            caller.name, params.session_id, discard=params.discard_changes
        )
        return wire.Deleted(accepted=True, deleted=await self._node.see_through(deleting))

    async def _artifact(self, caller: Caller, piece: _Piece) -> tuple[SessionRow, ArtifactRow]:
        def job(tx: Tx) -> tuple[SessionRow, ArtifactRow]:
            turn = tx.turns.find(piece.turn_id)
            if turn and turn.user == caller.name:
                for row in tx.turns.artifacts(turn).files:
                    if row.path == piece.path:
                        return existing_session(tx, turn.session_key), row
            raise BridgeError(Code.NOT_FOUND, "no such artifact")

        return await self._node.store.read(job)

    async def _read_piece(self, caller: Caller, piece: _Piece) -> bytes:
        session, row = await self._artifact(caller, piece)
        with await asyncio.to_thread(artifacts.reopen, Path(session.directory), row) as file:
            return await asyncio.to_thread(os.pread, file.fileno(), PIECE_BYTES, piece.start)
