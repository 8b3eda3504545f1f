"""How a run tells a display what is happening."""

from canaryone.model.outcomes import Cell
from canaryone.model.trial import Trial


class Observer:
    """Called on the event loop, so every method must return at once. This one shows nothing."""

    def stage(self, text: str) -> None:
        """The run has moved on to something else, such as preflight."""

    def wanted(self, trials: dict[Cell, int]) -> None:
        """These cells now need this many trials in all."""

    def started(self, cell: Cell) -> None:
        """A trial has begun."""

    def ended(self, trial: Trial) -> None:
        """A trial has ended; the judge may still be reading it."""

    def restored(self, trials: list[Trial]) -> None:
        """These trials come from the run that is being resumed, or from shards."""
