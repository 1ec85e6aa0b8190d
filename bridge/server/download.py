"""Serving an artifact to the session's owner."""

import os
from collections.abc import Mapping
from urllib.parse import quote

from starlette.datastructures import QueryParams
from starlette.responses import FileResponse, Response
from starlette.types import Receive, Scope, Send

from bridge.server.http import error_response
from contract.accounts import Caller
from contract.errors import BridgeError, Code
from orchestrator.core import Orchestrator

_STATUS = {Code.NOT_FOUND: 404, Code.CONFLICT: 410, Code.FORBIDDEN: 403}
# An agent wrote the file, so a browser must never run it as a page of the bridge's.
_INERT = {"x-content-type-options": "nosniff", "content-security-policy": "sandbox"}
_TYPE = "application/octet-stream"


class _LargeChunks(FileResponse):
    chunk_size = 1024 * 1024


async def send_artifact(
    core: Orchestrator,
    caller: Caller,
    headers: Mapping[str, str],
    scope: Scope,
    receive: Receive,
    send: Send,
) -> Response | None:
    query = QueryParams(scope["query_string"])
    path = query.get("relativePath", "")
    try:
        file = await core.on_site.open_artifact(caller, query.get("runId", ""), path)
    except BridgeError as error:
        return error_response(_STATUS.get(error.code, 503), error, headers)
    name = quote(path.rpartition("/")[2], safe="")
    headers = {**headers, **_INERT, "content-disposition": f"attachment; filename*=utf-8''{name}"}
    with file:
        # By descriptor, so that what is sent is the file that was checked.
        response = _LargeChunks(
            f"/dev/fd/{file.fileno()}", 200, headers, _TYPE, stat_result=os.fstat(file.fileno())
        )
        await response(scope, receive, send)
    return None
