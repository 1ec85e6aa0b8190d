"""Which directories a user may work in, and the settings that come with them."""

import os
from collections.abc import Mapping
from pathlib import Path

from contract.accounts import OWNER, Caller
from contract.errors import BridgeError, Code
from contract.settings import WorkspaceSettings

Workspaces = Mapping[str, WorkspaceSettings]

# The store indexes directories, and PostgreSQL's index rows hold about 2,700 bytes.
DIRECTORY_BYTES = 2048


def workspace_of(user: str, directory: str, workspaces: Workspaces) -> str | None:
    """The name of the user's innermost workspace that holds a real path. The owner has them all."""
    holding = [
        name
        for name, workspace in workspaces.items()
        if Path(directory).is_relative_to(workspace.path) and user in (OWNER, *workspace.users)
    ]
    return max(holding, key=lambda name: len(workspaces[name].path), default=None)


def defaults_for(user: str, directory: str, workspaces: Workspaces) -> WorkspaceSettings:
    """Outside any workspace, settings that choose nothing."""
    name = workspace_of(user, directory, workspaces)
    return workspaces[name] if name else WorkspaceSettings(directory)


def resolve_directory(
    caller: Caller, asked: str, workspaces: Workspaces, *, maybe_elsewhere: bool = False
) -> str:
    """The real path of a directory that the caller may work in, here or on another node."""
    path = os.path.expanduser(asked) if caller.is_owner else asked  # noqa: PTH111
    if not Path(path).is_absolute():
        raise BridgeError(Code.INVALID_PARAMS, f"`workingDirectory` must be absolute: {asked}")
    real = os.path.realpath(path)
    if len(os.fsencode(real)) > DIRECTORY_BYTES:
        message = f"`workingDirectory` may be at most {DIRECTORY_BYTES} bytes"
        raise BridgeError(Code.INVALID_PARAMS, message)
    # Before the next check, so that nobody learns what exists outside their workspaces.
    if not caller.is_owner and workspace_of(caller.name, real, workspaces) is None:
        raise BridgeError(Code.WORKSPACE_NOT_FOUND, f"{asked} is not in a workspace of yours")
    if not (maybe_elsewhere or os.path.isdir(real)):  # noqa: PTH112
        raise BridgeError(Code.WORKSPACE_NOT_FOUND, f"{asked} is not a directory on the bridge")
    return real
