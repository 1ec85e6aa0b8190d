"""Queries on nodes and errands."""

from typing import Any

from msgspec import Struct
from sqlalchemy import Double, FunctionElement, bindparam, select
from sqlalchemy.ext.compiler import compiles

from orchestrator.store.queries import Mapper, Sql
from orchestrator.store.rows import Advert
from orchestrator.store.tables.cluster import errands, nodes


class NodeRow(Struct, kw_only=True):
    key: int = 0
    # Its host and data directory. It stays the same across restarts.
    name: str
    expires_at: float = 0
    draining: bool = False
    # How many more turns it could start at once.
    room: int
    advert: Advert


class ErrandRow(Struct, kw_only=True):
    key: int = 0
    node_key: int
    created_at: float
    request: bytes
    reply: bytes | None = None


class _DatabaseNow(FunctionElement[float]):
    """Nodes' clocks may disagree, so leases are timed by the one that they share."""

    type = Double()
    inherit_cache = True


@compiles(_DatabaseNow, "postgresql")
def _postgres_now(*_: Any, **__: Any) -> str:
    return "CAST(extract(epoch FROM clock_timestamp()) AS double precision)"


@compiles(_DatabaseNow, "sqlite")
def _sqlite_now(*_: Any, **__: Any) -> str:
    return "((julianday('now') - 2440587.5) * 86400)"


_nodes = Mapper(nodes, NodeRow)
_errands = Mapper(errands, ErrandRow)
_n = nodes.c
_e = errands.c
_LIVE = select(nodes).where(_n.expires_at > _DatabaseNow()).order_by(_n.key)
_RENEW = (
    nodes.update()
    .where(_n.key == bindparam("lease"))
    .values(expires_at=_DatabaseNow() + bindparam("seconds", type_=Double))
)
# A node in the middle of a commit shares its row, and is passed over until that has ended.
_DEAD = (
    select(_n.key)
    .where((_n.expires_at <= _DatabaseNow()) | (_n.name == bindparam("former")))
    .with_for_update(skip_locked=True)
)


class ClusterQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def live(self) -> list[NodeRow]:
        """Oldest first."""
        return _nodes.all(self._sql, _LIVE)

    def dead(self, former: str = "", *, everyone: bool = False) -> list[int]:
        """Locks the nodes whose leases have run out, and those with the name `former`."""
        query = select(_n.key) if everyone else _DEAD
        return list(self._sql.fetch(query, former=former).scalars())

    def add(self, node: NodeRow) -> None:
        _nodes.add(self._sql, node)

    def renew(self, key: int, seconds: float, **changes: Any) -> None:
        self._sql.change(_RENEW, {"lease": key, "seconds": seconds, **changes})

    def remove(self, key: int) -> None:
        self._sql.change(nodes.delete().where(_n.key == key))
        self._sql.change(errands.delete().where(_e.node_key == key))

    def add_errand(self, errand: ErrandRow) -> None:
        _errands.add(self._sql, errand)

    def errand(self, key: int) -> ErrandRow | None:
        return _errands.first(self._sql, select(errands).where(_e.key == key))

    def errands_for(self, node_key: int) -> list[ErrandRow]:
        query = select(errands).where(_e.node_key == node_key, _e.reply.is_(None))
        return _errands.all(self._sql, query)

    def answer(self, key: int, reply: bytes) -> None:
        self._sql.change(errands.update().where(_e.key == key), {"reply": reply})

    def drop_errands(self, key: int, stale_before: float) -> None:
        """This one, and any that a node which died left behind."""
        self._sql.change(errands.delete().where((_e.key == key) | (_e.created_at < stale_before)))
