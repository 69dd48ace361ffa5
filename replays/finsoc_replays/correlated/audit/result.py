"""The audit of one run."""

from dataclasses import dataclass
from typing import Any

from finsoc_engine.errors import InputError
from finsoc_replays.correlated.audit import checks, page, pairs, permutation_test
from finsoc_replays.correlated.audit.stances import load
from finsoc_replays.correlated.stored import RunDecomposition, decompose_run, has_ground_truth
from finsoc_replays.output.pages import Note, Page
from finsoc_replays.output.result import Result
from finsoc_replays.store import Reader, Run


@dataclass(frozen=True, repr=False)
class Audit(Result):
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
    effective_agents: pairs.Effective | None
    most_redundant: pairs.Redundant | None
    decomposition: list[RunDecomposition]
    notes: list[str]

    def page(self) -> Page:
        setting = "".join(f" · {key} = {value}" for key, value in self.values.items())
        blocks = [
            *page.agreement_blocks(self.agreement, ground_truth=bool(self.decomposition)),
            *page.event_blocks(self.events, self.stances),
            *page.question_blocks(self.questions),
            *page.pairwise_blocks(self.pairwise, self.agents),
            *page.effective_agent_blocks(self.effective_agents, self.most_redundant),
            *(Note(note, "faint") for note in self.notes),
        ]
        if self.decomposition:
            decomposed = self.decomposition[self.cell].page()
            blocks += [Note(decomposed.title, "strong"), *decomposed.blocks]
        return Page(f"Audit · {self.run}{setting}", blocks)


def audit_run(run: Run, cell: int = 0) -> Audit:
    """Whether a run's agents are several opinions or one. In a sweep, `cell` chooses the set-up."""
    cells = run.manifest.cells
    if not 0 <= cell < len(cells):
        raise InputError(f"Run {run.id} has no cell {cell}: they go from 0 to {len(cells) - 1}.")
    decomposition = decompose_run(run) if has_ground_truth(run) else []
    with Reader([run]) as reader:
        answers = load(reader, run, cell)
        effective, redundant = pairs.dependence(answers)
        if decomposition and (parts := decomposition[cell].decomposition) and (risk := parts.shared):
            count = risk.effective_agents
            rows = parts.test_rows
            effective = pairs.Effective(
                risk.agents, count.value, count.low, count.high, risk.correlation, rows, "residuals"
            )
        asked = checks.run_checks(reader, run, cell, answers, effective)
    chosen = [f"This is cell {cell} of the sweep's {len(cells)}; --cell chooses another."] if len(cells) > 1 else []
    return Audit(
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
        effective_agents=effective,
        most_redundant=redundant,
        decomposition=decomposition,
        notes=chosen + answers.left_out,
    )
