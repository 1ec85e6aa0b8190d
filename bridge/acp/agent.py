"""ACP's methods, each answered by the orchestrator call behind one of the bridge's own."""

from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from bridge.acp import directories, wire
from bridge.acp.editor import Editor
from bridge.acp.session import OpenSession
from bridge.server.envelope import Id
from bridge.version import build_info
from contract import methods
from contract.errors import BridgeError, Code
from contract.sessions import DeleteParams, ListParams, NewSession, Session, SessionRef
from contract.wire import Json
from orchestrator.core import Orchestrator

# A page of these fits the smallest frame, unless its paths are extreme.
LISTED_SESSIONS = 50

_CAPABILITIES = {
    "loadSession": True,
    "promptCapabilities": {"image": True, "embeddedContext": True, "audio": False},
    "mcpCapabilities": {"http": False, "sse": False},
    "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "delete": {}},
}


@dataclass(slots=True)
class Request:
    id: Id
    # What to do once the reply has gone out.
    afterwards: list[Callable[[], Awaitable[None]]] = field(default_factory=list)


Handler = Callable[[Request, Any], Awaitable[Json]]


class Agent:
    def __init__(self, core: Orchestrator, editor: Editor, query: Mapping[str, str]) -> None:
        self._core = core
        self._editor = editor
        self._provider = query.get("provider")
        self._workspace = query.get("workspace")
        self._open: dict[str, OpenSession] = {}
        self.methods: dict[str, tuple[type[wire.Params], Handler]] = {
            "initialize": (wire.Initialize, self._initialize),
            "authenticate": (wire.Params, self._authenticate),
            "session/new": (wire.NewSession, self._new),
            "session/load": (wire.LoadSession, self._load),
            "session/resume": (wire.LoadSession, self._resume),
            "session/list": (wire.ListSessions, self._list),
            "session/prompt": (wire.Prompt, self._prompt),
            "session/cancel": (wire.InSession, self._cancel),
            "session/set_mode": (wire.SetMode, self._set_mode),
            "session/set_model": (wire.SetModel, self._set_model),
            "session/set_config_option": (wire.SetOption, self._set_option),
            "session/close": (wire.InSession, self._close),
            "session/delete": (wire.InSession, self._delete),
            "$/cancel_request": (wire.CancelRequest, self._cancel_request),
        }

    async def _initialize(self, request: Request, params: wire.Initialize) -> Json:
        """Whatever version is offered, the answer is 1, and the client says if that will do."""
        self._provider = self._known(params.meta.provider or self._provider)
        self._workspace = params.meta.workspace or self._workspace
        return {
            "protocolVersion": wire.VERSION,
            "agentInfo": {"name": "acp-bridge", "version": build_info().version},
            "agentCapabilities": _CAPABILITIES,
            "authMethods": [],
        }

    async def _authenticate(self, request: Request, params: wire.Params) -> Json:
        """The token was checked when the socket opened."""
        return {}

    async def _new(self, request: Request, params: wire.NewSession) -> Json:
        caller = self._editor.caller_of(methods.SESSION_START)
        workspaces = self._core.settings.workspaces
        named = params.meta.workspace or self._workspace
        directory = directories.directory_for(caller, params.cwd, named, workspaces)
        directories.check_servers(caller, params.mcp_servers, directory, workspaces)
        provider = self._known(params.meta.provider or self._provider)
        self._check_room()
        wanted = NewSession(provider=provider, working_directory=directory)
        created = await self._core.sessions.create(caller, wanted)
        with self._session(created.session_id) as session:
            session.caveat = None if named else directories.explanation(params.cwd, directory)
            return {"sessionId": session.id} | await session.open(None, replay=False)

    async def _load(self, request: Request, params: wire.LoadSession) -> Json:
        return await self._reopen(request, params, replay=True)

    async def _resume(self, request: Request, params: wire.LoadSession) -> Json:
        return await self._reopen(request, params, replay=False)

    async def _reopen(self, request: Request, params: wire.LoadSession, *, replay: bool) -> Json:
        if params.mcp_servers:
            caller = self._editor.caller_of(methods.SESSION_GET)
            found = await self._core.sessions.get(caller, SessionRef(params.session_id))
            directories.check_servers(
                caller, params.mcp_servers, found.working_directory, self._core.settings.workspaces
            )
        with self._session(params.session_id) as session:
            described = await session.open(params.meta.after, replay=replay)
        request.afterwards.append(session.ask_pending)
        return described

    async def _list(self, request: Request, params: wire.ListSessions) -> Json:
        caller = self._editor.caller_of(methods.SESSION_LIST)
        wanted = ListParams(provider=self._provider, cursor=params.cursor, limit=LISTED_SESSIONS)
        if params.cwd:
            workspaces = self._core.settings.workspaces
            mapped = directories.directory_for(caller, params.cwd, self._workspace, workspaces)
            wanted.working_directory = mapped or params.cwd
        page = await self._core.sessions.list(caller, wanted)
        more = {"nextCursor": page.cursor} if page.cursor else {}
        return {"sessions": [_listed(each, params.cwd) for each in page.sessions], **more}

    async def _prompt(self, request: Request, params: wire.Prompt) -> Json:
        with self._session(params.session_id) as session:
            return await session.prompt(request.id, params)

    async def _cancel(self, request: Request, params: wire.InSession) -> Json:
        with self._session(params.session_id) as session:
            await session.cancel()
        return {}

    async def _cancel_request(self, request: Request, params: wire.CancelRequest) -> Json:
        """Only a prompt takes long enough to be worth stopping."""
        for session in list(self._open.values()):
            await session.cancel_request(params.request_id)
        return {}

    async def _set_mode(self, request: Request, params: wire.SetMode) -> Json:
        await self._select(params.session_id, "mode", params.mode_id)
        return {}

    async def _set_model(self, request: Request, params: wire.SetModel) -> Json:
        await self._select(params.session_id, "model", params.model_id)
        return {}

    async def _set_option(self, request: Request, params: wire.SetOption) -> Json:
        options = await self._select(params.session_id, params.config_id, params.value)
        return {"configOptions": options}

    async def _select(self, session_id: str, option: str, value: str) -> list[Json]:
        with self._session(session_id) as session:
            return (await session.select(option, value)).options()

    async def _close(self, request: Request, params: wire.InSession) -> Json:
        caller = self._editor.caller_of(methods.SESSION_CLOSE)
        await self._core.sessions.close(caller, SessionRef(params.session_id))
        return await self._forget(params.session_id)

    async def _delete(self, request: Request, params: wire.InSession) -> Json:
        caller = self._editor.caller_of(methods.SESSION_DELETE)
        await self._core.on_site.delete(caller, DeleteParams(params.session_id))
        return await self._forget(params.session_id)

    async def _forget(self, session_id: str) -> Json:
        if session := self._open.pop(session_id, None):
            await session.leave()
        return {}

    @contextmanager
    def _session(self, session_id: str) -> Iterator[OpenSession]:
        """Found or made without suspending, so that a session's requests keep their order."""
        if session_id not in self._open:
            self._check_room()
            self._open[session_id] = OpenSession(self._core, self._editor, session_id)
        session = self._open[session_id]
        try:
            with session.in_use():
                yield session
        finally:
            if session.is_unused and self._open.get(session_id) is session:
                del self._open[session_id]

    def _check_room(self) -> None:
        most = self._core.settings.limits.subscriptions
        if len(self._open) >= most:
            message = f"a connection may have at most {most} sessions open: close one"
            raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="subscriptions")

    def _known(self, provider: str | None) -> str | None:
        """An editor shows this error at once, where a turn would fail only after the prompt."""
        caller = self._editor.caller_of(methods.CAPABILITIES)
        known = [state.id for state in self._core.catalog.states_for(caller)]
        if provider in (None, "", "auto"):
            return None
        if provider not in known:
            message = f"`provider` must be one of: {', '.join(known)}"
            raise BridgeError(Code.INVALID_PARAMS, message, param="provider")
        return provider


def _listed(session: Session, cwd: str | None) -> Json:
    return {
        "sessionId": session.session_id,
        "cwd": cwd or session.working_directory,
        "title": session.title or None,
        "updatedAt": session.last_activity_at,
    }
