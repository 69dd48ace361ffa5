"""The wall: a tile for each episode of a run, with those most likely to fail first."""

from collections import Counter

from textual.app import ComposeResult
from textual.events import Resize

from finsoc_replays import Run
from finsoc_replays.output.pages import Note, PageBlock
from finsoc_replays.queries.episode_wall import MAX_TILES, wall
from finsoc_tui.app.panels.tiles import Tiles
from finsoc_tui.app.playback.playhead import Playhead
from finsoc_tui.app.playback.reader_thread import RunReaderThread
from finsoc_tui.app.screens.playback import PlaybackScreen
from finsoc_tui.app.screens.run_actions import RunActionsMixin
from finsoc_tui.app.widgets.canvas import CallbackCanvas
from finsoc_tui.app.widgets.columns import cell_label, verdict_cell
from finsoc_tui.drawing.cells import Line, apart, joined, length, span


class WallScreen(PlaybackScreen, RunActionsMixin):
    DEFAULT_CSS = "WallScreen #tally { height: 1; }"
    FOOTER_KEYS = "enter space e t r right c"

    def __init__(self, run: Run, playhead: Playhead) -> None:
        super().__init__(playhead)
        self._source, self._description = RunReaderThread(run), run.manifest.cells[0].description
        self._policies = ", ".join(dict.fromkeys(cell.description.policy_label for cell in run.manifest.cells))
        self.tiles, self.tally = Tiles(), CallbackCanvas(self._draw_tally, "tally")

    def body(self) -> ComposeResult:
        yield from (self.spending, self.tally, self.tiles)

    def titles(self) -> list[str]:
        run = self._source.run
        return [self._description.title, f"{self._policies} agents", f"{run.manifest.episodes:,} episodes", run.id]

    def status(self) -> Line:
        head = self.playhead
        return [
            *head.badge(self.palette),
            span(f"  {self._description.turn_word} {head.turn:,}/{head.extent:,}", bold=True),
        ]

    def help_blocks(self) -> list[PageBlock]:
        what = self._description.charts[0].title.lower() if self._description.charts else "bias diversity"
        text = (
            f"Each tile is one episode: {what}, on axes that all share. Those in play come first, by their most severe "
            f"alarm and then by the figure at their foot; then the failed; then the rest. The wall holds {MAX_TILES} "
            "episodes, and always those in play."
        )
        return [Note(text)]

    def selected_run(self) -> tuple[Run, int | None]:
        return self._source.run, None

    def on_mount(self) -> None:
        self.follow_calls(self._source.run)

    def on_resize(self, event: Resize) -> None:
        self.call_after_refresh(self.tally.redraw)

    def on_unmount(self) -> None:
        self._source.close()

    async def poll(self) -> None:
        source = self._source
        async for _ in source.changes():
            tiles = await source.read(lambda reader: wall(source.run, reader, self.tiles.tiles or ()))
            longest = max((tile.turns for tile in tiles), default=0)
            self.playhead.recorded(longest, self._description.horizon, source.writing)
            labels = {tile.episode: cell_label(source.run, tile.episode) for tile in tiles}
            self.tiles.fill(tiles, labels, self.playhead.extent)
            self.moved()

    def show(self) -> None:
        self.tiles.show(self.playhead.turn)
        self.tally.redraw()

    def _draw_tally(self, width: int, height: int) -> list[Line]:
        palette, tiles, manifest = self.palette, self.tiles.tiles or [], self._source.run.manifest
        ended = Counter((tile.verdict, tile.success) for tile in tiles if tile.over(self.playhead.turn))
        going = "unfinished" if self.playhead.at_end and not self._source.writing else "in play"
        parts = [verdict_cell(f"{count} {word}", won, palette) for (word, won), count in sorted(ended.items(), key=str)]
        if left := len(tiles) - ended.total():
            parts.insert(0, [span(f"{left} {going}", bold=True)])
        if manifest.episodes > MAX_TILES:
            done = manifest.summary.get("episodes", 0)
            progress = f"; {done:,} are done" if done < manifest.episodes else ""
            parts.append([span(f"among {len(tiles)} of {manifest.episodes:,}{progress}", palette.faint)])
        if manifest.reason:
            parts.append([span(manifest.reason, palette.caution)])
        line, title = (
            [span(" "), *joined(parts, "   ")],
            self._description.charts[0].title if self._description.charts else "",
        )
        across, down = self.tiles.grid
        more = f" · {len(tiles) - across * down} more ↓" if len(tiles) > across * down else ""
        notes = ([span(text, palette.faint)] for text in (f"{title}, most endangered first{more} ", f"{title}{more} "))
        return [apart(line, next((note for note in notes if length(line + note) < width), []), width)]

    def on_row_selected(self) -> None:
        if tiles := self.tiles.tiles:
            tile, head = tiles[self.tiles.place], self.playhead
            start = 1 if tile.over(head.turn) else max(1, head.turn)
            inside = Playhead(start, following=head.following and tile.verdict is None)
            self.app.push_screen(self.navigation.episode_screen(self._source, tile.episode, inside))
