"""What a job sees of the database."""

from orchestrator.signals import Signal, Topic
from orchestrator.store.accounts import AccountQueries
from orchestrator.store.approvals import ApprovalQueries
from orchestrator.store.log import Log
from orchestrator.store.queries import Sql
from orchestrator.store.sessions import SessionQueries
from orchestrator.store.turns import TurnQueries


class Tx:
    """One transaction. Its events and signals reach nobody until it has committed."""

    def __init__(self, sql: Sql, now: float, event_budget: int) -> None:
        self.now = now
        self.sessions = SessionQueries(sql)
        self.turns = TurnQueries(sql)
        self.log = Log(sql, now, event_budget)
        self.approvals = ApprovalQueries(sql)
        self.accounts = AccountQueries(sql)
        self.signals: set[Signal] = set()

    def signal(self, topic: Topic, key: int) -> None:
        self.signals.add((topic, key))
