"""Runs machine code on several threads: its parallel loops or, if it has none, bands of a product's rows."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import wait
from functools import partial
from itertools import pairwise

import numpy as np

from ....kernels.blis import MR
from ....machine import HAS_COMPILER
from ....parallel import TERMS_PER_THREAD
from ...analysis.arguments import Arguments
from .build import Build

_A, _C, _M = 0, 2, 3  # positions among a product's arguments, (a, b, c, M, N, K)


def on_threads(threads: int, call: Callable[..., object], *args: object) -> object:
    """`call(*args)`, with this many threads to share the parallel loops of the machine code that it runs."""
    if threads <= 1 or not HAS_COMPILER:
        return call(*args)
    from .thread_pool import with_helpers

    return with_helpers(threads, call, *args)


def threaded_call(build: Build, arguments: Arguments, threads: int) -> Callable[[Sequence[object]], object]:
    """A function that runs the build on this many threads, given the views of arguments like these."""
    if threads > 1 and build.obstacle:
        raise build.obstacle
    if threads == 1 or build.is_parallel:
        return lambda views: on_threads(threads, build, *views)
    return partial(_run_in_bands, build, arguments, threads)


def bands(M: int, N: int, K: int, threads: int) -> list[tuple[int, int]]:
    """The rows of c for each thread, in whole register tiles."""
    count = max(1, min(threads, M * N * K // TERMS_PER_THREAD))
    cuts = {min(M, round(M * part / count / MR) * MR) for part in range(count)}
    return list(pairwise(sorted(cuts | {M})))


def _run_in_bands(build: Build, arguments: Arguments, threads: int, views: Sequence[object]) -> object:
    """A band of a's rows makes a product of its own, for any kernel."""
    from .thread_pool import executor

    (M, K), (_, N) = (memory.shape for memory in arguments.memories[:2])

    def run_band(top: int, bottom: int) -> object:
        values = []
        for position, value in zip(arguments.order, views, strict=True):
            if position in (_A, _C) and isinstance(value, np.ndarray):
                value = value[top * len(value) // M : bottom * len(value) // M]  # flat, or with axes
            elif position == _M:
                value = bottom - top
            values.append(value)
        return build(*values)

    first, *rest = bands(M, N, K, threads)
    others = [executor(os.getpid()).submit(run_band, *rows) for rows in rest]
    try:
        returned = [run_band(*first)]
    finally:
        wait(others)
    returned += [other.result() for other in others]
    if _C in arguments.order:
        return None
    return np.concatenate([np.asarray(band) for band in returned])
