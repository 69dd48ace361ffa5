"""Random numbers that depend only on what they are for, and not on the order in which they are drawn.

A draw is a hash of (seed, episode, replicate, turn, purpose, agent), so an episode is the same whatever
the batch size, the number of workers or the order of replies.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache
from hashlib import blake2b

import numpy as np

from finsoc_engine.arrays import Array

# A few numbers cost as much to draw as a few thousand, so a small batch draws for a block of turns at once.
BLOCK_TURNS, SMALL_DRAW, MAX_BLOCKS = 64, 256, 32

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# As arrays, which numpy takes faster than numbers: in a small batch that is most of the cost.
_30, _27, _31, _FIRST, _SECOND = (
    np.array(number, np.uint64) for number in (30, 27, 31, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB)
)


def _mix(x: Array) -> Array:
    """SplitMix64's finaliser, in place."""
    x ^= x >> _30
    x *= _FIRST
    x ^= x >> _27
    x *= _SECOND
    x ^= x >> _31
    return x


def _digest(text: str) -> bytes:
    return blake2b(text.encode(), digest_size=8).digest()


@lru_cache(maxsize=8192)
def _labels(purpose: str, turns: range) -> Array:
    return np.frombuffer(b"".join([_digest(f"{turn}/{purpose}") for turn in turns]), "<u8")


@lru_cache(maxsize=32)
def _offsets(agents: int) -> Array:
    return np.arange(1, agents + 1, dtype=np.uint64) * _GOLDEN


@cache
def _box_muller() -> tuple[Array, Array]:
    """Looking these up is three times as fast as working them out."""
    steps = (np.arange(2**16) + 0.5) / 2**16
    return np.sqrt(-2 * np.log(steps)), np.cos(np.pi * steps)


def _bits(keys: Array, agents: int) -> Array:
    return _mix(keys[:, None] + _offsets(agents))


def _uniform(keys: Array, agents: int) -> Array:
    return (_bits(keys, agents) >> np.uint64(11)).view(np.int64) * 2.0**-53


def _integers(keys: Array, agents: int, low: int, high: int) -> Array:
    top = _bits(keys, agents) >> np.uint64(32)
    result: Array = ((top * np.uint64(high - low + 1)) >> np.uint64(32)).view(np.int64) + low
    return result


def _normal(keys: Array, agents: int) -> Array:
    pieces = _bits(keys, (agents + 1) // 2).astype("<u8", copy=False).view("<u2")
    radius, cosine = _box_muller()
    result: Array = radius.take(pieces[:, 0 : 2 * agents : 2]) * cosine.take(pieces[:, 1 : 2 * agents : 2])
    return result


def _once_each(keys: Array, convert: Callable[[Array], Array]) -> Array:
    """Neighbouring rows often share their draws, as a fork does under each share, and are then drawn once."""
    if len(keys) <= SMALL_DRAW or 2 * np.count_nonzero(changes := keys[1:] != keys[:-1]) > len(keys):
        return convert(keys)
    edges = np.concatenate([[0], np.flatnonzero(changes) + 1, [len(keys)]])
    return convert(keys[edges[:-1]]).repeat(edges[1:] - edges[:-1], axis=0)


@dataclass(frozen=True)
class Draws:
    """The randomness of a batch of episodes. Turn 0 holds what is fixed at the start, such as temperament."""

    episodes: Array  # the numbers that they are drawn as
    past: Array
    future: Array
    future_from: int = 1

    @classmethod
    def of(cls, seed: int | Array, episodes: Array) -> "Draws":
        """Return the draws of these episode numbers under a seed, or under one seed each."""
        seeds, places = np.unique(seed, return_inverse=True)
        labels = np.frombuffer(b"".join([_digest(f"seed/{number}") for number in seeds.tolist()]), "<u8")
        keys = _mix(np.asarray(episodes).astype(np.uint64) * _GOLDEN + labels[places])
        return cls(np.asarray(episodes), keys, keys)

    def __len__(self) -> int:
        return len(self.past)

    def take(self, rows: Array) -> "Draws":
        """Return the draws of only these rows of the batch."""
        return Draws(self.episodes[rows], self.past[rows], self.future[rows], self.future_from)

    def redrawn(self, replicates: Array, from_turn: int) -> "Draws":
        """Keep the past and redraw everything from a turn on. Replicate 0 is the original."""
        other = _mix(self.past ^ _mix(replicates.astype(np.uint64) * _GOLDEN))
        return Draws(self.episodes, self.past, np.where(replicates == 0, self.past, other), from_turn)

    def keys(self, turn: int, purpose: str) -> Array:
        """One 64-bit key per episode, for seeding a long stream or a compiled kernel."""
        return _mix((self.future if turn >= self.future_from else self.past) ^ _labels(purpose, range(turn, turn + 1)))

    def bits(self, turn: int, purpose: str, agents: int) -> Array:
        """Return 64 random bits for each episode and agent, which depend only on the turn and the purpose."""
        return self._drawn(_bits, turn, purpose, agents)

    def uniform(self, turn: int, purpose: str, agents: int = 1) -> Array:
        """Values in [0, 1), shaped (episodes, agents)."""
        return self._drawn(_uniform, turn, purpose, agents)

    def integers(self, turn: int, purpose: str, agents: int, low: int, high: int) -> Array:
        """Whole numbers from `low` to `high`, both included."""
        return self._drawn(_integers, turn, purpose, agents, low, high)

    def normal(self, turn: int, purpose: str, agents: int = 1) -> Array:
        """Standard normal values, within 4.85 of zero: Box-Muller on two 16-bit pieces of a hash."""
        return self._drawn(_normal, turn, purpose, agents)

    @cached_property
    def _blocks(self) -> dict[object, Array]:
        return {}

    def _drawn(self, convert: Callable[..., Array], turn: int, purpose: str, agents: int, *bounds: int) -> Array:
        number, place = divmod(turn, BLOCK_TURNS)
        if (block := self._blocks.get(name := (convert, number, purpose, agents, bounds))) is None:
            first = turn - place
            if first < self.future_from or len(self) * agents > SMALL_DRAW:  # so a short episode draws none
                return _once_each(self.keys(turn, purpose), lambda keys: convert(keys, agents, *bounds))
            if len(self._blocks) >= MAX_BLOCKS:
                self._blocks.clear()
            keys = _mix(self.future ^ _labels(purpose, range(first, first + BLOCK_TURNS))[:, None])
            block = self._blocks[name] = convert(keys.ravel(), agents, *bounds).reshape(*keys.shape, agents)
        values: Array = block[place].copy()
        return values
