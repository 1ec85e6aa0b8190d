"""Making sessions at the gateway, and keeping those of ordinary users apart."""

import structlog

from compat.acp.peer import as_object
from compat.gateway.channel import Channel
from compat.gateway.faults import GatewayError, Unanswered
from compat.gateway.updates import string
from compat.gateway.views import LEAF, is_leaf
from contract.wire import Json

logger = structlog.get_logger()

GUARDED = "guarded"
# The gateway gives a sub-agent at its depth limit (5 at most) no tool that reaches other sessions.
LEAF_DEPTH = 1000
# A depth needs a parent. Nothing ever runs in this one.
PARENT_SESSION = "acp-bridge-parent"

_NO_DIRECTORY = (
    "it could not make a private directory. Its host needs git and free disk space. "
    "The bridge's log has its reason."
)


async def create(channel: Channel, name: str) -> str:
    """The full key of a session in the gateway's workspace. One that exists is left as it is."""
    return string((await _create(channel, name)).get("key")) or name


async def create_restricted(channel: Channel, name: str) -> str:
    """The full key of a session that can reach no other, and has an empty directory of its own."""
    name = LEAF + name
    leaf = {"parentSessionKey": await create(channel, PARENT_SESSION), "spawnDepth": LEAF_DEPTH}
    try:
        made = await _create(channel, name, **leaf, worktree=True, worktreeSource="empty")
        if not made.get("worktree"):
            raise GatewayError("UNSUPPORTED", "It made a session with no worktree.")
    except Unanswered:
        raise
    except GatewayError as error:
        # Its words may name the host's directories.
        logger.warning("the gateway made no private directory", reason=error.message, user=None)
        raise GatewayError(error.code, _NO_DIRECTORY) from None
    return string(made.get("key")) or name


async def reopen_restricted(channel: Channel, key: str, session: Json) -> bool:
    """Whether the session, whose row this is, is a restricted one and has its directory."""
    if not (is_leaf(key) and session.get("worktree")):
        return False
    try:
        listing = await channel.call("sessions.files.list", {"sessionKey": key})
        if not as_object(listing).get("browser"):
            # The gateway puts idle directories away, and brings one back only from the archive.
            for archived in (True, False):
                change = {"archived": archived, "expectedSessionId": session.get("sessionId")}
                await channel.call("sessions.patch", {"key": key} | change)
    except Unanswered:
        raise
    except GatewayError as error:
        logger.warning("the gateway restored no private directory", code=error.code)
        return False
    return True


async def _create(channel: Channel, name: str, **more: object) -> Json:
    params = {"key": name, "permissionMode": GUARDED, **more}
    return as_object(await channel.call("sessions.create", params))
