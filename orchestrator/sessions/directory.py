"""Getting a session's directory ready for a turn."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from contract.errors import BridgeError
from contract.turns import Failure
from orchestrator.checkouts import worktrees
from orchestrator.checkouts.git import Git, GitError
from orchestrator.checkouts.layout import Worktree, repository_of
from orchestrator.cluster.fitness import has_scratch
from orchestrator.sessions.admission import check_directory
from orchestrator.sessions.node import Node
from orchestrator.sessions.specs import spec_of
from orchestrator.sessions.work import CannotRun, Work
from orchestrator.store.transaction import Tx


async def prepare_directory(node: Node, work: Work) -> None:
    """Raises `CannotRun`."""
    session = work.session
    directory = Path(session.directory)
    try:
        check_directory(session, node.settings.workspaces)
        if session.scratch and has_scratch(node, session):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        elif session.checkout:
            await _prepare_worktree(node, work, Worktree(session.checkout))
    except BridgeError as error:
        raise CannotRun(Failure.WORKSPACE_NOT_FOUND, error.message) from error
    except GitError as error:
        raise CannotRun(Failure.WORKTREE_FAILED, f"The worktree was not made: {error}") from error
    except OSError as error:
        problem = f"{directory} cannot be prepared: {error.strerror}."
        raise CannotRun(Failure.WORKSPACE_NOT_FOUND, problem) from error
    # An agent of another session may have put a link in its place.
    if not directory.is_dir() or directory.resolve() != directory:
        raise CannotRun(Failure.WORKSPACE_NOT_FOUND, f"{directory} does not exist.")
    first = not (session.scratch or session.base_commit or session.agent_ref)
    if first and repository_of(session.directory):
        with suppress(GitError):
            git = Git(node.confinement, spec_of(node, session))
            await _note_base(node, work, await git.resolve("HEAD"))


async def _prepare_worktree(node: Node, work: Work, tree: Worktree) -> None:
    if work.session.base_commit is None:
        spec = replace(spec_of(node, work.session), resume=None)
        base_ref = tree.checkout.base_ref
        await _note_base(node, work, await worktrees.create(node.confinement, spec, tree, base_ref))
    worktrees.prepare(tree)


async def _note_base(node: Node, work: Work, commit: str | None) -> None:
    def job(tx: Tx) -> None:
        if session := tx.sessions.get(work.session.key):
            tx.sessions.update(session, base_commit=commit)

    # Synced, because a worktree with no base is taken for half made, and is made again.
    await node.store.record(job, durable=work.session.checkout is not None)
    work.session.base_commit = commit
