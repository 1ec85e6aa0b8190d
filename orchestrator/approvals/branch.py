"""The git branch of a directory, for an approval's context. No git is run, and no link followed."""

import os
import re
from pathlib import Path

from orchestrator.approvals.reach import MAX_PATH_CHARS
from orchestrator.files.beneath import open_beneath

_BRANCH = re.compile(r"ref: refs/heads/(\S{1,256})")


def branch_of(directory: Path) -> str:
    """Empty outside a repository, and when HEAD is detached."""
    for checkout in (directory, *directory.parents):
        git = checkout / ".git"
        if os.path.lexists(git):
            found = _BRANCH.fullmatch(_read(_git_directory(git) / "HEAD"))
            return found[1] if found else ""
    return ""


def _git_directory(git: Path) -> Path:
    """In a worktree `.git` is a file that names it. It is believed only if it points back."""
    named = _read(git).removeprefix("gitdir: ")
    if not named or "\0" in named:
        return git
    elsewhere = Path(os.path.normpath(git.parent / named))
    back = os.path.normpath(elsewhere / _read(elsewhere / "gitdir"))
    return elsewhere if back == str(git) else git


def _read(path: Path) -> str:
    try:
        with open_beneath(path.parent, path.name) as file:
            return file.read(MAX_PATH_CHARS).decode(errors="replace").strip()
    except OSError:
        return ""
