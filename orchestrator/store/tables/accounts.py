"""Users and their tokens."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    ForeignKey,
    Index,
    Integer,
    Table,
    Text,
)

from orchestrator.store.tables.columns import Key, metadata, required

users = Table(
    "users",
    metadata,
    Column("name", Text, primary_key=True),
    required("role", Text),
    required("created_at", Double),
    required("disabled", Boolean),
    Column("max_permission", Text),
    Column("daily_tokens", BigInteger),
    required("revision", BigInteger),
)

sign_in_links = Table(
    "sign_in_links",
    metadata,
    Column("digest", Text, primary_key=True),
    required("user", Text, ForeignKey("users.name")),
    # The token that asked for the link. The link is good only while that is.
    Column("token_id", Text),
    required("expires_at", Double),
)

# Kept apart from turns, so that deleting a session does not refund its tokens.
daily_usage = Table(
    "daily_usage",
    metadata,
    Column("user", Text, ForeignKey("users.name"), primary_key=True),
    # Days since 1970, in UTC.
    Column("day", Integer, primary_key=True, autoincrement=False),
    # Each node counts in a row of its own, so that none waits for another.
    Column("node_key", Key, primary_key=True, autoincrement=False),
    required("turns", BigInteger),
    required("tokens", BigInteger),
)

tokens = Table(
    "tokens",
    metadata,
    Column("token_id", Text, primary_key=True),
    required("user", Text, ForeignKey("users.name")),
    required("digest", Text),
    required("created_at", Double),
    required("label", Text),
    Column("expires_at", Double),
    Index("tokens_by_digest", "digest", unique=True),
)
