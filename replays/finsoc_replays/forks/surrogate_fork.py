"""The surrogate in a single fork."""

from collections.abc import Callable
from dataclasses import replace

from finsoc_engine.errors import InputError
from finsoc_engine.simulation import Simulation
from finsoc_engine.worlds.funding.measures import has_commitments
from finsoc_replays.forks.episode_groups import group_with
from finsoc_replays.forks.snapshots import funding_world, take_snapshots
from finsoc_replays.forks.spec import ForkChange
from finsoc_replays.forks.surrogate import ASK_THEM, MAX_EPISODES, Surrogate
from finsoc_replays.store import Run


def surrogate_for_fork(
    run: Run, episode: int, change: ForkChange, forked: Simulation
) -> Callable[[Simulation], Simulation]:
    """What puts a surrogate in the model seats, and names it there. Declines what the record cannot support."""
    if not has_commitments(forked.description) or run.manifest.kind == "fork":
        raise InputError(f"Models played run {run.id}, and no surrogate can be fitted to it. {ASK_THEM}")
    if change.settings:
        raise InputError(f"The record cannot say how models would answer under other rules. {ASK_THEM}")
    try:
        group = group_with(run, episode)[0]
    except InputError:
        raise InputError(
            f"Episode {episode} of run {run.id} is unfinished or invalid, so no surrogate can play on. {ASK_THEM}"
        ) from None
    sample = take_snapshots(group, MAX_EPISODES, episode, with_answers=True)
    surrogate = Surrogate(sample)
    if reason := surrogate.too_few() or surrogate.unfit(for_commitment=bool(change.commit)):
        raise InputError(f"{reason} {ASK_THEM}")
    fits, world = surrogate.fits, funding_world(sample.tracks[0].society)
    beyond = (change.commit or 0) > surrogate.check.most_commitment_seen + 1e-9
    label = f", then a surrogate from round {change.at}" + (" (outside the recorded range)" if beyond else "")

    def override(simulation: Simulation) -> Simulation:
        seats = tuple(
            seat.model_copy(update={"kind": "surrogate", "model": seat.model + label}) if seat.model else seat
            for seat in simulation.description.seats
        )
        simulation = surrogate.cast(simulation, fits, world, sample.place_of(episode))
        return replace(simulation, description=simulation.world.seated(seats))

    return override
