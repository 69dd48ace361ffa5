import pytest

import finsoc


@pytest.mark.parametrize("world", ["bank-run", "rollover", "crowdfunding"])
def test_a_prompt_explains_a_lock_and_does_not_deny_it(store, world):
    asked = []

    def agent(situation):
        asked.append(situation)
        return {"action": "wait"} if situation.phase == "launch" else {"probability": 0}

    short = {} if world == "rollover" else {"rounds": 2}
    run = finsoc.run(world, model=agent, episodes=1, params=short, store=store)
    assert all("binding promise" in one.system and "locked_share" not in one.view for one in asked)
    asked.clear()
    finsoc.fork(run, at=2, commit=0.3, live=True, terms=finsoc.Terms(functions={"agent": agent}))
    assert asked and all(one.view["locked_share"] == one.view["committed_share"] >= 0.3 for one in asked)
    assert all("outside rule has locked" in one.system and "binding promise" not in one.system for one in asked)
