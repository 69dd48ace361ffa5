"""What every registered world must do."""

import pytest

from finsoc_engine.worlds import WORLDS
from finsoc_replays.verify import verify
from playing import played, stored

CASES = [(world, mechanism) for world in WORLDS.names() for mechanism in WORLDS.load(world).mechanisms]


def known(rows):
    return [pytest.approx({key: value for key, value in row.items() if value is not None}) for row in rows]


@pytest.mark.parametrize(("world", "mechanism"), CASES)
def test_an_episode_is_the_same_alone_and_in_a_batch(world, mechanism):
    together = played([0, 1, 2], world=world, mechanism=mechanism)
    alone = played([1], world=world, mechanism=mechanism)
    assert alone["turns"] and len(together["episodes"]) == 3
    for table, rows in alone.items():
        same = [{key: value for key, value in row.items() if value is not None} for row in together[table]]
        assert [row for row in same if row["episode"] == 1] == known(rows)


@pytest.mark.parametrize(("world", "mechanism"), CASES)
def test_a_stored_run_verifies(store, world, mechanism):
    verdict = verify(stored(store, world, mechanism=mechanism, episodes=2))
    assert verdict.differences == [] and verdict.episodes == 2
