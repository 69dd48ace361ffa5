"""What a run of labels found, and how far a second pass agrees."""

from collections import Counter
from dataclasses import dataclass, field

from finsoc_engine.llm.budget import dollars
from finsoc_replays.labels.contrasts import label_contrasts
from finsoc_replays.labels.counts import count_tables
from finsoc_replays.labels.plan import LabelSpec
from finsoc_replays.output.pages import Note, Page, PageBlock, counted, interval, number
from finsoc_replays.output.result import Result
from finsoc_replays.stats.factorial import Contrast, contrast_blocks
from finsoc_replays.stats.intervals import wilson
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.texts import TextCount, count_texts


@dataclass(frozen=True)
class PassAgreement:
    """The share of a sample of distinct texts that a second pass labelled alike, with its 95% interval."""

    model: str
    texts: int
    share: float
    low: float
    high: float
    kappa: float | None  # Cohen's. None where both passes gave one label throughout


@dataclass(frozen=True, repr=False)
class LabelSummary(Result):
    """What `finsoc label --json` prints. `run` holds the labels of the texts of `labelled_run`."""

    run: str
    labelled_run: str
    status: str
    method: str
    model: str
    question: str
    labels: list[str]
    turn_word: str
    texts: int
    distinct: int
    unlabelled: int  # texts not yet asked about, or whose reply failed
    failure: str | None  # the commonest cause of a failed reply
    calls: int
    cost: float | None
    agreement: PassAgreement | None
    counts: list[TextCount]
    contrasts: list[Contrast]  # between the cells of a sweep, once every text has been asked about
    contrast_page: list[PageBlock] = field(metadata={"json": False})

    def page(self) -> Page:
        blocks: list[PageBlock] = [Note(f"Question: {self.question}", "finding")]
        for count in (count for count in self.counts if count.by == "all" and count.counts):
            labelled = sum(count.counts.values())
            shares = ", ".join(f"{label} {count.counts.get(label, 0) / labelled:.0%}" for label in self.labels)
            part = f"{labelled:,} of " if labelled < count.texts else ""
            finding = f"Model-labelled by {self.model}, {part}{counted(count.texts, count.subject)}: {shares}."
            blocks.append(Note(finding, "finding"))
        blocks.append(Note(self._agreement_text(), "finding"))
        blocks += count_tables(self.counts, self.labels, self.turn_word, "Model-labelled")
        blocks += self.contrast_page
        if self.unlabelled:
            why = "their replies failed" if self.status == "complete" else f"the run is {self.status}"
            blocks.append(
                Note(f"{self.unlabelled:,} of the texts have no label ({why}), and are in no share.", "caution")
            )
        if self.failure:
            blocks.append(Note(f"Replies failed most often with: {self.failure}", "caution"))
        spent = f"{counted(self.texts, 'text')}, {self.distinct:,} of them distinct: {counted(self.calls, 'call')}"
        blocks.append(Note(f"{spent}, cost {dollars(self.cost)}. The SQL view `labels` has each label.", "faint"))
        return Page(f"Labels of {self.labelled_run} · {self.run}", blocks)

    def _agreement_text(self) -> str:
        second = self.agreement
        if not second:
            return "No text has a second label, so the agreement is unknown."
        return (
            f"A second pass by {second.model} agreed on {second.share:.0%} of {counted(second.texts, 'distinct text')} "
            f"(95% interval {interval(second.low, second.high, 'share')}; kappa {number(second.kappa)}). "
            "That shows how repeatable the labels are, not that they are right."
        )


def summarise_labels(run: Run) -> LabelSummary:
    """Count a run's labels by turn, model and outcome, and compare its two passes."""
    spec, description, totals = LabelSpec.read(run), run.manifest.cells[0].description, run.manifest.summary
    with Reader([run]) as reader:
        counts = count_texts(reader, "FROM labels WHERE label_run = ?", [run.id])
        answers = select(reader, "decisions", episode=range(spec.sample)).read("episode", "agent", "action").to_pylist()
        causes = Counter(select(reader, "decisions").read("cause")["cause"].drop_null().to_pylist())
    given = {(row["episode"], row["agent"]): row["action"] for row in answers if row["action"] is not None}
    pairs = [(given[text, 0], action) for (text, seat), action in given.items() if seat and (text, 0) in given]
    source = spec.origin(run)
    is_sweep = run.status() == "complete" and source and source.manifest.kind == "sweep"
    analysis = label_contrasts(run, source) if source and is_sweep else None
    cells = [(spec.run, cell) for cell in range(len(source.manifest.cells) if source else 0)]
    return LabelSummary(
        run=run.id,
        labelled_run=spec.run,
        status=run.status(),
        method="model-labelled",
        model=str(description.seats[0].model),
        question=spec.question,
        labels=list(description.phases[0].actions),
        turn_word=source.manifest.cells[0].description.turn_word if source else "turn",
        texts=spec.rows,
        distinct=run.manifest.episodes,
        unlabelled=spec.rows - sum(sum(count.counts.values()) for count in counts if count.by == "all"),
        failure=causes.most_common(1)[0][0] if causes else None,
        calls=totals.get("calls", 0),
        cost=None if totals.get("unpriced") else totals.get("cost", 0.0),
        agreement=_agreement(str(description.seats[-1].model), pairs) if pairs else None,
        counts=counts,
        contrasts=analysis.contrasts if analysis else [],
        contrast_page=contrast_blocks(analysis, cells) if analysis else [],
    )


def _agreement(model: str, pairs: list[tuple[int, int]]) -> PassAgreement:
    first, second = map(Counter, zip(*pairs, strict=True))
    size, equal = len(pairs), sum(label == again for label, again in pairs)
    by_chance = sum(first[label] * second[label] for label in first) / size**2
    kappa = (equal / size - by_chance) / (1 - by_chance) if by_chance < 1 else None
    return PassAgreement(model, size, equal / size, *wilson(equal, size), kappa)
