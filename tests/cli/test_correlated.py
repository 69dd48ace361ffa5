import random
import re
from pathlib import Path

import numpy as np
import pytest

from finsoc_replays import Catalogue
from finsoc_replays.report.contents import run_pages
from finsoc_replays.studies.capability.setups import capability_setups
from model_server import ModelServer, Say

LAMBDAS = {"claude-a": 1.0, "claude-b": 1.5, "gpt-a": 2.0, "qwen-a": 0.5}
MODELS = [word for name in LAMBDAS for word in ("--model", f"openai:{name}")]


def planted(seen):
    """The two claudes share most of their quirks."""
    situation = seen.user[seen.user.index("recent prices") :]
    gap = float(re.search(r"fair value: ([\d.]+)", situation)[1]) - 100
    family, own = (random.Random(who + situation).gauss() for who in (seen.model[:-2], seen.model))
    order = round(LAMBDAS[seen.model] * gap + 3 * family + own)
    action = "buy" if order > 0 else "sell" if order else "hold"
    return Say({"reasoning": "", "action": action, "quantity": abs(order), "conviction": 0.5})


def clean(text):
    return not re.search(r"\b(nan|NaN|inf|None)\b", text)


@pytest.mark.slow
def test_a_panel_stops_at_its_budget_resumes_and_finds_what_was_planted(finsoc):
    with ModelServer(planted) as server:
        paid = ("--base-url", server.url, "--price", "1,1", "--repeats", 1)
        assert finsoc("panel", *MODELS, *paid, "--dry-run").status == 0 and not server.seen
        stopped = finsoc("panel", *MODELS, *paid, "--budget", 0.03)
        assert stopped.status == 1 and stopped.err.count("finsoc resume") == 1 and clean(stopped.out)
        assert 0 < len(server.seen) * 450e-6 <= 0.03
        assert finsoc("resume", "latest", "--price", "1,1", "--budget", 5).status == 0
        assert len({(one.model, one.user) for one in server.seen}) == len(server.seen) == 4 * 64
    scores = [word for place, name in enumerate(LAMBDAS) for word in ("--score", f"openai:{name}={place}")]
    result = finsoc("panel", "--run", "latest", *scores, "--json", "--figure", "panel.svg").json
    found = [model["responsiveness"]["value"] for model in result["decomposition"]["models"]]
    assert found == pytest.approx(list(LAMBDAS.values()), abs=0.2)
    assert result["correlation"][0][1] > 0.75 and result["decomposition"]["shared"]["family_part"]["low"] > 0.3
    assert not {"openai:claude-a", "openai:claude-b"} <= set(result["team"]["members"])
    assert result["regression"]["same_provider"]["coefficient"] > 0.5
    situations = {seen.user[seen.user.index("recent prices") :] for seen in server.seen}
    shared_variance = np.var([3 * random.Random("claude" + situation).gauss() for situation in situations])
    capability, floors, kin = np.array(result["floor_regression"]["pairs"]).T
    assert floors[kin == 1] == pytest.approx([shared_variance], rel=0.2)
    slope = np.polyfit(capability[kin == 0], floors[kin == 0], 1)[0]
    assert result["floor_regression"]["capability"]["coefficient"] == pytest.approx(slope)
    assert "bootstrap" in Path("panel.csv").read_text("utf-8") and not result["rule_agents"]


def test_failing_and_constant_models_are_named_and_never_count_as_holding(finsoc):
    def script(seen):
        if seen.model == "gpt-a":
            return Say("Let me get back to you.")
        return Say({"reasoning": "", "action": "buy", "quantity": 5, "conviction": 1})

    with ModelServer(script) as server:
        done = finsoc("panel", *MODELS[2:6], "--base-url", server.url, "--repeats", 1)
    assert re.search(r"Left out .*gpt-a", done.out) and re.search(r"No residual .*claude-b", done.out)
    assert re.search(r"gpt-a +\w+ +64 +64", done.out) and "floor are unknown" in done.out and clean(done.out)
    assert re.search(r"100% of the replies of openai:gpt-a failed.*no JSON", done.out)


def test_a_rule_panel_says_what_it_is(finsoc):
    done = finsoc("panel")
    assert (
        done.status == 0 and "not models" in done.out and "Least correlated team of 3" in done.out and clean(done.out)
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("panel", "--team", 7), "team of 7"),
        (("panel", "--score", "rule-0=1"), "no score for rule-1"),
        (("panel", "--score", "rule-0=high"), "MODEL=NUMBER"),
        (("panel", "--score", "rule0=1"), "Did you mean 'rule-0'"),
        (("panel", "--score", "rule-0=1", "--score", "rule-0=2"), "rule-0 twice"),
        (("panel", "--run", "latest", "--repeats", 2), "as it was played"),
        (("panel", "--scenario", "market"), "no panel"),
        (("panel", "--figure", "x.gif"), "x.gif"),
        (("reproduce", "desk", "--episodes", 1), "2 episodes"),
        (("reproduce", "billing", "--set", "params.payer=3"), "params.payers"),
    ],
)
def test_bad_input_is_refused_before_anything_is_played(finsoc, store, arguments, cause):
    done = finsoc(*arguments)
    assert done.status == 2 and cause in done.err and store.runs() == []


@pytest.mark.slow
def test_the_capability_study_finds_the_floor_and_what_each_remedy_removes(finsoc, monkeypatch):
    monkeypatch.setattr("finsoc_replays.studies.capability.setups.MAX_DECISIONS", 400_000)
    study = finsoc("reproduce", "capability", "--episodes", 40, "--json", "--figure", "study.svg").json
    at_100 = {floor["remedy"]: floor for floor in study["floors"] if floor["traders"] == 100}
    assert at_100["none"]["floor"]["value"] == pytest.approx(0.48 * 4, rel=0.1)
    removed = [one["removed"] for one in at_100.values()]
    assert removed == pytest.approx([0, 0.18 * 0.8 / 0.48, 0.15 / 0.48, 0, 0.294 / 0.48], abs=0.07)
    largest = next(floor for floor in study["floors"] if floor["traders"] == 10_000)
    assert largest["variance_of_mean"] > 500 * largest["independent"]
    assert "published" in Path("study.csv").read_text("utf-8")
    fresh, _, lasting = study["markets"]
    assert abs(fresh["serial_correlation"]["value"]) < 0.05 and 0.75 < lasting["serial_correlation"]["value"] < 0.9
    assert lasting["tracking_error"]["low"] > fresh["tracking_error"]["high"] and study["regression"] is None


@pytest.mark.slow
def test_the_floor_is_regressed_on_the_scores_of_models(finsoc):
    def trader(seen):
        prices = re.search(r"recent prices: .*", seen.user)[0]
        order = round(int(seen.model[1:]) ** 0.5 * random.Random(prices).uniform(-2, 2))
        action = "buy" if order > 0 else "sell" if order else "hold"
        return Say({"reasoning": "", "action": action, "quantity": abs(order), "conviction": 0.5})

    models = [word for variance in (1, 25, 400) for word in ("--model", f"openai:m{variance}")]
    scores = [word for variance in (1, 25, 400) for word in ("--score", f"openai:m{variance}={variance}")]
    small = ("--episodes", 2, "--set", "params.traders=3", "--set", "params.rounds=8")
    with ModelServer(trader) as server:
        study = ("reproduce", "capability", *models, "--base-url", server.url, *small)
        assert "no score for openai:m400" in finsoc(*study, *scores[:4]).err and not server.seen
        assert finsoc(*study, *scores).status == 0
    result = finsoc("reproduce", "capability", "--run", "latest", "--json").json
    floors = [market["floor"]["value"] for market in result["markets"]]
    assert floors == sorted(floors) and result["regression"]["points"] == 3
    assert result["regression"]["slope"]["value"] == pytest.approx(np.polyfit([1, 25, 400], floors, 1)[0])
    doubled = [word for variance in (1, 25, 400) for word in ("--score", f"openai:m{variance}={2 * variance}")]
    halved = finsoc("reproduce", "capability", "--run", "latest", *doubled, "--json").json["regression"]["slope"]
    assert halved["value"] == pytest.approx(result["regression"]["slope"]["value"] / 2)


@pytest.mark.slow
def test_a_study_too_short_to_measure_says_so(finsoc):
    done = finsoc("reproduce", "capability", "--episodes", 2, "--set", "params.rounds=2", "--figure", "short.svg")
    assert done.status == 0 and "too few rounds" in done.out and clean(done.out)


def test_the_desk_and_billing_studies_state_their_assumptions(finsoc):
    rows = {
        (row["team"], row["rule"]): row for row in finsoc("reproduce", "desk", "--episodes", 400, "--json").json["rows"]
    }
    assert rows["mixed", "veto"]["accuracy"]["low"] > rows["one-model", "veto"]["accuracy"]["high"]
    for study in ("desk", "billing"):
        done = finsoc(
            "reproduce", study, "--episodes", 3, "--set", f"params.{'days' if study == 'desk' else 'rounds'}=9"
        )
        assert "follows from the stated assumptions" in done.out and "(rule agents)" in done.out and clean(done.out)


def test_rule_agents_in_a_stored_study_are_no_models(finsoc):
    done = finsoc("reproduce", "desk", "--model", "rule", "--set", "params.days=3")
    assert done.status == 0 and re.search(r"not\s+models", done.out)


def test_replaying_the_same_prices_does_not_narrow_the_accuracy(finsoc):
    prices = [round(100 + random.Random(day).gauss(), 2) for day in range(60)]
    study = finsoc("reproduce", "desk", "--episodes", 500, "--set", f"params.prices={prices}", "--json").json
    assert all(row["accuracy"]["high"] - row["accuracy"]["low"] > 0.2 for row in study["rows"])


@pytest.mark.parametrize("kind", ["neutral", "adversarial"])
def test_own_commentary_stands_for_one_kind_in_the_study(kind):
    base = Catalogue().get("market", {"params.commentary": kind, "params.commentary_items": ["Mine."]})
    for setup in capability_setups(base, []):
        params = setup.scenario.params
        assert bool(params["commentary_items"]) == (params["commentary"] == kind)


@pytest.mark.parametrize(
    ("study", "settings"),
    [
        ("capability", ("traders=2", "rounds=2")),
        ("desk", ("days=2",)),
        ("billing", ("providers=1", "payers=1", "rounds=9")),
    ],
)
def test_a_study_runs_on_models_and_is_read_again_from_the_store(finsoc, study, settings):
    small = [word for setting in settings for word in ("--set", f"params.{setting}")]
    with ModelServer() as server:
        done = finsoc("reproduce", study, *MODELS[:4], "--base-url", server.url, "--episodes", 2, *small)
    assert done.status == 0 and f"0 of {len(server.seen)} replies failed" in done.out and clean(done.out)
    assert "stated assumptions" not in done.out
    assert finsoc("reproduce", study, "--run", "latest").out == done.out
    assert finsoc("verify", "latest").status == 0


def test_a_panel_keeps_its_scores_and_team_size_for_its_report(finsoc, store):
    names = [candidate["name"] for candidate in finsoc("panel", "--repeats", 1, "--json").json["candidates"]]
    scores = [word for place, name in enumerate(names) for word in ("--score", f"{name}={place}")]
    played = finsoc("panel", "--repeats", 1, "--team", 2, *scores, "--json").json
    assert played["regression"] and finsoc("panel", "--run", "latest", "--json").json == played
    sections = run_pages(store.find("latest"))
    assert any("capability" in getattr(block, "title", "") for page in sections for block in page.blocks)
