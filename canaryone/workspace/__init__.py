"""Git, private repositories and worktrees."""
