"""`acp-bridge user`."""

from typing import Literal

from cyclopts import App
from msgspec import UNSET

from bridge.cli.options import JsonFlag, Target, checked
from bridge.cli.output import STDOUT, note, print_json, write
from bridge.cli.tables import print_table
from contract import account_methods as m
from contract.accounts import (
    Role,
    TokenListParams,
    User,
    UserCreateParams,
    UserRef,
    UserUpdateParams,
)
from contract.methods import NoParams
from contract.permissions import Permission

app = App(name="user", help="Manage users.")


@app.command
def me(*, json: JsonFlag = False, target: Target | None = None) -> None:
    """Show whose token this is."""
    user = (target or Target()).ask(m.USER_ME, NoParams())
    _show([user], user if json else None)


@app.command(name="list")
def list_users(*, json: JsonFlag = False, target: Target | None = None) -> None:
    """List the users."""
    users = (target or Target()).ask(m.USER_LIST, NoParams()).users
    _show(users, users if json else None)


@app.command
def create(
    name: str,
    /,
    *,
    role: Role = "member",
    max_permission: Permission | None = None,
    daily_tokens: int | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Add a user, and print their token. It is shown this once.

    Args:
        name: Letters, digits and . _ @ -
        role: A runner runs turns and decides nothing. An approver decides for runners.
        max_permission: The most that their turns may do unasked. Default: full; a runner, ask.
        daily_tokens: The model tokens that they may use in a day (UTC).
    """
    params = checked(UserCreateParams(name, role, max_permission, daily_tokens))
    user = (target or Target()).ask(m.USER_CREATE, params)
    if json:
        print_json(user)
    else:
        note(f"Added {user.name} ({user.role}). Their token is not shown again.")
        write(STDOUT, f"{user.token}\n")


@app.command
def update(
    name: str,
    /,
    *,
    role: Role | None = None,
    max_permission: Permission | Literal["default"] | None = None,
    daily_tokens: int | Literal["unlimited"] | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Change a user's role or limits. Running turns are held to a lower permission at once."""
    params = UserUpdateParams(name, role or UNSET)
    if max_permission is not None:
        params.max_permission = None if max_permission == "default" else max_permission
    if daily_tokens is not None:
        params.daily_tokens = None if daily_tokens == "unlimited" else daily_tokens
    user = (target or Target()).ask(m.USER_UPDATE, checked(params))
    _show([user], user if json else None)


@app.command
def disable(name: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """Lock a user out, and stop their turns."""
    user = (target or Target()).ask(m.USER_DISABLE, checked(UserRef(name)))
    _show([user], user if json else None)


@app.command
def enable(name: str, /, *, json: JsonFlag = False, target: Target | None = None) -> None:
    """Let a disabled user back in, with the tokens that they had."""
    user = (target or Target()).ask(m.USER_UPDATE, checked(UserUpdateParams(name, disabled=False)))
    _show([user], user if json else None)


@app.command
def link(name: str | None = None, /, *, target: Target | None = None) -> None:
    """Print a link that signs a browser in to the console. It works once, for ten minutes.

    Args:
        name: Whom it signs in, if not yourself. For admins.
    """
    write(STDOUT, f"{(target or Target()).ask(m.USER_LINK, checked(TokenListParams(name))).url}\n")


def _show(users: list[User], document: object) -> None:
    if document is not None:
        print_json(document)
        return
    print_table(
        ["NAME", "ROLE", "STATE", "MAX PERMISSION", "TOKENS TODAY", "WORKSPACES"],
        [
            [
                user.name,
                user.role,
                "disabled" if user.disabled else "active",
                user.max_permission or "",
                _spent(user),
                ", ".join(user.workspaces or ()),
            ]
            for user in users
        ],
    )


def _spent(user: User) -> str:
    counts = (user.tokens_today, user.daily_tokens)
    return " of ".join(f"{count:,}" for count in counts if isinstance(count, int))
