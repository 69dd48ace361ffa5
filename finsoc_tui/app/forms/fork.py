"""The form that branches an episode, and then shows the branch beside it."""

import asyncio
import shlex
from contextlib import suppress

from finsoc_engine import FinsocError
from finsoc_engine.errors import InputError
from finsoc_engine.worlds import WORLDS
from finsoc_replays import Run
from finsoc_replays.forks import fork_plan
from finsoc_replays.output.pages import Note, PageBlock
from finsoc_replays.queries.result_page import has_commitments, result_page
from finsoc_replays.runner.plan import Plan
from finsoc_replays.scenarios.catalogue import parse_settings
from finsoc_tui.app.forms.form import Form, numeric, settings_table, split_settings
from finsoc_tui.app.screens.starting import start

UNCHANGED = "unchanged"


def _share(text: str) -> float | None:
    try:
        return (float(text[:-1]) / 100 if text.endswith("%") else float(text)) if text else None
    except ValueError:
        raise InputError(f"The share to commit must be such as 50% or 0.5, not {text!r}.") from None


class ForkForm(Form[tuple[Plan, int]]):
    AUTO_FOCUS = "Input"

    def __init__(self, run: Run, episode: int, turn: int, agent: int) -> None:
        super().__init__()
        self._run, self._episode, self._cell = run, episode, run.manifest.cell_of(episode)
        description = self._cell.description
        self.add_text(description.turn_word, "the first that is played anew", str(turn))
        if has_commitments(run):
            self.add_text("commit", "lock this share of the funding, such as 50%", "50%")
        with suppress(FinsocError):  # the check says why the world cannot be loaded
            if self._cell.scenario and len(mechanisms := WORLDS.load(self._cell.scenario.world).mechanism_names()) > 1:
                self.add_choice("mechanism", [UNCHANGED, *mechanisms], UNCHANGED)
        self.add_text("settings", "params.NAME=VALUE, from the list below")
        answer = next((phase.actions[0] for phase in description.phases if phase.signals and phase.actions), "100")
        self.add_text("force", f"an answer in that {description.turn_word}, such as {agent}={answer} for agent {agent}")
        self.add_text("repeats", "pairs with new luck, with and without the change")

    def titles(self) -> list[str]:
        return ["Fork", f"episode {self._episode}", self._run.id]

    def runs(self) -> list[Run]:
        return [self._run]

    def check(self, values: dict[str, str]) -> tuple[tuple[Plan, int], list[PageBlock]]:
        word, commit = self._cell.description.turn_word, _share(values.get("commit", ""))
        if (at := numeric(values, word, int)) is None:
            raise InputError(f"Give the {word} from which to play anew.")
        settings, forced = split_settings(values["settings"]), split_settings(values["force"])
        settings += [f"mechanism={values['mechanism']}"] if values.get("mechanism", UNCHANGED) != UNCHANGED else []
        answers = {who: str(answer) for who, answer in parse_settings(forced, "force").items()}
        repeats = numeric(values, "repeats", int)
        plan = fork_plan(self._run, self._episode, at, commit, parse_settings(settings), answers, repeats=repeats)
        words = ["finsoc", "fork", self._run.id, "--episode", str(self._episode), "--at", str(at)]
        words += [] if commit is None else ["--commit", f"{commit:g}"]
        words += [] if repeats is None else ["--repeats", str(repeats)]
        words += [
            part
            for flag, given in (("--set", settings), ("--force", forced))
            for item in given
            for part in (flag, item)
        ]
        does = "plays the pairs, and shows the effect" if repeats else "replays it with the same luck, and shows both"
        stand_in = "" if plan.details["answered_by"] == "agents" else " An emulator answers for the models."
        return (plan, at), [
            Note(f"✓ Enter {does}. It calls no model.{stand_in}"),
            Note(f"$ {shlex.join(words)}", "code"),
            settings_table(self._cell.scenario.params if self._cell.scenario else {}),
        ]

    async def submit(self, checked: tuple[Plan, int]) -> None:
        plan, at = checked
        if not (branch := await start(self, plan)):
            return
        if plan.episodes > 1:
            while branch.has_writer():
                await asyncio.sleep(0.1)
            self.app.switch_screen(self.navigation.page_screen("Results", lambda: result_page(branch), [branch]))
        else:
            self.app.switch_screen(
                self.navigation.compare_screen((self._run, self._episode), (branch, 0), max(1, at - 1))
            )
