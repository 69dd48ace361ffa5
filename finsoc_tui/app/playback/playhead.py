"""A position in time, and how it moves. Live is a playhead that follows the end."""

from dataclasses import dataclass

from finsoc_tui.drawing.cells import Line, span
from finsoc_tui.drawing.palette import Palette

SECONDS_AN_EPISODE = 12
NARROWEST_ZOOM = 6


@dataclass
class Playhead:
    position: float = 1.0
    playing: bool = True
    following: bool = False
    speed: float = 1.0
    turns: int = 0  # recorded so far
    horizon: int = 0
    growing: bool = False
    seen: int = 0  # the furthest turn reached
    _zoom: int | None = None
    _first: int = 1
    _trimmed: bool = False

    @property
    def turn(self) -> int:
        return min(int(self.position), self.turns)

    @property
    def extent(self) -> int:
        return max(0 if self._trimmed else self.horizon, self.turns, 2)

    @property
    def at_end(self) -> bool:
        return self.position >= self.turns

    @property
    def window(self) -> tuple[int, int]:
        """The first and last turn on every time axis."""
        size = min(self._zoom or self.extent, self.extent)
        self._first = max(1, min(max(self._first, self.turn - size + 1), self.turn, self.extent - size + 1))
        return self._first, self._first + size - 1

    def recorded(self, turns: int, horizon: int | None, growing: bool, trimmed: bool = False) -> None:
        """Note how many turns are stored, how many there may be, and whether more are coming."""
        self.turns, self.horizon, self.growing, self._trimmed = turns, horizon or 0, growing, trimmed
        if turns:
            self.seek(turns if self.following else self.position)

    def seek(self, position: float) -> None:
        """Move to a position, kept within the stored turns."""
        self.position = max(1, min(position, self.turns))
        self.seen = max(self.seen, self.turn)

    def stop_at(self, turn: int) -> None:
        """Pause at a turn."""
        self.playing = self.following = False
        self.seek(turn)

    def advance(self, seconds: float) -> None:
        """Move on by so many seconds of playing, at the present speed."""
        self.seek(self.position + seconds * self.speed * max(self.horizon, self.extent) / SECONDS_AN_EPISODE)

    def toggle(self) -> None:
        """Pause or play. At the end of a finished episode, play it from the start."""
        if self.at_end and not self.growing:
            self.position, self.playing = 1, True
        else:
            self.playing = not self.playing
        self.following = False

    def zoom(self, factor: float) -> None:
        """Multiply the number of turns in view by `factor`, centred on the present turn."""
        size = max(NARROWEST_ZOOM, round((self._zoom or self.extent) * factor))
        self._zoom, self._first = size if size < self.extent else None, self.turn - size // 2

    def badge(self, palette: Palette) -> Line:
        """Return the sign that says live, playing or paused."""
        if self.playing and self.at_end and self.growing:
            return [span("● live", palette.third, bold=True)]
        if not self.turns:
            return []
        if self.playing and not self.at_end:
            return [span(f"▶ {self.speed:g}×", palette.up, bold=True)]
        if self.at_end and not self.growing:
            return [span("■ end", palette.faint, bold=True)]
        unseen = f" +{self.turns - self.seen} new" if self.growing and self.turns > self.seen else ""
        return [span(f"‖ paused{unseen}", palette.caution, bold=True)]
