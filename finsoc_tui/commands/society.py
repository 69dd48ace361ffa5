"""`reproduce society`, and `history` for one member of a stored society."""

import os
from typing import Annotated

import typer

from finsoc_tui.commands import app, reproduce
from finsoc_tui.commands.common.context import find_run
from finsoc_tui.commands.common.options import AsJson, FigurePath, Overwrite, RunName, StorePath

PARTS_HELP = (
    "Run only this; repeat for several. boundary, fixed-count, interventions, information and attacks are the "
    "published study, and the default. calibration, extension and drivers are ours."
)


@reproduce.command()
def society(
    context: typer.Context,
    part: Annotated[list[str] | None, typer.Option("--part", metavar="PART", help=PARTS_HELP)] = None,
    seeds: Annotated[int | None, typer.Option(help="Episodes a cell. [default: 12, or 100 with --check]")] = None,
    seed: Annotated[int, typer.Option(min=0, help="Equal seeds give equal draws.")] = 0,
    largest: Annotated[int, typer.Option(help="The largest society of extension and drivers.")] = 100_000,
    check: Annotated[bool, typer.Option("--check", help="Exit 1 unless every acceptance figure is met.")] = False,
    workers: Annotated[int | None, typer.Option(min=1, max=256, help="Processes. [default: one a core, to 8]")] = None,
    figure: FigurePath = None,
    overwrite: Overwrite = False,
    as_json: AsJson = False,
) -> None:
    """How many harmful agents collapse a society of each size."""
    from finsoc_replays.studies.registry import reproduce
    from finsoc_replays.studies.society.study import SocietyResult
    from finsoc_tui.commands.common.output import checked_figure, progress, show

    figure_file = checked_figure(figure, context.obj.store, overwrite)
    with progress("Episodes") as advance:
        result = reproduce(
            "society",
            episodes=seeds,
            seed=seed,
            workers=workers or min(os.cpu_count() or 1, 8),
            parts=part or (),
            largest=largest,
            check=check,
            progress=advance,
        )
    assert isinstance(result, SocietyResult)
    show(result, result.page(), as_json, figure_file)
    raise typer.Exit(0 if all(check.met for check in result.checks) else 1)


@app.command()
def history(
    context: typer.Context,
    run: RunName,
    member: Annotated[str, typer.Option(metavar="M", help="A member's number, from 0, or a seat such as investor-3.")],
    episode: Annotated[int, typer.Option(min=0, metavar="K", help="Episodes count from 0.")] = 0,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Recompute what any member of a society heard, did and said, day by day."""
    from finsoc_replays.queries import member_history
    from finsoc_tui.commands.common.output import progress, show

    who = int(member) if member.isdecimal() else member
    with progress("Days") as advance:
        found = member_history.history(find_run(context, store, run), episode, who, advance)
    show(found, member_history.history_page(found), as_json)
