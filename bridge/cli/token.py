"""`acp-bridge token`."""

import asyncio
import os

from cyclopts import App

from bridge import home as paths
from bridge.cli.options import Home, JsonFlag, Target, checked
from bridge.cli.output import STDOUT, note, print_json, write
from bridge.cli.tables import print_table
from contract import account_methods as m
from contract.accounts import OWNER, TokenCreateParams, TokenListParams, TokenRef

app = App(name="token", help="Manage tokens.")


@app.command
def create(
    *,
    user: str | None = None,
    label: str | None = None,
    expires_in: float | None = None,
    json: JsonFlag = False,
    target: Target | None = None,
) -> None:
    """Add a token, and print it. It is shown this once.

    Args:
        user: Whose it is, if not your own. For admins.
        label: What it is for.
        expires_in: Seconds until it stops working. Default: never.
    """
    params = checked(TokenCreateParams(user, label, expires_in))
    token = (target or Target()).ask(m.TOKEN_CREATE, params)
    if json:
        print_json(token)
    else:
        note(f"Added {token.token_id} for {token.user}. It is not shown again.")
        write(STDOUT, f"{token.token}\n")


@app.command(name="list")
def list_tokens(
    *, user: str | None = None, json: JsonFlag = False, target: Target | None = None
) -> None:
    """List your tokens or, as an admin, another user's."""
    tokens = (target or Target()).ask(m.TOKEN_LIST, checked(TokenListParams(user))).tokens
    if json:
        print_json(tokens)
        return
    minute = "%Y-%m-%d %H:%M"
    print_table(
        ["ID", "LABEL", "CREATED (UTC)", "EXPIRES"],
        [
            [
                t.token_id,
                t.label,
                f"{t.created_at:{minute}}",
                f"{t.expires_at:{minute}}" if t.expires_at else "never",
            ]
            for t in tokens
        ],
    )


@app.command
def revoke(token_id: str, /, *, target: Target | None = None) -> None:
    """Withdraw a token. Its connections close, and the turns that it started stop."""
    (target or Target()).ask(m.TOKEN_REVOKE, checked(TokenRef(token_id)))
    note(f"Revoked {token_id}.")


@app.command
def reset(user: str, /, *, home: Home | None = None) -> None:
    """Replace all of a user's tokens with a new one, and print it. Run it on the bridge's host.

    It works on the store directly, so it needs no token, and the bridge may be running.
    """
    # Imported here so that the other commands do not load the store.
    from bridge.server.owner import TOKEN_VARIABLE, write_token
    from orchestrator.maintenance import reset_token

    home = home or Home()
    token = asyncio.run(reset_token(home.settings, user))
    if user == OWNER:
        write_token(paths.token_path(home.directory), token)
        note(f"Saved in {paths.token_path(home.directory)}.")
        if os.environ.get(TOKEN_VARIABLE):
            note(f"Update or unset {TOKEN_VARIABLE}: it decides the token at the next start.")
    write(STDOUT, f"{token}\n")
