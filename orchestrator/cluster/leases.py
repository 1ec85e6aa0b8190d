"""Which node runs a session. Each change needs the session locked.

A session at rest has no node. One with work is unclaimed, or is held under a node's lease until
its agent has gone.
"""

from contract.turns import TurnStatus
from orchestrator.sessions import lifecycle
from orchestrator.sessions.endings import ending_of_stop
from orchestrator.signals import Topic
from orchestrator.store.cluster import NodeRow
from orchestrator.store.rows import UNCLAIMED, SessionRow
from orchestrator.store.transaction import Tx


def assign(tx: Tx, session: SessionRow, node_key: int) -> None:
    """Give the session to this node, or with `UNCLAIMED` offer it to all."""
    tx.sessions.update(session, node_key=node_key, declined=[])
    tx.signal(Topic.UNCLAIMED if node_key == UNCLAIMED else Topic.CLAIMED, session.key)


def release(tx: Tx, session: SessionRow) -> None:
    """Its node no longer runs it. A running turn is over and is never redone. The queue goes on."""
    waiting = False
    for turn in tx.turns.open(session.key):
        if turn.status is TurnStatus.RUNNING:
            lifecycle.finish(tx, session, turn, ending_of_stop(turn.stop or lifecycle.INTERRUPTED))
        else:
            waiting = True
    if waiting:
        assign(tx, session, UNCLAIMED)
    else:
        tx.sessions.update(session, node_key=None)
    tx.signal(Topic.WORK, session.key)


def reap(tx: Tx, node_keys: list[int]) -> None:
    """End these nodes' leases. From this commit on they can write nothing."""
    for node_key in node_keys:
        tx.cluster.remove(node_key)
        for session in map(tx.sessions.get, tx.sessions.held_by(node_key)):
            if session and session.node_key == node_key:
                release(tx, session)
        tx.signal(Topic.NODES)


def should_claim(session: SessionRow, others: list[NodeRow], *, fit: bool, room: bool) -> bool:
    """Whether a node takes an unclaimed session, given the other live ones. Pure.

    If no node is fit, one with room takes it, so that its turn fails with the cause at once.
    """
    serving = [node for node in others if not node.draining]
    willing = [node for node in serving if node.key not in session.declined]
    if fit:
        return room or not any(node.room > 0 for node in willing)
    return not willing and (room or not any(node.room > 0 for node in serving))
