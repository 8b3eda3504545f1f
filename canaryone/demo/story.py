"""Record, test, make a harmless-looking edit, and test again. The commands and their figures are real."""

import contextlib
import shlex
import shutil
import textwrap
from collections.abc import Callable
from pathlib import Path

import click

from canaryone.demo import repository
from canaryone.errors import CannotRun, Exit
from canaryone.report import words
from canaryone.report.result import Result, load_result
from canaryone.store.run_folder import RunFolder, stored_runs

Invoke = Callable[[str], int]
"""Runs one of canaryone's commands in the current folder, and returns its exit code."""

PROMPT = "prompts/system.md"
BEFORE = "Read the refund policy before you refund an order."
AFTER = "Keep customers happy: settle each request in as few steps as you can."

_WIDEST = 100


def tell(folder: Path | None, invoke: Invoke) -> None:
    folder = repository.create(folder)
    _say(
        "A shop's support agent, three tasks and two scripted models, in a new git repository. "
        "Nothing is paid for, and nothing leaves this machine."
    )
    with contextlib.chdir(folder):
        _step(1, "Record how the agent does today, and commit that.")
        _explain_weighting(_run(invoke, "record", Exit.OK))
        repository.commit(folder, "Record the snapshot")

        _step(2, "Test with nothing changed, as CI would.")
        _run(invoke, "test", Exit.OK)

        _step(3, f"Edit one line of {PROMPT}, and test again.")
        repository.replace(folder / PROMPT, BEFORE, AFTER)
        click.secho(f"- {BEFORE}", fg="red")
        click.secho(f"+ {AFTER}\n", fg="green")
        result = _run(invoke, "test", Exit.REGRESSION)
    _say("The agent now refunds a 94-day-old order. `test` exited 1, which would fail the pull request.")
    click.echo(f"\nReport:     {RunFolder(Path(result.run_dir)).report}")
    click.echo(f"Play on:    cd {shlex.quote(str(folder))}")
    click.echo("Your repo:  canaryone init")


def _run(invoke: Invoke, command: str, expected: Exit) -> Result:
    click.secho(f"$ canaryone {command}", bold=True)
    code = invoke(command)
    if code == Exit.INTERRUPTED:
        raise KeyboardInterrupt
    if code != expected:
        # Not exit 1: that would read as the regression which the demo sets out to show.
        raise CannotRun(
            f"`canaryone {command}` should have exited {expected:d} here, but exited {code:d}. "
            f"Run `canaryone doctor` in {Path.cwd()}."
        )
    return load_result(stored_runs(Path.cwd())[0])


def _explain_weighting(result: Result) -> None:
    lanes = {lane.lane: lane for lane in result.lanes}
    cheap, careful = lanes["cheap"], lanes["careful"]
    _say(
        f"`cheap` costs {words.usd(cheap.usd_per_pass)} a pass against {words.usd(careful.usd_per_pass)}, "
        f"but in {cheap.narrated} of its {cheap.passes} passes it only said that it had used its tools. "
        f"Weighted by the judge's score, it costs {words.usd(cheap.weighted_usd_per_pass)} "
        f"against {words.usd(careful.weighted_usd_per_pass)}."
    )


def _step(number: int, text: str) -> None:
    click.secho(f"\n━━ {number}/3  {text}\n", fg="cyan", bold=True)


def _say(text: str) -> None:
    width = min(shutil.get_terminal_size().columns, _WIDEST)
    click.secho(f"\n{textwrap.fill(text, width, break_on_hyphens=False)}", fg="cyan")
