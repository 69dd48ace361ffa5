"""One episode as a screen holds it: what has been read so far."""

from dataclasses import dataclass, field

from finsoc_replays.queries.episode import Episode, Grid
from finsoc_replays.queries.narrative import Narrative, narrative
from finsoc_replays.store import Reader, Run
from finsoc_replays.store.bookmarks import Bookmark
from finsoc_tui.app.playback.reader_thread import RunReaderThread


@dataclass(frozen=True, eq=False)
class EpisodeSnapshot:
    episode: Episode
    account: Narrative
    grid: Grid


@dataclass(frozen=True)
class Cursor:
    """Where the user is looking. Every panel draws from this alone."""

    reading: EpisodeSnapshot
    turn: int
    agent: int
    window: tuple[int, int]  # the turns on every time axis
    known: int  # nothing past this turn is drawn
    bookmarks: tuple[Bookmark, ...] = ()
    no_return: int | None = None
    parting: int | None = None  # where two compared episodes first differ
    other: Episode | None = None  # the one that it is compared with

    @property
    def episode(self) -> Episode:
        return self.reading.episode


@dataclass
class EpisodeState:
    source: RunReaderThread
    number: int
    asset: int | None = None
    reading: EpisodeSnapshot | None = None
    bookmarks: list[Bookmark] = field(default_factory=list)
    no_return: int | None = None

    @property
    def run(self) -> Run:
        return self.source.run

    @property
    def whole(self) -> bool:
        held = self.reading and self.reading.episode
        return bool(held and held.outcome and (held.number, held.asset) == (self.number, self.asset))

    def told(self, reader: Reader) -> tuple[Episode, Narrative]:
        held = self.reading
        if held and self.whole:
            return held.episode, held.account
        return (episode := Episode(self.run, reader, self.number, self.asset)), narrative(episode)

    async def load(self, turn: int, agent: int) -> None:
        def read(reader: Reader) -> EpisodeSnapshot:
            episode, told = self.told(reader)
            return EpisodeSnapshot(episode, told, episode.grid(reader, turn, agent))

        reading = await self.source.read(read)
        if (reading.episode.number, reading.episode.asset) == (self.number, self.asset):
            self.reading = reading

    async def cover(self, turn: int, agent: int) -> bool:
        """Read another piece of a large episode if this place needs it, and say whether it did."""
        held = self.reading
        if held is None or held.episode.holds(held.grid, turn, agent):
            return False
        grid = await self.source.read(lambda reader: held.episode.grid(reader, turn, agent))
        if self.reading is held:
            self.reading = EpisodeSnapshot(held.episode, held.account, grid)
        return True
