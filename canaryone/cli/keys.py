"""`canaryone keys`"""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from canaryone.cli.options import config_option
from canaryone.errors import CannotRun, Exit, UsageError

if TYPE_CHECKING:
    from canaryone.providers.target import Target

_NO_KEYS = "No provider key is set. Add one with `canaryone keys set openrouter`, or another provider's name."


@click.group(invoke_without_command=True)
@config_option
@click.pass_context
def keys_command(context: click.Context, config: Path | None) -> None:
    """Set, list and check provider keys.

    A key comes from the environment, then .env beside the config, then your key file.
    """
    context.obj = config
    if context.invoked_subcommand is None:
        context.invoke(list_keys)


@keys_command.command("set")
@click.argument("name")
@click.argument("value", required=False, metavar="")
def set_key(name: str, value: str | None) -> None:
    """Save a key in your key file.

    NAME is a provider, like openrouter, or a variable. The key is asked for, or read from stdin.
    """
    from canaryone.config.keys import key_file, save_key
    from canaryone.providers.credentials import nearby_keys, variable_for

    variable = variable_for(name)
    if value is not None:
        raise UsageError(
            "A key on the command line stays in your shell's history. Leave it out, or pipe it in."
        )
    typed = click.prompt(variable, hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.read()
    typed = typed.removeprefix("\ufeff").strip()
    if not typed or not (typed.isascii() and typed.isprintable()) or " " in typed:
        raise UsageError(
            "That is not a key: it is empty, or holds a space or a line break. Paste the key alone."
        )
    save_key(variable, typed)
    click.echo(f"Saved {variable} in {key_file()}.")
    in_force = nearby_keys(click.get_current_context().obj).get(variable)
    if in_force and in_force.value != typed:
        click.echo(f"The {variable} in {in_force.source} comes first. Remove that one to use this key.")


@keys_command.command("list")
@config_option
def list_keys(config: Path | None) -> None:
    """Show which keys are set and where, masked."""
    from canaryone.providers.credentials import hint
    from canaryone.report.tables import Column, Row, Table
    from canaryone.report.terminal import print_table

    rows = []
    for target in _targets(config):
        state = (hint(target.key.value), target.key.source) if target.key else ("missing", "")
        rows.append(Row([target.name, target.variable or "", *state]))
    if not rows:
        click.echo(_NO_KEYS)
        return
    print_table(
        Table("Keys", [Column(title, literal=True) for title in ("Route", "Variable", "Key", "From")], rows)
    )


@keys_command.command("check", short_help="Ask each provider whether it takes its key.")
@click.argument("name", required=False)
@config_option
def check_keys(name: str | None, config: Path | None) -> None:
    """Ask each provider, or the one named, whether it takes its key. This is free."""
    from canaryone.providers import credentials
    from canaryone.words import safe

    variable = name and credentials.variable_for(name)
    targets = [
        target
        for target in _targets(config)
        if not variable or variable in (target.variable, *target.provider.variables)
    ]
    if not targets:
        raise CannotRun(
            f"{variable} is not set. Run `canaryone keys set {variable}`." if variable else _NO_KEYS
        )
    problems = credentials.check(targets)
    for target, problem in zip(targets, problems, strict=True):
        click.echo(f"✗ {safe(problem)}" if problem else f"✓ {safe(target.name)} takes {target.variable}")
    if any(problems):
        raise click.exceptions.Exit(Exit.CANNOT_RUN)


def _targets(config: Path | None) -> list["Target"]:
    from canaryone.providers.credentials import keyed, nearby_keys, nearby_lanes
    from canaryone.providers.target import targets_in_use

    config = config or click.get_current_context().obj
    return keyed(targets_in_use(nearby_keys(config), nearby_lanes(config)))
