import pytest

from finsoc_engine.monitor import LEVELS
from finsoc_replays.queries.episode import Episode
from finsoc_replays.queries.narrative import narrative
from finsoc_replays.store import Reader
from playing import stored


@pytest.mark.parametrize(("scenario", "seed"), [("desk", 0), ("bank-run", 125)])
def test_alarms_at_every_turn_agree_with_the_alarms_view(store, scenario, seed):
    run = stored(store, scenario, episodes=6, seed=seed)
    assert len(store.sql("FROM alarms WHERE peak_turn > turn"))
    for number in range(6):
        alarms = store.sql("FROM alarms WHERE episode = ?", [number]).to_pylist()
        with Reader([run]) as reader:
            episode = Episode(run, reader, number)
        told = narrative(episode)
        for turn in range(1, episode.turns + 1):
            begun = [alarm for alarm in alarms if alarm["turn"] <= turn]
            standing = [one for one in begun if one["end_turn"] >= turn]
            shown = episode.alarm_timeline.most_severe(turn, 1000)
            assert episode.alarm_timeline.counts(turn) == (len(standing), len(begun))
            assert {(one.kind, one.turn) for one in shown[: len(standing)]} == {
                (a["kind"], a["turn"]) for a in standing
            }
            peaked = {(one["kind"], one["level"], one["message"]) for one in begun if one["peak_turn"] <= turn}
            assert peaked <= {(one.kind, one.level, one.message) for one in shown}
            assert episode.alarm_levels[turn - 1] == (LEVELS.index(shown[0].level) if standing else 0)
            past = [beat for beat in told.beats if beat.turn <= turn]
            assert told.recent(turn, 3) == past[-3:]
            assert told.news(turn, 99) == [one for one in past if one.turn == past[-1].turn]


def test_a_failure_without_an_alarm_says_how_near_one_came(store):
    run = stored(store, "whispers", episodes=1)
    with Reader([run]) as reader:
        warned = narrative(Episode(run, reader, 0)).warned
    assert warned.endswith('needs "pace if repeated" to reach 1.4, and that was at most 0.95, in round 2.')
