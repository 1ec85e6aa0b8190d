"""Queries on users and tokens."""

from collections.abc import Iterable

from sqlalchemy import bindparam, select

from orchestrator.store.queries import Mapper, Sql
from orchestrator.store.rows import TokenRow, UserRow
from orchestrator.store.tables.accounts import tokens, users

_users = Mapper(users, UserRow)
_tokens = Mapper(tokens, TokenRow)
_USER = select(users).where(users.c.name == bindparam("name"))


class AccountQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def user(self, name: str) -> UserRow | None:
        return _users.first(self._sql, _USER, name=name)

    def users(self) -> list[UserRow]:
        return _users.all(self._sql, select(users).order_by(users.c.name))

    def add_user(self, user: UserRow) -> None:
        _users.add(self._sql, user)

    def tokens(self) -> list[TokenRow]:
        return _tokens.all(self._sql, select(tokens).order_by(tokens.c.created_at))

    def add_token(self, token: TokenRow) -> None:
        _tokens.add(self._sql, token)

    def drop_tokens(self, token_ids: Iterable[str]) -> None:
        self._sql.change(tokens.delete().where(tokens.c.token_id.in_(list(token_ids))))
