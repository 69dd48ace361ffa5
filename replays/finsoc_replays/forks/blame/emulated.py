"""Blame with an emulator in the models' seats. Its intervals include the emulator's own uncertainty."""

from dataclasses import replace

import numpy as np

from finsoc_engine.errors import InputError
from finsoc_replays.forks.blame.branches import Rollouts
from finsoc_replays.forks.blame.record import Record
from finsoc_replays.forks.blame.result import Blame
from finsoc_replays.forks.blame.search import LARGE, Finding, Search
from finsoc_replays.forks.blame.suspects import Suspect
from finsoc_replays.forks.emulator import ASK_THEM, episode_emulator
from finsoc_replays.forks.emulator.variants import BEST, ESTIMATE, FIRST_REFIT, VARIANTS, WORST
from finsoc_replays.forks.spec import ForkSpec
from finsoc_replays.stats.intervals import Z95

REPLICATES = 128  # for each variant of the emulator
UNSUPPORTED = (
    "The models' recorded answers are too few, or do not cover what the forks visit, so an emulator cannot tell."
)


def emulated_blame(record: Record, suspects: list[Suspect]) -> Blame:
    """Return who is to blame, or raise InputError where the models' answers do not support a finding."""
    run, episode = record.run, record.episode
    spec = ForkSpec.of(run)
    if (
        spec
        and (origin := spec.origin(run))
        and not any(each.changes_prompts for each in spec.branch_of(episode).changes)
    ):
        run, episode = origin, spec.source_of(episode).episode
    emulator = episode_emulator(run, episode)
    if emulator.memory:
        raise InputError(f"These agents have memory, which no emulator follows. {ASK_THEM}")
    agents, place = emulator.seated(record.agents), emulator.sample.place_of(episode)
    variants = [Rollouts(record, agents, variant * len(emulator.sample) + place) for variant in range(VARIANTS)]
    search = Search(record, suspects[: variants[ESTIMATE].most_suspects], variants[ESTIMATE])
    search.run()

    def widened(found: Finding) -> Finding:
        """Add the spread over refits, and the worst and the best that unanswered views could hold."""
        kept, replaced = np.array([np.nanmean(each.outcomes(found.forks, REPLICATES), axis=1) for each in variants]).T
        effect, own = found.effect, kept[ESTIMATE] - replaced[ESTIMATE]
        bounds = own, kept[BEST] - replaced[WORST], kept[WORST] - replaced[BEST]
        spread = Z95 * np.std((kept - replaced)[FIRST_REFIT:], ddof=1)
        low = effect.value - np.hypot(effect.value - effect.low, spread) - (own - min(bounds))
        high = effect.value + np.hypot(effect.high - effect.value, spread) + (max(bounds) - own)
        limit = 1 if record.explains_failure else np.inf
        return replace(found, effect=replace(effect, low=float(max(low, -limit)), high=float(min(high, limit))))

    estimated, findings = search.tested, (search.causes, search.last_straws, search.tested)
    search.causes, search.last_straws, search.tested = ([widened(found) for found in some] for some in findings)
    if search.causes:
        search.causes = [found for found in search.causes if found.effect.low * found.effect.high > 0]
        supported = bool(search.causes)
    else:
        widths = [[found.effect.high - found.effect.low for found in some] for some in (estimated, search.tested)]
        supported = np.diff(widths, axis=0).max() < 2 * LARGE * search.unit
    if not supported:
        raise InputError(f"{UNSUPPORTED} {ASK_THEM}")
    asked = {phase.role for phase in record.description.phases}
    mixed = any(group.role in asked and not emulator.replaces(group) for group in record.agents.groups)
    caveats = [
        f"No model has answered in the phase {name}; rule agents stand in there." for name in emulator.unanswered
    ]
    if not search.causes:
        caveats.append(f"An emulator can miss a cause, where it gets the agents' rare answers wrong. {ASK_THEM}")
    return replace(Blame.of(record, search), answered_by="both" if mixed else "emulator", caveats=caveats)
