"""The frame that every screen of the wizard shares."""

from collections.abc import Iterable
from typing import ClassVar

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Vertical
from textual.screen import Screen
from textual.widgets import Footer, OptionList, Static

from canaryone.onboard.wizard.state import WizardState
from canaryone.words import safe

NAMES = ("Keys", "Found", "Routing", "Tasks", "Routes", "Confirm", "Run", "Result")
PICKED = {True: "●", False: "○"}


class Step(Screen[bool]):
    """Ends with True to go on, and False to go back."""

    BINDINGS = [Binding("escape", "back", "Back")]
    label: ClassVar[str]
    lead: str = ""

    def __init__(self, state: WizardState, first: bool) -> None:
        super().__init__()
        self.state, self.first = state, first

    @classmethod
    def is_needed(cls, state: WizardState) -> bool:
        return True

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def compose(self) -> ComposeResult:
        names = (Text(name, "bold reverse" if name == self.label else "dim") for name in NAMES)
        yield Static(Text.assemble(("canaryone   ", "bold"), Text("  ").join(names)), id="trail")
        yield Static(plain(self.lead), id="lead")
        with Vertical(id="body"):
            yield from self.body()
        yield Static(id="status")
        yield Footer(show_command_palette=False)

    def tell(self, text: str, style: str = "") -> None:
        self.query_one("#status", Static).update(plain(text, style))

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return action != "back" or not self.first

    def action_after_typing(self, action: str) -> None:
        """Enter overtakes the characters that still wait in a field's queue, so it goes to the end of it."""
        (self.focused or self).call_later(self.call_later, self.run_action, action)

    def action_back(self) -> None:
        self.dismiss(False)

    def action_next(self) -> None:
        self.dismiss(True)


class ListStep(Step):
    """The arrows move in a list while the keyboard stays in a field."""

    BINDINGS = [Binding("up", "move(-1)", "Move", key_display="↑↓"), Binding("down", "move(1)", show=False)]

    @staticmethod
    def passive_list(*rows: Text) -> OptionList:
        options = OptionList(*rows)
        options.can_focus = False
        return options

    @property
    def marked(self) -> int:
        return self.query_one(OptionList).highlighted or 0

    def action_move(self, rows: int) -> None:
        if (options := self.query_one(OptionList)).option_count:
            options.highlighted = (self.marked + rows) % options.option_count


def signed(lines: Iterable[tuple[str, str, str]], gap: int = 1) -> Table:
    """Each sign in its colour, with its text beside it."""
    table = Table.grid(padding=(0, 1, gap, 0))
    table.add_column()
    table.add_column(overflow="fold")
    for sign, colour, text in lines:
        table.add_row(Text(sign, colour), plain(text))
    return table


def plain(text: str, style: str = "") -> Text:
    """Neither markup nor a terminal's escapes act in it."""
    return Text(safe(text), style)


def enter(action: str, description: str) -> Binding:
    return Binding("enter", f"after_typing({action!r})", description, priority=True)
