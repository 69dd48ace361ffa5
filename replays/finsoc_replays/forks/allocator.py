"""A workaround for glibc's malloc, which slows down rollouts by returning each batch's memory to the system."""

import numpy as np

BLOCK_BYTES = 30_000_000  # just under the 32 MiB limit of glibc's dynamic threshold


def keep_freed_memory() -> None:
    """Allocate and free one large block, after which glibc keeps smaller freed blocks for reuse. See mallopt(3).

    A bank run's threshold then has a quarter of the page faults, and takes about a sixth less processor time.
    The block is never written to, so it costs nothing under another allocator.
    """
    np.empty(BLOCK_BYTES, np.uint8)
