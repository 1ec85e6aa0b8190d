"""Who may call what at a gateway, and what they hear from it."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from urllib.parse import urlsplit

from msgspec.structs import replace

from catalog.catalog import Catalog
from compat.gateway.channel import ROLE
from compat.gateway.faults import GatewayError
from compat.gateway.provider import Gateway
from compat.gateway.views import HARMLESS
from contract.accounts import Caller
from contract.gateway import (
    Connected,
    ConnectParams,
    Disconnected,
    Endpoint,
    Grant,
    Problem,
    Push,
    PushNotice,
    Relayed,
    RequestParams,
    RuntimeRef,
    Snapshot,
    SnapshotNotice,
)
from contract.wire import Json

# The desktop app names a new runtime at each launch, so a user's oldest makes room.
MAX_RUNTIMES = 16
# A client that is further behind loses the oldest, and is told so.
MAX_QUEUED_PUSHES = 256

# What a gateway calls its default agent, unless it says otherwise.
MAIN_AGENT = "main"

Notice = SnapshotNotice | PushNotice


class Runtime:
    """One client's use of a gateway. A `compat.gateway.provider.Watcher`."""

    def __init__(self, caller: Caller, gateway: Gateway, params: ConnectParams) -> None:
        self._caller = caller
        self._id = params.runtime_id
        # Not the params themselves, which hold the client's keys.
        self._blank = _blank_snapshot(params)
        self._pushes: deque[Push] = deque(maxlen=MAX_QUEUED_PUSHES)
        self._sequence = 0
        self._news = asyncio.Event()
        self._ended = False
        self.gateway = gateway

    def changed(self) -> None:
        self._news.set()

    def push(self, event: str, payload: Json) -> None:
        self._sequence += 1
        self._pushes.append(Push(event, payload, self._sequence))
        self._news.set()

    def end(self) -> None:
        self._ended = True
        self._news.set()

    def snapshot(self) -> Snapshot:
        link = self.gateway.link
        known = replace(
            self._blank,
            server_name=self.gateway.metadata.label,
            remote_address=urlsplit(link.address.url).netloc,
            last_connected_at_ms=int(link.connected_at * 1000) if link.connected_at else None,
        )
        if link.fault:
            return _failed(known, link.fault)
        if link.channel is None:
            return replace(known, status="connecting", status_text="Connecting")
        # Only admins can read the main session.
        defaults = self.gateway.defaults if self._caller.role == "admin" else {}
        return replace(
            known,
            status="connected",
            status_text="Connected",
            main_session_key=str(defaults.get("mainSessionKey", "")),
            device_id=link.device.id,
            auth_role=ROLE,
            auth_scopes=link.channel.hello.auth.scopes,
        )

    async def notices(self, told: Snapshot) -> AsyncGenerator[Notice, None]:
        """Each change from `told`, and the events of the user's runs, until the runtime ends."""
        heard = 0
        with self.gateway.watch(self._caller.name, self):
            while not self._ended:
                self._news.clear()
                if (snapshot := self.snapshot()) != told:
                    yield SnapshotNotice(self._id, told := snapshot)
                elif self._pushes:
                    push = self._pushes.popleft()
                    if push.sequence != heard + 1:
                        gap = {"expected": heard + 1, "received": push.sequence}
                        yield PushNotice(self._id, Push("seqGap", gap, push.sequence - 1))
                    heard = push.sequence
                    yield PushNotice(self._id, push)
                else:
                    await self._news.wait()


class Gateways:
    def __init__(self, catalog: Catalog) -> None:
        providers = (catalog.get(state.id) for state in catalog.states())
        self._gateways = [each for each in providers if isinstance(each, Gateway)]
        self._runtimes: dict[str, dict[str, Runtime]] = {}

    async def connect(
        self, caller: Caller, params: ConnectParams
    ) -> tuple[Connected, Runtime | None]:
        """Join the bridge's own connection. A gateway that is down can still be watched."""
        runtime = None
        try:
            gateway = self._choose(caller, params.provider, params.endpoint)
            await self.disconnect(caller, params)
            own = self._runtimes.setdefault(caller.name, {})
            if len(own) >= MAX_RUNTIMES:
                own.pop(next(iter(own))).end()
            runtime = own[params.runtime_id] = Runtime(caller, gateway, params)
            await gateway.link.settled()
        except GatewayError as error:
            snapshot = _failed(runtime.snapshot() if runtime else _blank_snapshot(params), error)
            return Connected(False, snapshot, Grant(), _problem(error)), runtime
        snapshot = runtime.snapshot()
        grant = Grant(snapshot.auth_role, snapshot.auth_scopes)
        return Connected(True, snapshot, grant, None), runtime

    async def request(self, caller: Caller, params: RequestParams) -> Relayed:
        """Needs no `connect`."""
        seconds = params.timeout_ms / 1000
        try:
            async with asyncio.timeout(seconds):
                return Relayed(True, await self._relay(caller, params, seconds))
        except TimeoutError:
            problem = Problem("RPC_TIMEOUT", f"The gateway did not answer within {seconds:g} s.")
        except GatewayError as error:
            if params.method == "skills.status" and not self._is_up(caller, params):
                return Relayed(True, {"skills": []})
            problem = _problem(error)
        # The app's skill picker reads the payload even of a failure.
        return Relayed(False, {"skills": []} if params.method == "skills.status" else None, problem)

    async def disconnect(self, caller: Caller, params: RuntimeRef) -> Disconnected:
        if runtime := self._runtimes.get(caller.name, {}).pop(params.runtime_id, None):
            runtime.end()
        return Disconnected()

    async def _relay(self, caller: Caller, params: RequestParams, seconds: float) -> object:
        gateway = self._addressed(caller, params)
        if caller.role == "admin":
            return await gateway.administer(params.method, params.params or {}, seconds)
        if params.method not in HARMLESS:
            raise GatewayError(
                "FORBIDDEN", f"Only admins may call more than {', '.join(HARMLESS)}."
            )
        return await gateway.view(caller.name, params.method, params.params or {})

    def _is_up(self, caller: Caller, params: RequestParams) -> bool:
        try:
            return self._addressed(caller, params).link.channel is not None
        except GatewayError:
            return False

    def _addressed(self, caller: Caller, params: RequestParams) -> Gateway:
        runtime = self._runtimes.get(caller.name, {}).get(params.runtime_id)
        return self._choose(caller, params.provider or (runtime.gateway.id if runtime else None))

    def _choose(self, caller: Caller, name: str | None, at: Endpoint | None = None) -> Gateway:
        """The named gateway, else the one at the endpoint, else one that is up, else the first."""
        named = [gateway for gateway in self._gateways if name in (None, gateway.id)]
        if not named:
            wanted = f"gateway {name}" if name else "gateway"
            raise GatewayError("OFFLINE", f"The bridge has no {wanted} in its configuration.")
        allowed = [gateway for gateway in named if gateway.metadata.admits(caller)]
        if not allowed:
            raise GatewayError("FORBIDDEN", "Only admins and its listed users may use a gateway.")

        def fitness(gateway: Gateway) -> tuple[bool, bool]:
            url = urlsplit(gateway.link.address.url)
            is_there = at is not None and (url.hostname, url.port) == (at.host, at.port)
            return is_there, gateway.link.fault is None

        return max(allowed, key=fitness)


def default_agents(catalog: Catalog, caller: Caller) -> set[str]:
    """The gateway agents on which the caller's turns may run. There is no way to pick another."""
    providers = (catalog.get(state.id) for state in catalog.states_for(caller))
    named = (each.defaults.get("defaultAgentId") for each in providers if isinstance(each, Gateway))
    return {str(name or MAIN_AGENT) for name in named} or {MAIN_AGENT}


def _blank_snapshot(params: ConnectParams) -> Snapshot:
    return Snapshot(
        status="offline",
        status_text="Offline",
        connect_auth_mode=params.connect_auth_mode,
        connect_auth_fields=params.connect_auth_fields,
        connect_auth_sources=params.connect_auth_sources,
        has_shared_auth=params.has_shared_auth,
        has_device_token=params.has_device_token,
    )


def _failed(snapshot: Snapshot, error: GatewayError) -> Snapshot:
    return replace(
        snapshot,
        status="error",
        status_text="Unavailable",
        last_error=error.message,
        last_error_code=error.code,
        last_error_detail_code=str(error.details.get("code", "")),
    )


def _problem(error: GatewayError) -> Problem:
    return Problem(error.code, error.message, error.details)
