"""The one way in: turning a request into a turn record."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from contract.accounts import OWNER, Caller
from contract.errors import BridgeError, Code
from contract.events import PromptEvent, StatusEvent
from contract.permissions import Permission, tighter
from contract.settings import Settings
from contract.turns import TurnParams
from contract.wire import new_id
from orchestrator.checkouts.layout import Worktree, plan_checkout
from orchestrator.cluster import leases
from orchestrator.cluster.fitness import claim, is_fit
from orchestrator.files.attachments import decode_attachments
from orchestrator.sessions import lifecycle
from orchestrator.sessions.node import Node
from orchestrator.signals import Topic
from orchestrator.store.rows import UNCLAIMED, Execution, Origin, SessionRow, TurnRow
from orchestrator.store.transaction import Tx
from orchestrator.workspaces import Workspaces, resolve_directory, workspace_of

TITLE_CHARS = 120


class Admitted(NamedTuple):
    session_key: int
    session_id: str
    turn_key: int
    first_offset: int


class Admission:
    """One request, checked as far as it can be without the store."""

    def __init__(
        self,
        caller: Caller,
        params: TurnParams,
        execution: Execution,
        node: Node,
        spare_directories: Sequence[str] = (),
    ) -> None:
        """A new session with no directory of its own gets a spare agent's, if one is free."""
        settings = node.settings
        _check(params, settings)
        self._node = node
        self._caller = caller
        self._params = params
        self._execution = execution
        self._settings = settings
        self._data_dir = node.data_dir
        self._spare_directories = spare_directories
        self._provider, self._model = params.named_provider, params.named_model
        self._attachments = decode_attachments(params.inline_attachments, settings.limits)
        self._fingerprint = _fingerprint(params) if params.idempotency_key else None

    def admit(self, tx: Tx, *, may_start: bool) -> Admitted:
        """Record the turn, or find the one that its idempotency key names.

        A refusal is raised before anything has been written, so the transaction can go on.
        """
        params = self._params
        check_rights(tx, self._caller, params.permission)
        # Locked first, so that the same key at another node has either committed or waits.
        session = tx.sessions.find(self._caller.name, params.session_id or "")
        if repeated := self._repeated(tx):
            return repeated
        directory = self._directory(session)
        ahead = tx.turns.open(session.key) if session else []
        if session:
            self._check_fits(session, directory, ahead)
            self._continue(tx, session)
        else:
            session = self._new_session(tx, directory)
        interrupts = bool(ahead) and params.if_busy == "interrupt"
        if interrupts:
            lifecycle.stop(tx, session, ahead[0], lifecycle.CANCELLED)
        turn = self._new_turn(tx, session, min(t.rank for t in ahead) - 1 if interrupts else 0)
        origin = Origin.of(session, turn)
        tx.log.append(origin, PromptEvent(params.task_prompt))
        me = self._node.membership.key
        if session.node_key is None:
            alone = not self._node.membership.peers
            if alone or (may_start and is_fit(self._node, session)):
                claim(tx, self._node, session)
            else:
                leases.assign(tx, session, UNCLAIMED)
        if ahead or not may_start or session.node_key != me:
            tx.log.append(origin, StatusEvent("queued"))
        else:
            lifecycle.start(tx, session, turn, self._settings.workspaces)
        tx.signal(Topic.WORK, session.key)
        return Admitted(session.key, session.session_id, turn.key, turn.first_offset)

    def open_session(self, tx: Tx) -> SessionRow:
        """Record the session that the turn would begin, without the turn."""
        check_rights(tx, self._caller, None)
        session = self._new_session(tx, self._directory(None))
        tx.sessions.update(session, title="")
        return session

    def _repeated(self, tx: Tx) -> Admitted | None:
        key = self._params.idempotency_key
        turn = tx.turns.with_idempotency_key(self._caller.name, key) if key else None
        session = tx.sessions.get(turn.session_key) if turn else None
        if turn is None or session is None:
            return None
        if turn.fingerprint != self._fingerprint:
            message = f"idempotencyKey {key!r} was already used with other params"
            raise BridgeError(Code.CONFLICT, message, turnId=turn.turn_id)
        return Admitted(session.key, session.session_id, turn.key, turn.first_offset)

    def _directory(self, session: SessionRow | None) -> str | None:
        asked, workspaces = self._params.working_directory, self._settings.workspaces
        if session and asked == session.directory:
            # As a result gave it. A scratch directory or a worktree is in nobody's workspace.
            return asked
        if not (asked or session) and self._execution.workspace:
            asked = workspaces[self._execution.workspace].path
        elsewhere = bool(self._node.membership.peers)
        return (
            resolve_directory(self._caller, asked, workspaces, maybe_elsewhere=elsewhere)
            if asked
            else None
        )

    def _check_fits(self, session: SessionRow, directory: str | None, ahead: list[TurnRow]) -> None:
        name = f"session {session.session_id!r}"
        check_directory(session, self._settings.workspaces)
        if self._params.isolation and not session.checkout:
            raise BridgeError(Code.CONFLICT, f"{name} has no worktree: use a new session for one")
        made = session.checkout and session.base_commit and session.checkout.base_ref
        if made and self._params.base_ref not in (None, made):
            raise BridgeError(Code.CONFLICT, f"{name} began from {made}: use a new session")
        if directory not in (None, session.directory, session.home):
            raise BridgeError(
                Code.CONFLICT, f"{name} works in {session.directory}: use a new session for another"
            )
        stays = session.agent_ref and not self._execution.may_switch
        if self._provider not in (None, session.provider) and stays:
            raise BridgeError(
                Code.CONFLICT,
                f"{name} belongs to {session.provider}: use a new session for another",
            )
        if ahead and self._params.if_busy == "reject":
            raise BridgeError(Code.SESSION_BUSY, f"{name} is busy", turnId=ahead[0].turn_id)
        most = self._settings.limits.queued_turns
        # An interrupting turn takes the place of the running one, unless another already has.
        replaces = bool(ahead) and self._params.if_busy == "interrupt" and not ahead[0].stop
        if len(ahead) - replaces > most:
            raise BridgeError(
                Code.LIMIT_EXCEEDED, f"{name} already has {most} queued turns", limit="queuedTurns"
            )

    def _continue(self, tx: Tx, session: SessionRow) -> None:
        tx.sessions.update(
            session,
            closed=False,
            title=session.title or self._title(),
            last_turn_at=tx.now,
            thread_id=self._params.thread_id or session.thread_id,
        )
        if session.checkout and self._params.base_ref:
            checkout = msgspec.structs.replace(session.checkout, base_ref=self._params.base_ref)
            tx.sessions.update(session, checkout=checkout)
        # Until a provider has answered, a wrong name can still be put right.
        if self._provider not in (None, session.provider) and session.agent_ref is None:
            tx.sessions.update(session, provider=self._provider, model=self._model)

    def _new_session(self, tx: Tx, directory: str | None) -> SessionRow:
        session_id = self._params.session_id or new_id("ses")
        checkout = None
        if self._params.isolation:
            root, workspaces = self._data_dir / "worktrees", self._settings.workspaces
            checkout = plan_checkout(self._caller.name, directory, root, workspaces)
            checkout.base_ref = self._params.base_ref or checkout.base_ref
            directory = str(Worktree(checkout).directory)
        session = SessionRow(
            user=self._caller.name,
            session_id=session_id,
            thread_id=self._params.thread_id or session_id,
            title=self._title(),
            directory=directory or self._scratch_directory(tx),
            checkout=checkout,
            source=checkout.source if checkout else None,
            scratch=directory is None,
            provider=self._provider,
            model=self._model,
            agent_mode=self._params.agent_mode or "default",
            created_at=tx.now,
            last_turn_at=tx.now,
            last_activity_at=tx.now,
        )
        tx.sessions.add(session)
        return session

    def _title(self) -> str:
        return " ".join(self._params.task_prompt.lstrip()[:TITLE_CHARS].split())

    def _scratch_directory(self, tx: Tx) -> str:
        free = (each for each in self._spare_directories if not tx.sessions.any_under(each))
        return next(free, str(self._data_dir / "scratch" / new_id("dir")))

    def _new_turn(self, tx: Tx, session: SessionRow, rank: int) -> TurnRow:
        params = self._params
        turn = TurnRow(
            turn_id=new_id("turn"),
            session_key=session.key,
            user=session.user,
            thread_id=session.thread_id,
            source=self._execution.source,
            rank=rank,
            first_offset=tx.log.head(session) + 1,
            created_at=tx.now,
            timeout=params.timeout_seconds or self._settings.runtime.turn_timeout,
            token_id=self._caller.token_id,
            idempotency_key=params.idempotency_key,
            fingerprint=self._fingerprint,
            metadata=params.metadata,
            provider=self._provider or session.provider,
            model=self._model,
            permission=params.permission
            or (self._execution.scratch_permission if session.scratch else None),
            has_attachments=bool(self._attachments),
            agent_mode=params.agent_mode,
        )
        stored = msgspec.structs.replace(params, inline_attachments=[])
        tx.turns.add(turn, stored, self._execution, self._attachments)
        return turn


def check_rights(tx: Tx, caller: Caller, permission: Permission | None) -> None:
    """From the store, because the caller was authenticated a moment ago and much can change."""
    user = tx.accounts.steady_user(caller.name)
    if user is None or user.disabled:
        raise BridgeError(Code.FORBIDDEN, f"the user {caller.name} is disabled")
    if caller.token_id and tx.accounts.token(caller.token_id) is None:
        raise BridgeError(Code.UNAUTHORIZED, "the token has been revoked")
    if permission and tighter(permission, user.ceiling) != permission:
        message = f"`permission` {permission} is above your maxPermission, {user.ceiling}"
        raise BridgeError(Code.FORBIDDEN, message)


def check_directory(session: SessionRow, workspaces: Workspaces) -> None:
    """A session does not outlast its user's right to its directory."""
    own = session.scratch or session.user == OWNER
    if not own and workspace_of(session.user, session.home, workspaces) is None:
        message = f"{session.home} is no longer in a workspace of yours"
        raise BridgeError(Code.WORKSPACE_NOT_FOUND, message)


def _check(params: TurnParams, settings: Settings) -> None:
    if params.task_prompt.isspace():
        raise BridgeError(Code.INVALID_PARAMS, "`taskPrompt` is blank")
    if params.base_ref and not params.isolation:
        raise BridgeError(Code.INVALID_PARAMS, '`baseRef` needs `isolation: "worktree"`')
    most = settings.runtime.turn_timeout
    if params.timeout_seconds and params.timeout_seconds > most:
        raise BridgeError(
            Code.LIMIT_EXCEEDED, f"`timeoutSeconds` may be at most {most:g}", limit="turnTimeout"
        )
    most = settings.limits.metadata_bytes
    if params.metadata and len(msgspec.json.encode(params.metadata)) > most:
        raise BridgeError(
            Code.LIMIT_EXCEEDED, f"`metadata` may be at most {most} bytes", limit="metadataBytes"
        )


def _fingerprint(params: TurnParams) -> str:
    # A retry may choose anew whether to wait.
    work = msgspec.structs.replace(params, wait=True)
    return hashlib.sha256(msgspec.json.encode(work, order="sorted")).hexdigest()
