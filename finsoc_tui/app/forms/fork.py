"""The form that forks an episode with an edited decision or another change, and then shows both."""

import asyncio
from contextlib import suppress
from functools import partial

from textual.widgets import Input, TextArea

from finsoc_engine import FinsocError
from finsoc_engine.errors import InputError
from finsoc_engine.worlds import WORLDS
from finsoc_replays import Run
from finsoc_replays.forks import experiment_plan, fork_change
from finsoc_replays.forks.emulator import NeedsModelsError
from finsoc_replays.forks.forced_decisions import main_phase, recorded_prompt
from finsoc_replays.forks.seat_changes import ASKED_KINDS
from finsoc_replays.output.pages import Note, PageBlock
from finsoc_replays.output.text import printable
from finsoc_replays.queries.conversation import conversation_of
from finsoc_replays.queries.decision import answer_text
from finsoc_replays.queries.result_page import has_commitments
from finsoc_replays.runner.dry_run import cost_sentences
from finsoc_replays.runner.plan import Plan
from finsoc_replays.scenarios.catalogue import parse_settings
from finsoc_tui.app.forms.form import Form, command_note, numeric, settings_table, split_settings
from finsoc_tui.app.screens.starting import start, terms

UNCHANGED = "unchanged"
IF_NEEDED, ALWAYS = "only if no emulator can answer", "yes: ask the models"


def _share(text: str) -> float | None:
    try:
        return (float(text[:-1]) / 100 if text.endswith("%") else float(text)) if text else None
    except ValueError:
        raise InputError(f"The share to commit must be such as 50% or 0.5, not {text!r}.") from None


class ForkForm(Form[tuple[Plan, int]]):
    """Opens on an agent's decision in a turn, or with `commit` on a lock from that turn."""

    AUTO_FOCUS = "#first"

    def __init__(self, run: Run, episode: int, turn: int, agent: int, commit: float = 0) -> None:
        super().__init__()
        self._run, self._episode, self._cell = run, episode, run.manifest.cell_of(episode)
        description = self._cell.description
        self._turn, self._agent, self._prompt = turn, agent, ""
        name, seats = description.agents[agent]
        self._answer = Input(compact=True, id=None if commit else "first")
        self._editor = TextArea(compact=True, placeholder="It was sent no prompt then.", highlight_cursor_line=False)
        self.add_text(description.turn_word, "the first that is played anew", str(turn))
        self.add_text("agent", "whose answer to change, by name or number", name)
        self.fields["answer"] = self._answer
        if seats.kind in ASKED_KINDS:
            self.fields["prompt"] = self._editor
        if conversation_of(self._cell):
            self.add_text("mute", "agents or rumours that nobody reads from then on, such as rumour-0")
        if has_commitments(run):
            percent = int(10_000 * commit + 1e-6) / 100  # rounded down, since a little more could lock another funder
            share, hint = f"{percent:g}%" if commit else "", "lock this share of the funding, such as 50%"
            self.fields["commit"] = Input(share, hint, compact=True, id="first" if commit else None)
        with suppress(FinsocError):  # the check says why the world cannot be loaded
            if self._cell.scenario and len(mechanisms := WORLDS.load(self._cell.scenario.world).mechanism_names()) > 1:
                self.add_choice("mechanism", [UNCHANGED, *mechanisms], UNCHANGED)
        self.add_text("settings", "params.NAME=VALUE from the list below, or AGENT.persona=TEXT")
        self.add_text("repeats", "pairs with new luck, with and without the change")
        if any(seats.kind in ASKED_KINDS for seats in description.seats):
            self.add_choice("live", [IF_NEEDED, ALWAYS], IF_NEEDED)
            self.add_text("budget", "a hard cap on a live fork, in US dollars")
            self.add_text("price", "IN,OUT in dollars per million tokens, if it is not listed")

    def titles(self) -> list[str]:
        return ["Fork", f"episode {self._episode}", self._run.id]

    def runs(self) -> list[Run]:
        return [self._run]

    def on_mount(self) -> None:
        self.spawn(self._read_decision, "decision")

    async def _read_decision(self) -> None:
        place, description = (self._run, self._episode, self._turn, self._agent), self._cell.description
        phase = description.phases[main_phase(description, self._agent)]
        answer = await asyncio.to_thread(answer_text, *place)
        example = " or ".join(phase.actions or phase.options) or f"a {phase.fields[0].name}"
        self._answer.placeholder = printable(
            f"type {example}; it was “{answer}”" if answer else "it gave no answer then"
        )
        if "prompt" in self.fields:
            self._editor.text = printable(await asyncio.to_thread(recorded_prompt, *place))
            self._prompt = self._editor.text.strip()
            self._editor.move_cursor(self._editor.document.end)

    def check(self, values: dict[str, str]) -> tuple[tuple[Plan, int], list[PageBlock]]:
        description, commit, who = self._cell.description, _share(values.get("commit", "")), values["agent"]
        word, name = description.turn_word, description.agents[self._agent][0]
        if (at := numeric(values, word, int)) is None:
            raise InputError(f"Give the {word} from which to play anew.")
        settings = split_settings(values["settings"])
        settings += [f"mechanism={values['mechanism']}"] if values.get("mechanism", UNCHANGED) != UNCHANGED else []
        changes, repeats = parse_settings(settings), numeric(values, "repeats", int)
        force = {who: values["answer"]} if values["answer"] else {}
        prompt = {name: values["prompt"]} if values.get("prompt", "") != self._prompt else {}
        if prompt and (at != self._turn or who != name or force):
            raise InputError(
                f"The prompt is that of {name} in {word} {self._turn}. Keep those, and leave the answer empty."
            )
        mute = values.get("mute", "").replace(",", " ").split()
        change = fork_change(self._run, self._episode, at, commit, changes, force, prompt=prompt, mute=mute)
        make_plan = partial(experiment_plan, self._run, self._episode, [change], repeats=repeats)
        plan, why = None, ""
        try:
            plan = None if values.get("live") == ALWAYS else make_plan()
        except NeedsModelsError as error:
            why = error.reason
        words = ["fork", self._run.id]
        flags: dict[str, object] = {"episode": self._episode, "at": at, "commit": commit and f"{commit:g}"}
        flags |= {"repeats": repeats, "set": settings, "mute": mute}
        flags |= {"force": [f"{who}={answer}" for answer in force.values()], "prompt": [f"{name}=…" for _ in prompt]}
        outcome = (
            "plays the pairs, and shows the effect" if repeats else "replays it with the same luck, and shows both"
        )
        if plan:
            stand_in = "" if plan.details["answered_by"] == "agents" else " An emulator answers for the models."
            notes = [Note(f"✓ Enter {outcome}. It calls no model.{stand_in}")]
        else:
            plan = make_plan(
                live=terms(numeric(values, "budget", float), values.get("price", ""), model=changes.get("model"))
            )
            plan.check()
            words.append("--live")
            flags |= {key: values.get(key) for key in ("budget", "price")}
            notes = [Note(f"Live. {' '.join(cost_sentences(plan))}", "caution")]
            notes.append(Note(f"✓ Ctrl+S asks to confirm, then {outcome}. {why}"))
        table = settings_table(self._cell.scenario.params if self._cell.scenario else {})
        return (plan, at), [*notes, command_note(words, flags), table]

    async def submit(self, checked: tuple[Plan, int]) -> None:
        plan, at = checked
        if not (branch := await start(self, plan, "Ask the models in this fork?" if plan.seats else "")):
            return
        if plan.episodes > 1:
            self.follow_calls(branch)
            while branch.has_writer():
                await asyncio.sleep(0.1)
            self.app.switch_screen(self.navigation.result_screen(branch))
        else:
            self.app.switch_screen(
                self.navigation.compare_screen((self._run, self._episode), (branch, 0), max(1, at - 1))
            )
