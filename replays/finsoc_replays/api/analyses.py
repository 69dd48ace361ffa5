"""The Python calls that ask a question of a stored run."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import pyarrow as pa

from finsoc_engine.errors import InputError
from finsoc_engine.llm.terms import Terms
from finsoc_replays import threshold as thresholds
from finsoc_replays.api.results import RunLike, StoreLike, load, load_all
from finsoc_replays.api.runs import play, with_budget
from finsoc_replays.arguments import checked
from finsoc_replays.correlated.audit import Audit, audit_run
from finsoc_replays.forks import blame as blaming
from finsoc_replays.labels.matches import Matches, find_matches
from finsoc_replays.queries.alarm_coverage import chosen_kinds
from finsoc_replays.queries.alarm_list import alarm_batches, mute_alarms
from finsoc_replays.queries.talk_report import TalkReport, talk_report
from finsoc_replays.store import Reader
from finsoc_replays.store.store import written_run
from finsoc_replays.threshold.live import ask_agents


@checked
def alarms(
    run: RunLike,
    *,
    kinds: Sequence[str] = (),
    ack: str | Sequence[str] = (),
    silence: Mapping[str, str] | None = None,
    store: StoreLike = None,
) -> pa.Table:
    """Return a run's alarms, of these `kinds` or else of all, each with its `id`, `time` and `acknowledged`.

    First acknowledge the alarms whose ids are in `ack`, and `silence` kinds for a while, as in {"herding": "2h"}.
    """
    stored = load(run, store=store)
    chosen = chosen_kinds(stored, kinds)
    mute_alarms(stored, [ack] if isinstance(ack, str) else ack, silence or {})
    return pa.Table.from_batches(alarm_batches(stored, chosen))


@checked
def board(run: RunLike, *, store: StoreLike = None) -> pa.Table:
    """Return a log's assets as of its last turn, the most worrying first, with who is on which side and any alarm."""
    from finsoc_replays.queries.board.evidence import final_board

    if (stored := load(run, store=store)).manifest.world:
        raise InputError(f"Run {stored.id} is no log, so it has no board.")
    return pa.Table.from_pylist(final_board(stored)[0])


@checked
def threshold(
    runs: RunLike | Sequence[RunLike],
    *,
    episode: int | None = None,
    cell: int | None = None,
    target: float = thresholds.Question.target,
    forks: int | None = None,
    rounds: Sequence[int] = (),
    shares: Sequence[float] = (),
    pool: bool = False,
    live: bool = False,
    calls: int | None = None,
    memory: bool | None = None,
    budget: float | None = None,
    terms: Terms | None = None,
    store: StoreLike = None,
) -> thresholds.Threshold:
    """Find how much commitment, by which round, brings success. The result's `causal` has the share for each round.

    Args:
        runs: One or more runs of a funding world.
        episode: Only this episode, and not the whole run.
        cell: Only this cell of a sweep, counted from 0.
        target: The chance of success to reach.
        forks: Forks for each round and share. By default up to 1,000.
        rounds: Only these rounds.
        shares: Only these committed shares, from 0 to 1.
        pool: Count all set-ups of a world together.
        live: Probe the run's models, under `budget` and `terms`. Otherwise their emulator has only stored answers.
        calls: With `live`, the most calls. By default 1,400 for the first round, and twice its calls for the others.
        memory: With `live`, whether the agents remember, so that real forks are needed. By default it is checked.
    """
    stored = load_all(runs, store)
    question = thresholds.Question(episode, target, forks, rounds, shares, calls=calls, memory=memory, cell=cell)
    if live and len(stored) > 1:
        raise InputError("A live threshold takes one run.")
    if live:
        play_beside = partial(play, store=stored[0].folder.parent)
        stored = [load(ask_agents(stored[0], question, with_budget(terms, budget), play_beside))]
    return thresholds.threshold(stored, question, pool)


@checked
def blame(
    run: RunLike,
    *,
    episode: int | None = None,
    outcome: str | None = None,
    live: bool = False,
    budget: float | None = None,
    terms: Terms | None = None,
    store: StoreLike = None,
) -> blaming.Blame:
    """Find which agent, in which turn, brought an episode's failure about. The result's `causes` has the largest first.

    Args:
        episode: The episode to explain. By default, episode 0.
        outcome: One of the world's outcomes. By default "failure", or the first outcome where there is no verdict.
        live: Ask the run's models, under `budget` and `terms`. Otherwise an emulator takes their seats.
    """
    record = blaming.record_of(load(run, store=store), episode, outcome)
    if live and (plan := blaming.live_plan(record, with_budget(terms, budget))):
        play(plan, record.run.folder.parent)
    return blaming.blame(record, unfinished=live)


@checked
def talk(run: RunLike, *, episode: int | None = None, cell: int | None = None, store: StoreLike = None) -> TalkReport:
    """Report how far each rumour reached, and who urged others to stay while leaving.

    Args:
        episode: Only this episode. The result then has its `messages`, each beside what the sender did.
        cell: Only this cell of a sweep. By default, the first that has talk or rumours.
    """
    return talk_report(load(run, store=store), episode, cell)


@checked
def search(run: RunLike, pattern: str, *, store: StoreLike = None) -> Matches:
    """Count a run's explanations and messages that match a regular expression, by turn, model and outcome."""
    with Reader([written_run(load(run, store=store))]) as reader:
        return find_matches(reader, pattern)


@checked
def audit(run: RunLike, *, cell: int = 0, store: StoreLike = None) -> Audit:
    """Measure whether a run's agents are several opinions or one. In a sweep, `cell` chooses the set-up."""
    return audit_run(load(run, store=store), cell)


@checked
def report(
    runs: RunLike | Sequence[RunLike], path: str | Path, *, overwrite: bool = False, store: StoreLike = None
) -> None:
    """Write a report on some runs: an .html file, or a folder with LaTeX tables, PDF figures and the data."""
    from finsoc_replays.report import write_report

    write_report(load_all(runs, store), Path(path).expanduser(), overwrite)
