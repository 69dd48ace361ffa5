"""A run of labels: its plan, and asking about each distinct text once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property, partial
from hashlib import blake2b
from math import ceil
from typing import Any

import numpy as np
import pyarrow as pa

from finsoc_engine.draws import Draws
from finsoc_engine.errors import InputError, unknown
from finsoc_engine.llm.terms import Terms
from finsoc_engine.loop import Step, decide
from finsoc_engine.policy import StoredViewRequest
from finsoc_engine.rows import decision_rows
from finsoc_engine.scenario import AgentGroup, Scenario
from finsoc_engine.simulation import Simulation
from finsoc_engine.validation import validated
from finsoc_replays.labels.world import TURN_TEMPLATE, LabelParams, LabelWorld
from finsoc_replays.output.pages import counted
from finsoc_replays.runner.call_counts import CallEstimate, estimate_calls
from finsoc_replays.runner.plan import Plan, Search
from finsoc_replays.runner.scheduler import QUEUE_DEPTH, Scheduler, raise_worst
from finsoc_replays.runner.setting_changes import CHANGEABLE
from finsoc_replays.runner.stored_spec import StoredSpec
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.label_view import KIND, PREFIX
from finsoc_replays.store.store import written_run
from finsoc_replays.store.texts import SUBJECTS, read_texts

LABELS, SAMPLE = ("yes", "no"), 100
TEXTS_AT_ONCE = 8  # whose answers are stored together
STORED_AS = {"episode": "source", "phase": "phase_name", "agent": "agent_name", "asset": "asset_name"}


class LabelSpec(StoredSpec):
    """What a run of labels keeps in its manifest's details."""

    KEY = KIND

    question: str
    subject: str | None
    rows: int  # texts, equal ones included
    sample: int  # the first so many distinct texts get a second pass


@dataclass(frozen=True)
class _LabelPlan(Plan):
    texts: Sequence[str] = ()

    @cached_property
    def simulations(self) -> list[Simulation]:
        return [self._simulation("")]

    @cached_property
    def due_estimates(self) -> list[list[CallEstimate]]:
        """The calls for a text of about the mean length. Only a sample gets the second."""
        mean = sum(map(len, self.texts)) / len(self.texts)
        example = min((text for text in self.texts if len(text) >= mean), key=len)
        first, second = estimate_calls(self._simulation(example), 0, self.explanation_key, self.deployments)
        return [[first, replace(second, typical=self.details[KIND]["sample"] / len(self.texts), prompts={})]]

    def _simulation(self, example: str) -> Simulation:
        params = validated(LabelParams, self.scenarios[0].params, "the question and its labels")
        return Simulation.of(self.scenarios[0], LabelWorld(params, example))


def label_plan(
    run: Run,
    question: str,
    models: Sequence[str],
    terms: Terms,
    labels: Sequence[str] = LABELS,
    subject: str | None = None,
    *,
    sample: int = SAMPLE,
    settings: Mapping[str, Any] | None = None,
    base_url: str | None = None,
) -> Plan:
    """Return the plan in which the first of `models` labels a run's texts, and the last labels a sample again.

    `settings` are keys such as `llm.temperature`. Raises InputError if there is nothing to label.
    """
    if subject not in (None, *SUBJECTS):
        raise unknown("subject", str(subject), SUBJECTS)
    if "rule" in models:
        raise InputError("A rule agent cannot label texts. Name a model, as PROVIDER:NAME.")
    if sample < 1:
        raise InputError(f"The second pass needs a sample of 1 or more, not {sample}.")
    settings = settings or {}
    allowed = [f"llm.{name}" for name in CHANGEABLE]
    for key in settings:
        if key not in allowed:
            raise unknown("setting", key, allowed)
    run = written_run(run)
    rows, texts = _numbered(run, subject)
    if not texts:
        why = "Rule agents write no explanations, and only a scenario with `talk` has messages."
        raise InputError(f"Run {run.id} has no {subject or 'explanation or message'} to label. {why}")
    llm = {key.removeprefix("llm."): value for key, value in settings.items()}
    scenario = Scenario(
        name=f"{PREFIX}{run.id}",
        world=KIND,
        mechanism="none",
        episodes=len(texts),
        params={"question": question, "labels": list(labels)},
        # Another order of the labels, so that a model without randomness does not agree with itself by default.
        agents=(AgentGroup.of_model(models[0], count=1), AgentGroup.of_model(models[-1], option_order="reversed")),
        base_url=base_url,
        llm=llm | {"turn_template": TURN_TEMPLATE, "explanation": "before"},
    )
    spec = LabelSpec(run=run.id, question=question, subject=subject, rows=len(rows), sample=min(sample, len(texts)))
    return _with_texts(Plan([scenario], terms, kind=KIND, details=spec.details()), spec, texts, rows)


def restore_plan(plan: Plan, run: Run) -> Plan:
    """Add its texts to the plan that resumes a run of labels."""
    spec = LabelSpec.read(run)
    with Reader([run]) as reader:
        if texts := stored_texts(reader):
            return _with_texts(plan, spec, texts, None)
    rows, texts = _numbered(written_run(run), spec.subject)  # it was killed before its first commit
    if (len(rows), len(texts)) != (spec.rows, run.manifest.episodes):
        raise InputError(f"Run {spec.run} has changed since run {run.id} began. Label it again.")
    return _with_texts(plan, spec, texts, rows)


def stored_texts(reader: Reader) -> list[str]:
    """Return the distinct texts of a run of labels, by number."""
    return list(map(str, select(reader, "labels").aggregate("episode", text=("min", "text"))["text"].to_pylist()))


def _numbered(run: Run, subject: str | None) -> tuple[pa.Table, list[str]]:
    """Return the rows of `labels` and the distinct texts, sorted by hash so that any prefix is a fair sample."""
    with Reader([run]) as reader:
        rows = read_texts(reader, subject)
    written = list(map(str, rows["text"].to_pylist()))
    texts = sorted(set(written), key=lambda text: blake2b(text.encode()).digest())
    numbers = {text: number for number, text in enumerate(texts)}
    rows = rows.rename_columns([STORED_AS.get(name, name) for name in rows.column_names])
    return rows.append_column("episode", pa.array([numbers[text] for text in written], pa.int32())), texts


def _with_texts(plan: Plan, spec: LabelSpec, texts: list[str], unstored: pa.Table | None) -> Plan:
    size = f"{counted(spec.rows, 'text')}, {len(texts):,} of them distinct, and a second pass on {spec.sample:,}"
    search = Search(len(texts) + spec.sample, partial(_label, texts, spec.sample, unstored), "Labelling", size)
    return replace(
        _LabelPlan(**{item.name: getattr(plan, item.name) for item in fields(plan)}), search=search, texts=texts
    )


async def _label(texts: list[str], sample: int, unstored: pa.Table | None, scheduler: Scheduler) -> None:
    """Store the texts, and then get every answer that is lacking. Raises RunHaltedError at a cap."""
    if unstored:
        scheduler.call_log.write([("labels", {name: unstored[name].to_numpy() for name in unstored.column_names})])
        await scheduler.commit()
    due = np.column_stack([np.ones(len(texts), bool), np.arange(len(texts)) < sample])
    with Reader([scheduler.run]) as reader:
        answered = select(reader, "decisions").read("episode", "agent")
    due[answered["episode"].to_numpy(), answered["agent"].to_numpy()] = False
    numbers = np.flatnonzero(due.any(axis=1)).astype(np.int32)
    batches = (numbers[first : first + TEXTS_AT_ONCE] for first in range(0, len(numbers), TEXTS_AT_ONCE))
    [simulation] = scheduler.simulations
    world, [phase] = simulation.world, simulation.description.phases

    async def work() -> None:
        for episodes in batches:
            who, views = due[episodes], [world.present(phase, {"text": texts[number]}) for number in episodes]
            request = StoredViewRequest(world, phase, 1, episodes, 0, who, {}, {}, Draws.of(0, episodes), views=views)
            decisions = await decide(list(simulation.groups), request)
            rows = decision_rows(simulation.description, episodes, 1, Step(phase, {}, who, decisions), decisions.values)
            scheduler.call_log.write([("decisions", rows)])

    workers = ceil(QUEUE_DEPTH * max(scheduler.client.concurrency.values()) / TEXTS_AT_ONCE)
    await raise_worst(work() for _ in range(workers))
