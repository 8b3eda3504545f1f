"""Bare `canaryone` on a terminal: from an unknown repository to a first result, one screen at a time."""

from pathlib import Path

from canaryone.errors import Exit


def run_wizard() -> int:
    """The exit code of its run. Leaving halfway is an interruption, since nothing was shown to pass."""
    from canaryone.onboard.wizard.app import Wizard
    from canaryone.onboard.wizard.state import WizardState
    from canaryone.process.cancellation import run_interruptibly
    from canaryone.report.terminal import print_result

    state = WizardState.start(Path.cwd())
    wizard = Wizard(state)
    run_interruptibly(wizard.run_to_the_end())
    if wizard.return_code:
        # Textual has printed the traceback, and would exit 1, which means a regression.
        return Exit.BUG
    if state.failure:
        raise state.failure
    if state.result is None:
        return Exit.OK if wizard.return_value else Exit.INTERRUPTED
    print_result(state.result)
    return state.result.exit_code
