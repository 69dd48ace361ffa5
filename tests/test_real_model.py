"""A real model through both SDKs. `make test-model` serves one and runs these; without it they fail, not skip."""

import os
from pathlib import Path

import pytest

from model_runs import count, rows

pytestmark = pytest.mark.real_model

SCENARIOS = """
[small]
world = "bank-run"
params = { depositors = 4, rounds = 2, cap = 5 }
llm = { max_tokens = 120, asks = 2, concurrency = 1, seed = 1 }

[mixed]
extends = "small"
agents = [
  { kind = "llm", count = 1, model = "openai:smollm2", persona = "You are calm." },
  { kind = "llm", count = 1, model = "anthropic:smollm2" },
  { kind = "rule", count = 1 },
  { kind = "script", probabilities = [0] },
]
"""


@pytest.mark.parametrize(
    ("arguments", "models"),
    [
        (("small", "--model", "openai:smollm2"), {"openai:smollm2"}),
        (("small", "--model", "anthropic:smollm2"), {"anthropic:smollm2"}),
        (("mixed",), {"openai:smollm2", "anthropic:smollm2"}),
    ],
)
def test_a_bank_run_is_played_stored_verified_and_replayed(finsoc, store, arguments, models):
    Path("scenarios.toml").write_text(SCENARIOS)
    done = finsoc("run", *arguments, "--base-url", os.environ["LOCAL_MODEL_URL"], "--json")
    replied = rows(store, "SELECT DISTINCT model FROM calls WHERE raw != '' AND input_tokens > 0 AND output_tokens > 0")
    assert {row["model"] for row in replied} == models
    # This server enforces the schema on OpenAI's protocol alone. Without it, the small model's replies are unreadable.
    if "anthropic:smollm2" in models:
        assert (done.status, done.json["status"]) == (1, "interrupted")
        assert "Nearly all calls to anthropic:smollm2" in done.err
        assert not count(store, "decisions WHERE model = 'anthropic:smollm2' AND probability IS NOT NULL")
    else:
        assert (done.status, done.json["status"]) == (0, "complete")
        assert count(store, "decisions WHERE status = 'ok'") == count(store, "calls WHERE error IS NULL") > 0
    assert count(store, "decisions WHERE status = 'failed' AND (probability IS NOT NULL OR cause IS NULL)") == 0
    assert finsoc("verify", "latest").status == finsoc("replay", "latest").status == 0
