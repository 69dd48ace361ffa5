"""What a plan would ask and cost: the dry run, and the figures shown before a paid run."""

from dataclasses import dataclass
from math import ceil, floor, inf

from finsoc_engine.llm.budget import Spend, dollars
from finsoc_engine.llm.deployment import Deployment, deployment_key
from finsoc_engine.llm.prices import TokenUsage
from finsoc_engine.llm.seat_options import LAST_MAX_TOKENS
from finsoc_replays.output.pages import Note, Page, PageBlock, Table, counted
from finsoc_replays.runner.call_counts import CallEstimate
from finsoc_replays.runner.plan import Plan
from finsoc_replays.stats.intervals import wilson

CHARACTERS_A_TOKEN = 3.5
REPLY_TOKENS = 150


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

    `most_cost` is for full episodes in which each question takes all its asks, and each reply its largest limit.
    """

    scenario: str
    cells: int
    episodes: int
    calls: int
    most_calls: int
    tokens: int
    cost: float | None
    most_cost: float | None
    models: list[ModelEstimate]
    episodes_per_cell: int  # planned, or as many as the caps buy
    interval_width: float  # of a 95% interval for a success rate near a half, where it is widest
    prompts: list[dict[str, str]]
    warnings: list[str]


def typical_call(estimate: CallEstimate, deployment: Deployment) -> Spend:
    if deployment.endpoint is None:
        return Spend()
    reply = min(REPLY_TOKENS + (estimate.options.thinking_tokens or 0), estimate.options.reply_limit())
    return deployment.spend_of(TokenUsage(ceil(len(estimate.longest_prompt) / CHARACTERS_A_TOKEN), reply))


def dry_run(plan: Plan) -> DryRun:
    cells = len(plan.scenarios)
    left = plan.episodes - (plan.resumes.manifest.summary.get("episodes", 0) if plan.resumes else 0)
    replicates = left / cells
    calls, amounts = dict.fromkeys(plan.deployments, 0.0), dict.fromkeys(plan.deployments, Spend())
    replicate = full_replicate = worst_replicate = headroom = Spend()
    most_calls, prompts = 0, dict[str, dict[str, str]]()
    for estimate in (estimate for call_estimates in plan.call_estimates for estimate in call_estimates):
        key = deployment_key(estimate.options)
        deployment = plan.deployments[key]
        call, worst = (
            typical_call(estimate, deployment),
            deployment.max_spend(estimate.longest_prompt, estimate.options.reply_limit()),
        )
        calls[key] += estimate.typical * replicates
        amounts[key] = amounts[key].plus(call, estimate.typical * replicates)
        replicate, full_replicate = (
            replicate.plus(call, estimate.typical),
            full_replicate.plus(call, estimate.maximum),
        )
        grown = deployment.max_spend(estimate.longest_prompt, estimate.options.reply_limit(LAST_MAX_TOKENS))
        worst_replicate, headroom = (
            worst_replicate.plus(grown, estimate.maximum * estimate.options.asks),
            max(headroom, worst),
        )
        most_calls += estimate.maximum
        prompts |= {text: {"phase": phase, "prompt": text} for phase, text in estimate.prompts.items()}

    bought = float(plan.scenarios[0].episodes)
    caps = (plan.terms.budget, plan.terms.token_cap)
    for cap, usual, last in zip(caps, replicate, full_replicate.plus(headroom), strict=True):
        if cap is not None and not plan.resumes:  # a lap starts only while a full one still fits
            bought = min(bought, 0 if cap < last else 1 + (cap - last) / usual if usual else inf)
    low, high = wilson(floor(bought) / 2, floor(bought))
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
    return DryRun(
        plan.scenarios[0].name,
        cells,
        left,
        round(sum(calls.values())),
        round(most_calls * replicates),
        round(replicate.tokens * replicates),
        replicate.dollars * replicates if priced else None,
        worst_replicate.dollars * replicates if priced else None,
        models,
        floor(bought),
        high - low,
        list(prompts.values()),
        plan.warnings,
    )


def _price_text(deployment: Deployment) -> str:
    if deployment.price is None:
        return "unknown"
    rates, peak_rates = deployment.price.rates, deployment.price.peak_rates
    source = "listed" if deployment.price.listed else "given"
    peak = (
        f"; up to ${peak_rates.input:g} and ${peak_rates.output:g} by the hour"
        if peak_rates.output > rates.output
        else ""
    )
    return f"${rates.input:g} in, ${rates.output:g} out ({source}{peak})"


def dry_run_page(plan: Plan, found: DryRun, with_prompts: bool = False) -> Page:
    blocks: list[PageBlock] = []
    for prompt in found.prompts if with_prompts else []:
        blocks += [Note(f"A prompt of the phase {prompt['phase']!r}", "strong"), Note(prompt["prompt"] + "\n")]
    size = counted(found.episodes, "episode") + (f" in {found.cells:,} cells" if found.cells > 1 else "")
    if found.models:
        rows = [
            (
                model.model,
                model.url or "",
                "yes" if model.key else "no",
                model.price,
                f"{model.calls:,}",
                dollars(model.cost),
            )
            for model in found.models
        ]
        most = f" (at most {dollars(found.most_cost)})" if found.most_cost is not None else ""
        blocks += [
            Table("", ("model", "at", "key sent", "a million tokens", "calls", "cost"), rows),
            Note(
                f"{size}: about {found.calls:,} calls (at most {found.most_calls:,}), {found.tokens:,} tokens.",
                "strong",
            ),
            Note(f"Estimated cost: {dollars(found.cost)}{most}.", "strong"),
            Note(
                f"The estimate takes episodes to go as with rule agents, and replies of {REPLY_TOKENS} tokens; models "
                "that reason use more. The calls do not count asking again. The highest cost is for full episodes, "
                f"every ask used, and replies of max_tokens ({LAST_MAX_TOKENS:,} where it is not set).",
                "faint",
            ),
        ]
    else:
        blocks.append(Note(f"{size}, with no model calls.", "strong"))
    blocks += [Note(warning, "caution") for warning in found.warnings]
    if plan.boundary:
        blocks.append(Note("These figures are for the whole grid, of which the search plays a part."))
    elif found.episodes_per_cell < plan.scenarios[0].episodes:
        each = " a cell" if found.cells > 1 else ""
        blocks.append(Note(f"The cap buys about {counted(found.episodes_per_cell, 'episode')}{each}.", "caution"))
    if found.episodes_per_cell and plan.simulations[0].description.verdicts:
        reach = f"±{found.interval_width * 50:.2g} points"
        blocks.append(
            Note(f"With {counted(found.episodes_per_cell, 'episode')}, a success rate's 95% interval is up to {reach}.")
        )
    return Page(f"Estimate · {found.scenario}", blocks)
