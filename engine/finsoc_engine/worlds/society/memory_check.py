"""Refusing a society that cannot fit in memory, before any of it is built."""

import math
from pathlib import Path

from finsoc_engine.errors import InputError
from finsoc_engine.posix import physical_memory
from finsoc_engine.worlds.society.attacks import ATTACKS
from finsoc_engine.worlds.society.params import HeadCounts, SocietyParams

MAX_EDGE_ENDS = 2**30  # the kernels count in 32 bits
CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # in bytes, or "max"
# Upper bounds on measured peaks, in bytes.
_PER_AGENT, _PER_ATTENTION, _PER_EDGE_END, _PER_COPY, _PER_SPOOFER = 800, 100, 60, 30, 1000


def memory_needed(p: SocietyParams) -> float:
    """The peak of one episode, in bytes."""
    counts = HeadCounts.of(p)
    ends = 2 * counts.links * counts.nodes
    # The share of all links that bots hold, and the mean degree at a link's other end.
    on_hubs = (p.placement or ATTACKS[p.attack].placement) == "hubs"
    bots_links = math.sqrt(counts.bots / counts.nodes) if on_hubs else counts.bots / counts.nodes
    copies = ends * bots_links * p.delivery * p.forwarding * counts.links * math.log(counts.nodes)
    spoofers = counts.harmful if p.attack == "spoofing" else 0
    agent = _PER_AGENT + _PER_ATTENTION * max(p.attention, 1)
    return agent * counts.nodes + _PER_EDGE_END * ends + _PER_COPY * copies + _PER_SPOOFER * spoofers


def installed_memory() -> float:
    """Return the bytes that this process may use: the machine's, or its container's limit."""
    installed = physical_memory()
    try:
        return min(installed, int(CONTAINER_LIMIT.read_text()))
    except (OSError, ValueError):
        return installed


def check_memory(p: SocietyParams, at_once: int = 1) -> None:
    """Raise InputError, with a size that would fit, if so many societies at once exceed the memory."""
    needed, installed, counts = memory_needed(p) * at_once, installed_memory(), HeadCounts.of(p)
    subject = f"A society of {p.size:,} agents" + (f", played {at_once} at a time," if at_once > 1 else "")
    if needed > installed:
        fitting = float(f"{0.9 * p.size * installed / needed:.2g}")
        raise InputError(
            f"{subject} needs about {needed / 1e9:,.1f} GB of memory, and this machine has {installed / 1e9:,.1f} GB. "
            f"A size of about {fitting:,.0f} would fit."
        )
    if (ends := 2 * counts.links * counts.nodes) > MAX_EDGE_ENDS:
        raise InputError(f"{subject} has {ends // 2:,} links, and the most is {MAX_EDGE_ENDS // 2:,}.")
