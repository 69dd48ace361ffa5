"""Any member's history, recomputed from the seed and the seats' recorded decisions."""

from dataclasses import dataclass

import numpy as np

from finsoc_engine.crowd.member import Day, Profile, day_of, profile_of
from finsoc_engine.errors import InputError
from finsoc_engine.loop import play
from finsoc_engine.worlds.society import SocietyWorld
from finsoc_replays.pages import Note, Page, Table, number
from finsoc_replays.playback import finish, played_back
from finsoc_replays.store import Reader, Run


@dataclass(frozen=True)
class History:
    run: str
    episode: int
    profile: Profile
    days: list[Day]


def history(run: Run, episode: int, member: int) -> History:
    if run.manifest.world != "society":
        raise InputError(f"Run {run.id} is no society: all its agents are recorded, in the `decisions` view.")
    with Reader([run]) as reader:
        last = reader.sql(f"SELECT max(turn) AS last FROM raw_turns WHERE episode = {episode:d}")["last"][0].as_py()
        if last is None:
            raise InputError(f"Run {run.id} has no episode {episode}. Episodes count from 0.")
        society, batch = played_back(run, reader, np.array([episode]))
    world = SocietyWorld(society.world.params)  # a fork's own world is several in a row
    if not 0 <= member < world.cast.traders:
        raise InputError(f"This society's members are numbered 0 to {world.cast.traders - 1}, so none is {member}.")

    async def follow() -> History:
        days = []
        async for turn in play(society, batch):
            days.append(day_of(member, turn.batch.turn, turn.steps[-1].before, turn.batch.state, world.attack.target))
            if turn.batch.turn == last:
                break
        return History(run.id, episode, profile_of(member, turn.batch.state["crowd"][0], world.investors), days)

    return finish(follow())


def history_page(found: History) -> Page:
    who = found.profile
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
        for day in found.days
    ]
    columns = ("day", "action", "traded", "holding", "wealth", "value gap", "sentiment", "heard", "said", "reached")
    about = f"Kind: {who.kind}. Links: {who.links:,}.{seats} Trades and views are of the target asset."
    return Page(f"Member {who.member} of {found.run}, episode {found.episode}", [Note(about), Table("", columns, rows)])
