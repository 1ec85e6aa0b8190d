"""What the bridge is doing: the `system.status` method, and the levels for metrics."""

from contract.accounts import Caller
from contract.providers import ProviderState
from contract.status import BridgeStatus, DayUsage, NodeStatus
from contract.turns import TurnStatus
from contract.wire import moment
from orchestrator.cluster.fitness import cluster_states
from orchestrator.gauges import Levels
from orchestrator.sessions.node import Node
from orchestrator.sessions.runners import Runners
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
        membership, (room, advert) = self._node.membership, self._runners.standing()
        nodes = [(membership.name, membership.draining, room, len(advert.agents))]
        nodes += [(p.name, p.draining, p.room, len(p.advert.agents)) for p in membership.peers]
        agents = advert.agents + [agent for p in membership.peers for agent in p.advert.agents]
        return BridgeStatus(
            sandbox=self._node.confinement.description,
            agents=[agent for agent in agents if whose in (None, agent.user)],
            nodes=[] if whose else [NodeStatus(*each) for each in sorted(nodes)],
            days=[DayUsage(moment(start).date(), turns, tokens) for start, turns, tokens in days],
        )

    def providers(self, caller: Caller) -> list[ProviderState]:
        return cluster_states(self._node, caller)

    async def levels(self) -> Levels:
        turns, pending = await self._node.store.read(
            lambda tx: (tx.turns.count_open(), tx.approvals.count_pending())
        )
        return Levels(
            queued_turns=turns.get(TurnStatus.QUEUED, 0),
            running_turns=turns.get(TurnStatus.RUNNING, 0),
            live_agents=len(self._runners.standing()[1].agents),
            spare_agents=self._node.slots.count(Use.SPARE),
            pending_approvals=pending,
        )
