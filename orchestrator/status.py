"""The `system.status` method."""

from contract.accounts import Caller
from contract.status import BridgeStatus, DayUsage, LiveAgent
from contract.wire import moment
from orchestrator.sessions.node import Node
from orchestrator.sessions.runner import Runners

USAGE_DAYS = 30


class Status:
    def __init__(self, node: Node, runners: Runners) -> None:
        self._node = node
        self._runners = runners

    async def of(self, caller: Caller) -> BridgeStatus:
        whose = None if caller.role == "admin" else caller.name
        days = await self._node.store.read(
            lambda tx: tx.accounts.usage_by_day(whose, tx.now, USAGE_DAYS)
        )
        return BridgeStatus(
            sandbox=self._node.confinement.description,
            agents=[
                LiveAgent(agent.user, agent.session_id, agent.provider.id, agent.recorder.in_turn)
                for agent in self._runners.live_agents()
                if agent.provider and whose in (None, agent.user)
            ],
            days=[DayUsage(moment(start).date(), turns, tokens) for start, turns, tokens in days],
        )
