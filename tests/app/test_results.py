"""The screens of results and audits."""

from pathlib import Path

from finsoc_replays import Job, import_log, sweep_plan
from finsoc_replays.output.pages import Dot, DotPlot, Note, Page
from finsoc_replays.scenarios.catalogue import Catalogue
from finsoc_tui.app.screens.analyses import audit
from finsoc_tui.app.screens.results import ResultScreen
from logs_made import as_csv, team_rows
from piloting import using
from playing import stored


async def test_snapshots_of_a_sweep_whose_cell_opens_its_episodes(store):
    scenario = Catalogue().get("bank-run", {"episodes": 10})
    run = Job(sweep_plan(scenario, {"mechanism": ["none", "paid", "coalition"]}), store).play()
    async with using(store, ResultScreen(run), then="●") as user:
        await user.matches_at_both_sizes("sweep")
        await user.press("down", "enter", then="Episodes · 10 · mechanism = paid")
        await user.until(lambda: user.screen.table.selected)
        assert user.screen.table.selected["episode"] == 1


async def test_snapshots_of_an_audit_whose_event_opens_its_turn(store):
    Path("team.csv").write_text(as_csv([row | {"asset": "ACME"} for row in team_rows()]))
    run = store.find(import_log("team.csv", store=store).run)
    async with using(store, ResultScreen(run, "Audit", lambda run: audit(run, 0)), then="Findings") as user:
        await user.matches_at_both_sizes("audit")
        view = user.screen.view
        while not view.cursor.link:
            view.action_cycle(1)
        event = view.cursor.link
        await user.press("enter", then="paused")
        await user.until(lambda: user.screen.playhead.turn == event.turn)
        assert (event.asset, user.screen.state.asset) == ("ACME", 0)


async def test_the_results_of_a_live_run_are_refreshed_until_it_ends(store, monkeypatch):
    monkeypatch.setattr("finsoc_tui.app.screens.results.REFRESH_SECONDS", 0.02)
    job = Job(Catalogue().get("bank-run", {"episodes": 3}), store)
    screen = ResultScreen(job.run)
    async with using(store, screen, then=["so far", "0 of 3 episodes"]) as user:
        job.play()
        await user.until(lambda: "3 of 3 episodes" in user.text and "so far" not in user.text)


async def test_a_long_result_keeps_its_heading_and_every_line_can_be_reached_and_copied(store):
    dots = [Dot([f"cell {number}"], number, number - 1, number + 1) for number in range(100)]
    blocks = [DotPlot("Long", ["which"], dots, "mean"), Note("The last line."), Note("It holds.", "finding")]
    screen = ResultScreen(stored(store, "bank-run", episodes=1), make=lambda run: Page("", blocks))
    async with using(store, screen, then="Findings") as user:
        assert "It holds." in user.text.splitlines()[2]
        await user.press("end", then=("▸ cell 99", "which", "The last line."))
        for _ in range(30):
            screen.view.action_step(-1)
        await user.sees("▸ cell 69", "which")
        await user.press("y")
        assert user.app.clipboard.count("●") == 100
        await user.press("home", then="It holds.")
