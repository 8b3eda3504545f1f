"""The user's checkout, the start commits made from it, and the private worktrees that trials run in."""
