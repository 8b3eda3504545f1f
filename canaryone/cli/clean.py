import click

from canaryone.errors import CannotRun


@click.command()
def command() -> None:
    """End the processes of runs that were killed, and remove their worktrees.

    Runs that are still going, stored runs and snapshots are left alone. Every run that needs a
    worktree does this first.
    """
    from canaryone.runner.processes.leftovers import sweep

    swept = sweep()
    if swept.removed or swept.processes:
        runs, processes = _count(swept.removed, "dead run", "s"), _count(swept.processes, "process", "es")
        click.echo(f"Removed the worktrees of {runs} and ended {processes}.")
    elif not swept.stuck:
        click.echo("Nothing to clean.")
    if swept.live:
        click.echo(f"Left {_count(swept.live, 'live run', 's')} alone.")
    if swept.stuck:
        folders = " ".join(map(str, swept.stuck))
        raise CannotRun(
            f"Some files belong to another user, such as a container's. Remove as root: {folders}"
        )


def _count(number: int, noun: str, ending: str) -> str:
    return f"{number} {noun}{'' if number == 1 else ending}"
