"""Starting only what the caps can finish. A lap is one episode of every cell, and is funded whole."""

import asyncio

from finsoc_engine.arrays import Bools
from finsoc_engine.models.lines import line_key
from finsoc_engine.models.purse import Amount
from finsoc_engine.models.switchboard import Switchboard
from finsoc_replays.running.estimate import typical_call
from finsoc_replays.running.plan import Plan
from finsoc_replays.running.rehearsal import Demand

MARGIN = 1.1  # replies vary in length
ENOUGH_REPLIES = 3  # to trust their mean over the estimate


class Admission:
    def __init__(self, plan: Plan, switchboard: Switchboard, finished: Bools) -> None:
        self._plan, self._board, self._finished = plan, switchboard, finished
        self._cells = len(plan.scenarios)
        self._laps = 0
        self._funded: set[int] = set()  # episodes that are not finished yet
        self._playing = 0
        self._changed = asyncio.Event()

    async def admit(self, episode: int) -> None:
        """Wait until the episode's lap is funded. Raises CapError if it never can be."""
        while episode // self._cells >= self._laps:
            first = self._laps * self._cells
            lap = [one for one in range(first, first + self._cells) if not self._finished[one]]
            what = "another episode of every cell" if self._cells > 1 else "another episode"
            refusal = self._board.purse.refusal(self._needed([*self._funded, *lap]), what) if lap else None
            if refusal and self._playing:
                self._changed.clear()
                await self._changed.wait()
                await asyncio.sleep(0)  # a cell that has just ended an episode may have a funded one to start
            elif refusal and self._cells > 1:
                raise refusal
            else:  # a lone cell has no balance to keep, so it plays on, an episode at a time, up to the cap
                self._funded.update(lap)
                self._laps += 1
        self._playing += 1

    def leave(self, episode: int) -> None:
        self._playing -= 1
        if self._finished[episode]:
            self._funded.discard(episode)
        self._changed.set()

    def _needed(self, episodes: list[int]) -> Amount:
        """What these episodes may still cost if they run to their horizon."""
        shares = [0.0] * self._cells
        for episode in episodes:
            most = sum(demand.most for demand in self._plan.demands[episode % self._cells])
            shares[episode % self._cells] += max(0, 1 - self._board.answered[episode] / most) if most else 0
        needed = headroom = Amount()
        for share, demands in zip(shares, self._plan.demands, strict=True):
            for demand in demands:
                needed = needed.plus(self._per_question(demand), share * demand.most)
                line = self._plan.lines[line_key(demand.options)]
                headroom = max(headroom, line.most(demand.longest_prompt, demand.options.reply_limit()))
        return needed.plus(headroom)

    def _per_question(self, demand: Demand) -> Amount:
        line, seen = self._plan.lines[line_key(demand.options)], self._board.totals[demand.options.model]
        replies, charged = seen.calls - seen.faults, self._board.charged[line.model]
        if replies < ENOUGH_REPLIES:
            return typical_call(demand, line)
        questions = max(replies - seen.unreadable, replies / demand.options.asks)
        return Amount().plus(charged, MARGIN / questions)
