"""The `user.*` and `token.*` methods."""

import secrets
from collections.abc import Callable
from typing import TypeVar

import msgspec
from msgspec.structs import asdict

from contract import accounts as wire
from contract.accounts import OWNER, Caller, Token, User
from contract.errors import BridgeError, Code
from contract.methods import NoParams
from contract.wire import moment
from orchestrator.accounts import lifecycle
from orchestrator.accounts.keyring import Keyring, digest, new_token
from orchestrator.sessions.node import Node
from orchestrator.store.rows import LinkRow, TokenRow, UserRow
from orchestrator.store.transaction import Tx

T = TypeVar("T")

TOKENS_A_USER = 100
LINK_SECONDS = 600
CONSOLE_SECONDS = 30 * 86400


class Accounts:
    def __init__(self, node: Node) -> None:
        self._node = node
        self._store = node.store
        self.keyring = Keyring(node.store, node.signals, node.clock)

    async def me(self, caller: Caller, params: NoParams) -> User:
        return await self._store.read(
            lambda tx: self._view(tx, lifecycle.find_user(tx, caller.name))
        )

    async def list(self, caller: Caller, params: NoParams) -> wire.UserPage:
        def view(tx: Tx, user: UserRow) -> User:
            if caller.role == "admin":
                return self._view(tx, user)
            return User(name=user.name, role=user.role, disabled=user.disabled)

        users = await self._store.read(lambda tx: [view(tx, u) for u in tx.accounts.users()])
        return wire.UserPage(users)

    async def create(self, caller: Caller, params: wire.UserCreateParams) -> wire.NewUser:
        secret = new_token()

        def job(tx: Tx) -> wire.NewUser:
            user = UserRow(created_at=tx.now, **asdict(params))
            lifecycle.create_user(tx, user)
            token_id = _issue(tx, user.name, secret, "", None, parent=caller.token_id).token_id
            return wire.NewUser(**asdict(self._view(tx, user)), token_id=token_id, token=secret)

        return await self._change(job)

    async def update(self, caller: Caller, params: wire.UserUpdateParams) -> User:
        changes = {
            key: value for key, value in asdict(params).items() if value is not msgspec.UNSET
        }

        def job(tx: Tx) -> User:
            user = lifecycle.find_user(tx, params.name)
            _check_manages(caller, user.name)
            lifecycle.change_user(tx, user, **changes)
            return self._view(tx, user)

        return await self._change(job)

    async def disable(self, caller: Caller, params: wire.UserRef) -> User:
        return await self.update(caller, wire.UserUpdateParams(params.name, disabled=True))

    async def create_token(self, caller: Caller, params: wire.TokenCreateParams) -> wire.NewToken:
        name, secret = params.user or caller.name, new_token()
        _check_manages(caller, name)

        label, lifetime = params.label or "", params.expires_in_seconds
        return await self._change(
            lambda tx: _issue(tx, name, secret, label, lifetime, parent=caller.token_id)
        )

    async def link(self, caller: Caller, params: wire.TokenListParams) -> wire.SignInLink:
        name, code = params.user or caller.name, secrets.token_urlsafe(24)
        _check_manages(caller, name)

        def job(tx: Tx) -> float:
            user = lifecycle.find_user(tx, name)
            link = LinkRow(digest(code), user.name, caller.token_id, tx.now + LINK_SECONDS)
            tx.accounts.add_link(link, tx.now)
            return link.expires_at

        # In the fragment, which a browser sends to no server and no proxy.
        url = f"{self._node.url}/#/sign-in/{code}"
        return wire.SignInLink(name, url, moment(await self._store.write(job)))

    async def sign_in(self, code: str) -> wire.NewToken:
        secret = new_token()

        def live_link(tx: Tx) -> LinkRow:
            link = tx.accounts.link(digest(code))
            withdrawn = link and link.token_id and tx.accounts.token(link.token_id) is None
            if link is None or link.expires_at <= tx.now or withdrawn:
                raise BridgeError(Code.UNAUTHORIZED, "the link has been used, or has expired")
            return link

        def job(tx: Tx) -> wire.NewToken:
            link = live_link(tx)
            tx.accounts.drop_link(link)
            return _issue(tx, link.user, secret, "console", CONSOLE_SECONDS, parent=link.token_id)

        # A read comes first, so that a stranger cannot make the store wait for the disk.
        await self._store.read(live_link)
        return await self._change(job)

    async def list_tokens(self, caller: Caller, params: wire.TokenListParams) -> wire.TokenPage:
        name = params.user or caller.name
        _check_manages(caller, name)
        rows = await self._store.read(
            lambda tx: tx.accounts.tokens(lifecycle.find_user(tx, name).name)
        )
        return wire.TokenPage([_token_view(row) for row in rows])

    async def revoke_token(self, caller: Caller, params: wire.TokenRef) -> wire.Revoked:
        def job(tx: Tx) -> None:
            token = tx.accounts.token(params.token_id)
            if token is None or (token.user != caller.name and caller.role != "admin"):
                raise BridgeError(Code.NOT_FOUND, f"no token {params.token_id!r}")
            _check_manages(caller, token.user)
            if not token.token_id.startswith(lifecycle.ISSUED):
                raise BridgeError(
                    Code.CONFLICT,
                    "the next start would bring this token back: change its environment variable, "
                    "or run `acp-bridge token reset owner` on the host",
                )
            lifecycle.revoke(tx, lifecycle.find_user(tx, token.user), token.token_id)

        await self._change(job)
        return wire.Revoked(params.token_id, revoked=True)

    async def _change(self, job: Callable[[Tx], T]) -> T:
        """By the time that this returns, the change holds for every open connection."""
        result = await self._store.write(job)
        await self.keyring.refresh()
        return result

    def _view(self, tx: Tx, user: UserRow) -> User:
        workspaces = self._node.settings.workspaces
        return User(
            name=user.name,
            role=user.role,
            disabled=user.disabled,
            max_permission=user.ceiling,
            daily_tokens=user.daily_tokens,
            tokens_today=tx.accounts.tokens_used(user.name, tx.now),
            workspaces={n: w.path for n, w in workspaces.items() if user.name in (OWNER, *w.users)},
            created_at=moment(user.created_at),
        )


def _issue(
    tx: Tx, name: str, secret: str, label: str, lifetime: float | None, *, parent: str | None
) -> wire.NewToken:
    """A token never outlives the `parent` token that asked for it."""
    user = lifecycle.find_user(tx, name)
    held = tx.accounts.tokens(name)
    expired = [token.token_id for token in held if token.expires_at and token.expires_at <= tx.now]
    if len(held) - len(expired) >= TOKENS_A_USER:
        message = f"a user may have at most {TOKENS_A_USER} tokens: revoke one"
        raise BridgeError(Code.LIMIT_EXCEEDED, message)
    asker = tx.accounts.token(parent) if parent else None
    if parent and asker is None:
        raise BridgeError(Code.UNAUTHORIZED, "the token has been revoked")
    ends = [lifetime and tx.now + lifetime, asker.expires_at if asker else None]
    tx.accounts.drop_tokens(expired)
    expires_at = min((end for end in ends if end), default=None)
    token = lifecycle.add_token(tx, user, secret, label, expires_at)
    return wire.NewToken(**asdict(_token_view(token)), token=secret)


def _check_manages(caller: Caller, name: str) -> None:
    if name != caller.name and caller.role != "admin":
        raise BridgeError(Code.FORBIDDEN, "only an admin manages another user")
    # The owner's agents have the run of the host, which is more than any other admin has.
    if name == OWNER and not caller.is_owner:
        raise BridgeError(Code.FORBIDDEN, "only the owner manages the owner")


def _token_view(token: TokenRow) -> Token:
    expires_at = moment(token.expires_at) if token.expires_at else None
    return Token(token.token_id, token.user, token.label, moment(token.created_at), expires_at)
