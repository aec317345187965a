"""Shares a product among threads. Each owns a block of C, so none waits for another and no sum changes."""

import os
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from functools import cache, partial
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from ... import interrupts
from ...core import limits
from ...core.arguments import Arguments
from ...kernels.blis import MR
from .snapshot import Mode, Snapshot, compiled, kinds_of

if TYPE_CHECKING:
    from .build import Build

TERMS_PER_THREAD = 6_000_000  # with less to do than this, waking a thread costs more than it saves
HUGE_PAGE = 2**19  # floats
BLOCK = (1,) * 5 + ("int",) * 6  # the arguments of the packed kernel's `block`

Block = tuple[int, int, int, int]  # top, bottom, left, right
_this_thread = threading.local()


def ready(
    kernel: Snapshot, arguments: Arguments, mode: Mode, threads: int
) -> tuple["Build", Callable[[list], object]]:
    """In the worker: the machine code for arguments like these, and a function that runs it on
    their views."""
    if threads > 1 and kernel.for_threads:
        block, packing = compiled(kernel.for_threads[0], BLOCK, mode), kernel.for_threads[1]
        return block, lambda views: share_blocks(block, packing, views, threads)
    code = compiled(kernel, kinds_of(arguments), mode)
    if threads == 1:
        return code, lambda views: code(*views)
    return code, partial(_share_bands, code, arguments, threads)


def _share_bands(code: Callable, arguments: Arguments, threads: int, views: list) -> object:
    """A band of a's rows makes a product of its own, for any kernel."""
    (M, K), (_, N) = (memory.shape for memory in arguments.memories[:2])
    returned = {}

    def band(part: Block) -> None:
        top, bottom = part[:2]
        given = dict(zip(arguments.order, views, strict=True))
        for at in given.keys() & {0, 2}:  # a and c
            given[at] = given[at][top * len(given[at]) // M : bottom * len(given[at]) // M]
        if 3 in given:
            given[3] = bottom - top
        returned[top] = code(*given.values())

    share(band, blocks(M, N, K, threads, rows_only=True))
    return None if 2 in arguments.order else np.concatenate([returned[top] for top in sorted(returned)])


def blocks(M: int, N: int, K: int, threads: int, *, rows_only: bool = False) -> list[Block]:
    """Cut C into at most `threads` blocks, as near square as may be: each packs its own rows and columns."""
    count = max(1, min(threads, M * N * K // TERMS_PER_THREAD))
    if count == 1:
        return [(0, M, 0, N)]
    splits = [count] if rows_only else [down for down in range(count, 0, -1) if count % down == 0]
    down = min(splits, key=lambda down: M / down + N * down / count)
    return [(*rows, *cols) for rows in _spans(M, down, MR) for cols in _spans(N, count // down, 64)]


def _spans(size: int, parts: int, unit: int) -> list[tuple[int, int]]:
    cuts = {min(size, round(size * part / parts / unit) * unit) for part in range(parts)}
    return list(pairwise(sorted(cuts | {size})))


def share(work: Callable[[Block], None], parts: list[Block]) -> None:
    """Do the first part on this thread, and each of the others on one of its own."""
    if len(parts) == 1:
        work(parts[0])
        return
    with interrupts.held():  # one inside the pool's own locks would jam it
        others = [_pool(os.getpid()).submit(work, part) for part in parts[1:]]
        try:
            work(parts[0])
        finally:
            wait(others)
    for other in others:
        other.result()


def share_blocks(block: Callable, packing: tuple[int, int], arguments: Sequence, threads: int) -> None:
    """Run the packed kernel's compiled `block` on a product's six `arguments`."""
    a, b, c, M, N, K = arguments
    share(lambda part: block(a, b, c, *_packing_buffers(packing), N, K, *part), blocks(M, N, K, threads))


def _packing_buffers(sizes: tuple[int, int]) -> list[np.ndarray]:
    """Each thread keeps its pair. Fresh memory comes with page faults, which cost a fifth at n = 512."""
    if getattr(_this_thread, "sizes", None) != sizes:
        # NumPy asks Linux for huge pages under a large array, and those spread evenly over the cache's sets.
        slab = np.empty(sum(sizes) + 2 * HUGE_PAGE, np.float32)
        slab = slab[-slab.ctypes.data // 4 % HUGE_PAGE :]
        _this_thread.buffers = [slab[sizes[1] : sum(sizes)], slab[: sizes[1]]]
        _this_thread.sizes = sizes
    return _this_thread.buffers


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """One for each process, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(limits.THREADS, thread_name_prefix="matlab_lib")
