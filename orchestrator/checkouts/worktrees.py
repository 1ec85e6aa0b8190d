"""Making and removing a session's worktree, and reading a session's changes as a patch."""

import asyncio
import shutil
from contextlib import suppress
from dataclasses import replace

from compat.provider import SessionSpec
from compat.sandbox.confinement import Confinement
from contract.errors import BridgeError, Code
from orchestrator.checkouts.git import Git, GitError
from orchestrator.checkouts.layout import Worktree
from orchestrator.files.beneath import directory_beneath

# Stages everything in an index and an object store of its own, so that the repository is left as
# it was. With a second argument, every file counts as binary.
_PATCH = r"""
set -e
own=$(mktemp -d)
trap 'rm -rf "$own"' EXIT
cd "$(git rev-parse --show-toplevel)"
index=$(git rev-parse --git-path index)
[ ! -f "$index" ] || cp -p "$index" "$own/index"
mkdir "$own/objects" "$own/objects/info"
(cd "$(git rev-parse --git-path objects)" && pwd) > "$own/objects/info/alternates"
export GIT_INDEX_FILE="$own/index" GIT_OBJECT_DIRECTORY="$own/objects"
git add --all
echo "${2:+* -diff}" > "$own/attributes"
git -c core.attributesFile="$own/attributes" -c core.quotePath=true \
    diff-index --cached --patch --binary --no-ext-diff --no-textconv "$1" \
    -- ':(exclude,glob)**/.xworkmate/**'
"""


def _in_repository(spec: SessionSpec, tree: Worktree) -> SessionSpec:
    """For the bridge's own commands, which do change the main repository."""
    return replace(spec, directory=tree.repository, readable=(), writable=(tree.path,))


async def create(confinement: Confinement, spec: SessionSpec, tree: Worktree, base_ref: str) -> str:
    """Returns the base commit. What an earlier attempt left half made is replaced."""
    await asyncio.to_thread(_clear, tree)
    tree.path.mkdir(mode=0o700, parents=True)
    git = Git(confinement, _in_repository(spec, tree))
    base = await git.resolve(base_ref)
    if base is None:
        raise GitError(f"baseRef {base_ref!r} is not a commit of {tree.repository}")
    await git("worktree", "add", "--quiet", "--no-track", "-B", tree.branch, str(tree.path), base)
    return base


def prepare(tree: Worktree) -> None:
    """Make the directories that the agent is let to write, which `git gc` removes when empty.

    Raises `OSError` if one is a link: the agent would be let to write wherever that leads.
    """
    for parts in [*tree.own_parts, (".git", "objects", "info")]:
        with directory_beneath(tree.repository, parts, create=True, mode=0o777):
            pass


async def has_unsaved_work(confinement: Confinement, spec: SessionSpec, tree: Worktree) -> bool:
    """Whether removing the worktree would lose anything. When in doubt, it would."""
    if not tree.path.exists():
        return False
    try:
        prepare(tree)
        git = Git(confinement, replace(spec, directory=tree.path))
        changes = await git(
            "status",
            "--porcelain",
            "--untracked-files=normal",
            "--",
            ":(exclude,glob)**/.xworkmate/**",
        )
        return bool(changes or not await git("for-each-ref", "--count=1", "--contains=HEAD"))
    except (GitError, OSError):
        return True


async def remove(
    confinement: Confinement, spec: SessionSpec, tree: Worktree, base: str | None
) -> None:
    """The branch stays if anything was committed to it."""
    with suppress(GitError):
        if base and tree.path.exists():
            git = Git(confinement, _in_repository(spec, tree))
            await git("update-ref", "-d", f"refs/heads/{tree.branch}", base)
    await asyncio.to_thread(_clear, tree)


def _clear(tree: Worktree) -> None:
    shutil.rmtree(tree.path, ignore_errors=True)
    with suppress(OSError), directory_beneath(tree.repository, (".git", "worktrees")) as worktrees:
        shutil.rmtree(tree.path.name, dir_fd=worktrees)


async def patch(confinement: Confinement, spec: SessionSpec, base: str, max_bytes: int) -> str:
    """All that differs from `base`, committed or not, for `git apply`."""
    git = Git(confinement, spec)
    # JSON cannot carry a text file that is not UTF-8, but it can carry a binary patch of one.
    for as_binary in ("", "binary"):
        done = await git.run(["sh", "-c", _PATCH, "sh", base, as_binary], max_bytes)
        if done.overflowed:
            message = f"the patch is larger than {max_bytes} bytes"
            raise BridgeError(Code.LIMIT_EXCEEDED, message, limit="patchBytes")
        with suppress(UnicodeDecodeError):
            return done.stdout.decode()
    raise GitError("a file that .gitattributes marks as text is not UTF-8")
