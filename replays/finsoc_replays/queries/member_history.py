"""Any member's history, recomputed from the seed and the seats' recorded decisions."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.errors import InputError
from finsoc_engine.loop import play_turn, run_sync
from finsoc_engine.progress import tracked
from finsoc_engine.worlds.society.member import Day, Profile, day_of, profile_of, seat_members
from finsoc_engine.worlds.society.world import SocietyWorld
from finsoc_replays.forks.resimulate import resimulate
from finsoc_replays.output.pages import Note, Page, Table, number
from finsoc_replays.store import Reader, Run, select


@dataclass(frozen=True)
class History:
    """A member's profile, and what it did on each day."""

    run: str
    episode: int
    profile: Profile
    days: list[Day]


def history(run: Run, episode: int, member: int | str) -> History:
    """Replay an episode of a society, and return the history of `member`: a number, or the name of a seat."""
    if run.manifest.world != "society":
        raise InputError(f"Run {run.id} is no society: all its agents are recorded, in the `decisions` view.")
    with Reader([run]) as reader:
        if not (last := select(reader, "turns", episode=episode).last_turn()):
            raise InputError(f"Run {run.id} has no episode {episode}. Episodes count from 0.")
        [(simulation, batch)] = resimulate(run, reader, np.array([episode]))
    world = SocietyWorld(simulation.world.params)  # a fork's own world is several in a row
    if isinstance(member, int) and not 0 <= member < world.counts.traders:
        raise InputError(f"This society's members are numbered 0 to {world.counts.traders - 1}, so none is {member}.")
    days = []
    for _ in tracked(range(batch.turn, last), "Playing days"):
        turn = run_sync(play_turn(simulation, batch))
        batch = turn.batch
        if isinstance(member, str):  # who holds a hub's seat is known only once the graph has grown
            member = _seated_as(member, seat_members(batch.state["population"][0], world.investors))
        days.append(day_of(member, batch.turn, turn.steps[-1].before, batch.state, world.attack.target))
    return History(run.id, episode, profile_of(int(member), batch.state["population"][0], world.investors), days)


def _seated_as(name: str, seats: dict[str, int]) -> int:
    if name.lower() not in seats:
        span = f"Its seats are {next(iter(seats))} to {next(reversed(seats))}" if seats else "It has no seats"
        raise InputError(f"This society has no seat {name!r}. {span}, and any member can be named by its number.")
    return seats[name.lower()]


def history_page(record: History) -> Page:
    """Return a table with a row for each day."""
    who = record.profile
    seats = f" Its seat is {' and '.join(who.seats)}." if who.seats else ""
    rows = [
        [
            str(day.turn),
            day.action or "",
            *(number(value) for value in (day.traded, day.holding, day.wealth)),
            *("" if value is None else f"{value:+.2f}" for value in (day.value_gap, day.sentiment)),
            ", ".join(map(str, day.heard_from)),
            day.said or "",
            "yes" if day.reached else "",
        ]
        for day in record.days
    ]
    columns = ("day", "action", "traded", "holding", "wealth", "value gap", "sentiment", "heard", "said", "reached")
    description = f"Kind: {who.kind}. Links: {who.links:,}.{seats} Trades and views are of the target asset."
    return Page(
        f"Member {who.member} of {record.run}, episode {record.episode}", [Note(description), Table("", columns, rows)]
    )
