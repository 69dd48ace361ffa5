"""The form that starts a run."""

from textual.app import ComposeResult
from textual.widgets import Select

from finsoc_engine.errors import FinsocError, InputError
from finsoc_engine.worlds import WORLDS
from finsoc_replays import Catalogue
from finsoc_replays.output.pages import Note, PageBlock
from finsoc_replays.runner.dry_run import dry_run, dry_run_page
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.resume import snapshot_of
from finsoc_replays.scenarios.catalogue import parse_settings
from finsoc_tui.app.forms.form import Form, command_note, numeric, options, settings_table, split_settings
from finsoc_tui.app.screens.starting import start, terms

AS_GIVEN = "as in the scenario"


class NewRun(Form[Plan]):
    def titles(self) -> list[str]:
        return ["New run"]

    def body(self) -> ComposeResult:
        try:
            self._catalogue = Catalogue(self.finsoc.scenarios)
        except InputError as error:
            self._catalogue = Catalogue(built_in_only=True)
            self.finsoc.notify_user(f"{error} Only the built-in scenarios are offered.", "error")
        self.add_choice("scenario", list(self._catalogue.entries), "bank-run")
        self.add_choice("mechanism", [AS_GIVEN], AS_GIVEN)
        self.add_text("episodes", AS_GIVEN)
        self.add_text("seed", AS_GIVEN)
        self.add_text("settings", "such as params.cash=2 params.rounds=20")
        self.add_text("model", "anthropic:NAME or openai:NAME, for every deciding seat")
        self.add_text("server", "such as http://localhost:8080/v1, if not the provider's")
        self.add_text("budget", "a hard cap, in US dollars")
        self.add_text("price", "IN,OUT in dollars per million tokens, if it is not listed")
        yield from super().body()

    def on_select_changed(self, event: Select.Changed) -> None:
        mechanism = self.fields["mechanism"]
        if event.select is self.fields["scenario"] and isinstance(mechanism, Select):
            try:
                known = WORLDS.load(self._catalogue.get(str(event.value)).world).mechanism_names()
            except FinsocError:  # the check says what is wrong
                known = []
            mechanism.set_options(options([AS_GIVEN, *known]))

    def check(self, values: dict[str, str]) -> tuple[Plan, list[PageBlock]]:
        name, file, settings = values["scenario"], self.finsoc.scenarios, split_settings(values["settings"])
        if values["mechanism"] != AS_GIVEN:
            settings.append(f"mechanism={values['mechanism']}")
        given = {key: numeric(values, key, int) for key in ("episodes", "seed")}
        changes = parse_settings(settings)
        changes |= {key: value for key, value in given.items() if value is not None}
        changes |= {key: values[field] for key, field in (("model", "model"), ("base_url", "server")) if values[field]}
        scenario = self._catalogue.get(name, changes)
        allowed = terms(
            numeric(values, "budget", float), values["price"], changes.get("base_url"), changes.get("model")
        )
        plan = Plan([scenario], allowed, details=snapshot_of(self._catalogue, name, file))
        plan.check()

        flags: dict[str, object] = {"set": settings, **given, "model": values["model"], "base-url": values["server"]}
        flags |= {"budget": values["budget"].lstrip("$"), "price": values["price"].lstrip("$"), "scenarios": file}
        simulation = plan.simulations[0]
        description = simulation.description
        return plan, [
            Note(f"✓ {scenario.about or description.title}, with {description.policy_label} agents."),
            command_note(["run", name], flags),
            *dry_run_page(plan, dry_run(plan)).blocks,
            settings_table(simulation.world.params.model_dump(mode="json")),
        ]

    async def submit(self, checked: Plan) -> None:
        if run := await start(self, checked):
            self.app.switch_screen(self.navigation.run_screen(run, paced=True))
