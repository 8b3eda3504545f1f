"""Pick the lanes, by searching every configured provider's catalog."""

import asyncio
import re
from typing import ClassVar

from rich.text import Text
from textual import work
from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.widgets import Input, OptionList

from canaryone.config.lanes import Price
from canaryone.errors import CanaryError
from canaryone.onboard.compose import suggested_lane
from canaryone.onboard.lanes import Choice
from canaryone.onboard.wizard.journey import Journey
from canaryone.onboard.wizard.step import ListStep, enter, plain
from canaryone.providers import catalog
from canaryone.providers.table import PROVIDERS
from canaryone.report import words

_MOST_LISTED = 200
_TYPING_PAUSE_S = 0.25
_ROUTE_WIDTH, _PRICE_WIDTH = 25, 16


class RoutesStep(ListStep):
    BINDINGS: ClassVar[list[BindingType]] = [
        enter("proceed", "Next"),
        Binding("tab", "pick", "Pick", priority=True),
    ]
    label = "Routes"
    lead = (
        "Search for a model, or type ROUTE=MODEL or a server's URL. Each pick is a lane. "
        "Prices are per million tokens, in and out."
    )

    @classmethod
    def is_needed(cls, journey: Journey) -> bool:
        return journey.saved is None

    def body(self) -> ComposeResult:
        self._listed: list[Choice] = []
        self._prices: dict[Choice, Price | None] = {}
        self._suggested = suggested_lane(self.journey.scan, self.journey.tests, self.journey.keys)
        yield Input(placeholder="Search, like: haiku")
        yield self.passive_list()

    def on_mount(self) -> None:
        self._show([*self.journey.choices, self._suggested])

    def on_input_changed(self, event: Input.Changed) -> None:
        self._listed = []
        self._search(event.value.strip())

    @work(exclusive=True)
    async def _search(self, text: str) -> None:
        if not text:
            self.on_mount()
        elif re.search(r"=|^https?:", text) or text in (*PROVIDERS, "native"):
            try:
                self._show([Choice.parse(text)])
            except CanaryError as error:
                self._show([], str(error))
        else:
            self.tell("Searching…", "dim")
            await asyncio.sleep(_TYPING_PAUSE_S)
            found = await asyncio.to_thread(catalog.search, text.split(), self.journey.keys)
            offers = {Choice(offer.route, offer.model): offer.price for offer in found.offers[:_MOST_LISTED]}
            self._prices |= offers
            self._show(
                list(offers), " ".join(found.problems[:1] or ["No model has that name."] * (not offers))
            )

    def _show(self, choices: list[Choice], problem: str = "") -> None:
        self._listed = list(dict.fromkeys(choices))
        self.query_one(OptionList).set_options(map(self._row, self._listed)).highlighted = 0
        self.tell(problem or self._picked_words(), "yellow" if problem else "")

    def _picked_words(self) -> str:
        names = [choice.name for choice in self.journey.choices]
        return (
            f"Picked: {words.listing(names, 4)}."
            if names
            else "Enter takes the marked row. Tab picks several."
        )

    def _row(self, choice: Choice) -> Text:
        price = self._prices.get(choice)
        cost = (
            f"{words.usd(price.input)} {words.usd(price.output)}"
            if price
            else "no price" * (choice in self._prices)
        )
        own = "the agent's own login" if choice.route == "native" else "the model that your code asks for"
        model_width = self.app.size.width - _ROUTE_WIDTH - _PRICE_WIDTH - 8
        columns = [plain(choice.model or own), plain(choice.route, "dim")]
        for column, width in zip(columns, (model_width, _ROUTE_WIDTH), strict=True):
            column.truncate(width, overflow="ellipsis", pad=True)
        sign = "●" if choice in self.journey.choices else "○"
        return Text(" ").join([Text(sign), *columns, Text(cost.rjust(_PRICE_WIDTH - 2))])

    def action_pick(self) -> None:
        if self._listed:
            choices, choice = self.journey.choices, self._listed[self.marked]
            (choices.remove if choice in choices else choices.append)(choice)
            self.query_one(OptionList).replace_option_prompt_at_index(self.marked, self._row(choice))
            self.tell(self._picked_words())

    def action_proceed(self) -> None:
        if not self.journey.choices:
            self.action_pick()
        if self.journey.choices:
            self.dismiss(True)
