"""A line for each stored run, from its manifest and the index of judged runs."""

from dataclasses import dataclass
from datetime import datetime

from finsoc_replays.output.pages import Note, Page, Table
from finsoc_replays.queries.judged import JudgedIndex
from finsoc_replays.store import Run, Store


@dataclass(frozen=True)
class RunEntry:
    run: str
    scenario: str
    world: str | None
    kind: str
    status: str
    created: datetime
    agents: str
    episodes: int
    planned_episodes: int
    outcome: str
    alarms: int
    level: str | None
    judged: bool | None  # whether no alarm would mean a clean run; None until that is looked up
    cost: float | None  # unknown if any call has no price
    spark: list[float]


def list_runs(store: Store) -> list[RunEntry]:
    """Newest first."""
    runs, index = store.runs(), JudgedIndex(store)
    index.update(runs)
    return [run_entry(run, index.get(run)) for run in runs]


def run_entry(run: Run, judged: bool | None) -> RunEntry:
    manifest, digest = run.manifest, run.manifest.summary
    verdicts = manifest.cells[0].description.verdicts
    outcome = []
    if verdicts and digest.get("judged"):
        wins, ended = digest.get("successes", 0), digest["judged"]
        outcome.append(verdicts[wins > 0] if ended == 1 else f"{wins:,} of {ended:,} {verdicts[1]}")
    if digest.get("invalid"):
        outcome.append(f"{digest['invalid']:,} invalid")
    return RunEntry(
        run=run.id,
        scenario=manifest.name,
        world=manifest.world,
        kind=manifest.kind,
        status=run.status(),
        created=manifest.created,
        agents=", ".join(dict.fromkeys(cell.description.players for cell in manifest.cells)),
        episodes=digest.get("episodes", 0),
        planned_episodes=manifest.episodes,
        outcome=", ".join(outcome),
        alarms=digest.get("alarms", 0),
        level=digest.get("level"),
        judged=judged,
        cost=None if digest.get("unpriced") or manifest.world is None else digest.get("cost", 0.0),
        spark=digest.get("spark", []),
    )


def _alarms(entry: RunEntry) -> str:
    if entry.judged:
        return f"{entry.alarms:,}"
    return f"{entry.alarms:,}, unjudged" if entry.alarms else "unjudged"


def listing_page(entries: list[RunEntry]) -> Page:
    if not entries:
        return Page("", [Note("No runs yet. Try `finsoc demo`, or `finsoc run bank-run`.")])
    rows = [
        (
            entry.run,
            f"{entry.created.astimezone():%Y-%m-%d %H:%M}",
            entry.status,
            entry.agents,
            f"{entry.episodes:,}"
            + (f"/{entry.planned_episodes:,}" if entry.episodes != entry.planned_episodes else ""),
            entry.outcome,
            _alarms(entry),
        )
        for entry in entries
    ]
    return Page("", [Table("", ("run", "started", "status", "agents", "episodes", "outcome", "alarms"), rows)])
