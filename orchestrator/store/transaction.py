"""What a job sees of the database."""

from collections.abc import Callable, Sequence

from orchestrator.facts import Fact
from orchestrator.signals import Signal, Topic
from orchestrator.store.accounts import AccountQueries
from orchestrator.store.approvals import ApprovalQueries
from orchestrator.store.cluster import ClusterQueries
from orchestrator.store.log import Log
from orchestrator.store.queries import Sql
from orchestrator.store.schedules import ScheduleQueries
from orchestrator.store.sessions import SessionQueries
from orchestrator.store.turns import TurnQueries
from orchestrator.store.webhooks import WebhookQueries


class Tx:
    """One transaction. Its events and signals reach nobody until it has committed."""

    def __init__(
        self, sql: Sql, now: float, event_budget: int, reactors: "Sequence[Reactor]"
    ) -> None:
        self._reactors = reactors
        self.now = now
        self.sessions = SessionQueries(sql)
        self.turns = TurnQueries(sql)
        self.log = Log(sql, now, event_budget)
        self.approvals = ApprovalQueries(sql)
        self.accounts = AccountQueries(sql)
        self.cluster = ClusterQueries(sql)
        self.schedules = ScheduleQueries(sql)
        self.webhooks = WebhookQueries(sql)
        self.facts: list[Fact] = []
        # How long it took, once it has committed.
        self.seconds = 0.0
        self.signals: set[Signal] = set()

    def signal(self, topic: Topic, key: int = 0) -> None:
        self.signals.add((topic, key))

    def tell(self, fact: Fact) -> None:
        self.facts.append(fact)
        for react in self._reactors:
            react(self, fact)


Reactor = Callable[[Tx, Fact], None]
