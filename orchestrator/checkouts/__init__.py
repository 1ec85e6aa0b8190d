"""Git: a worktree of its own for a session, and the patch of what a session has done."""
