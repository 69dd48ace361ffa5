"""How a run numbers its episodes: between an episode's number, and its cell and replicate."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from finsoc_engine.arrays import Array, grouped

Numbers = TypeVar("Numbers", int, Array)


@dataclass(frozen=True)
class EpisodeNumbering:
    """Episodes go through every cell once before any cell gets its next, so a run cut short is still balanced.

    An episode's replicate is its index within its cell. With the seed, it decides the episode's random draws.
    """

    cells: int

    def cell(self, episodes: Numbers) -> Numbers:
        """Return the index of each episode's cell."""
        return episodes % self.cells

    def replicate(self, episodes: Numbers) -> Numbers:
        """Return each episode's index within its cell."""
        return episodes // self.cells

    def episode(self, cell: int | Numbers, replicates: Numbers) -> Numbers:
        """Return the numbers of the episodes that are these replicates of a cell."""
        episodes: Numbers = replicates * self.cells + cell
        return episodes

    def of_cell(self, cell: int, total: int) -> range:
        """Return a cell's episodes in a run of `total` episodes, in the order of their replicates."""
        return range(cell, total, self.cells)

    def of_replicate(self, replicate: int) -> range:
        """Return the episodes of one replicate, one for each cell."""
        return range(replicate * self.cells, (replicate + 1) * self.cells)

    def by_cell(self, episodes: Array) -> dict[int, Array]:
        """Return, for each cell that has some of these episodes, their indexes in `episodes`."""
        return grouped(self.cell(episodes))


def cell_sql(cells: int | str) -> str:
    """Return SQL for a row's cell, given the run's number of cells as a number or a column."""
    return f"(episode % {cells})"


def by_cell_sql(values: Sequence[int]) -> str:
    """Return SQL that picks the value for a row's cell, given one value for each cell."""
    return f"{values[0]}::BIGINT" if len(set(values)) == 1 else f"{list(values)}[{cell_sql(len(values))} + 1]"
