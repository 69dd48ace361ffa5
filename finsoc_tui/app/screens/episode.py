"""One episode, live or replayed."""

import asyncio
from collections.abc import Iterator
from typing import ClassVar

from textual.binding import Binding, BindingType

from finsoc_engine.abandoning import waiting
from finsoc_replays import Run
from finsoc_replays.alarms import RankedAsset, ranked_assets, unjudged_notes
from finsoc_replays.pages import Page
from finsoc_replays.replay.account import account_page
from finsoc_replays.replay.episode import Episode
from finsoc_replays.replay.search import MOST_HITS, Hit, search
from finsoc_replays.results import has_commitments
from finsoc_replays.store.bookmarks import Bookmark, bookmarks, set_bookmark
from finsoc_tui.app.panels.board import Board
from finsoc_tui.app.panels.calls import CallsPanel
from finsoc_tui.app.panels.layout import panels_for
from finsoc_tui.app.panels.words import beat_line
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.playback.source import Source
from finsoc_tui.app.playback.tape import Tape
from finsoc_tui.app.screens.analyses import no_return
from finsoc_tui.app.screens.page import Pages, PageScreen
from finsoc_tui.app.screens.player import Player
from finsoc_tui.app.screens.run_keys import RunKeys
from finsoc_tui.app.screens.timed import calls_out
from finsoc_tui.app.widgets.columns import asset_columns, hit_columns
from finsoc_tui.app.widgets.dialogs import Ask
from finsoc_tui.app.widgets.picker import Picker
from finsoc_tui.drawing.cells import Line, clipped, joined, span

SETTLE_SECONDS = 0.3  # so that the first frames, and leafing through episodes, wait for no rollouts


def _could_be_saved(episode: Episode) -> bool:
    """Whether it failed in a world with commitments, and so may have a point of no return."""
    return episode.success is False and has_commitments(episode.run)


class AccountScreen(PageScreen, RunKeys):
    """From why it happened, one key leads on to what would have saved it."""

    offered = "down t u r"

    def __init__(self, place: tuple[Run, int], make: Pages) -> None:
        super().__init__("Account", make)
        self._place = place

    def in_hand(self) -> tuple[Run, int]:
        return self._place


class EpisodeScreen(Player, RunKeys):
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("w", "account", "why", tooltip="Why? A plain account of this episode"),
        Binding("slash", "search", "search", tooltip="Search reasoning, messages, alarms and bookmarks"),
        Binding("s", "asset", "asset", tooltip="Choose an asset, the most alarming first"),
        Binding("f", "fork", "fork", tooltip="Fork from this turn with a change, and see both side by side"),
        Binding("b", "bookmark", "bookmark", tooltip="Bookmark this turn, with a note"),
        Binding("n", "neighbour(1)", "next episode", tooltip="The next episode"),
        Binding("N", "neighbour(-1)", show=False, tooltip="The previous episode"),
    ]
    offered = "space w t s right f enter a down slash u n b e c r"

    def __init__(self, run: Run | Source, episode: int = 0, playhead: Playhead | None = None, agent: int = 0) -> None:
        self.tape = Tape(run.shared() if isinstance(run, Source) else Source(run), episode)
        super().__init__([self.tape], playhead or Playhead(), agent)
        self._judged: int | None = None  # the episode whose point of no return was looked for
        self._build_board()

    def _build_board(self) -> None:
        self._calls, self._charts = CallsPanel("Calls in flight"), self.about.charts
        self.panels = panels_for(self.about, self._calls if calls_out(self.tape.run) else None)
        self.board = Board(self.panels.every(), self.panels.arranged)

    def loaded(self, tape: Tape) -> None:
        """A watched log gains agents, assets and charts as it grows."""
        if tape.reading and _could_be_saved(tape.reading.episode) and self._judged != tape.number:
            self._judged = tape.number
            self.spawn(self._find_no_return, "no return")
        self.panels.alarms.blind = tape.run.manifest.details.get("blind") if tape.source.writing else None
        if tape.run.manifest.world is None and (tape.whole or not tape.source.writing):
            self.spawn(self._read_unjudged, "unjudged")
        if self.about.charts != self._charts:
            self.board.remove()
            self._build_board()
            self.mount(self.board, before=self.timeline)
        if tape.reading and self.panels.fit(tape.reading.episode):
            self.fit_names()
            self.refresh_bindings()

    def on_mount(self) -> None:
        self.spawn(self._read_bookmarks, "bookmarks")
        self.follow_calls(self.tape.run)

    async def _find_no_return(self) -> None:
        await asyncio.sleep(SETTLE_SECONDS)
        with waiting():
            self.tape.no_return = await asyncio.to_thread(no_return, self.tape.run, self.tape.number)
        self.moved()

    async def _read_unjudged(self) -> None:
        self.panels.alarms.unjudged = await asyncio.to_thread(unjudged_notes, self.tape.run)
        self.panels.alarms.redraw()

    def reported(self) -> None:
        self._calls.report(self.tape.run, self.tape.number, self.activity)

    async def _read_bookmarks(self) -> None:
        self.tape.bookmarks = await self.tape.source.read(lambda _: bookmarks(self.tape.run))
        self.moved()

    def titles(self) -> list[str]:
        manifest, about = self.tape.run.manifest, self.about
        cell = manifest.cell_of(self.tape.number)
        mechanism = cell.scenario.mechanism if cell.scenario and cell.scenario.mechanism != "none" else ""
        return [
            about.title if self.tape.asset is None else f"{about.assets[self.tape.asset]} · {about.title}",
            f"{about.players} agents",
            f"episode {self.tape.number} of {manifest.episodes:,}\t#{self.tape.number}"
            if manifest.episodes > 1
            else "",
            mechanism,
            *(f"{key} = {value}" for key, value in cell.values.items() if key not in ("mechanism", "model")),
            self.tape.run.id,
        ]

    def draw_caption(self, width: int, height: int) -> list[Line]:
        """The latest news as of the cursor, or how it all ended."""
        cursor, palette = self.cursor(), self.palette
        if cursor is None:
            return []
        episode, told = cursor.episode, cursor.reading.account
        if notes := [one.note for one in cursor.bookmarks if one.turn == cursor.turn]:
            line = [span("⚑ ", palette.up), span(notes[0])]
        elif cursor.turn == episode.turns and episode.open_turns:
            word = self.about.turn_word.capitalize()
            line = joined(
                [
                    [span(f"{word} {turn} so far  ", palette.third), span(", ".join(said))]
                    for turn, said in episode.open_turns.items()
                ]
            )
        elif cursor.turn == episode.turns and episode.outcome:
            won = episode.outcome["valid"] and episode.outcome["success"]
            line = [span(told.happened, None if won is None else palette.third if won else palette.danger, bold=True)]
        elif cursor.turn == episode.turns and not self.tape.source.writing:
            line = [span(f"{told.happened} {self.tape.run.manifest.reason}", palette.caution)]
        elif not episode.turns:
            line = [span(f"Waiting for the first {self.about.turn_word}…", palette.faint)]
        else:
            news = told.news(cursor.turn, width // 12)
            when = f"{self.about.turn_word.capitalize()} {news[0].turn:,}  " if news else "Quiet so far."
            line = [span(when, palette.faint), *joined([beat_line(one, palette) for one in news])]
        return [clipped([span(" "), *line], width)]

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool | None:
        applies = {"neighbour": self.tape.run.manifest.episodes > 1, "asset": len(self.about.assets) > 1}
        applies["fork"] = self.tape.run.manifest.world is not None
        return applies[action] if action in applies else super().check_action(action, parameters)

    def in_hand(self) -> tuple[Run, int]:
        return self.tape.run, self.tape.number

    def action_fork(self) -> None:
        from finsoc_tui.app.forms.fork import ForkForm

        self.go_to(self.playhead.turn)
        self.app.push_screen(ForkForm(self.tape.run, self.tape.number, max(1, self.playhead.turn), self.agent))

    def action_search(self) -> None:
        tape = self.tape

        async def find(words: str) -> list[Hit]:
            return await tape.source.read(lambda reader: search(tape.run, reader, words, tape.number, tape.bookmarks))

        def chosen(hit: Hit | None) -> None:
            if hit:
                self.open_episode(hit.episode, hit.turn, hit.agent)

        prompt = "Words from reasoning, messages, alarms or bookmarks"
        self.app.push_screen(
            Picker(
                f"Search this run · the first {MOST_HITS} matches",
                prompt,
                hit_columns(tape.run, lambda: self.palette),
                find,
            ),
            chosen,
        )

    def action_asset(self) -> None:
        tape, found = self.tape, list[RankedAsset]()

        async def find(words: str) -> list[RankedAsset]:
            found[:] = found or await asyncio.to_thread(ranked_assets, tape.run)
            whole = [] if tape.asset is None else [RankedAsset(-1, "all assets", None, 0, 0, 0, 0)]
            return [one for one in whole + found if words.lower() in one.name.lower()]

        def chosen(asset: RankedAsset | None) -> None:
            if asset:
                tape.asset = None if asset.number < 0 else asset.number
                self._reread()

        self.app.push_screen(Picker("Assets", "Type to filter.", asset_columns(lambda: self.palette), find), chosen)

    def open_episode(self, number: int, turn: int | None = None, agent: int | None = None) -> None:
        """In this screen where the panels are the same, which spares opening the run again."""
        run, playhead = self.tape.run, Playhead(turn or 1, playing=turn is None, speed=self.playhead.speed)
        if run.manifest.cell_of(number).description != self.about:
            self.app.switch_screen(EpisodeScreen(self.tape.source, number, playhead, agent or 0))
            return
        if number != self.tape.number:
            self.workers.cancel_group(self, "no return")
            self.tape.no_return = self._judged = None
        self.tape.number, self.playhead, self.agent = number, playhead, self.agent if agent is None else agent
        self._reread()

    def _reread(self) -> None:
        async def reread() -> None:
            await self.load(self.tape)
            self.follow()

        self.spawn(reread, "episode")

    def action_neighbour(self, step: int) -> None:
        self.open_episode((self.tape.number + step) % self.tape.run.manifest.episodes)

    def action_account(self) -> None:
        tape = self.tape

        def pages() -> Iterator[Page]:
            episode, told = tape.source.read_now(tape.told)
            known = tape.no_return
            yield account_page(episode, told, known)
            if known is None and _could_be_saved(episode):  # asked for before the timeline had it
                yield account_page(episode, told, no_return(episode.run, episode.number))

        self.app.push_screen(AccountScreen(self.in_hand(), pages))

    def action_bookmark(self) -> None:
        self.go_to(turn := self.playhead.turn)
        tape = self.tape
        earlier = [one.note for one in tape.bookmarks if (one.episode, one.turn) == (tape.number, turn)]

        async def save(note: str) -> None:
            mark = Bookmark(
                episode=tape.number, turn=turn, agent=self.agent, note=note or ("" if earlier else "Bookmark")
            )
            tape.bookmarks = await tape.source.read(lambda _: set_bookmark(tape.run, mark))
            self.moved()

        def answered(note: str | None) -> None:
            if note is not None:
                self.spawn(lambda: save(note), "bookmarks")

        question = f"Note for {self.about.turn_word} {turn}" + (" (empty removes it)" if earlier else "")
        self.app.push_screen(Ask(question, *earlier[:1]), answered)
