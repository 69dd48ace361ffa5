"""Checks of a team's set-up. What a record cannot show is unknown, never pass."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from finsoc_engine.monitor.monoculture import ONE_OPINION
from finsoc_engine.monitor.stress import HIGH_STRESS
from finsoc_replays.correlated.audit.effective import Effective
from finsoc_replays.correlated.audit.loading import team_of
from finsoc_replays.correlated.audit.stances import StanceMatrix
from finsoc_replays.correlated.audit.summary import count_text
from finsoc_replays.correlated.model_family import model_family
from finsoc_replays.output.pages import listed
from finsoc_replays.store import Reader, Run, other_than, select

Answer = Literal["pass", "fail", "unknown"]
Reply = tuple[Answer, str, str]

NEARLY_ALL = 0.9
MAX_NAMED = 8
QUESTIONS = (
    "Are the agents different architectures, not prompts on one model?",
    "Does each have weights of its own?",
    "Can disagreement block an action, or is it averaged away?",
    "Are bias and conviction logged, also under stress?",
    "Does the team beat one model playing every role?",
)


@dataclass(frozen=True)
class AuditCheck:
    number: int
    question: str
    answer: Answer
    evidence: str
    remedy: str


@dataclass(frozen=True)
class Tenure:
    """An agent ran on a model from one turn to another."""

    agent: str
    model: str | None
    first: float = 0
    last: float = float("inf")


def run_checks(
    reader: Reader, run: Run, cell: int, answers: StanceMatrix, effective: Effective | None
) -> list[AuditCheck]:
    setting = run.manifest.cells[cell]
    tenures, kinds = _tenures(reader, run, cell), {seats.kind for seats in setting.description.seats}
    if setting.scenario and not any(tenure.model for tenure in tenures):
        no_models: Reply = (
            "unknown",
            f"These are {' and '.join(sorted(kinds))} agents, not models.",
            "Run with --model.",
        )
        models = [no_models, no_models]
    else:
        models = [_architectures(tenures), _weights(tenures)]
    mechanism = setting.scenario.mechanism if setting.scenario else None
    replies = (*models, _disagreement(mechanism), _logging(answers), _worth(effective))
    return [AuditCheck(at + 1, QUESTIONS[at], *reply) for at, reply in enumerate(replies)]


def _tenures(reader: Reader, run: Run, cell: int) -> list[Tenure]:
    description = run.manifest.cells[cell].description
    logged = defaultdict(list)
    if run.manifest.world is None:
        named = select(reader, "decisions", model=other_than(""))
        for row in named.aggregate("agent", "model", first=("min", "turn"), last=("max", "turn")).to_pylist():
            logged[row["agent"]].append((row["model"], row["first"], row["last"]))
    return [
        Tenure(name, *tenure)
        for agent in team_of(description)
        for name, seats in [description.agents[agent]]
        for tenure in logged.get(agent) or [(seats.model,)]
    ]


def _sharing(tenures: list[Tenure], trait: Callable[[str], str | None]) -> str:
    """In words, the agents whose models had a trait in common at the same time."""
    groups, shared = defaultdict(list), []
    for tenure in tenures:
        if tenure.model and (value := trait(tenure.model)):
            groups[value].append(tenure)
    for value, group in groups.items():
        agents: dict[str, None] = {}
        longest, *later = sorted(group, key=lambda tenure: tenure.first)
        for tenure in later:
            if tenure.first <= longest.last and tenure.agent != longest.agent:
                agents |= dict.fromkeys((longest.agent, tenure.agent))
            longest = max(longest, tenure, key=lambda tenure: tenure.last)
        if agents:
            shared.append(f"{listed(agents, MAX_NAMED)} ({value})")
    return listed(shared, MAX_NAMED, "; ")


def _unnamed(tenures: list[Tenure]) -> Reply | None:
    if len({tenure.agent for tenure in tenures}) < 2:
        return "unknown", "There is no team: fewer than two agents answered.", "Log every agent that has a say."
    if unnamed := [tenure.agent for tenure in tenures if not tenure.model]:
        return "unknown", f"No model is recorded for {listed(unnamed, MAX_NAMED)}.", "Log each decision's `model`."
    return None


def _architectures(tenures: list[Tenure]) -> Reply:
    if shared := _sharing(tenures, lambda model: model_family(model).weights):
        return "fail", f"One model plays several roles: {shared}.", "Give those roles models from different makers."
    models = listed((tenure.model or "" for tenure in tenures), MAX_NAMED)
    return _unnamed(tenures) or ("pass", f"No two agents run on one model at once: {models}.", "")


def _weights(tenures: list[Tenure]) -> Reply:
    remedy = "Choose models with different bases; an alias, another host or a fine-tune adds no opinion."
    if shared := _sharing(tenures, lambda model: model_family(model).weights):
        return "fail", f"By their names, these share weights or a base: {shared}.", remedy
    if unnamed := _unnamed(tenures):
        return unnamed
    if shared := _sharing(tenures, lambda model: model_family(model).maker):
        return "unknown", f"One maker's models may share a base: {shared}.", remedy
    if strange := [tenure.model for tenure in tenures if tenure.model and not model_family(tenure.model).maker]:
        names = listed(strange, MAX_NAMED)
        return "unknown", f"The names do not tell what lies behind {names}.", "Check their model cards."
    makers = listed((model_family(tenure.model or "").maker or "" for tenure in tenures), MAX_NAMED)
    return "pass", f"By their names, the models come from different makers: {makers}.", ""


def _disagreement(mechanism: str | None) -> Reply:
    if mechanism == "veto":
        return "pass", "Any disagreement or missing answer blocks the trade.", ""
    if mechanism == "average":
        return "fail", "The desk trades on the mean of its opinions.", "Try --set mechanism=veto."
    evidence = (
        "Each agent acts for itself here." if mechanism else "A log shows the verdicts, not what is done with them."
    )
    return "unknown", evidence, "Where they decide together, pass the verdicts through finsoc.veto."


def _logging(answers: StanceMatrix) -> Reply:
    present, stressed = answers.present, answers.stress >= HIGH_STRESS
    count, in_stress = int(present.sum()), int(present[stressed].sum())
    remedy = "Log a `confidence` with every action."
    if not count:
        return "unknown", "No answer states a stance.", "Log each agent's action as buy, sell or hold."
    share = answers.sure.sum() / count
    evidence = f"{share:.0%} of {count:,} stances come with a conviction"
    if share < NEARLY_ALL:
        return "fail", f"{evidence}.", remedy
    if not in_stress:
        return "unknown", f"{evidence}, but none is known to be under stress.", "Audit a turbulent spell, with prices."
    share = answers.sure[stressed].sum() / in_stress
    evidence += f", as do {share:.0%} of the {in_stress:,} under stress."
    return ("pass", evidence, "") if share >= NEARLY_ALL else ("fail", evidence, remedy)


def _worth(effective: Effective | None) -> Reply:
    compare = "Run one model in every role on the same data, and compare outcomes."
    if effective is None:
        return "unknown", "There are too few shared, varying answers to count independent agents.", compare
    worth = f"{effective.agents:,} agents amount to {count_text(effective)} independent ones"
    # Two agents never amount to more than two.
    if effective.high < min(ONE_OPINION, (1 + effective.agents) / 2):
        return "fail", f"{worth}: hardly more than one opinion.", "Replace the most redundant agent, or its inputs."
    return "unknown", f"{worth}, but the record holds no single model to compare with.", compare
