"""What the bridge is doing, for the console and for `doctor`."""

from datetime import date

from contract.methods import Method, NoParams
from contract.wire import Record


class LiveAgent(Record):
    user: str
    session_id: str
    provider: str
    busy: bool


class NodeStatus(Record):
    # Its host and data directory.
    name: str
    draining: bool
    # How many more turns it could start at once.
    room: int
    agents: int


class DayUsage(Record):
    # In UTC.
    day: date
    turns: int
    tokens: int


class BridgeStatus(Record):
    # How agents are confined, in a sentence.
    sandbox: str
    # Everyone's for an admin, and otherwise the caller's. So is the usage.
    agents: list[LiveAgent]
    days: list[DayUsage]
    # For admins.
    nodes: list[NodeStatus]


SYSTEM_STATUS = Method("system.status", NoParams, BridgeStatus, "Live agents, and usage by day.")
