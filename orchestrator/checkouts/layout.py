"""Where a session's worktree lives, and which parts of the repository its agent may write."""

import os
from dataclasses import dataclass
from pathlib import Path

from contract.accounts import OWNER
from contract.errors import BridgeError, Code
from contract.wire import new_id
from orchestrator.store.rows import Checkout
from orchestrator.workspaces import Workspaces, workspace_of


def repository_of(directory: str) -> Path | None:
    path = Path(directory)
    return next((each for each in (path, *path.parents) if os.path.lexists(each / ".git")), None)


def plan_checkout(user: str, source: str | None, root: Path, workspaces: Workspaces) -> Checkout:
    """A checkout, not yet made, of the repository that holds the directory `source`."""
    repository = repository_of(source) if source else None
    allowed = repository and (user == OWNER or workspace_of(user, str(repository), workspaces))
    if not (source and repository and allowed):
        message = "`isolation` needs a `workingDirectory` inside a git repository of yours"
        raise BridgeError(Code.INVALID_PARAMS, message)
    git_directory = repository / ".git"
    if git_directory.is_symlink() or not git_directory.is_dir():
        message = f"{repository} is a linked worktree or a submodule: name the main checkout"
        raise BridgeError(Code.INVALID_PARAMS, message)
    return Checkout(source, str(repository), str(root / new_id("wt")))


@dataclass(frozen=True, slots=True)
class Worktree:
    checkout: Checkout

    @property
    def repository(self) -> Path:
        return Path(self.checkout.repository)

    @property
    def path(self) -> Path:
        return Path(self.checkout.path)

    @property
    def directory(self) -> Path:
        """Where the agent works: the same place in the worktree as was named in the repository."""
        return self.path / Path(self.checkout.source).relative_to(self.repository)

    @property
    def branch(self) -> str:
        # In a directory of its own, so that the agent can be let to move this branch and no other.
        return f"acp/{self.path.name}/work"

    @property
    def own_parts(self) -> list[tuple[str, ...]]:
        """The directories of the repository that only this worktree uses."""
        refs = ("refs", "heads", "acp", self.path.name)
        return [(".git", "worktrees", self.path.name), (".git", *refs), (".git", "logs", *refs)]

    @property
    def writable(self) -> tuple[Path, ...]:
        parts = [*self.own_parts, (".git", "objects")]
        return (self.path, *(self.repository.joinpath(*each) for each in parts))

    @property
    def readable(self) -> tuple[Path, ...]:
        """With the hooks and the configuration, and the list of further object stores."""
        return (self.repository, self.repository / ".git" / "objects" / "info")
