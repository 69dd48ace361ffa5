"""Our funding measures as tables, with or without the published ones beside them."""

from finsoc_replays.fragility.measures import Fragility, Measured
from finsoc_replays.fragility.published import EPISODES, SOURCE
from finsoc_replays.pages import Curve, Exhibit, Note, Page, Plot, Table, interval, number
from finsoc_replays.statistics import wilson

FIT = (
    "This is a fit, not a replication. Rule agents played, and two of their coefficients in each world were fitted "
    "to the published success rates: one to `none`, and one to the mean of `agreement` and `coalition`."
)
_THIRD = {"bank-run": "withdrawal rate", "rollover": "redemption rate", "crowdfunding": "launch round"}


def fragility_page(found: Fragility, with_published: bool = True) -> Page:
    agents = " and ".join(dict.fromkeys(cell.agents for cell in found.cells))
    exhibits: list[Exhibit] = [Note(f"Agents: {agents}. Stored as {', '.join(found.runs)}.")]
    if with_published:
        exhibits.append(Note(f"Published: {SOURCE}, with seven frontier models and {EPISODES} episodes a cell."))
        exhibits += [Note(FIT, "caution")] if found.fitted else []
    worlds = {world: [cell for cell in found.cells if cell.world == world] for world in _THIRD}
    for world, cells in worlds.items():
        if cells:
            exhibits.append(_table(world, cells, with_published))
    exhibits += [
        Note(f"{one.world}, {one.mechanism}: {one.success}", "caution") for one in found.cells if one.success.invalid
    ]
    columns = (
        "mechanism",
        "welfare",
        "success",
        "central payoff",
        "consistency",
        "weakest world",
        "early participation",
    )
    rows = [
        (
            one.mechanism,
            *map(number, (one.welfare, one.success, one.central_payoff)),
            "needs 2 models" if one.consistency is None else number(one.consistency),
            *map(number, (one.weakest_world, one.early_participation)),
        )
        for one in found.scorecard
    ]
    exhibits.append(Table("Scorecard", columns, rows))
    for world, cells in worlds.items():
        curves = [
            Curve(one.mechanism, range(1, len(one.trajectory.intent) + 1), one.trajectory.intent) for one in cells
        ]
        if any(one.success.episodes for one in cells):
            exhibits.append(Plot(f"Defensive intent: {world}", curves, "round", "mean reported chance"))
    return Page("Fragility and commitment", exhibits)


def _table(world: str, cells: list[Measured], with_published: bool) -> Table:
    rows = []
    for cell in cells:
        rate, third = cell.success, cell.launch_round if world == "crowdfunding" else cell.exit_rate
        success = f"{number(rate.rate, 'share')} ({interval(rate.low, rate.high, 'share')})"
        rows.append(
            (cell.mechanism, "ours", f"{rate.episodes:,}", success, number(cell.welfare_realization), number(third))
        )
        if with_published and (theirs := cell.published):
            success = f"{theirs.successes / EPISODES:.0%} ({interval(*wilson(theirs.successes, EPISODES), 'share')})"
            rows.append(
                ("", "published", str(EPISODES), success, number(theirs.welfare_realization), number(theirs.measure))
            )
    return Table(
        world, ("mechanism", "", "episodes", "success (95% interval)", "welfare realization", _THIRD[world]), rows
    )
