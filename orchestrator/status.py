"""What the bridge is doing: the `system.status` method, and the levels for metrics."""

from contract.accounts import Caller
from contract.status import BridgeStatus, DayUsage, LiveAgent
from contract.turns import TurnStatus
from contract.wire import moment
from orchestrator.gauges import Levels
from orchestrator.sessions.node import Node
from orchestrator.sessions.runner import Runners
from orchestrator.sessions.slots import Use

USAGE_DAYS = 30


class Status:
    def __init__(self, node: Node, runners: Runners) -> None:
        self._node = node
        self._runners = runners
        self.observers = node.observers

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

    async def levels(self) -> Levels:
        turns, pending = await self._node.store.read(
            lambda tx: (tx.turns.count_open(), tx.approvals.count_pending())
        )
        return Levels(
            queued_turns=turns.get(TurnStatus.QUEUED, 0),
            running_turns=turns.get(TurnStatus.RUNNING, 0),
            live_agents=len(self._runners.live_agents()),
            spare_agents=self._node.slots.count(Use.SPARE),
            pending_approvals=pending,
        )
