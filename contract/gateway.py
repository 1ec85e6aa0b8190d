"""The `gateway.*` methods. A failure is a result with `ok` false, not an RPC error."""

from typing import Annotated, Any, Literal

import msgspec

from contract.methods import Method
from contract.wire import Json, Name, Params, Record

Label = Annotated[str, msgspec.Meta(max_length=256)]
Labels = Annotated[list[Label], msgspec.Meta(max_length=16)]
LinkStatus = Literal["offline", "connecting", "connected", "error"]


class RuntimeRef(Params, kw_only=True):
    # The client's own name for its use of a gateway. Notifications repeat it.
    runtime_id: Label = ""


class Endpoint(Params):
    """Picks among the configured gateways. It is never dialled."""

    host: Label = ""
    port: int = 0
    tls: bool = False


class ConnectParams(RuntimeRef, kw_only=True):
    provider: Name | None = None
    endpoint: Endpoint | None = None
    # These come back in the snapshot.
    connect_auth_mode: Label = ""
    connect_auth_fields: Labels = []
    connect_auth_sources: Labels = []
    has_shared_auth: bool = False
    has_device_token: bool = False
    # These are ignored. With no type they cannot be wrong, so no error quotes a key.
    identity: Any = None
    auth: Any = None
    mode: Any = None
    client_id: Any = None
    locale: Any = None
    user_agent: Any = None
    package_info: Any = None
    device_info: Any = None


class RequestParams(RuntimeRef, kw_only=True):
    method: Name
    params: Json | None = None
    provider: Name | None = None
    timeout_ms: Annotated[int, msgspec.Meta(ge=1, le=3_600_000)] = 15_000


class Problem(Record):
    code: str
    message: str
    details: Json = {}


class Snapshot(Record, kw_only=True):
    status: LinkStatus
    status_text: str
    mode: str = "remote"
    server_name: str = ""
    remote_address: str = ""
    main_session_key: str = ""
    last_error: str = ""
    last_error_code: str = ""
    last_error_detail_code: str = ""
    last_connected_at_ms: int | None = None
    device_id: str = ""
    auth_role: str = ""
    auth_scopes: list[str] = []
    connect_auth_mode: str = ""
    connect_auth_fields: list[str] = []
    connect_auth_sources: list[str] = []
    has_shared_auth: bool = False
    has_device_token: bool = False


class Grant(Record):
    role: str = ""
    scopes: list[str] = []


class Connected(Record):
    ok: bool
    snapshot: Snapshot
    auth: Grant
    error: Problem | None
    # Always empty: the bridge keeps its device's token to itself.
    returned_device_token: str = ""


class Relayed(Record):
    ok: bool
    payload: Any = None
    error: Problem | None = None


class Disconnected(Record):
    accepted: bool = True


class SnapshotNotice(Record):
    """The params of `gateway.snapshot`."""

    runtime_id: str
    snapshot: Snapshot


class Push(Record):
    event: str
    payload: Json
    sequence: int


class PushNotice(Record):
    """The params of `gateway.push`."""

    runtime_id: str
    event: Push


CONNECT = Method(
    "gateway.connect", ConnectParams, Connected, "A gateway's state, and then its events."
)
REQUEST = Method("gateway.request", RequestParams, Relayed, "Call one of a gateway's own methods.")
DISCONNECT = Method("gateway.disconnect", RuntimeRef, Disconnected, "Stop hearing those events.")
