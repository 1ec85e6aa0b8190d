"""Webhooks."""

import asyncio
from collections.abc import Mapping

from contract.settings import Settings
from orchestrator.facts import Fact
from orchestrator.sessions.node import Node
from orchestrator.store.transaction import Tx


def check_webhooks(settings: Settings, environ: Mapping[str, str]) -> None:
    """Raises `SetupError`, naming the key."""


class Webhooks:
    def __init__(self, node: Node, environ: Mapping[str, str]) -> None:
        self._node = node

    def react(self, tx: Tx, fact: Fact) -> None:
        pass

    async def deliver_forever(self) -> None:
        await asyncio.Event().wait()
