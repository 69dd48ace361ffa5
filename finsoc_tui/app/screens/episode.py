"""The screen that shows one episode, live or replayed."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import ClassVar

from textual.binding import Binding, BindingType

from finsoc_engine.cancellation import cancel_scope
from finsoc_replays import Run
from finsoc_replays.output.pages import Page
from finsoc_replays.queries.conversation import has_talk
from finsoc_replays.queries.episode import Episode
from finsoc_replays.queries.narrative import blamed, narrative_page
from finsoc_replays.queries.result_page import has_commitments
from finsoc_replays.store.bookmarks import Bookmark, bookmarks, set_bookmark
from finsoc_replays.store.text_search import MAX_HITS, Hit, search
from finsoc_tui.app.base_app import MakePages
from finsoc_tui.app.panels.calls import CallsPanel
from finsoc_tui.app.panels.episode_panels import EpisodePanels
from finsoc_tui.app.panels.layout import PanelLayout
from finsoc_tui.app.panels.story import event_line
from finsoc_tui.app.playback.episode_state import EpisodeState
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.playback.reader_thread import RunReaderThread
from finsoc_tui.app.screens.analyses import no_return
from finsoc_tui.app.screens.episode_blame import SETTLE_SECONDS, BlameMixin
from finsoc_tui.app.screens.page import PageScreen
from finsoc_tui.app.screens.run_actions import RunActionsMixin
from finsoc_tui.app.screens.spending import is_calling_models
from finsoc_tui.app.widgets.columns import hit_columns
from finsoc_tui.app.widgets.dialogs import InputModal
from finsoc_tui.app.widgets.picker import Picker
from finsoc_tui.drawing.cells import Line, clipped, joined, span


def _could_be_saved(episode: Episode) -> bool:
    """Whether it failed in a world with commitments, and so may have a point of no return."""
    return episode.success is False and has_commitments(episode.run)


class NarrativeScreen(PageScreen, RunActionsMixin):
    """An episode's narrative, with the keys that open its analyses."""

    FOOTER_KEYS = "down t u r"

    def __init__(self, place: tuple[Run, int], make: MakePages) -> None:
        super().__init__("Account", make, [place[0]])
        self._place = place

    def selected_run(self) -> tuple[Run, int]:
        return self._place


class EpisodeScreen(BlameMixin, RunActionsMixin):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "narrative", "why", tooltip="Why? A plain account of this episode"),
        Binding("slash", "search", "search", tooltip="Search reasoning, messages, alarms and bookmarks"),
        Binding("b", "bookmark", "bookmark", tooltip="Bookmark this turn, with a note"),
        Binding("n", "neighbour(1)", "next episode", tooltip="The next episode"),
        Binding("N", "neighbour(-1)", show=False, tooltip="The previous episode"),
    ]
    FOOTER_KEYS = "space o t f w right enter a down slash u n b e c r"

    def __init__(
        self, run: Run | RunReaderThread, episode: int = 0, playhead: Playhead | None = None, agent: int = 0
    ) -> None:
        self.state = self.new_state(run.shared() if isinstance(run, RunReaderThread) else RunReaderThread(run), episode)
        super().__init__([self.state], playhead or Playhead(), agent)
        self._judged: int | None = None  # the episode whose point of no return was looked for
        self._calls = CallsPanel("Calls in flight")
        self.build_panels()

    def new_state(self, source: RunReaderThread, episode: int) -> EpisodeState:
        """Return what holds the episode as it is read."""
        return EpisodeState(source, episode)

    def build_panels(self) -> None:
        """Set `panels` and `panel_layout` for the episode's description."""
        calls = self._calls if is_calling_models(self.state.run) else None
        self.panels = EpisodePanels(self.description, calls, has_talk(self.state.run))
        self.panel_layout = PanelLayout(self.panels.all(), self.panels.arrange)

    def loaded(self, state: EpisodeState) -> None:
        super().loaded(state)
        if state.snapshot and _could_be_saved(state.snapshot.episode) and self._judged != state.number:
            self._judged = state.number
            self.spawn(self._find_no_return, "no return")
        if state.snapshot and self.panels.fit(state.snapshot.episode):
            self.fit_names()
            self.refresh_bindings()

    def on_mount(self) -> None:
        self.spawn(self._read_bookmarks, "bookmarks")
        self.follow_calls(self.state.run)

    async def _find_no_return(self) -> None:
        await asyncio.sleep(SETTLE_SECONDS)
        with cancel_scope():
            self.state.no_return = await asyncio.to_thread(no_return, self.state.run, self.state.number)
        self.moved()

    def activity_changed(self) -> None:
        self._calls.report(self.state.run, self.state.number, self.activity)

    async def _read_bookmarks(self) -> None:
        self.state.bookmarks = await self.state.source.read(lambda _: bookmarks(self.state.run))
        self.moved()

    def titles(self) -> list[str]:
        manifest, description = self.state.run.manifest, self.description
        cell = manifest.cell_of(self.state.number)
        mechanism = cell.scenario.mechanism if cell.scenario and cell.scenario.mechanism != "none" else ""
        return [
            description.title
            if self.state.asset is None
            else f"{description.assets[self.state.asset]} · {description.title}",
            f"{description.policy_label} agents",
            f"episode {self.state.number} of {manifest.episodes:,}\t#{self.state.number}"
            if manifest.episodes > 1
            else "",
            mechanism,
            *(f"{key} = {value}" for key, value in cell.values.items() if key not in ("mechanism", "model")),
            self.state.run.id,
        ]

    def draw_caption(self, width: int, height: int) -> list[Line]:
        """The latest news as of the cursor, or how it all ended."""
        cursor, palette = self.cursor(), self.palette
        if cursor is None:
            return []
        episode, narrative = cursor.episode, cursor.snapshot.narrative
        if notes := [bookmark.note for bookmark in cursor.bookmarks if bookmark.turn == cursor.turn]:
            line = [span("⚑ ", palette.up), span(notes[0])]
        elif cursor.turn == episode.turns and episode.open_turns:
            word = self.description.turn_word.capitalize()
            line = joined(
                [
                    [span(f"{word} {turn} so far  ", palette.third), span(", ".join(said))]
                    for turn, said in episode.open_turns.items()
                ]
            )
        elif cursor.turn == episode.turns and episode.outcome:
            won = episode.outcome["valid"] and episode.outcome["success"]
            line = [
                span(narrative.happened, None if won is None else palette.third if won else palette.danger, bold=True)
            ]
        elif cursor.turn == episode.turns and not self.state.source.writing:
            line = [span(f"{narrative.happened} {self.state.run.manifest.reason}", palette.caution)]
        elif not episode.turns:
            line = [span(f"Waiting for the first {self.description.turn_word}…", palette.faint)]
        else:
            news = narrative.news(cursor.turn, width // 12)
            when = f"{self.description.turn_word.capitalize()} {news[0].turn:,}  " if news else "Quiet so far."
            line = [span(when, palette.faint), *joined([event_line(event, palette) for event in news])]
        return [clipped([span(" "), *line], width)]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        applies = {"neighbour": self.state.run.manifest.episodes > 1}
        return applies[action] if action in applies else super().check_action(action, parameters)

    def selected_run(self) -> tuple[Run, int]:
        return self.state.run, self.state.number

    def action_search(self) -> None:
        state = self.state

        async def find(words: str) -> list[Hit]:
            return await state.source.read(lambda reader: search(reader, words, state.number, state.bookmarks))

        async def counts(words: str) -> list[str]:
            from finsoc_replays.labels.matches import match_lines

            return await state.source.read(lambda reader: match_lines(reader, words))

        def chosen(hit: Hit | None) -> None:
            if hit:
                self.open_episode(hit.episode, hit.turn, hit.agent)

        columns = partial(hit_columns, state.run)
        title = f"Search this run · the first {MAX_HITS} matches"
        prompt = "Words or a pattern, from reasoning, messages, alarms or bookmarks"
        self.app.push_screen(Picker(title, prompt, columns, find, counts), chosen)

    def open_episode(self, number: int, turn: int | None = None, agent: int | None = None) -> None:
        """In this screen where the panels are the same, which spares opening the run again."""
        run, playhead = self.state.run, Playhead(turn or 1, playing=turn is None, speed=self.playhead.speed)
        if run.manifest.cell_of(number).description != self.description:
            self.app.switch_screen(EpisodeScreen(self.state.source, number, playhead, agent or 0))
            return
        if number != self.state.number:
            self.workers.cancel_group(self, "no return")
            self.state.no_return = self._judged = None
        self.state.number, self.playhead, self.agent = number, playhead, self.agent if agent is None else agent
        self.reread()

    def reread(self) -> None:
        """Read the episode again, after another one or another asset was chosen."""

        async def reread() -> None:
            await self.load(self.state)
            self.follow()

        self.spawn(reread, "episode")

    def action_neighbour(self, step: int) -> None:
        self.open_episode((self.state.number + step) % self.state.run.manifest.episodes)

    def action_narrative(self) -> None:
        state = self.state

        def pages() -> Iterator[Page]:
            episode, narrative = state.source.read_now(state.read_narrative)
            known = state.no_return
            yield narrative_page(episode, narrative, known)
            narrative = replace(narrative, blamed=blamed(episode))
            yield narrative_page(episode, narrative, known)
            if known is None and _could_be_saved(episode):  # asked for before the timeline had it
                yield narrative_page(episode, narrative, no_return(episode.run, episode.number))

        self.app.push_screen(NarrativeScreen(self.selected_run(), pages))

    def action_bookmark(self) -> None:
        self.go_to(turn := self.playhead.turn)
        state = self.state
        earlier = [
            bookmark.note for bookmark in state.bookmarks if (bookmark.episode, bookmark.turn) == (state.number, turn)
        ]

        async def save(note: str) -> None:
            mark = Bookmark(
                episode=state.number, turn=turn, agent=self.agent, note=note or ("" if earlier else "Bookmark")
            )
            state.bookmarks = await state.source.read(lambda _: set_bookmark(state.run, mark))
            self.moved()

        def answered(note: str | None) -> None:
            if note is not None:
                self.spawn(lambda: save(note), "bookmarks")

        question = f"Note for {self.description.turn_word} {turn}" + (" (empty removes it)" if earlier else "")
        self.app.push_screen(InputModal(question, *earlier[:1]), answered)
