"""Small runs against the scripted server."""

import shlex

from finsoc_engine import Scenario
from finsoc_engine.llm import rate_limit
from finsoc_engine.llm.terms import Terms
from finsoc_replays import Job
from finsoc_replays.output.pages import Note
from finsoc_replays.queries.decision import decision_page
from finsoc_replays.queries.episode import Episode
from finsoc_replays.store import Reader

BOTH = ("openai", "anthropic")


def bank(server, model="openai:m", depositors=5, rounds=2, **keys):
    params = {"depositors": depositors, "rounds": rounds, "cap": 15}
    return Scenario(world="bank-run", params=params, model=model, base_url=server.url, **keys)


def seated(server, model="openai:m"):
    return "--model", model, "--base-url", server.url


def sized(depositors=5, rounds=3, episodes=3):
    return "bank-run", "--set", f"params={{depositors={depositors}, rounds={rounds}, cap=15}}", "--episodes", episodes


def suggested(stopped):
    """The arguments of the command that a stopped run's message ends with."""
    return shlex.split(stopped.err.rpartition("then: finsoc ")[2])


def play(store, what, **terms):
    return Job(what, store, Terms(**terms)).play()


def rows(store, query, run=None):
    return store.sql(query, [run.id] if run else None).to_pylist()


def count(store, view):
    return rows(store, f"SELECT count(*) AS n FROM {view}")[0]["n"]


def states(store, run):
    """Everything that a run came to, apart from the calls it took."""
    views = ("turns", "decisions", "events", "alarms", "episodes")
    return [rows(store, f"SELECT * EXCLUDE (run) FROM {view} WHERE run = ? ORDER BY ALL", run) for view in views]


def first_decision_notes(store):
    run = store.find("latest")
    with Reader([run]) as reader:
        page = decision_page(Episode(run, reader, 0), reader, turn=1, agent=0)
    return [block.text for block in page.blocks if isinstance(block, Note)]


def hurry(monkeypatch):
    monkeypatch.setattr(rate_limit, "FIRST_WAIT", 0.005)
    monkeypatch.setattr(rate_limit, "MAX_WAIT", 0.05)
