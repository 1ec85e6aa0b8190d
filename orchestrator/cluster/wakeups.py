"""Hearing of other nodes' commits. A notification that is lost only delays: the node also looks."""

import asyncio
from typing import NoReturn

from orchestrator.approvals.lifecycle import ANY_APPROVAL
from orchestrator.sessions.node import Node
from orchestrator.sessions.runners import Runners
from orchestrator.signals import Topic
from orchestrator.store.news import read_news

# Every waiter reads again once in this many beats.
BEATS_A_ROUND = 5
RECONNECT_SECONDS = 0.2


class Wakeups:
    def __init__(self, node: Node, runners: Runners) -> None:
        self._node = node
        self._runners = runners
        self._missed = False

    async def listen_forever(self) -> NoReturn:
        while True:
            await self._node.store.database.listen(self._hear)
            await asyncio.sleep(RECONNECT_SECONDS)

    async def look_forever(self) -> NoReturn:
        node, beats = self._node, 0
        while True:
            await node.membership.beaten()
            beats += 1
            await self._runners.look_for_work()
            if self._missed or beats % BEATS_A_ROUND == 0:
                self._missed = False
                node.signals.fire_all()
                node.signals.fire(Topic.APPROVAL, ANY_APPROVAL)
                self._runners.wake_all()
                await node.feed.catch_up(node.store)

    def _hear(self, message: bytes | None) -> None:
        if message is None:
            self._missed = True
            self._node.signals.fire(Topic.NODES, 0)
        elif (news := read_news(message)).sender != self._node.membership.key:
            for topic, key in news.signals:
                self._node.signals.fire(topic, key)
