"""What the bridge reads of ACP's messages, and how it writes its own.

ACP grows by adding fields, so unknown ones are ignored here, unlike in the bridge's own methods.
"""

from typing import Any

import msgspec
from msgspec import field

from bridge.server.envelope import Id
from contract.errors import RPC_NUMBERS, BridgeError, Code
from contract.wire import Count, Json, Name, PathText, Record

VERSION = 1

_NUMBERS = RPC_NUMBERS | {Code.UNAUTHORIZED: -32000, Code.NOT_FOUND: -32002}


class Meta(Record):
    provider: Name | None = None
    workspace: Name | None = None
    # The last offset that the client has seen.
    after: Count | None = None
    idempotency_key: Name | None = None


class Params(Record, kw_only=True):
    given_meta: Meta | None = field(default=None, name="_meta")

    @property
    def meta(self) -> Meta:
        return self.given_meta or Meta()


class Initialize(Params):
    protocol_version: int


class McpServer(Record):
    name: Name


class NewSession(Params):
    cwd: PathText
    mcp_servers: list[McpServer] | None = None


class ListSessions(Params):
    cwd: PathText | None = None
    cursor: Name | None = None


class InSession(Params):
    session_id: Name


class LoadSession(InSession):
    mcp_servers: list[McpServer] | None = None


class SetMode(InSession):
    mode_id: Name


class SetModel(InSession):
    model_id: Name


class SetOption(InSession):
    config_id: Name
    value: Name


class CancelRequest(Params):
    request_id: Id


class Text(Record, tag="text", tag_field="type"):
    text: str


class Image(Record, tag="image", tag_field="type"):
    data: str
    mime_type: str


class Link(Record, tag="resource_link", tag_field="type"):
    uri: str


class Resource(Record):
    uri: str
    mime_type: str | None = None
    text: str | None = None
    blob: str | None = None


class Embedded(Record, tag="resource", tag_field="type"):
    resource: Resource


class Prompt(InSession):
    prompt: list[Text | Image | Link | Embedded]


class Reply(Record):
    """The client's answer to a request of the bridge's."""

    id: Id
    result: Any = None
    # A reply has none.
    method: msgspec.UnsetType = msgspec.UNSET


def message(**members: object) -> bytes:
    return msgspec.json.encode({"jsonrpc": "2.0", **members})


def error_reply(request_id: Id, error: BridgeError) -> bytes:
    data = {"code": error.code, **error.data}
    body = {"code": _NUMBERS[error.code], "message": error.message, "data": data}
    return message(id=request_id, error=body)


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}
