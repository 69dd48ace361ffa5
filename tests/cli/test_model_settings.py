"""Settings are checked before any call, and those that pass are sent. Only dry runs name a provider's own address."""

import re
from pathlib import Path

import pytest

from model_runs import seated, sized
from model_server import Fail, ModelServer, Say

ROOT = Path(__file__).parents[2]


def setting(settings):
    return [word for item in settings.split() for word in ("--set", f"llm.{item}")]


def dry_run(finsoc, model, settings=""):
    return finsoc("run", *sized(1, 1, 1), "--model", model, *setting(settings), "--dry-run", "--json")


@pytest.mark.parametrize(
    ("model", "settings", "cause"),
    [
        ("anthropic:claude-haiku-4-5", "temperature=1", "rejects temperature"),
        ("anthropic:claude-sonnet-5-6", "top_p=0.9", "rejects top_p"),
        ("anthropic:claude-sonnet-5-6", "seed=0", "rejects seed"),
        ("anthropic:claude-sonnet-5", "thinking_tokens=2000", "Use reasoning_effort"),
        ("anthropic:claude-haiku-4-5", "thinking_tokens=500", "below 1024"),
        ("anthropic:claude-haiku-4-5", "thinking_tokens=2000 max_tokens=2000", "must be above"),
        ("anthropic:claude-haiku-4-5", "reasoning_effort=low", "Use thinking_tokens"),
        ("anthropic:claude-opus-5-6", "reasoning_effort=minimal", "one of low, medium"),
        ("openai:gpt-6-luna", "temperature=0.2", "reasoning_effort to none"),
        ("openai:gpt-5.4", "top_p=0.5 reasoning_effort=low", "rejects top_p"),
        ("openai:gpt-5.5-pro", "", "Responses API"),
        ("ollama:qwen3", "thinking_tokens=2000", "no thinking_tokens"),
    ],
)
def test_the_dry_run_refuses_what_the_provider_would(finsoc, model, settings, cause):
    refused = dry_run(finsoc, model, settings)
    assert (refused.status, cause in refused.err) == (2, True)


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        ("anthropic:claude-haiku-4-5-20251001", "thinking_tokens=2000"),
        ("anthropic:claude-opus-5-6", "reasoning_effort=max"),
        ("openai:gpt-6-luna", "temperature=0.2 reasoning_effort=none"),
        ("openai:gpt-5.4", "temperature=0.2 seed=1"),
    ],
)
def test_the_dry_run_passes_what_the_provider_takes(finsoc, model, settings):
    assert dry_run(finsoc, model, settings).json["warnings"] == []


@pytest.mark.parametrize(
    ("model", "settings", "sent"),
    [
        ("anthropic:local", "temperature=0 top_p=0.5 seed=0", {"temperature": 0, "top_p": 0.5, "seed": 0}),
        ("anthropic:claude-opus-4-8", "reasoning_effort=low", {"thinking": {"type": "adaptive"}}),
        ("anthropic:local", "thinking_tokens=2000", {"thinking": {"type": "enabled", "budget_tokens": 2000}}),
        ("openai:local", "reasoning_effort=low max_tokens=99", {"reasoning_effort": "low", "max_tokens": 99}),
        (
            "openrouter:maker/m",
            "thinking_tokens=2000",
            {"reasoning": {"max_tokens": 2000}, "provider": {"require_parameters": True}},
        ),
    ],
)
def test_every_accepted_setting_is_sent(finsoc, model, settings, sent):
    with ModelServer() as server:
        assert finsoc("run", *sized(1, 1, 1), *seated(server, model), *setting(settings)).status == 0
    assert {key: server.seen[0].body[key] for key in sent} == sent


def test_a_router_with_no_host_for_the_parameters_loses_the_schema_but_never_a_setting(finsoc):
    def script(seen):
        unmet = seen.schema or "seed" in seen.body
        return Fail(404, "No endpoints found that can handle the requested parameters.") if unmet else Say("0%")

    with ModelServer(script) as server:
        stopped = finsoc("run", *sized(1, 1, 1), *seated(server, "openrouter:maker/m"), *setting("seed=1"))
        assert "--unset llm.seed" in stopped.err
        assert finsoc("resume", "latest", "--unset", "llm.seed").status == 0


@pytest.mark.parametrize(
    ("model", "warning"), [("openai:gpt-5-mini", "2026-12-11"), ("anthropic:claude-sonnet-4-5", "does not list")]
)
def test_a_retired_model_gets_a_warning_and_still_runs(finsoc, model, warning):
    assert warning in dry_run(finsoc, model).json["warnings"][0]
    with ModelServer() as server:
        done = finsoc("run", *sized(1, 1, 1), *seated(server, model), "--json")
    assert (done.status, warning in done.err) == (0, True)
    assert done.json["models"][0]["cost"] is None  # this host is not the maker


def test_the_manual_names_only_models_that_the_sdks_list_as_current(finsoc):
    from openai.types import ChatModel

    files = [ROOT / "README.md", ROOT / "scenarios.toml", *ROOT.glob("docs/**/*.md")]
    text = " ".join(file.read_text("utf-8") for file in files)
    models = set(re.findall(r"\b(?:openai:(?:gpt-|o\d)|anthropic:claude-)[\w.-]*\w", text))
    assert len(models) >= 3
    for model in models:
        found = dry_run(finsoc, model).json
        assert (found["warnings"], found["cost"] > 0) == ([], True)
        assert model.startswith("anthropic:") or model.removeprefix("openai:") in ChatModel.__args__
