"""The `user.*` and `token.*` methods."""

from bridge.routes.route import Route, direct
from contract import account_methods as m
from orchestrator.core import Orchestrator


def routes(core: Orchestrator) -> list[Route]:
    accounts = core.accounts
    return [
        direct(m.USER_ME, accounts.me),
        direct(m.USER_LIST, accounts.list),
        direct(m.USER_CREATE, accounts.create),
        direct(m.USER_UPDATE, accounts.update),
        direct(m.USER_DISABLE, accounts.disable),
        direct(m.USER_LINK, accounts.link),
        direct(m.TOKEN_CREATE, accounts.create_token),
        direct(m.TOKEN_LIST, accounts.list_tokens),
        direct(m.TOKEN_REVOKE, accounts.revoke_token),
    ]
