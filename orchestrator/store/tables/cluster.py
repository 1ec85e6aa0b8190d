"""The nodes that are serving, and what they ask of each other."""

from sqlalchemy import Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from orchestrator.store.rows import Advert
from orchestrator.store.tables.columns import Key, Packed, metadata, numbered_key, required

# A row is a lease, and its key is the fencing number: a node that comes back gets a higher one.
nodes = Table(
    "nodes",
    metadata,
    numbered_key(),
    required("name", Text),
    # On the database's clock.
    required("expires_at", Double),
    required("draining", Boolean),
    required("room", Integer),
    required("advert", Packed(Advert)),
    sqlite_autoincrement=True,
)

errands = Table(
    "errands",
    metadata,
    numbered_key(),
    required("node_key", Key),
    required("created_at", Double),
    required("request", LargeBinary),
    Column("reply", LargeBinary),
    Index("errands_by_node", "node_key"),
    sqlite_autoincrement=True,
)
