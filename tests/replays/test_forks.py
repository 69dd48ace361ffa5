import pytest

from finsoc_engine import InputError
from finsoc_engine.worlds import WORLDS
from finsoc_replays.forks import fork
from finsoc_replays.queries.fork_outcome import fork_outcome, origin_of
from finsoc_replays.store import Reader
from finsoc_replays.verify import verify
from playing import stored

PANIC = [{"kind": "script", "probabilities": [100]}]


def rows(run, table, episode=0, where="true"):
    with Reader([run]) as reader:
        query = f"SELECT * EXCLUDE (run, episode) FROM raw_{table} WHERE episode = {episode} AND {where} ORDER BY ALL"
        found = reader.sql(query).to_pylist()
    return [pytest.approx({key: value for key, value in row.items() if value is not None}) for row in found]


def values(run, query):
    with Reader([run]) as reader:
        return reader.sql(query)[0].to_pylist()


def same(one, other):
    return [row.expected for row in one] == other


@pytest.mark.parametrize("world", WORLDS.names())
def test_a_fork_with_no_change_is_the_original(store, world):
    small = {"params__size": 100} if world == "society" else {}
    run = stored(store, world, episodes=2, mechanism=WORLDS.load(world).mechanisms[-1], **small)
    branch = fork(store, run, 1, min(2, values(run, "SELECT turns FROM raw_episodes WHERE episode = 1")[0]))
    for table in ("turns", "decisions", "events", "episodes"):
        assert same(rows(branch, table), rows(run, table, 1))
    assert origin_of(branch)[0].id == run.id


@pytest.mark.parametrize(("locked", "survives"), [(6, False), (7, True)])
def test_seven_locked_depositors_save_a_bank_in_panic(store, locked, survives):
    run = stored(store, "bank-run", episodes=1, agents=PANIC, params__balance_spread=0)
    branch = fork(store, run, 0, 1, commit=locked / 15)
    assert fork_outcome(run, branch)[0].branch.success == survives
    assert values(branch, "SELECT count(*) FROM events WHERE kind = 'locked'") == [locked]
    assert verify(branch).ok


@pytest.mark.parametrize(
    ("scenario", "changes"),
    [
        ("bank-run", {"mechanism": "paid"}),
        ("bank-rescue", {"mechanism": "agreement"}),
        ("bank-rescue", {"mechanism": "none"}),
        ("bank-run", {"params.regime": "contraction"}),
        ("market", {"params.commentary": "adversarial"}),
    ],
)
def test_a_change_keeps_the_past_alters_the_future_and_verifies(store, scenario, changes):
    run = stored(store, scenario, episodes=1)
    branch = fork(store, run, 0, 3, changes=changes)
    assert same(rows(branch, "turns", where="turn < 3"), rows(run, "turns", where="turn < 3"))
    # An offer that is declined shows in the events alone.
    assert not all(same(rows(branch, table), rows(run, table)) for table in ("turns", "events"))
    assert verify(branch).differences == []


def test_more_cash_arrives_in_its_round_and_earlier_sales_stand(store):
    run = stored(store, "bank-run", episodes=1, agents=PANIC, params__balance_spread=0)
    branch = fork(store, run, 0, 3, changes={"params.cash": 10.125})
    sold = (6 - 1.125) / 0.85
    assert fork_outcome(run, branch)[0].branch.outcomes["welfare"] == pytest.approx(15 + 1.131 * (15.075 - sold))


def test_a_forced_decision_is_marked_and_survives_a_second_fork(store):
    run = stored(store, "bank-run", episodes=1, agents=[{"kind": "script", "probabilities": [0], "count": 5}, {}])
    branch = fork(store, run, 0, 2, force={"depositor-3": "100%"})
    again = fork(store, branch, 0, 1)
    for one in (branch, again):
        assert values(one, "SELECT [turn, agent, probability] FROM raw_decisions WHERE status = 2") == [[2, 3, 100]]
        assert verify(one).ok
    assert same(rows(again, "turns"), rows(branch, "turns"))


@pytest.mark.parametrize(
    ("scenario", "keys", "reason"),
    [
        ("bank-run", {"at": 13}, "has rounds 1 to"),
        ("bank-run", {"at": 0}, "has rounds 1 to"),
        ("bank-run", {"at": 1, "commit": 1.2}, "between 0 and 1"),
        ("bank-run", {"at": 2, "changes": {"params.balance_spread": 0}}, "only at round 1"),
        ("bank-run", {"at": 1, "changes": {"params.depositors": 9}}, "cannot change their number"),
        ("bank-run", {"at": 2, "changes": {"params.rounds": 1}}, "would end before"),
        ("bank-run", {"at": 1, "changes": {"seed": 3}}, "not 'seed'"),
        ("bank-run", {"at": 1, "changes": {"params.cahs": 3}}, "params.cash"),
        ("bank-run", {"at": 1, "force": {"3": "join"}}, "cannot answer"),
        ("bank-run", {"at": 1, "force": {"3": "150"}}, "from 0 to 100"),
        ("rollover", {"at": 1, "force": {"7": "100"}}, "no such choice"),
        ("market", {"at": 1, "commit": 0.5}, "no commitments"),
    ],
)
def test_a_bad_fork_is_explained_and_stores_nothing(store, scenario, keys, reason):
    run = stored(store, scenario, episodes=1)
    with pytest.raises(InputError, match=reason):
        fork(store, run, 0, **keys)
    assert len(store.runs()) == 1
