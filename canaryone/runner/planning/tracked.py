"""The code under test, as far as git tracks it."""

from canaryone.runner.planning.fingerprint import digest
from canaryone.runner.planning.plan import Plan
from canaryone.workspace.checkout import Checkout
from canaryone.workspace.context import context_hash
from canaryone.workspace.git import fields, git
from canaryone.workspace.layout import Layout


def tracked_ids(plan: Plan) -> dict[str, str]:
    """For each task with a worktree, an id that changes with its tracked files.

    It is what shards must have in common: each machine leaves logs and downloads of its own in its checkout.
    """
    setups = {name: task.setup for name, task in plan.tasks.items() if task.needs_worktree}
    if not (setups and plan.checkout and plan.commit):
        return {}
    today = _today(plan.checkout, Layout(plan.suite))
    commits = {ref: plan.checkout.resolve(ref) for ref in set(setups.values()) if ref}
    return {name: digest([today, ref and commits[ref]]) for name, ref in setups.items()}


def _today(checkout: Checkout, layout: Layout) -> str:
    root = checkout.root
    files = dict(line.split("\t", 1)[::-1] for line in fields(git("ls-files", "-z", "--stage", cwd=root)))
    for name in fields(git("ls-files", "-z", "--modified", cwd=root)):
        files[name] = context_hash((root / name).read_bytes()) if (root / name).is_file() else "gone"
    # The config and the snapshots are compared by what they mean.
    config = layout.path(layout.suite.path.name)
    return digest(
        {name: state for name, state in files.items() if name != config and not layout.is_snapshot(name)}
    )
