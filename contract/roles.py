"""Which role may call which method. A method that is missing here is refused to everyone.

A method that a role may call can still refuse a particular caller: nobody reaches another user's
session, and an approval is decided only by those whom it names.
"""

from contract.accounts import Role

EVERYONE: frozenset[Role] = frozenset({"runner", "member", "approver", "admin"})
DECIDERS: frozenset[Role] = EVERYONE - {"runner"}
ADMINS: frozenset[Role] = frozenset({"admin"})

_TABLE: list[tuple[frozenset[Role], str, str]] = [
    (EVERYONE, "", "acp.capabilities rpc.discover health system.logs routing.resolve"),
    (EVERYONE, "system.", "status"),
    (EVERYONE, "session.", "start message wait get list logs diff events event"),
    (EVERYONE, "session.", "subscribe unsubscribe configure cancel close delete"),
    (EVERYONE, "session.", "terminals stopTerminal"),
    (EVERYONE, "approval.", "list get wait subscribe stage consume cancel explain export"),
    (DECIDERS, "approval.", "decide transfer delegate revoke delegations"),
    (EVERYONE, "schedule.", "create preview get list update pause resume delete run history"),
    (EVERYONE, "gateway.", "connect request disconnect"),
    (EVERYONE, "xworkmate.tasks.", "get cancel"),
    (EVERYONE, "", "user.me user.link token.create token.list token.revoke"),
    # Whoever may hand an approval on needs to see to whom. Only admins see more than names.
    (DECIDERS, "user.", "list"),
    (ADMINS, "user.", "create update disable"),
]

METHOD_ROLES = {prefix + name: roles for roles, prefix, names in _TABLE for name in names.split()}
