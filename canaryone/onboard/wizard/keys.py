"""Store a provider's key."""

from textual.app import ComposeResult
from textual.widgets import Input, OptionList

from canaryone.config.keys import Keys, key_file, save_key
from canaryone.onboard.compose import suggested_lane
from canaryone.onboard.wizard.state import WizardState
from canaryone.onboard.wizard.step import ListStep, enter, plain
from canaryone.providers.routes import configured
from canaryone.providers.table import PROVIDERS


class KeysStep(ListStep):
    BINDINGS = [enter("submit", "Save, or go on")]
    label = "Keys"
    lead = (
        "Choose a provider and paste its key. Your tests never see it. "
        "Leave the field empty for a local server, the simulator or an agent's own login."
    )

    @classmethod
    def is_needed(cls, state: WizardState) -> bool:
        return bool(state.lacking_keys() or not (state.saved or configured(state.keys)))

    def body(self) -> ComposeResult:
        state = self.state
        routes = {provider.variables[0]: route for route, provider in PROVIDERS.items()}
        likely = PROVIDERS.get(suggested_lane(state.scan, state.tests, state.keys).route)
        self._variables = list(
            dict.fromkeys([*state.lacking_keys(), *(likely.variables[:1] if likely else ()), *routes])
        )
        rows = (
            f"{routes.get(name, 'your lane'):24}{name:28}{'✓ set' if state.keys.get(name) else ''}"
            for name in self._variables
        )
        yield self.passive_list(*map(plain, rows))
        yield Input(password=True, placeholder="Paste the key here")

    def on_mount(self) -> None:
        self.query_one(OptionList).highlighted = 0
        self.tell(f"It is kept in {key_file()}, which only you can read.", "dim")

    def action_submit(self) -> None:
        if key := self.query_one(Input).value.strip():
            try:
                save_key(self._variables[self.marked], key)
            except OSError as error:
                self.tell(f"Cannot write {key_file()}: {error.strerror}. Export the variable instead.", "red")
                return
            self.state.keys = Keys.load(self.state.path.parent)
        self.dismiss(True)
