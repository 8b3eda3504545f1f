"""Pick the lanes, by searching every configured provider's catalog."""

import asyncio
import re

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input, OptionList

from canaryone import words
from canaryone.errors import CanaryError
from canaryone.model.usage import Price
from canaryone.onboard.compose import suggested_lane
from canaryone.onboard.lanes import LaneChoice
from canaryone.onboard.wizard.state import WizardState
from canaryone.onboard.wizard.step import PICKED, ListStep, enter, plain
from canaryone.providers import catalog
from canaryone.providers.table import PROVIDERS

_MOST_LISTED = 200
_TYPING_PAUSE_S = 0.25
_WIDEST, _WIDEST_ROUTE, _PRICE_WIDTH = 120, 28, 17


class RoutesStep(ListStep):
    BINDINGS = [enter("proceed", "Next"), Binding("tab", "after_typing('pick')", "Pick", priority=True)]
    label = "Routes"
    lead = (
        "Search for a model, or type ROUTE=MODEL or a server's URL. Each pick is a lane. "
        "Prices are per million tokens, in / out."
    )

    @classmethod
    def is_needed(cls, state: WizardState) -> bool:
        return state.saved is None

    def body(self) -> ComposeResult:
        self._text = ""
        self._listed: list[LaneChoice] = []
        self._prices: dict[LaneChoice, Price | None] = {}
        self._suggested = suggested_lane(self.state.scan, self.state.tests, self.state.keys)
        yield Input(placeholder="Search, like: haiku")
        yield self.passive_list()

    def on_mount(self) -> None:
        self._show([*self.state.choices, self._suggested])

    def on_input_changed(self) -> None:
        if (text := self.query_one(Input).value.strip()) == self._text:
            return
        self._text = text
        self.workers.cancel_node(self)
        if not text:
            self.on_mount()
        elif re.search(r"=|^https?:", text) or text in (*PROVIDERS, "native"):
            try:
                self._show([LaneChoice.parse(text)])
            except CanaryError as error:
                self._show([], str(error))
        else:
            self._listed = []
            self._search(text.split())

    @work
    async def _search(self, wanted: list[str]) -> None:
        self.tell("Searching…", "dim")
        await asyncio.sleep(_TYPING_PAUSE_S)
        try:
            found = await asyncio.to_thread(catalog.search, wanted, self.state.keys)
        except CanaryError as error:
            found = catalog.SearchResult(problems=[str(error)])
        offers = {LaneChoice(offer.route, offer.model): offer.price for offer in found.offers[:_MOST_LISTED]}
        self._prices |= offers
        self._show(list(offers), next(iter(found.problems), "" if offers else "No model has that name."))

    def _show(self, choices: list[LaneChoice], problem: str = "") -> None:
        self._listed = list(dict.fromkeys(choices))
        self._route_width = min(_WIDEST_ROUTE, max((len(choice.route) for choice in choices), default=0))
        self.query_one(OptionList).set_options(map(self._row, self._listed)).highlighted = 0
        self.tell(problem or self._picked_words(), "yellow" if problem else "")

    def _picked_words(self) -> str:
        names = [choice.name for choice in self.state.choices]
        return (
            f"Picked: {words.listing(names, 4)}."
            if names
            else "Enter takes the highlighted row. Tab picks several."
        )

    def _row(self, choice: LaneChoice) -> Text:
        cost = "no price" if choice in self._prices else ""
        if price := self._prices.get(choice):
            cost = f"{words.usd(price.input)} / {words.usd(price.output)}"
        own = "the agent's own login" if choice.route == "native" else "your code's own model"
        model_width = min(self.app.size.width, _WIDEST) - self._route_width - _PRICE_WIDTH - 6
        columns = [plain(choice.model or own), plain(choice.route, "dim")]
        for column, width in zip(columns, (model_width, self._route_width), strict=True):
            column.truncate(width, overflow="ellipsis", pad=True)
        sign = PICKED[choice in self.state.choices]
        return Text(" ").join([Text(sign), *columns, Text(cost.rjust(_PRICE_WIDTH - 2))])

    def action_pick(self) -> None:
        self.on_input_changed()
        if self._listed:
            choices, choice = self.state.choices, self._listed[self.marked]
            if choice in choices:
                choices.remove(choice)
            else:
                choices.append(choice)
            self.query_one(OptionList).replace_option_prompt_at_index(self.marked, self._row(choice))
            self.tell(self._picked_words())

    def action_proceed(self) -> None:
        self.on_input_changed()
        # One row is what the user typed, or searched down to.
        only_row = len(self._listed) == 1 and self._text
        if not self.state.choices or (only_row and self._listed[0] not in self.state.choices):
            self.action_pick()
        if self.state.choices:
            self.dismiss(True)
