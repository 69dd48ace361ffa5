"""Estimate a plan's calls and cost without calling a model, and lay the figures out as a page."""

from dataclasses import dataclass, replace
from itertools import chain
from math import ceil, floor, inf
from statistics import NormalDist

from finsoc_engine.llm.budget import Spend, dollars
from finsoc_engine.llm.deployment import Deployment
from finsoc_engine.llm.seat_options import LAST_MAX_TOKENS
from finsoc_replays.output.pages import Note, Page, PageBlock, Table, counted
from finsoc_replays.runner.call_counts import REPLY_TOKENS
from finsoc_replays.runner.due_calls import due_in_sweep, reusing_episodes
from finsoc_replays.runner.plan import Plan
from finsoc_replays.runner.precision import main_error
from finsoc_replays.stats.factorial.differences import unpaired_episodes, unpaired_width
from finsoc_replays.stats.intervals import wilson

USUAL_WIDTH = 0.2


@dataclass(frozen=True)
class ModelEstimate:
    model: str
    url: str | None
    key: str | None  # the name of the variable whose key would be sent
    calls: int
    tokens: int
    cost: float | None
    price: str


@dataclass(frozen=True)
class DryRun:
    """`calls` and `cost` are for episodes as rule agents play them; `most_calls` for full ones.

    `most_cost` is for full episodes in which each decision takes all its asks, and each reply its largest limit.
    """

    scenario: str
    cells: int
    episodes: int
    calls: int
    most_calls: int
    reused: int  # replies that a fork or a sweep would not pay for, and that are not in `calls`
    tokens: int
    cost: float | None
    most_cost: float | None
    models: list[ModelEstimate]
    episodes_per_cell: int  # planned, or as many as the caps buy
    interval_width: float  # of a 95% interval for a success rate near a half, where it is widest
    contrast_width: float | None  # of a sweep's interval between two such rates, if pairing is of no help
    target_episodes: int | None  # a cell, for contrasts as narrow as `--precision`, or ±10 points
    target_cost: float | None
    prompts: list[dict[str, str]]
    warnings: list[str]


@dataclass(frozen=True)
class _SpendCurve:
    """Dollars or tokens by episodes per cell. Each costs `usual`, and the first `reusing` save `saved` in all."""

    usual: float
    saved: float
    reusing: int

    def spend(self, episodes: int) -> float:
        return self.usual * episodes - self.saved * min(episodes / (self.reusing or 1), 1)

    def episodes(self, amount: float) -> float:
        while_reusing = self.spend(self.reusing)
        if amount < while_reusing:
            return self.reusing * amount / while_reusing
        return (amount + self.saved) / self.usual if self.usual else inf


def dry_run(plan: Plan) -> DryRun:
    """Return the calls, tokens and cost of the episodes that a plan has yet to play."""
    cells = len(plan.scenarios)
    left = plan.episodes - (plan.resumes.manifest.summary.get("episodes", 0) if plan.resumes else 0)
    replicates = left / cells
    calls, amounts = dict.fromkeys(plan.deployments, 0.0), dict.fromkeys(plan.deployments, Spend())
    replicate = reused_replicate = full_replicate = worst_replicate = headroom = Spend()
    most_calls, prompts = 0, dict[str, dict[str, str]]()
    estimates = list(chain.from_iterable(due_in_sweep(plan) if plan.kind == "sweep" else plan.due_estimates))
    for estimate in estimates:
        key, call = estimate.options.deployment_key, estimate.typical_spend
        calls[key] += estimate.typical * replicates
        amounts[key] = amounts[key].plus(call, estimate.typical * replicates)
        replicate = replicate.plus(call, estimate.typical)
        reused_replicate = reused_replicate.plus(call, estimate.reused if plan.earlier_replies else 0)
        full_replicate = full_replicate.plus(call, estimate.maximum)
        all_asks = estimate.maximum * estimate.options.asks
        worst_replicate = worst_replicate.plus(estimate.max_spend(LAST_MAX_TOKENS), all_asks)
        headroom = max(headroom, estimate.max_spend() if estimate.maximum else Spend())
        most_calls += estimate.maximum
        for phase, text in estimate.prompts.items():  # a search has a cell for each fork that it might play
            prompts[phase if plan.search and plan.kind == "fork" else text] = {"phase": phase, "prompt": text}

    bought = planned = float(plan.scenarios[0].episodes)
    curves = [
        _SpendCurve(usual + reused, reused * planned, reusing_episodes(plan))
        for usual, reused in zip(replicate, reused_replicate, strict=True)
    ]
    caps = (plan.terms.budget, plan.terms.token_cap)
    for cap, curve, last in zip(caps, curves, full_replicate.plus(headroom), strict=True):
        if cap is not None and not plan.resumes:  # a replicate starts only while a full one still fits
            bought = min(bought, 0 if cap < last else 1 + curve.episodes(cap - last))
    low, high = wilson(floor(bought) / 2, floor(bought))
    error = _success_error(plan)
    target = unpaired_episodes(plan.precision or USUAL_WIDTH, error) if error else None
    priced = all(deployment.price for deployment in plan.deployments.values())
    models = [
        ModelEstimate(
            deployment.model,
            deployment.endpoint.url if deployment.endpoint else None,
            deployment.endpoint.key_variable if deployment.endpoint else None,
            round(calls[key]),
            round(amounts[key].tokens),
            amounts[key].dollars if deployment.price else None,
            _price_text(deployment),
        )
        for key, deployment in plan.deployments.items()
    ]
    found = DryRun(
        scenario=plan.scenarios[0].name,
        cells=cells,
        episodes=left,
        calls=round(sum(calls.values())),
        most_calls=round(most_calls * replicates),
        reused=round(sum(estimate.reused for estimate in estimates) * replicates),
        tokens=round(replicate.tokens * replicates),
        cost=replicate.dollars * replicates if priced else None,
        most_cost=worst_replicate.dollars * replicates if priced else None,
        models=models,
        episodes_per_cell=floor(bought),
        interval_width=high - low,
        contrast_width=unpaired_width(floor(bought), error) if error and bought >= 1 else None,
        target_episodes=target,
        target_cost=curves[0].spend(target) if target and priced else None,
        prompts=list(prompts.values()),
        warnings=plan.warnings,
    )
    made = plan.resumes.manifest.summary.get("calls", 0) if plan.resumes else 0
    return _scaled(found, max(plan.search.calls - made, 0)) if plan.search else found


def _success_error(plan: Plan) -> float | None:
    return main_error(plan) if plan.kind == "sweep" and plan.simulations[0].description.verdicts else None


def _resolution(plan: Plan, found: DryRun) -> list[Note]:
    """Say which differences in success a sweep's episodes will resolve, and what a narrower interval would take."""
    error = _success_error(plan)
    if not error or not found.contrast_width or plan.boundary:
        return []
    margin, width = found.contrast_width / 2, plan.precision or USUAL_WIDTH
    resolved = margin * (1 + NormalDist().inv_cdf(0.8) / -NormalDist().inv_cdf(error / 2))
    effect = f"resolves a difference of {100 * resolved:.2g} points four times in five"
    effect = effect if resolved < 0.99 else "may resolve no difference at all"
    needed = found.target_episodes or 0
    cost = f", or {dollars(found.target_cost)}" if found.target_cost else ""
    bought = f"With {counted(found.episodes_per_cell, 'episode')} a cell, a contrast's interval is about"
    reached = plan.precision and found.episodes_per_cell >= needed
    reach = "" if reached else f"{bought} ±{100 * margin:.1f} points, which {effect}. "
    return [
        Note(f"{reach}Contrasts of ±{50 * width:.3g} points take {needed:,} episodes a cell{cost}."),
        Note("That is for rates near a half. Pairing, and pooling over other keys, narrow the intervals.", "faint"),
    ]


def _scaled(found: DryRun, calls: int) -> DryRun:
    """Return the estimate for a search that makes all the calls that it may, at the same cost for each."""
    part, most = calls / max(found.calls, 1), calls / max(found.most_calls, 1)
    models = [
        replace(
            model,
            calls=round(model.calls * part),
            tokens=round(model.tokens * part),
            cost=model.cost and model.cost * part,
        )
        for model in found.models
    ]
    found = replace(found, cost=found.cost and found.cost * part, most_cost=found.most_cost and found.most_cost * most)
    counts = replace(found, calls=calls, most_calls=calls, tokens=round(found.tokens * part))
    return replace(counts, models=models, episodes=0, episodes_per_cell=0)


def _price_text(deployment: Deployment) -> str:
    if deployment.price is None:
        return "unknown"
    rates, peak = deployment.price.rates, deployment.price.peak_rates
    source = "listed" if deployment.price.listed else "given"
    if peak.output > rates.output:
        source += f"; up to ${peak.input:g} and ${peak.output:g} by the hour"
    return f"${rates.input:g} in, ${rates.output:g} out ({source})"


def _model_row(model: ModelEstimate) -> tuple[str, ...]:
    key_sent = "yes" if model.key else "no"
    return model.model, model.url or "", key_sent, model.price, f"{model.calls:,}", dollars(model.cost)


def with_search_budget(plan: Plan) -> Plan:
    """Return a new search with a budget of twice its estimate, if it has a price and no cap. Other plans stay."""
    cost = dry_run(plan).cost if plan.search and not (plan.resumes or plan.terms.capped) else None
    return replace(plan, terms=replace(plan.terms, budget=ceil(200 * cost) / 100)) if cost else plan


def cost_sentences(plan: Plan) -> list[str]:
    """Return a plan's calls and its estimated cost, a sentence each."""
    blocks = dry_run_page(plan, dry_run(plan)).blocks
    return [block.text for block in blocks if isinstance(block, Note) and block.tone == "strong"]


def dry_run_page(plan: Plan, found: DryRun, with_prompts: bool = False) -> Page:
    """Return the page that shows a dry run, optionally with one prompt of each phase."""
    blocks: list[PageBlock] = []
    for prompt in found.prompts if with_prompts else []:
        blocks += [Note(f"A prompt of the phase {prompt['phase']!r}", "strong"), Note(prompt["prompt"] + "\n")]
    size = counted(found.episodes, "episode") + (f" in {found.cells:,} cells" if found.cells > 1 else "")
    if plan.search:
        size = plan.search.size
    if found.models:
        rows = [_model_row(model) for model in found.models]
        calls = f"about {found.calls:,} calls (at most {found.most_calls:,})"
        most = f" (at most {dollars(found.most_cost)})" if found.most_cost is not None else ""
        played = "" if plan.kind == "label" else "episodes to go as with rule agents, and "
        blocks += [
            Table("", ("model", "at", "key sent", "a million tokens", "calls", "cost"), rows),
            Note(f"{size}: {calls}, {found.tokens:,} tokens.", "strong"),
            Note(f"Estimated cost: {dollars(found.cost)}{most}.", "strong"),
            Note(
                f"The estimate takes {played}replies of {REPLY_TOKENS} tokens; models "
                "that reason use more. The calls do not count asking again. The highest cost is for full episodes, "
                f"every ask used, and replies of max_tokens ({LAST_MAX_TOKENS:,} where it is not set).",
                "faint",
            ),
        ]
        if found.reused:
            blocks.append(Note(f"About {found.reused:,} more replies are known already, and are reused at no cost."))
    else:
        blocks.append(Note(f"{size}, with no model calls.", "strong"))
    blocks += [Note(warning, "caution") for warning in found.warnings]
    if plan.precision:
        blocks.append(Note("These figures are the most. Each cell stops once its contrasts are narrow enough."))
    if plan.boundary:
        blocks.append(Note("These figures are for the whole grid, of which the search plays a part."))
    elif not plan.search and found.episodes_per_cell < plan.scenarios[0].episodes:
        each = " a cell" if found.cells > 1 else ""
        blocks.append(Note(f"The cap buys about {counted(found.episodes_per_cell, 'episode')}{each}.", "caution"))
    if found.episodes_per_cell and plan.simulations[0].description.verdicts and plan.kind != "fork":
        reach = f"±{found.interval_width * 50:.2g} points"
        blocks.append(
            Note(f"With {counted(found.episodes_per_cell, 'episode')}, a success rate's 95% interval is up to {reach}.")
        )
    return Page(f"Estimate · {found.scenario}", blocks + _resolution(plan, found))
