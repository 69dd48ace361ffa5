"""The audit of one run."""

from dataclasses import dataclass, replace
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_replays.correlated.audit import checks, page, pairs, permutation_test
from finsoc_replays.correlated.audit.effective import Effective, widened
from finsoc_replays.correlated.audit.findings import Findings, find
from finsoc_replays.correlated.audit.loading import load
from finsoc_replays.correlated.audit.summary import summary
from finsoc_replays.correlated.stored import RunDecomposition, decompose_run, has_ground_truth
from finsoc_replays.output.pages import Note, Page, counted
from finsoc_replays.output.result import Result
from finsoc_replays.store import Reader, Run


@dataclass(frozen=True, repr=False)
class Audit(Findings, Result):
    """Whether a team is several opinions or one. `summary` has the five answers in words."""

    summary: list[str]
    run: str
    cell: int
    values: dict[str, Any]  # what a sweep set in that cell
    agents: list[str]
    stances: tuple[str, str, str]  # the words for -1, 0 and +1
    turns: int
    agreement: permutation_test.Agreement
    events: list[permutation_test.HerdingEvent]
    questions: list[checks.AuditCheck]
    pairwise: dict[str, pairs.Matrix]  # "all", "calm" and "stress"
    decomposition: list[RunDecomposition]
    notes: list[str]

    def page(self) -> Page:
        """Return the five answers, then the detail of each."""
        setting = "".join(f" · {key} = {value}" for key, value in self.values.items())
        blocks = [
            *(Note(f"{place}. {answer}", "finding") for place, answer in enumerate(self.summary, 1)),
            *(Note(note, "faint") for note in self.notes),
            *page.agreement_blocks(self.agreement, self.under_stress, ground_truth=bool(self.decomposition)),
            *page.effective_agent_blocks(self),
            *page.following_blocks(self.following),
            *page.payoff_blocks(self.payoff),
            *page.event_blocks(self.run, self.events, self.stances),
            *page.question_blocks(self.questions),
            *page.pairwise_blocks(self.pairwise, self.agents),
        ]
        if self.decomposition:
            decomposed = self.decomposition[self.cell].page()
            blocks += [Note(decomposed.title, "strong"), *decomposed.blocks]
        return Page(f"Audit · {self.run}{setting}", blocks)


def audit_run(run: Run, cell: int = 0) -> Audit:
    """Whether a run's agents are several opinions or one. In a sweep, `cell` chooses the set-up."""
    cells, is_log = run.manifest.cells, run.manifest.world is None
    if not 0 <= cell < len(cells):
        raise InputError(f"Run {run.id} has no cell {cell}: they go from 0 to {len(cells) - 1}.")
    decomposition = decompose_run(run) if has_ground_truth(run) else []
    with Reader([run]) as reader:
        answers = load(reader, run, cell)
        found = find(answers)
        if decomposition:
            found = _by_errors(found, decomposition[cell])
        asked = checks.run_checks(reader, run, cell, answers, found.effective_agents)
    notes = [f"This is cell {cell} of the sweep's {len(cells)}; --cell chooses another."] if len(cells) > 1 else []
    if found.splits:
        notes.append(f"Left out of the returns: {counted(found.splits, 'price move')} across a share split.")
    if found.payoff.veto.priced and any(series.name == "fundamental" for series in cells[cell].description.series):
        notes.append("The agents' orders move this price: returns include that, and a real veto would change them.")
    return Audit(
        **vars(found),
        summary=summary(found, cells[cell].description.turn_word, trading=is_log or bool((answers.market > 0).any())),
        run=run.id,
        cell=cell,
        values=cells[cell].values,
        agents=answers.agents,
        stances=cells[cell].description.stances,
        turns=len(answers.turns["turn"]),
        agreement=permutation_test.agreement(answers),
        events=permutation_test.largest_events(answers),
        questions=asked,
        pairwise=pairs.matrices(answers),
        decomposition=decomposition,
        notes=notes + answers.left_out,
    )


def _by_errors(found: Findings, decomposed: RunDecomposition) -> Findings:
    """With a ground truth, agents are right to agree on it, so those who vary are counted by their residuals."""
    if not (parts := decomposed.decomposition) or not (risk := parts.shared) or found.unvarying or found.maybe_slow:
        return found
    count = widened(risk.effective_agents, risk.agents, parts.test_rows)
    effective = Effective(risk.agents, *count, risk.correlation, parts.test_rows, "residuals")
    if risk.correlation.low <= 0 and found.best_change and found.best_change.action == "replace":
        found = replace(found, best_change=None)
    return replace(found, effective_agents=effective)
