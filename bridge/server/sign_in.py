"""Trading the code of a one-time link for a token, which is how a browser signs in."""

from collections.abc import Mapping

import msgspec
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from bridge.server.http import error_response, read_body
from contract.accounts import SignInParams
from contract.errors import BridgeError, Code
from contract.settings import Limits
from orchestrator.core import Orchestrator

SIGN_IN_PATH = "/api/sign-in"
# This is the one body that is read from a stranger.
_LIMITS = Limits(request_bytes=512)


async def sign_in(core: Orchestrator, request: Request, cors: Mapping[str, str]) -> Response:
    try:
        params = msgspec.json.decode(await read_body(request, _LIMITS), type=SignInParams)
        token = await core.accounts.sign_in(params.code)
    except (msgspec.DecodeError, ValueError, ClientDisconnect):
        return error_response(400, BridgeError(Code.INVALID_REQUEST, 'send {"code": "…"}'), cors)
    except BridgeError as error:
        return error_response(503 if error.data.get("retryable") else 401, error, cors)
    headers = {**cors, "cache-control": "no-store"}
    return Response(msgspec.json.encode(token), 200, headers, "application/json")
