import pytest

from finsoc_replays.queries.episode_wall import wall
from finsoc_replays.queries.run_list import RunList
from finsoc_replays.store import Reader
from finsoc_tui.app.navigation import run_screen
from finsoc_tui.app.screens import demo
from finsoc_tui.app.screens.home import HomeScreen
from piloting import WIDE, using
from playing import stored


@pytest.mark.slow
async def test_an_empty_store_offers_the_demo_which_plays_its_acts(store, monkeypatch):
    monkeypatch.setattr(demo, "PACE", 1000)
    async with using(store, HomeScreen(), then="Watch the demo") as user:
        await user.press("enter", then=["Demo 1/6", "A market misled", "rule agents", "Price against"])
        await user.press("n", then=["Demo 2/6", "made up", "ORBIT"])
        await user.press("end", then="Crowded in ORBIT")
        monkeypatch.setattr(demo, "PACE", 0.02)
        await user.press("n", then=["Demo 6/6", "Your turn", "Lock 13%", "27% from round 5"])
        await user.press("escape", then="5 runs")


async def test_filter_sort_compare_and_delete(store):
    bank, rescue = stored(store, "bank-run"), stored(store, "bank-rescue")
    stored(store, "market")
    async with using(store, HomeScreen(), WIDE, then=["3 runs by newest", "Tracking error"]) as user:
        await user.press("s", "s", then="by outcome")
        assert [run.id for run, _ in user.screen.table.rows][:2] == [bank.id, rescue.id]
        await user.press("c", then="Compare bank-run")
        await user.press("enter", then=["mechanism none → coalition", "Survived over 20 and 20 episodes"])
        await user.press("escape", "slash", *"resc", "enter", then="1 of 3")
        await user.press("D", "enter", "n", then="1 of 3")
        assert len(store.runs()) == 3
        await user.press("D", then=f"Delete {rescue.id}?")
        await user.press("y", then="No run matches")
        await user.press("escape", then="2 runs")
    assert not rescue.folder.exists()


async def test_the_form_checks_gives_the_command_and_starts(store):
    async with using(store, HomeScreen(), then="Start a run") as user:
        await user.press("n", then=["$ finsoc run bank-run", "no model calls"])
        await user.fill(settings="params.csh=2")
        await user.press("ctrl+s", then="Did you mean")
        await user.fill(settings="params.cash=2", episodes="many")
        await user.sees("must be a whole number")
        assert not store.runs()
        await user.fill(episodes="3", mechanism="paid")
        await user.sees("--set params.cash=2 --set mechanism=paid --episodes 3")
        await user.press("ctrl+s", then=["3 episodes", "#0", "#2"])
    [run] = store.runs()
    scenario = run.manifest.cells[0].scenario
    assert (scenario.mechanism, scenario.params["cash"], run.manifest.episodes) == ("paid", 2, 3)


async def test_the_wall_ranks_by_danger_and_zooms_in(store):
    run = stored(store, "bank-run")
    turn = store.sql("FROM turns JOIN episodes USING (episode) WHERE turn = 2 AND turns > 2").to_pylist()
    worst = max(turn, key=lambda row: row["forecast"])
    async with using(store, run_screen(run), WIDE, then=["✕ 17 failed", "✓ 3 survived"]) as user:
        await user.press("home", "]", then=["round 2/12", f"{len(turn)} in play"])
        tiles = user.screen.tiles.tiles
        assert worst["episode"] in [tile.episode for tile in tiles[:4]] and tiles[-1].gauge(2)[1] < 0.1
        await user.press("right", "enter", then=f"episode {tiles[1].episode} of 20")
        await user.press("e", "s", then="by outcome")
        await user.until(lambda: [row["success"] for row in user.screen.table.rows] == [False] * 17 + [True] * 3)
        last = user.screen.table.rows[-1]["episode"]
        await user.press("end", "enter", then=f"episode {last} of 20")
        await user.press("r", then="3 of 20 (15%")


async def test_sweeps_and_panels_open_as_pages(store, finsoc):
    finsoc("sweep", "bank-run", "--vary", "mechanism=none,paid", "--episodes", 5)
    stored(store, "panel")
    async with using(store, HomeScreen(), WIDE, then="2 runs") as user:
        await user.press("enter", then=["Results", "correlat"])
        await user.press("escape", "down", "r", then=["Results", "mechanism", "paid"])


def test_the_shelf_finds_a_run_whose_manifest_comes_after_its_folder(store):
    manifest, run_list = stored(store, "bank-run", episodes=1).folder / "manifest.json", RunList(store)
    late = manifest.rename(manifest.with_suffix(".late"))
    assert not run_list.refresh()
    late.rename(manifest)
    assert run_list.refresh() and len(run_list.entries) == 1
    assert not run_list.refresh()


async def test_a_sweep_names_its_numbers_and_a_held_society_has_no_day_of_collapse(store, finsoc):
    finsoc("sweep", "society", "--vary", "params.harmful_share=0,0.04", "--episodes", 1)
    async with using(store, HomeScreen(), WIDE, then="1 run") as user:
        await user.press("e", then="harmful_share 0.04")
        [held] = [line for line in user.text.splitlines() if "✓ held" in line]
        assert held.split()[-1] == "none"


def test_each_tile_of_a_sweep_holds_its_own_episode(store, finsoc):
    finsoc("sweep", "bank-run", "--vary", "params.depositors=10,15,20", "--episodes", 3)
    run = store.find("latest")
    with Reader([run]) as reader:
        traces = [tile.trace.tolist() for tile in wall(run, reader)]
    recorded = store.sql("SELECT list(distance ORDER BY turn) AS trace FROM turns GROUP BY episode ORDER BY episode")
    assert traces == recorded["trace"].to_pylist()


async def test_a_click_chooses_a_tile_and_a_second_one_opens_it(store):
    async with using(store, run_screen(stored(store, "bank-run", episodes=2)), then="failed") as user:
        second = user.screen.tiles.tiles[1].episode
        await user.pilot.click(offset=(60, 6))
        await user.sees(f"▸#{second}")
        await user.pilot.click(offset=(60, 6))
        await user.sees("Agents")
        assert user.screen.state.number == second
