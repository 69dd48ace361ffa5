"""`finsoc run`: play a scenario."""

from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import ScenarioName
from finsoc_tui.commands.common.run_options import PlayOptions, ScenarioOptions


@command
def run(scenario: ScenarioName, setup: ScenarioOptions, options: PlayOptions) -> None:
    """Play a scenario, record it and watch it."""
    from finsoc_replays.runner.plan_builder import make_plan
    from finsoc_tui.commands.common.launch import launch, show_outcome

    changes = setup.changes()
    terms = options.terms(changes.get("base_url"), [changes.get("model")])
    show_outcome(launch(make_plan(scenario, changes, terms, setup.scenarios), options, watch=True), options)
