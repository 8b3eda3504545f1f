import click

from canaryone.errors import CannotRun


@click.command()
def clean_command() -> None:
    """End the processes of runs that were killed, and remove their worktrees.

    Runs that are still going, stored runs and snapshots are left alone. Every run that needs a
    worktree does this first.
    """
    from canaryone.words import count
    from canaryone.workspace.leftovers import clean_dead_runs

    swept = clean_dead_runs()
    if swept.removed or swept.processes:
        runs, processes = count(swept.removed, "dead run"), count(swept.processes, "process", "processes")
        click.echo(f"Removed the worktrees of {runs} and ended {processes}.")
    elif not swept.stuck:
        click.echo("Nothing to clean.")
    if swept.live:
        click.echo(f"Left {count(swept.live, 'live run')} alone.")
    if swept.stuck:
        folders = " ".join(map(str, swept.stuck))
        raise CannotRun(
            f"Some files belong to another user, such as a container's. Remove as root: {folders}"
        )
