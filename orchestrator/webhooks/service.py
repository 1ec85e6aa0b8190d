"""Webhooks. A delivery is stored in the commit of the fact that it tells, and posted afterwards."""

import asyncio
from collections.abc import Mapping

import msgspec

from contract.settings import Settings
from contract.wire import new_id
from orchestrator.facts import Fact
from orchestrator.sessions.node import Node
from orchestrator.signals import Topic
from orchestrator.store.transaction import Tx
from orchestrator.store.webhooks import DeliveryRow
from orchestrator.webhooks.endpoints import endpoints_of
from orchestrator.webhooks.notices import EVENT_OF, notice_of
from orchestrator.webhooks.slack import slack_message

# What is owed to an address that is no longer configured is kept this long: it may come back, and
# another node may still have it.
STRAY_SECONDS = 86400


def check_webhooks(settings: Settings, environ: Mapping[str, str]) -> None:
    """Raises `SetupError`, naming the key."""
    endpoints_of(settings, environ)


class Webhooks:
    def __init__(self, node: Node, environ: Mapping[str, str]) -> None:
        self._node = node
        self._endpoints = endpoints_of(node.settings, environ)

    def react(self, tx: Tx, fact: Fact) -> None:
        listening = [each for each in self._endpoints if EVENT_OF.get(type(fact)) in each.events]
        if not listening:
            return
        notice = notice_of(fact, tx.now, self._node.settings.public_url)
        for endpoint in listening:
            message = slack_message(notice) if endpoint.format == "slack" else notice
            delivery = DeliveryRow(
                endpoint=endpoint.digest,
                message_id=new_id("msg"),
                due_at=tx.now,
                body=msgspec.json.encode(message),
            )
            tx.webhooks.add(delivery)
        tx.signal(Topic.WEBHOOKS)

    async def deliver_forever(self) -> None:
        known = [endpoint.digest for endpoint in self._endpoints]
        await self._node.store.record(
            lambda tx: tx.webhooks.drop_strays(known, tx.now - STRAY_SECONDS)
        )
        if not self._endpoints:
            await asyncio.Event().wait()
        # Imported here so that a bridge with no webhook never loads it.
        from orchestrator.webhooks.courier import deliver

        await deliver(self._node, self._endpoints)
