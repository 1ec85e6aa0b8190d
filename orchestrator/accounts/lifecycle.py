"""Changes to users and tokens, and what they do to work in hand."""

from collections.abc import Mapping
from typing import Any

from contract.accounts import BRIDGE, OWNER
from contract.errors import BridgeError, Code, SetupError
from contract.permissions import tighter
from contract.turns import Failure
from contract.wire import new_id
from orchestrator.accounts.keyring import digest
from orchestrator.facts import UserChanged
from orchestrator.sessions import lifecycle as turns
from orchestrator.signals import Topic
from orchestrator.store.rows import Stop, TokenRow, UserRow
from orchestrator.store.transaction import Tx

_DISABLED = Stop(Failure.CANCELLED, "The turn was cancelled, because its user was disabled.")
_REVOKED = Stop(Failure.CANCELLED, "The turn was cancelled, because its token was revoked.")
# The ids of tokens that the bridge issued. The owner's others come from its start-up settings.
ISSUED = "tok"


def find_user(tx: Tx, name: str) -> UserRow:
    user = tx.accounts.user(name, lock=True)
    if user is None:
        raise BridgeError(Code.NOT_FOUND, f"no user {name!r}")
    return user


def create_user(tx: Tx, user: UserRow) -> None:
    taken = {BRIDGE, *(other.name.lower() for other in tx.accounts.users())}
    if user.name.lower() in taken:
        raise BridgeError(Code.CONFLICT, f"the name {user.name!r} is taken")
    tx.accounts.add_user(user)
    tx.tell(UserChanged(user))
    _touch(tx, user)


def change_user(tx: Tx, user: UserRow, **changes: Any) -> None:
    if user.name == OWNER and (changes.get("disabled") or changes.get("role", "admin") != "admin"):
        raise BridgeError(Code.FORBIDDEN, "the owner is always an enabled admin")
    tx.accounts.update_user(user, **changes)
    for session, turn in turns.open_turns_of(tx, user.name):
        if user.disabled:
            turns.stop(tx, session, turn, _DISABLED)
        elif turn.permission and tighter(turn.permission, user.ceiling) != turn.permission:
            turns.tighten(tx, session, user.ceiling, BRIDGE)
    tx.tell(UserChanged(user))
    _touch(tx, user)


def add_token(
    tx: Tx, user: UserRow, secret: str, label: str = "", expires_at: float | None = None
) -> TokenRow:
    token = TokenRow(new_id(ISSUED), user.name, digest(secret), tx.now, label, expires_at)
    tx.accounts.add_token(token)
    _touch(tx, user)
    return token


def revoke(tx: Tx, user: UserRow, token_id: str) -> None:
    tx.accounts.drop_tokens([token_id])
    for session, turn in turns.open_turns_of(tx, user.name):
        if turn.token_id == token_id:
            turns.stop(tx, session, turn, _REVOKED)
    _touch(tx, user)


def set_owner_tokens(tx: Tx, tokens: Mapping[str, str | None]) -> None:
    """Make sure that the owner exists and has these tokens, by id. None withdraws one."""
    wanted = {digest(token): token_id for token_id, token in tokens.items() if token}
    stored = tx.accounts.tokens()
    for token in stored:
        if token.digest in wanted and token.user != OWNER:
            raise SetupError(
                f"the owner's token (BRIDGE_AUTH_TOKEN or the token file) is {token.user}'s: "
                "unset it, or give the owner one of their own"
            )
    owner = tx.accounts.user(OWNER, lock=True)
    if owner is None:
        # Of nodes that start together, all but one are turned back by the key, and try again.
        tx.accounts.add_user(owner := UserRow(OWNER, "admin", tx.now))
    tx.accounts.drop_tokens(
        t.token_id for t in stored if t.token_id in tokens and t.digest not in wanted
    )
    for token_digest in wanted.keys() - {token.digest for token in stored}:
        tx.accounts.drop_tokens([wanted[token_digest]])
        tx.accounts.add_token(TokenRow(wanted[token_digest], OWNER, token_digest, tx.now))
    _touch(tx, owner)


def reset_tokens(tx: Tx, name: str, secret: str) -> None:
    """Replace all of a user's tokens with one, because theirs is lost. Their turns go on."""
    user = find_user(tx, name)
    tx.accounts.drop_tokens(token.token_id for token in tx.accounts.tokens(name))
    if name == OWNER:
        set_owner_tokens(tx, {OWNER: secret})
    else:
        add_token(tx, user, secret)


def _touch(tx: Tx, user: UserRow) -> None:
    tx.accounts.update_user(user, revision=user.revision + 1)
    tx.signal(Topic.ACCOUNTS)
