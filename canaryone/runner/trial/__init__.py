"""One trial: its worktree, services, work, checks and cost."""
