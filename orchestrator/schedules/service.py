"""The `schedule.*` methods."""

import asyncio

from orchestrator.facts import Fact
from orchestrator.sessions.node import Node
from orchestrator.sessions.service import Sessions
from orchestrator.store.transaction import Tx


class Schedules:
    def __init__(self, node: Node, sessions: Sessions) -> None:
        self._node = node
        self._sessions = sessions

    def react(self, tx: Tx, fact: Fact) -> None:
        pass

    async def fire_forever(self) -> None:
        await asyncio.Event().wait()
