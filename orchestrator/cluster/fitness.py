"""Whether this node could run a session, and what the cluster as a whole can run."""

from pathlib import Path

from contract.accounts import Caller
from contract.providers import ProviderState
from contract.wire import new_id
from orchestrator.cluster import leases
from orchestrator.sessions.node import Node
from orchestrator.signals import Topic
from orchestrator.store.rows import UNCLAIMED, SessionRow
from orchestrator.store.transaction import Tx

_BEST_FIRST = ("ok", "checking", "unauthenticated", "broken", "missing")


def is_fit(node: Node, session: SessionRow) -> bool:
    """It has the session's provider and directory."""
    has_provider = any(
        state.health.status in ("ok", "checking")
        and (state.id == session.provider if session.provider else state.metadata.automatic)
        for state in node.catalog.states()
    )
    if session.scratch:
        # An unused one can be made anywhere.
        return has_provider and (session.agent_ref is None or has_scratch(node, session))
    directory = session.directory if session.base_commit else session.home
    return has_provider and Path(directory).is_dir()


def claim(tx: Tx, node: Node, session: SessionRow) -> None:
    """An unused scratch directory on another node gives way to one here."""
    moves = session.scratch and session.agent_ref is None and not has_scratch(node, session)
    leases.assign(tx, session, node.membership.key)
    if moves:
        tx.sessions.update(session, directory=str(node.data_dir / "scratch" / new_id("dir")))


def consider(tx: Tx, node: Node, session_key: int, *, room: bool) -> bool:
    """Claim an unclaimed session, decline it, or leave it for now. True if it was claimed."""
    me = node.membership.key
    session = tx.sessions.get(session_key, skip_locked=True)
    if session is None or session.node_key != UNCLAIMED or node.draining:
        return False
    others = [other for other in tx.cluster.live() if other.key != me]
    fit = not others or is_fit(node, session)
    if leases.should_claim(session, others, fit=fit, room=room):
        claim(tx, node, session)
        return True
    if not fit and me not in session.declined:
        tx.sessions.update(session, declined=[*session.declined, me])
        tx.signal(Topic.UNCLAIMED, session.key)
    return False


def cluster_states(node: Node, caller: Caller) -> list[ProviderState]:
    """Each provider that the user may use, as it is on the node where it works best."""
    best = {state.id: state for state in node.catalog.states_for(caller)}
    for peer in node.membership.peers:
        for state in peer.advert.providers:
            if state.metadata.admits(caller):
                best[state.id] = min(best.get(state.id, state), state, key=_rank)
    return list(best.values())


def _rank(state: ProviderState) -> int:
    return _BEST_FIRST.index(state.health.status)


def has_scratch(node: Node, session: SessionRow) -> bool:
    """A scratch directory of this node's counts even if retention has removed it."""
    directory = Path(session.directory)
    last_here = session.host in (None, node.membership.name) or not node.store.database.shared
    return (last_here and directory.is_relative_to(node.data_dir)) or directory.is_dir()
