"""What a provider is told about the session that it is to serve."""

from dataclasses import replace
from pathlib import Path

from compat.provider import SessionSpec
from orchestrator.checkouts.layout import Worktree
from orchestrator.sessions.node import Node
from orchestrator.store.rows import SessionRow
from orchestrator.workspaces import defaults_for


def spec_for(node: Node, user: str, directory: str, *, scratch: bool) -> SessionSpec:
    """For a new conversation in a directory, with the settings of the workspace that holds it."""
    workspace = defaults_for(user, directory, node.settings.workspaces)
    passed = {name: node.environ[name] for name in workspace.pass_env if name in node.environ}
    env = {name: value for name, value in passed.items() if not name.startswith("BRIDGE_")}
    return SessionSpec(
        user, Path(directory), scratch=scratch, env=env | workspace.env, mcp=workspace.mcp
    )


def spec_of(node: Node, session: SessionRow) -> SessionSpec:
    spec = spec_for(node, session.user, session.home, scratch=session.scratch)
    spec = replace(spec, resume=None if session.context_owed else session.agent_ref)
    if session.checkout is None:
        return spec
    tree = Worktree(session.checkout)
    return replace(
        spec, directory=Path(session.directory), readable=tree.readable, writable=tree.writable
    )
