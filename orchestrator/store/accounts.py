"""Queries on users, their tokens and what they have used."""

from collections.abc import Iterable
from typing import Any

from sqlalchemy import bindparam, func, select, text

from orchestrator.store.queries import Mapper, Sql
from orchestrator.store.rows import LinkRow, TokenRow, UserRow
from orchestrator.store.tables.accounts import daily_usage, sign_in_links, tokens, users

DAY_SECONDS = 86400

_users = Mapper(users, UserRow)
_tokens = Mapper(tokens, TokenRow)
_links = Mapper(sign_in_links, LinkRow)
_d = daily_usage.c
_USER = select(users).where(users.c.name == bindparam("name"))
_LOCKED_USER = _USER.with_for_update(key_share=True)
_SHARED_USER = _USER.with_for_update(read=True)
_TOKEN = select(tokens).where(tokens.c.token_id == bindparam("id"))
_REVISION = select(func.coalesce(func.sum(users.c.revision), 0))
_on_day = (_d.user == bindparam("name")) & (_d.day == bindparam("today"))
_TOKENS_USED = select(func.sum(_d.tokens)).where(_on_day)
# As text, because SQLAlchemy has a construct for each dialect, though both take these very words.
_CHARGE = text(
    'INSERT INTO daily_usage ("user", day, node_key, turns, tokens) '
    "VALUES (:name, :today, :node, 1, :spent) "
    'ON CONFLICT ("user", day, node_key) DO UPDATE '
    "SET turns = daily_usage.turns + 1, tokens = daily_usage.tokens + excluded.tokens"
)


class AccountQueries:
    def __init__(self, sql: Sql) -> None:
        self._sql = sql

    def user(self, name: str, *, lock: bool = False) -> UserRow | None:
        return _users.first(
            self._sql, _LOCKED_USER if lock and self._sql.writing else _USER, name=name
        )

    def steady_user(self, name: str) -> UserRow | None:
        """The user, who cannot be changed until this transaction has ended."""
        return _users.first(self._sql, _SHARED_USER if self._sql.writing else _USER, name=name)

    def users(self) -> list[UserRow]:
        return _users.all(self._sql, select(users).order_by(users.c.name))

    def add_user(self, user: UserRow) -> None:
        _users.add(self._sql, user)

    def update_user(self, user: UserRow, **changes: Any) -> None:
        _users.update(self._sql, user, changes)

    def revision(self) -> int:
        """Rises with every change to a user or a token."""
        return int(self._sql.fetch(_REVISION).scalar_one())

    def token(self, token_id: str) -> TokenRow | None:
        return _tokens.first(self._sql, _TOKEN, id=token_id)

    def tokens(self, user: str | None = None) -> list[TokenRow]:
        query = select(tokens).order_by(tokens.c.created_at)
        return _tokens.all(self._sql, query.where(tokens.c.user == user) if user else query)

    def add_token(self, token: TokenRow) -> None:
        _tokens.add(self._sql, token)

    def drop_tokens(self, token_ids: Iterable[str]) -> None:
        self._sql.change(tokens.delete().where(tokens.c.token_id.in_(list(token_ids))))

    def add_link(self, link: LinkRow, now: float) -> None:
        self._sql.change(sign_in_links.delete().where(sign_in_links.c.expires_at <= now))
        _links.add(self._sql, link)

    def link(self, digest: str) -> LinkRow | None:
        query = select(sign_in_links).where(sign_in_links.c.digest == digest)
        return _links.first(self._sql, query.with_for_update() if self._sql.writing else query)

    def drop_link(self, link: LinkRow) -> None:
        self._sql.change(sign_in_links.delete().where(sign_in_links.c.digest == link.digest))

    def usage_by_day(self, name: str | None, now: float, days: int) -> list[tuple[float, int, int]]:
        """The start of each day with its turns and tokens: one user's, or everyone's."""
        query = select(_d.day, func.sum(_d.turns), func.sum(_d.tokens))
        query = query.where(_d.day > now // DAY_SECONDS - days).group_by(_d.day).order_by(_d.day)
        rows = self._sql.fetch(query.where(_d.user == name) if name else query)
        return [(day * DAY_SECONDS, int(turns), int(spent)) for day, turns, spent in rows]

    def tokens_used(self, name: str, now: float) -> int:
        """On the day of `now`, in UTC."""
        return int(
            self._sql.fetch(_TOKENS_USED, name=name, today=int(now // DAY_SECONDS)).scalar() or 0
        )

    def charge(self, name: str, node_key: int, now: float, spent: int) -> None:
        """Count one turn and its tokens."""
        self._sql.change(
            _CHARGE,
            {"name": name, "today": int(now // DAY_SECONDS), "node": node_key, "spent": spent},
        )
