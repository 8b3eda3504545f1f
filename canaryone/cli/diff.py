"""`canaryone diff`"""

from pathlib import Path

import click

from canaryone.cli.options import config_option, json_option


@click.command()
@click.argument("before", metavar="[A]", default="HEAD")
@click.argument("after", metavar="[B]", required=False)
@json_option
@config_option
def command(before: str, after: str | None, as_json: bool, config: Path | None) -> None:
    """Compare two sets of snapshots, without calling a model.

    A and B are git refs or folders. By default, A is HEAD and B is the working tree. The exit code is 0
    whatever the differences are: gating is the job of `test`.
    """
    from canaryone import words
    from canaryone.report.snapshots import difference_table, render_records, simulated_note
    from canaryone.report.terminal import print_table
    from canaryone.store.difference import difference, snapshots_named
    from canaryone.suite import load

    suite = load(config)
    old, new = snapshots_named(suite, before), snapshots_named(suite, after)
    cells, changes = difference(old, new)
    if as_json:
        click.echo(render_records(cells=cells, changes=changes))
        return
    sides = words.safe(f"{before} → {after or 'the working tree'}")
    if not (differing := [cell for cell in cells if cell.state != "unchanged"]):
        click.echo(f"{sides}: the snapshots are the same.")
        return
    print_table(difference_table(sides, differing, len(cells) - len(differing), simulated_note(old, new)))
    if changes:
        click.echo("\nWhat changed")
    for change in changes:
        click.echo(f"  · {words.safe(change.text)}")
