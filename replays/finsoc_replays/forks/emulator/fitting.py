"""Fitting an emulator to a sample of recorded episodes and to probes, and seating it in a simulation."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from finsoc_engine.errors import InputError
from finsoc_engine.simulation import PolicyGroup, Simulation
from finsoc_engine.worlds.funding.measures import has_commitments
from finsoc_replays.forks.emulator.answers import Answers, recorded_answers, seat_groups, view_names
from finsoc_replays.forks.emulator.policy import EmulatorPolicy
from finsoc_replays.forks.emulator.probes import Probe, probe_answers, shows_memory, stored_probes
from finsoc_replays.forks.episode_groups import group_with
from finsoc_replays.forks.snapshots import SetupSnapshots, Snapshots, funding_world, take_snapshots
from finsoc_replays.store import Run

MAX_EPISODES = 300
ASK_THEM = "To ask the models themselves, add --live."
TALK_OR_MEMORY = "These agents read messages or remember their turns, which no emulator follows."


class NeedsModelsError(InputError):
    """Only the models can answer. `reason` says why, without the command line's advice."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"{reason} {ASK_THEM}")
        self.reason = reason


class Emulator:
    """Stands in for the seats of one set-up that take time to answer, or with `everyone` for all its seats.

    It learns from the set-up's snapshots, which must have been taken `with_answers`, and from `probes`: by default
    those that the store holds for the set-up's runs. With `timed` it uses the round even where agents are not told it.
    The agents numbered in `apart` share no answers with the others.
    """

    def __init__(
        self,
        sample: Snapshots,
        setup: SetupSnapshots,
        probes: Sequence[Probe] | None = None,
        everyone: bool = False,
        timed: bool = False,
        apart: Sequence[int] = (),
    ) -> None:
        from finsoc_replays.forks.emulator.phase_model import PhaseModel

        if setup.simulation.talks_or_remembers:
            raise NeedsModelsError(TALK_OR_MEMORY)
        self.sample, self.setup, self._everyone = sample, setup, everyone
        simulation, world = setup.simulation, funding_world(setup.simulation)
        stored = list(stored_probes(setup).values()) if probes is None else []
        self.memory = any(map(shows_memory, stored))  # if so, it is no guide to these agents
        probes = probes or [probe for some in stored for probe in some]
        self.models: dict[str, PhaseModel] = {}
        self.unanswered: list[str] = []  # the phases in which no emulated seat has answered
        self.recorded = self.probed = 0  # answers
        # What the main answers show of an agent's temperament also informs its other choices.
        for phase in sorted(world.phases, key=lambda phase: not phase.signals):
            groups = seat_groups(simulation, phase.role)
            seats = np.array([self.replaces(group) for group in simulation.groups if group.role == phase.role])[groups]
            if not seats.any():
                continue
            names = view_names(setup, phase)
            recorded = recorded_answers(setup, phase, names, seats)
            probed = probe_answers(probes, phase, names, setup, len(sample))
            answers = Answers.joined([*recorded, probed])
            self.recorded, self.probed = self.recorded + len(answers) - len(probed), self.probed + len(probed)
            if not len(answers):
                self.unanswered.append(phase.name)
                continue
            shape = len(sample) + 1, len(seats)
            traits = [np.broadcast_to(groups, shape)]
            if phase.role == world.context.funder and (main := self.models.get("decide")):
                traits = [*main.traits, np.indices(shape)[1]]
            own = [agent - simulation.description.first_agent(phase.role) for agent in apart if phase.signals]
            by_turn = timed or world.tells_time(phase.role)
            self.models[phase.name] = PhaseModel(
                world, phase, answers, len(answers) - len(probed), traits, timed=by_turn, apart=own
            )

    def replaces(self, group: PolicyGroup) -> bool:
        """Return whether the emulator takes a group's seats."""
        return self._everyone or not group.policy.batched

    def seated(self, simulation: Simulation | None = None, episode: int | None = None) -> Simulation:
        """Return a simulation, by default the set-up's, with the emulator in the seats that it takes.

        With `episode`, every episode played has the temperaments of that recorded one. Otherwise a batch's episodes
        must be numbered by their places in the sample, as those of the snapshots are.
        """
        simulation = simulation or self.setup.simulation
        place = None if episode is None else self.sample.place_of(episode)
        policy = EmulatorPolicy(funding_world(self.setup.simulation), self.models, len(self.sample), place)
        groups: list[PolicyGroup] = []
        for group in simulation.groups:
            last = groups[-1] if groups else None
            if self.replaces(group) and last and last.policy is policy and last.role == group.role:
                groups[-1] = replace(last, seats=slice(last.seats.start, group.seats.stop))  # one draw serves both
            else:
                groups.append(replace(group, policy=policy) if self.replaces(group) else group)
        return replace(simulation, groups=tuple(groups))

    @property
    def episodes_differ(self) -> bool:
        """Whether the answers show a temperament that changes from one episode to the next."""
        return any(np.ptp(trait, axis=0).any() for model in self.models.values() for trait in model.traits)

    def has_seen_lock(self, share: float) -> bool:
        """Return whether a funder has answered with about this share locked, or the share is 0."""
        if not share or not (model := self.models.get("decide")):
            return not (share and "decide" in self.unanswered)
        funders = funding_world(self.setup.simulation).context.funders
        return bool((abs(model.answers.view["locked_share"] - share) <= max(1 / funders, 1 / 15)).any())


def episode_emulator(run: Run, episode: int) -> Emulator:
    """Return the emulator of the set-up that played an episode. Raises InputError if there can be none."""
    if not has_commitments(run.manifest.cell_of(episode).description) or run.manifest.kind == "fork":
        raise NeedsModelsError(f"Models played run {run.id}, and no emulator can be fitted to it.")
    try:
        group = group_with(run, episode)
    except InputError:
        raise NeedsModelsError(
            f"Episode {episode} of run {run.id} is unfinished or invalid, so no emulator can play on."
        ) from None
    sample = take_snapshots(group, MAX_EPISODES, episode, with_answers=True)
    place = sample.place_of(episode)
    return Emulator(sample, next(setup for setup in sample.setups if place in setup.starts[0].episodes))
