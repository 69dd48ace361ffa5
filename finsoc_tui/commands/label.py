"""`finsoc label`: have a model answer one question about each explanation or message."""

from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.options import RunName
from finsoc_tui.commands.common.run_options import PlayOptions


@command
def label(
    run: RunName,
    *,
    question: Annotated[str, typer.Option(metavar="TEXT", help="What to ask about each text.")],
    model: Annotated[str, typer.Option(metavar="PROVIDER:NAME", help="The model that answers.")],
    options: PlayOptions,
    labels: Annotated[str | None, typer.Option(metavar="A,B,C", help="The possible answers. [default: yes,no]")] = None,
    subject: Annotated[str | None, typer.Option(metavar="explanation|message", help="Only these texts.")] = None,
    sample: Annotated[int | None, typer.Option(metavar="N", help="Texts for the second pass. [default: 100]")] = None,
    second_model: Annotated[
        str | None, typer.Option(metavar="PROVIDER:NAME", help="Another model for the second pass.")
    ] = None,
    base_url: Annotated[str | None, typer.Option(metavar="URL", help="The server of these models.")] = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="llm.KEY=VALUE", help="A setting, such as llm.temperature=0.")
    ] = None,
) -> None:
    """Have a model answer one question about each explanation or message."""
    from dataclasses import replace

    from finsoc_replays.labels.plan import LABELS, SAMPLE, label_plan
    from finsoc_replays.scenarios.catalogue import parse_settings
    from finsoc_tui.commands.common.launch import launch, show_outcome

    models = [model, second_model or model]
    plan = label_plan(
        options.find(run),
        question,
        models,
        replace(options, headless=True).terms(base_url, models),
        LABELS if labels is None else [word.strip() for word in labels.split(",") if word.strip()],
        subject,
        sample=SAMPLE if sample is None else sample,
        settings=parse_settings(settings or []),
        base_url=base_url,
    )
    show_outcome(launch(plan, options), options)
