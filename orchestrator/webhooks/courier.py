"""Posting what the outbox holds. Imported only if a webhook is configured."""

import asyncio
import logging
from collections.abc import Sequence
from typing import NamedTuple

import httpx
import structlog

from orchestrator.sessions.node import Node
from orchestrator.signals import Topic
from orchestrator.store.transaction import Tx
from orchestrator.store.webhooks import DeliveryRow
from orchestrator.webhooks.endpoints import Endpoint

logger = structlog.get_logger()
# It would log each address.
logging.getLogger("httpx").setLevel(logging.WARNING)

# The pause after each failed attempt. When they are used up, the delivery is dropped.
RETRY_SECONDS = (5, 30, 120, 600, 1800, 3600, 7200, 14400, 28800, 28800)
LONGEST_RETRY_AFTER = 3600
POST_SECONDS = 10
# If a node dies while it posts, the delivery is due again after this long.
CLAIM_SECONDS = 3 * POST_SECONDS
# Deliveries owed to one endpoint. Past this the oldest are dropped.
BACKLOG = 10_000
# Timers do not notice a wall clock that is set forward.
LONGEST_SLEEP = 60

_NO_PROXY = ("all://127.0.0.1", "all://localhost", "all://[::1]")


class _Failure(NamedTuple):
    # Never the text of an exception or a reply, which may repeat the address.
    cause: str
    retry_after: float = 0


async def deliver(node: Node, endpoints: Sequence[Endpoint]) -> None:
    """Run until cancelled. Each endpoint has a task of its own, so none waits for another."""
    client = httpx.AsyncClient(
        follow_redirects=False,
        timeout=None,
        headers={"user-agent": "acp-bridge"},
        mounts=dict.fromkeys(_NO_PROXY),
    )
    async with client, asyncio.TaskGroup() as tasks:
        for endpoint in endpoints:
            tasks.create_task(_Courier(node, client, endpoint).run())


class _Courier:
    """Posts to one endpoint, one delivery at a time, so that a healthy one hears them in order."""

    def __init__(self, node: Node, client: httpx.AsyncClient, endpoint: Endpoint) -> None:
        self._node = node
        self._client = client
        self._endpoint = endpoint

    async def run(self) -> None:
        store, clock = self._node.store, self._node.clock
        with self._node.signals.watch(Topic.WEBHOOKS) as changed:
            while True:
                changed.clear()
                due = await store.read(lambda tx: tx.webhooks.next_time(self._endpoint.digest))
                if due is None:
                    await changed.wait()
                elif due > clock.now():
                    await clock.wait(changed, min(due - clock.now(), LONGEST_SLEEP))
                else:
                    await self._attempt()

    async def _attempt(self) -> None:
        store = self._node.store
        delivery, dropped = await store.record(self._claim)
        log = logger.bind(webhook=self._endpoint.label)
        if dropped:
            log.error("webhook is too far behind: its oldest deliveries are dropped", count=dropped)
        if delivery is None:
            return
        failure = await self._post(delivery)
        if failure is None:
            await store.record(lambda tx: tx.webhooks.remove(delivery))
            return
        log = log.bind(id=delivery.message_id, attempts=delivery.attempts, cause=failure.cause)
        if delivery.attempts > len(RETRY_SECONDS):
            await store.record(lambda tx: tx.webhooks.remove(delivery))
            log.error("webhook delivery given up")
        else:
            pause = max(RETRY_SECONDS[delivery.attempts - 1], failure.retry_after)
            await store.record(lambda tx: tx.webhooks.postpone(delivery, tx.now + pause))
            log.warning("webhook delivery failed", retry_in=pause)

    def _claim(self, tx: Tx) -> tuple[DeliveryRow | None, int]:
        dropped = tx.webhooks.trim(self._endpoint.digest, BACKLOG)
        if delivery := tx.webhooks.first_due(self._endpoint.digest, tx.now):
            delivery.attempts += 1
            tx.webhooks.postpone(delivery, tx.now + CLAIM_SECONDS)
        return delivery, dropped

    async def _post(self, delivery: DeliveryRow) -> _Failure | None:
        endpoint, body = self._endpoint, delivery.body
        headers = endpoint.headers(delivery.message_id, self._node.clock.now(), body)
        try:
            # Streamed, so that the body of the reply is never read.
            async with (
                asyncio.timeout(POST_SECONDS),
                self._client.stream("POST", endpoint.url, content=body, headers=headers) as reply,
            ):
                if reply.is_success:
                    return None
                return _Failure(f"HTTP {reply.status_code}", _retry_after(reply))
        except Exception as error:
            return _Failure(type(error).__name__)


def _retry_after(reply: httpx.Response) -> float:
    asked = reply.headers.get("retry-after", "")
    return min(float(asked), LONGEST_RETRY_AFTER) if asked.isdecimal() else 0
