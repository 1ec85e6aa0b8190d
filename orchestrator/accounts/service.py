"""Turning a token into a caller."""

import hashlib
import secrets
from collections.abc import Mapping

from contract.accounts import Caller, Role
from orchestrator.store.rows import TokenRow, UserRow
from orchestrator.store.store import Store
from orchestrator.store.transaction import Tx


def new_token() -> str:
    # Hex is safe in a header, a subprotocol and a command line alike.
    return f"acpb_{secrets.token_hex(24)}"


def _digest(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


class Accounts:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._callers: dict[str, Caller] = {}

    def authenticate(self, token: str) -> Caller | None:
        # Only digests are compared, so the time that this takes says nothing about a token.
        return self._callers.get(_digest(token))

    async def enrol(self, name: str, role: Role, tokens: Mapping[str, str | None]) -> None:
        """Make sure that the user exists and has these tokens, by id. None withdraws one."""

        def job(tx: Tx) -> dict[str, Caller]:
            if tx.accounts.user(name) is None:
                tx.accounts.add_user(UserRow(name, role, tx.now))
            tx.accounts.drop_tokens(tokens.keys())
            for token, token_id in {token: id_ for id_, token in tokens.items() if token}.items():
                tx.accounts.add_token(TokenRow(token_id, name, _digest(token), tx.now))
            callers = {user.name: Caller(user.name, user.role) for user in tx.accounts.users()}
            return {row.digest: callers[row.user] for row in tx.accounts.tokens()}

        self._callers = await self._store.write(job)
