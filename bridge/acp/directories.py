"""From the directory that an editor has open, perhaps on another machine, to one on the bridge."""

from contextlib import suppress
from pathlib import Path, PureWindowsPath

from bridge.acp.wire import McpServer
from contract.accounts import Caller
from contract.errors import BridgeError, Code
from orchestrator.workspaces import Workspaces, defaults_for, resolve_directory, workspace_of


def directory_for(
    caller: Caller, cwd: str, named: str | None, workspaces: Workspaces
) -> str | None:
    """The workspace that is named, else `cwd`, else a workspace called like `cwd`, else none."""
    own = {
        name: workspace.path
        for name, workspace in workspaces.items()
        if workspace_of(caller.name, workspace.path, workspaces)
    }
    if named in own:
        return own[named]
    if named:
        message = f"{named} is not a workspace of yours. Yours are: {', '.join(own) or 'none'}"
        raise BridgeError(Code.WORKSPACE_NOT_FOUND, message)
    # This kind of path knows both separators.
    foreign = PureWindowsPath(cwd)
    if not (cwd.startswith("/") or foreign.is_absolute()):
        raise BridgeError(Code.INVALID_PARAMS, "`cwd` must be absolute", param="cwd")
    with suppress(BridgeError):
        return resolve_directory(caller, cwd, workspaces)
    return own.get(foreign.name)


def explanation(cwd: str, directory: str | None) -> str | None:
    """What the user must know if the agent does not work where they think."""
    if directory is None:
        return f"{cwd} is not a directory of yours on the bridge, so the agent has an empty one."
    if directory == str(Path(cwd).resolve()):
        return None
    return f"The agent works in {directory} on the bridge."


def check_servers(
    caller: Caller, servers: list[McpServer] | None, directory: str | None, workspaces: Workspaces
) -> None:
    """A client's MCP server would be a command run on the bridge's host, so none is ever started.

    One that the workspace has under the same name is served from the bridge's configuration.
    """
    configured = defaults_for(caller.name, directory, workspaces).mcp if directory else {}
    for server in servers or ():
        if server.name not in configured:
            message = (
                f"the bridge starts no MCP server for a client: turn {server.name!r} off for this "
                "agent, or have it added to the workspace's `mcp` table"
            )
            raise BridgeError(Code.FORBIDDEN, message, param="mcpServers")
