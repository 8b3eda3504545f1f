"""The user's checkout, the start commits made from it, and the private worktrees that trials run in."""


class SetupFailed(Exception):
    """A trial could not be set up. That is an `error`, and never counts against the agent."""
