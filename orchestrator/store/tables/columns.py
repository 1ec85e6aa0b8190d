"""The kinds of column that the tables are made of."""

from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Column,
    Dialect,
    ForeignKey,
    Integer,
    MetaData,
    Text,
    TypeDecorator,
)

# SQLite numbers rows by itself only if the column is spelt INTEGER.
Key = BigInteger().with_variant(Integer, "sqlite")


# Compared byte by byte, as SQLite compares all text.
PathName = Text().with_variant(Text(collation="C"), "postgresql")


class Packed(TypeDecorator[Any]):
    """A typed value kept as JSON text. Free text goes here too: PostgreSQL refuses a raw NUL."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind
        self._decoder = msgspec.json.Decoder(kind)

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else self._decoder.decode(value)


class Word(TypeDecorator[Any]):
    """A member of a string enum."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return self.kind(value)


def numbered_key() -> Column[int]:
    return Column("key", Key, primary_key=True)


def required(name: str, kind: Any, *constraints: Any) -> Column[Any]:
    return Column(name, kind, *constraints, nullable=False)


def child_of(parent: str) -> ForeignKey:
    return ForeignKey(f"{parent}.key", ondelete="CASCADE")


metadata = MetaData()
