"""Plain JSON-RPC in both directions, on a socket whose first request was `initialize`."""

import asyncio
from collections.abc import Awaitable, Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec
import structlog

from bridge.acp import wire
from bridge.acp.agent import Agent, Request
from bridge.acp.editor import Editor
from bridge.server.connection import Connection, Send
from bridge.server.envelope import Call, Frame, Id, Refused
from contract.errors import BridgeError, Code
from contract.mistakes import explain
from contract.wire import Json, new_id
from orchestrator.core import Orchestrator

T = TypeVar("T")
logger = structlog.get_logger()

_QUOTED_CHARS = 100


def opens_acp(frame: Frame) -> bool:
    first = frame.members[0]
    return not frame.is_batch and isinstance(first, Call) and first.method == "initialize"


class AcpReader:
    # The transport says that binary frames are ignored.
    reads_binary = False

    def __init__(
        self, core: Orchestrator, connection: Connection, write: Send, query: Mapping[str, str]
    ) -> None:
        limits = core.settings.limits
        self._connection = connection
        self._write = write
        self._editor = Editor(connection, limits.frame_bytes)
        self._methods = Agent(core, self._editor, query).methods
        self._most_requests = limits.calls_in_flight
        self._requests = 0
        # Apart from requests, so that a cancel or an answer gets through a socket full of prompts.
        self._one_way = asyncio.Semaphore(limits.calls_in_flight)

    async def take(self, frame: Frame, data: bytes) -> None:
        member = frame.members[0]
        if frame.is_batch:
            await self._refuse(None, BridgeError(Code.INVALID_REQUEST, "ACP has no batches"))
        elif isinstance(member, Refused):
            await self._take_other(member, data)
        elif member.id is msgspec.UNSET:
            await self._one_way.acquire()
            self._connection.spawn(self._unanswered(self._call(member, Request(None))))
        elif self._requests < self._most_requests:
            self._requests += 1
            self._connection.spawn(self._answer(member, Request(member.id)))
        else:
            message = f"a socket may have at most {self._most_requests} calls in flight"
            error = BridgeError(Code.OVERLOADED, message, limit="callsInFlight", retryable=True)
            await self._refuse(member.id, error)

    async def _take_other(self, refused: Refused, data: bytes) -> None:
        """What is no request may be a reply."""
        try:
            reply = msgspec.json.decode(data, type=wire.Reply)
        except (ValueError, RecursionError):
            await self._refuse(refused.id, refused.error)
        else:
            await self._one_way.acquire()
            self._connection.spawn(self._unanswered(self._editor.hear(reply)))

    async def _refuse(self, request_id: Id, error: BridgeError) -> None:
        await self._write([wire.error_reply(request_id, error)])

    async def _answer(self, call: Call, request: Request) -> None:
        try:
            result = await self._guarded(self._call(call, request))
        except BridgeError as error:
            await self._refuse(request.id, error)
        else:
            await self._write([wire.message(id=request.id, result=result)])
            with suppress(BridgeError):
                for step in request.afterwards:
                    await self._guarded(step())
        finally:
            self._requests -= 1

    async def _unanswered(self, work: Awaitable[object]) -> None:
        with suppress(BridgeError):
            await self._guarded(work)
        self._one_way.release()

    async def _guarded(self, work: Awaitable[T]) -> T:
        """Raises only `BridgeError`."""
        try:
            return await self._connection.while_open(work)
        except BridgeError:
            raise
        except Exception:
            incident = new_id("err")
            logger.exception("ACP call failed", user=self._connection.caller.name, id=incident)
            message = f"the bridge failed: see {incident} in its log"
            raise BridgeError(Code.INTERNAL, message) from None

    async def _call(self, call: Call, request: Request) -> Json:
        self._connection.check_token()
        if call.method not in self._methods:
            message = f"unknown method: {call.method[:_QUOTED_CHARS]}"
            raise BridgeError(Code.METHOD_NOT_FOUND, message)
        kind, handle = self._methods[call.method]
        given = {} if call.params is None else call.params
        try:
            params = msgspec.convert(given, kind)
        except msgspec.ValidationError as error:
            mistake = explain(error, given, kind)
            raise BridgeError(Code.INVALID_PARAMS, str(mistake), param=mistake.key) from None
        return await handle(request, params)
