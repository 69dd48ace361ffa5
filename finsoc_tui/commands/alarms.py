"""`finsoc alarms`: list a run's alarms, acknowledge or silence them, and optionally fail on them."""

import sys
from typing import Annotated

import typer

from finsoc_tui.commands import command
from finsoc_tui.commands.common.option_groups import StoreOptions
from finsoc_tui.commands.common.options import RunName

FailOn = Annotated[
    str | None,
    typer.Option(
        metavar="LEVEL",
        help="Exit with 1 if an alarm reached watch, warning or critical, or if the run could not be judged.",
    ),
]
Kinds = Annotated[
    list[str] | None,
    typer.Option("--kind", metavar="KIND", help="Only this kind of alarm, such as convergence. Repeat it for more."),
]
Acks = Annotated[
    list[str] | None, typer.Option(metavar="ID", help="Acknowledge this alarm, so that its rises notify nobody.")
]
Silences = Annotated[
    list[str] | None,
    typer.Option(metavar="KIND=DURATION", help="Notify nobody of this kind for a while, as in herding=2h. 0 ends it."),
]


@command
def alarms(
    run: RunName,
    options: StoreOptions,
    fail_on: FailOn = None,
    kind: Kinds = None,
    ack: Acks = None,
    silence: Silences = None,
) -> None:
    """List a run's alarms, and what could not be judged. Acknowledge or silence them."""
    from finsoc_engine.errors import FinsocError, InputError
    from finsoc_replays.output.text import printable
    from finsoc_replays.queries.alarm_coverage import chosen_kinds
    from finsoc_replays.queries.alarm_list import alarm_batches, alarms_page, check_alarms, mute_alarms, unjudged_notes
    from finsoc_tui.commands.common.output import print_page, print_rows_as_json

    stored = options.find(run)
    kinds = chosen_kinds(stored, kind or ())
    silences = {name: length for name, _, length in (pair.partition("=") for pair in silence or ())}
    if not all(silences.values()):
        raise InputError("Write --silence KIND=DURATION, as in herding=2h.")
    mute_alarms(stored, ack or (), silences)
    failures = [] if fail_on is None else check_alarms(stored, fail_on, kinds)
    if options.as_json:
        print_rows_as_json(alarm_batches(stored, kinds))
        for note in unjudged_notes(stored, kinds):
            if note.text not in failures:
                print(printable(note.text), file=sys.stderr)
    else:
        print_page(alarms_page(stored, kinds))
    if failures:
        raise FinsocError(" ".join(failures))
