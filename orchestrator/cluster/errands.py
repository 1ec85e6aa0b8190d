"""Having another node answer a call that needs its files or its live agent.

Nodes never talk to each other, so the question and the answer go through a table.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, NoReturn, TypeVar

import msgspec
import structlog

from contract.accounts import Caller
from contract.errors import BridgeError, Code
from contract.methods import Method
from contract.wire import Json, Params
from orchestrator.sessions.node import Node
from orchestrator.signals import Topic
from orchestrator.store.cluster import ErrandRow
from orchestrator.store.transaction import Tx

P = TypeVar("P", bound=Params)
R = TypeVar("R")
logger = structlog.get_logger()

ERRAND_SECONDS = 120


class _Request(msgspec.Struct):
    method: str
    caller: Caller
    params: msgspec.Raw


class _Reply(msgspec.Struct):
    result: msgspec.Raw = msgspec.Raw(b"\xc0")
    refusal: tuple[Code, str, Json] | None = None


class Errands:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._answers: dict[str, tuple[Method[Any, Any], Callable[..., Awaitable[object]]]] = {}

    def offer(self, method: Method[P, R], answer: Callable[[Caller, P], Awaitable[R]]) -> None:
        self._answers[method.name] = method, answer

    async def run(self, where: int | None, method: Method[P, R], caller: Caller, params: P) -> R:
        """Answer the call on the node `where`, or here if that is None."""
        node = self._node
        if where is None:
            result: Any = await self._answers[method.name][1](caller, params)
            return result  # type: ignore[no-any-return]
        packed = msgspec.Raw(msgspec.msgpack.encode(params))
        request = msgspec.msgpack.encode(_Request(method.name, caller, packed))

        def post(tx: Tx) -> int:
            errand = ErrandRow(node_key=where, created_at=tx.now, request=request)
            tx.cluster.add_errand(errand)
            tx.signal(Topic.ERRAND, where)
            return errand.key

        key = await node.store.write(post, durable=False)
        try:
            errand = await node.signals.until(
                (Topic.ERRAND_DONE, key),
                lambda: node.store.read(lambda tx: tx.cluster.errand(key)),
                lambda errand: errand is None or errand.reply is not None,
                ERRAND_SECONDS,
            )
        finally:
            node.store.record(lambda tx: tx.cluster.drop_errands(key, tx.now - 2 * ERRAND_SECONDS))
        if errand is None or errand.reply is None:
            message = "the node that has this session did not answer"
            raise BridgeError(Code.OVERLOADED, message, retryable=True)
        reply = msgspec.msgpack.decode(errand.reply, type=_Reply)
        if reply.refusal:
            raise BridgeError(reply.refusal[0], reply.refusal[1], **reply.refusal[2])
        return msgspec.msgpack.decode(reply.result, type=method.result)

    async def answer_forever(self) -> NoReturn:
        node, begun = self._node, set[int]()
        with node.signals.watch(Topic.ERRAND) as asked:
            async with asyncio.TaskGroup() as answering:
                while True:
                    await asked.wait()
                    asked.clear()
                    with suppress(BridgeError):
                        open_ = await node.store.read(
                            lambda tx: tx.cluster.errands_for(node.membership.key)
                        )
                        for errand in open_:
                            if errand.key not in begun:
                                answering.create_task(self._answer(errand))
                        begun = {errand.key for errand in open_}

    async def _answer(self, errand: ErrandRow) -> None:
        try:
            request = msgspec.msgpack.decode(errand.request, type=_Request)
            method, answer = self._answers[request.method]
            result = await answer(
                request.caller, msgspec.msgpack.decode(request.params, type=method.params)
            )
            reply = _Reply(msgspec.Raw(msgspec.msgpack.encode(result)))
        except BridgeError as error:
            reply = _Reply(refusal=(error.code, error.message, error.data))
        except Exception:
            logger.exception("errand failed")
            reply = _Reply(
                refusal=(Code.INTERNAL, f"the node {self._node.membership.name} failed", {})
            )

        def job(tx: Tx) -> None:
            tx.cluster.answer(errand.key, msgspec.msgpack.encode(reply))
            tx.signal(Topic.ERRAND_DONE, errand.key)

        self._node.store.record(job)
