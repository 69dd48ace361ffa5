"""A line for each stored run, from its manifest alone."""

from dataclasses import dataclass
from datetime import datetime

from finsoc_replays.pages import Note, Page, Table
from finsoc_replays.store import Run


@dataclass(frozen=True)
class Listed:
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
    cost: float | None  # unknown if any call has no price
    spark: list[float]


def listed(run: Run) -> Listed:
    manifest, digest = run.manifest, run.manifest.summary
    verdicts = manifest.cells[0].description.verdicts
    outcome = []
    if verdicts and digest.get("judged"):
        wins, judged = digest.get("successes", 0), digest["judged"]
        outcome.append(verdicts[wins > 0] if judged == 1 else f"{wins:,} of {judged:,} {verdicts[1]}")
    if digest.get("invalid"):
        outcome.append(f"{digest['invalid']:,} invalid")
    return Listed(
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
        cost=None if digest.get("unpriced") or manifest.world is None else digest.get("cost", 0.0),
        spark=digest.get("spark", []),
    )


def listing_page(entries: list[Listed]) -> Page:
    if not entries:
        return Page("", [Note("No runs yet. Try `finsoc demo`, or `finsoc run bank-run`.")])
    rows = [
        (
            one.run,
            f"{one.created.astimezone():%Y-%m-%d %H:%M}",
            one.status,
            one.agents,
            f"{one.episodes:,}" + (f"/{one.planned_episodes:,}" if one.episodes != one.planned_episodes else ""),
            one.outcome,
            f"{one.alarms:,}",
        )
        for one in entries
    ]
    return Page("", [Table("", ("run", "started", "status", "agents", "episodes", "outcome", "alarms"), rows)])
