"""One episode, live or replayed."""

import asyncio
from collections.abc import Iterator
from typing import ClassVar

from textual.binding import Binding, BindingType

from finsoc_engine.cancellation import cancel_scope
from finsoc_replays import Run
from finsoc_replays.output.pages import Page
from finsoc_replays.queries.alarms import RankedAsset, ranked_assets, unjudged_notes
from finsoc_replays.queries.episode import Episode
from finsoc_replays.queries.narrative import narrative_page
from finsoc_replays.queries.results import has_commitments
from finsoc_replays.queries.search import MAX_HITS, search
from finsoc_replays.store.bookmarks import Bookmark, bookmarks, set_bookmark
from finsoc_replays.store.text_search import Hit
from finsoc_tui.app.base_app import MakePages
from finsoc_tui.app.panels.calls import CallsPanel
from finsoc_tui.app.panels.episode_panels import panels_for
from finsoc_tui.app.panels.layout import PanelLayout
from finsoc_tui.app.panels.story import event_line
from finsoc_tui.app.playback.episode_state import EpisodeState
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.playback.reader_thread import RunReaderThread
from finsoc_tui.app.screens.analyses import no_return
from finsoc_tui.app.screens.episode_player import EpisodePlayerScreen
from finsoc_tui.app.screens.page import PageScreen
from finsoc_tui.app.screens.playback import is_calling_models
from finsoc_tui.app.screens.run_actions import RunActionsMixin
from finsoc_tui.app.widgets.columns import asset_columns, hit_columns
from finsoc_tui.app.widgets.dialogs import InputModal
from finsoc_tui.app.widgets.picker import Picker
from finsoc_tui.drawing.cells import Line, clipped, joined, span

SETTLE_SECONDS = 0.3  # so that the first frames, and leafing through episodes, wait for no rollouts


def _could_be_saved(episode: Episode) -> bool:
    """Whether it failed in a world with commitments, and so may have a point of no return."""
    return episode.success is False and has_commitments(episode.run)


class NarrativeScreen(PageScreen, RunActionsMixin):
    """From why it happened, one key leads on to what would have saved it."""

    FOOTER_KEYS = "down t u r"

    def __init__(self, place: tuple[Run, int], make: MakePages) -> None:
        super().__init__("Account", make, [place[0]])
        self._place = place

    def selected_run(self) -> tuple[Run, int]:
        return self._place


class EpisodeScreen(EpisodePlayerScreen, RunActionsMixin):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "account", "why", tooltip="Why? A plain account of this episode"),
        Binding("slash", "search", "search", tooltip="Search reasoning, messages, alarms and bookmarks"),
        Binding("s", "asset", "asset", tooltip="Choose an asset, the most alarming first"),
        Binding("f", "fork", "fork", tooltip="Fork from this turn with a change, and see both side by side"),
        Binding("b", "bookmark", "bookmark", tooltip="Bookmark this turn, with a note"),
        Binding("n", "neighbour(1)", "next episode", tooltip="The next episode"),
        Binding("N", "neighbour(-1)", show=False, tooltip="The previous episode"),
    ]
    FOOTER_KEYS = "space w t s right f enter a down slash u n b e c r"

    def __init__(
        self, run: Run | RunReaderThread, episode: int = 0, playhead: Playhead | None = None, agent: int = 0
    ) -> None:
        self.episode_state = EpisodeState(
            run.shared() if isinstance(run, RunReaderThread) else RunReaderThread(run), episode
        )
        super().__init__([self.episode_state], playhead or Playhead(), agent)
        self._judged: int | None = None  # the episode whose point of no return was looked for
        self._build_board()

    def _build_board(self) -> None:
        self._calls, self._charts = CallsPanel("Calls in flight"), self.description.charts
        self.panels = panels_for(self.description, self._calls if is_calling_models(self.episode_state.run) else None)
        self.board = PanelLayout(self.panels.every(), self.panels.arranged)

    def loaded(self, episode_state: EpisodeState) -> None:
        """A watched log gains agents, assets and charts as it grows."""
        if (
            episode_state.reading
            and _could_be_saved(episode_state.reading.episode)
            and self._judged != episode_state.number
        ):
            self._judged = episode_state.number
            self.spawn(self._find_no_return, "no return")
        self.panels.alarms.blind = (
            episode_state.run.manifest.details.get("blind") if episode_state.source.writing else None
        )
        if episode_state.run.manifest.world is None and (episode_state.whole or not episode_state.source.writing):
            self.spawn(self._read_unjudged, "unjudged")
        if self.description.charts != self._charts:
            self.board.remove()
            self._build_board()
            self.mount(self.board, before=self.timeline)
        if episode_state.reading and self.panels.fit(episode_state.reading.episode):
            self.fit_names()
            self.refresh_bindings()

    def on_mount(self) -> None:
        self.spawn(self._read_bookmarks, "bookmarks")
        self.follow_calls(self.episode_state.run)

    async def _find_no_return(self) -> None:
        await asyncio.sleep(SETTLE_SECONDS)
        with cancel_scope():
            self.episode_state.no_return = await asyncio.to_thread(
                no_return, self.episode_state.run, self.episode_state.number
            )
        self.moved()

    async def _read_unjudged(self) -> None:
        self.panels.alarms.unjudged = await asyncio.to_thread(unjudged_notes, self.episode_state.run)
        self.panels.alarms.redraw()

    def reported(self) -> None:
        self._calls.report(self.episode_state.run, self.episode_state.number, self.activity)

    async def _read_bookmarks(self) -> None:
        self.episode_state.bookmarks = await self.episode_state.source.read(lambda _: bookmarks(self.episode_state.run))
        self.moved()

    def titles(self) -> list[str]:
        manifest, description = self.episode_state.run.manifest, self.description
        cell = manifest.cell_of(self.episode_state.number)
        mechanism = cell.scenario.mechanism if cell.scenario and cell.scenario.mechanism != "none" else ""
        return [
            description.title
            if self.episode_state.asset is None
            else f"{description.assets[self.episode_state.asset]} · {description.title}",
            f"{description.players} agents",
            f"episode {self.episode_state.number} of {manifest.episodes:,}\t#{self.episode_state.number}"
            if manifest.episodes > 1
            else "",
            mechanism,
            *(f"{key} = {value}" for key, value in cell.values.items() if key not in ("mechanism", "model")),
            self.episode_state.run.id,
        ]

    def draw_caption(self, width: int, height: int) -> list[Line]:
        """The latest news as of the cursor, or how it all ended."""
        cursor, palette = self.cursor(), self.palette
        if cursor is None:
            return []
        episode, told = cursor.episode, cursor.reading.account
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
            line = [span(told.happened, None if won is None else palette.third if won else palette.danger, bold=True)]
        elif cursor.turn == episode.turns and not self.episode_state.source.writing:
            line = [span(f"{told.happened} {self.episode_state.run.manifest.reason}", palette.caution)]
        elif not episode.turns:
            line = [span(f"Waiting for the first {self.description.turn_word}…", palette.faint)]
        else:
            news = told.news(cursor.turn, width // 12)
            when = f"{self.description.turn_word.capitalize()} {news[0].turn:,}  " if news else "Quiet so far."
            line = [span(when, palette.faint), *joined([event_line(event, palette) for event in news])]
        return [clipped([span(" "), *line], width)]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        applies = {"neighbour": self.episode_state.run.manifest.episodes > 1, "asset": len(self.description.assets) > 1}
        applies["fork"] = self.episode_state.run.manifest.world is not None
        return applies[action] if action in applies else super().check_action(action, parameters)

    def selected_run(self) -> tuple[Run, int]:
        return self.episode_state.run, self.episode_state.number

    def action_fork(self) -> None:
        self.go_to(self.playhead.turn)
        self.app.push_screen(self.navigation.fork_form(*self.selected_run(), max(1, self.playhead.turn), self.agent))

    def action_search(self) -> None:
        episode_state = self.episode_state

        async def find(words: str) -> list[Hit]:
            return await episode_state.source.read(
                lambda reader: search(reader, words, episode_state.number, episode_state.bookmarks)
            )

        def chosen(hit: Hit | None) -> None:
            if hit:
                self.open_episode(hit.episode, hit.turn, hit.agent)

        prompt = "Words from reasoning, messages, alarms or bookmarks"
        self.app.push_screen(
            Picker(
                f"Search this run · the first {MAX_HITS} matches",
                prompt,
                hit_columns(episode_state.run, lambda: self.palette),
                find,
            ),
            chosen,
        )

    def action_asset(self) -> None:
        episode_state, found = self.episode_state, list[RankedAsset]()

        async def find(words: str) -> list[RankedAsset]:
            found[:] = found or await asyncio.to_thread(ranked_assets, episode_state.run)
            whole = [] if episode_state.asset is None else [RankedAsset(-1, "all assets", None, 0, 0, 0, 0)]
            return [asset for asset in whole + found if words.lower() in asset.name.lower()]

        def chosen(asset: RankedAsset | None) -> None:
            if asset:
                episode_state.asset = None if asset.number < 0 else asset.number
                self._reread()

        self.app.push_screen(Picker("Assets", "Type to filter.", asset_columns(lambda: self.palette), find), chosen)

    def open_episode(self, number: int, turn: int | None = None, agent: int | None = None) -> None:
        """In this screen where the panels are the same, which spares opening the run again."""
        run, playhead = self.episode_state.run, Playhead(turn or 1, playing=turn is None, speed=self.playhead.speed)
        if run.manifest.cell_of(number).description != self.description:
            self.app.switch_screen(EpisodeScreen(self.episode_state.source, number, playhead, agent or 0))
            return
        if number != self.episode_state.number:
            self.workers.cancel_group(self, "no return")
            self.episode_state.no_return = self._judged = None
        self.episode_state.number, self.playhead, self.agent = number, playhead, self.agent if agent is None else agent
        self._reread()

    def _reread(self) -> None:
        async def reread() -> None:
            await self.load(self.episode_state)
            self.follow()

        self.spawn(reread, "episode")

    def action_neighbour(self, step: int) -> None:
        self.open_episode((self.episode_state.number + step) % self.episode_state.run.manifest.episodes)

    def action_account(self) -> None:
        episode_state = self.episode_state

        def pages() -> Iterator[Page]:
            episode, told = episode_state.source.read_now(episode_state.told)
            known = episode_state.no_return
            yield narrative_page(episode, told, known)
            if known is None and _could_be_saved(episode):  # asked for before the timeline had it
                yield narrative_page(episode, told, no_return(episode.run, episode.number))

        self.app.push_screen(NarrativeScreen(self.selected_run(), pages))

    def action_bookmark(self) -> None:
        self.go_to(turn := self.playhead.turn)
        episode_state = self.episode_state
        earlier = [
            bookmark.note
            for bookmark in episode_state.bookmarks
            if (bookmark.episode, bookmark.turn) == (episode_state.number, turn)
        ]

        async def save(note: str) -> None:
            mark = Bookmark(
                episode=episode_state.number, turn=turn, agent=self.agent, note=note or ("" if earlier else "Bookmark")
            )
            episode_state.bookmarks = await episode_state.source.read(lambda _: set_bookmark(episode_state.run, mark))
            self.moved()

        def answered(note: str | None) -> None:
            if note is not None:
                self.spawn(lambda: save(note), "bookmarks")

        question = f"Note for {self.description.turn_word} {turn}" + (" (empty removes it)" if earlier else "")
        self.app.push_screen(InputModal(question, *earlier[:1]), answered)
