"""Who is asking."""

from typing import Literal

from contract.wire import Record

Role = Literal["runner", "member", "approver", "admin"]

# The first user, whose agents run as they would from the operator's own shell.
OWNER = "owner"
# Stands in a history for whatever the bridge did by itself. No user may have this name.
BRIDGE = "bridge"


class Caller(Record):
    """An authenticated user. It comes from a token, never from params."""

    name: str
    role: Role

    @property
    def is_owner(self) -> bool:
        return self.name == OWNER
