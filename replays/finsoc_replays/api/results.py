"""What the Python calls return for a run, and finding a stored one."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from finsoc_replays.arguments import checked
from finsoc_replays.labels.result import LabelSummary, summarise_labels
from finsoc_replays.logs.summary import LogSummary
from finsoc_replays.output.pages import Page
from finsoc_replays.output.result import Result
from finsoc_replays.queries.fork_effect import Effect, fork_effect
from finsoc_replays.queries.fork_outcome import answers_of, fork_outcome, origin_of
from finsoc_replays.queries.result_page import result_page
from finsoc_replays.runner.dry_run import DryRun, dry_run_page
from finsoc_replays.runner.plan import Plan
from finsoc_replays.stats.factorial import Contrast, analyse_contrasts, stored_sample
from finsoc_replays.store import Run, Store

StoreLike = Store | str | Path | None
RunLike = Run | LogSummary | str


class RunResult(Run, Result):
    """A `Run` that shows, in a notebook, what the command that made it would print."""

    def page(self) -> Page:
        if self.manifest.episodes == 1 and (origin := origin_of(self)):
            return fork_outcome(origin[0], self)[1]
        return result_page(self)

    @property
    def contrasts(self) -> list[Contrast]:
        """Each swept level less its key's first, with simultaneous 95% intervals, as in `sweep --json`."""
        return analyse_contrasts(
            [cell.values for cell in self.manifest.cells], stored_sample([self.reloaded()])
        ).contrasts


class ForkResult(RunResult):
    """A fork's run, with who answered in it and what its change did."""

    @property
    def answered_by(self) -> str:
        """Who answered from the fork on: "agents", "emulator" or "both"."""
        return answers_of(self).answered_by

    @property
    def effect(self) -> Effect | None:
        """The first of `effects`: on success, or on the first outcome of a world that has none."""
        return fork_effect(self)[0].effect

    @property
    def effects(self) -> list[Effect]:
        """The change's effect on each outcome, with its 95% interval. Raises InputError if it had no `repeats`."""
        return fork_effect(self)[0].outcomes


class LabelResult(RunResult):
    """A run of labels. Its `labels` has a row for each text."""

    @property
    def summary(self) -> LabelSummary:
        """The `counts` of each label by turn, model and outcome, and the `agreement` of the second pass."""
        return summarise_labels(self.reloaded())


@dataclass(frozen=True, repr=False)
class CostEstimate(Result, DryRun):
    """A dry run that shows itself in a notebook."""

    plan: Plan

    def page(self) -> Page:
        return dry_run_page(self.plan, self, with_prompts=True)


@checked
def load(run: RunLike = "latest", *, store: StoreLike = None) -> RunResult:
    """Return a stored run, given its id, a prefix of that, "latest", or the summary that `import_log` returned."""
    if isinstance(run, LogSummary):
        store, run = store or run.store, run.run
    stored = Store.of(store).find(run) if isinstance(run, str) else run.reloaded()
    result = {"fork": ForkResult, "label": LabelResult}.get(stored.manifest.kind, RunResult)
    return result(stored.folder, stored.manifest, stored.stamp)


def load_all(runs: RunLike | Sequence[RunLike], store: StoreLike) -> list[Run]:
    """Return the stored runs, given one run or several."""
    return [load(run, store=store) for run in ([runs] if isinstance(runs, Run | LogSummary | str) else runs)]
