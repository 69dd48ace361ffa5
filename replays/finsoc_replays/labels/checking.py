"""Check a run of labels against its prompts, its replies and the run that it labels."""

from collections import Counter
from collections.abc import Iterator

import pyarrow as pa

from finsoc_engine.llm.call_types import Completion
from finsoc_engine.llm.parsing import ParsedReply
from finsoc_engine.llm.prompts import as_data, view_text
from finsoc_engine.llm.reply_outcome import outcome_of
from finsoc_replays.labels.plan import STORED_AS, LabelSpec, stored_texts
from finsoc_replays.runner.stored_replies import read_calls
from finsoc_replays.store import Reader, Run, select
from finsoc_replays.store.texts import read_texts

_COMPARED = ("episode", "turn", "phase", "agent", "seat", "asset", "model", "subject", "text")


def label_differences(run: Run, reader: Reader) -> Iterator[str]:
    """Yield a sentence for each label that is not its reply's, or whose text is not its prompt's or its writer's."""
    spec, texts = LabelSpec.read(run), stored_texts(reader)
    [phase] = run.manifest.cells[0].description.phases
    rows, is_complete = select(reader, "labels"), run.manifest.status == "complete"
    if (texts or is_complete) and (rows.count(), len(rows.aggregate("episode", "text"))) != (spec.rows, len(texts)):
        yield f"its table of labels does not hold the {spec.rows:,} texts that it began with"
    if origin := spec.origin(run):
        with Reader([origin]) as source:
            written = _counted(read_texts(source).select(_COMPARED))
        for episode, turn, *_ in _counted(rows.read(*(STORED_AS.get(name, name) for name in _COMPARED))) - written:
            yield f"episode {episode}, turn {turn}: a labelled text is not in run {spec.run}"
    calls = sorted(read_calls(select(reader, "calls")), key=lambda call: call.attempt)
    last = {(call.episode, call.agent): call for call in calls}
    answers = select(reader, "decisions").read("episode", "agent", "action").to_pylist()
    for number, agent, action in map(dict.values, answers):
        call = last.get((number, agent))
        shown = view_text({"text": as_data(texts[number])}) if 0 <= number < len(texts) else None
        if call and not (shown and shown in call.prompt and spec.question.strip() in call.prompt):
            yield f"text {number}: its prompt does not show the text and the question"
        reply = outcome_of(Completion(call.raw or "", call.stop), phase) if call else None
        if action != (reply.values["action"] if isinstance(reply, ParsedReply) else None):
            yield f"text {number}: its label is not the one in its reply"
    distinct = len({(answer["episode"], answer["agent"]) for answer in answers})
    if distinct < len(answers) or (is_complete and distinct != len(texts) + spec.sample):
        yield f"it holds {len(answers):,} answers, for {len(texts) + spec.sample:,} questions"


def _counted(rows: pa.Table) -> Counter[tuple[object, ...]]:
    return Counter(zip(*rows.to_pydict().values(), strict=True))
