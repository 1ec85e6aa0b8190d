"""What time does: approvals expire, delegations end, and old history is removed."""

from typing import NoReturn

from orchestrator.approvals import lifecycle
from orchestrator.sessions.node import Node
from orchestrator.signals import Topic
from orchestrator.store.transaction import Tx

# Timers stand still while the machine sleeps, and deadlines do not.
LONGEST_NAP = 30.0
ROWS_PER_COMMIT = 256


async def keep_up(node: Node) -> NoReturn:
    with node.signals.watch(Topic.APPROVAL) as changed:
        while True:
            changed.clear()
            due = await node.store.read(lambda tx: _next_due(tx, node))
            left = None if due is None else due - node.clock.now()
            if left is not None and left <= 0:
                await node.store.record(lambda tx: _sweep(tx, node), durable=True)
            else:
                await node.clock.wait(changed, left and min(left, LONGEST_NAP))


def _next_due(tx: Tx, node: Node) -> float | None:
    """None if only a signal can bring work."""
    times = [tx.approvals.next_deadline(), tx.approvals.delegations.next_end()]
    if kept := node.settings.retention.approvals:
        times.append(tx.now if tx.approvals.removable(tx.now - kept, 1) else tx.now + kept)
    return min((time for time in times if time is not None), default=None)


def _sweep(tx: Tx, node: Node) -> None:
    for key in tx.approvals.overdue(tx.now, ROWS_PER_COMMIT):
        if row := lifecycle.locked(tx, tx.approvals.get(key)):
            lifecycle.expire_if_due(tx, row)
    if tx.approvals.delegations.drop_ended(tx.now):
        tx.signal(Topic.APPROVAL, lifecycle.ANY_APPROVAL)
    if kept := node.settings.retention.approvals:
        tx.approvals.remove(tx.approvals.removable(tx.now - kept, ROWS_PER_COMMIT))
