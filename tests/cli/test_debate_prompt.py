import pytest

from model_server import ModelServer


@pytest.mark.parametrize(("team", "first"), [("debate", "explanation"), ("one-model", "action")])
def test_only_a_debate_argues_before_it_decides(finsoc, team, first):
    with ModelServer() as server:
        settings = ("--set", f"params.team={team}", "--set", "params.days=2")
        assert finsoc("run", "desk", *settings, "--model", "openai:m", "--base-url", server.url).status == 0
    assert {next(iter(seen.schema["properties"])) for seen in server.seen} == {first}
