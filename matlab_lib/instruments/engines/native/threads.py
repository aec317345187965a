"""Runs machine code on several threads: its parallel loops or, if it has none, bands of a product's rows."""

import os
from collections.abc import Callable
from concurrent.futures import wait
from functools import partial
from itertools import pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from ....kernels.blis import MR
from ....machine import HAS_COMPILER
from ....parallel import TERMS_PER_THREAD
from ...analysis.arguments import Arguments
from .snapshot import Mode, Snapshot, compiled, kinds_of

if TYPE_CHECKING:
    from .build import Build


def on_threads(threads: int, call: Callable, *args: object) -> object:
    if threads <= 1 or not HAS_COMPILER:
        return call(*args)
    from .thread_pool import with_team

    return with_team(threads, call, *args)


def ready(kernel: Snapshot, arguments: Arguments, mode: Mode, threads: int) -> tuple["Build", Callable]:
    """In the worker: the machine code for such arguments, and a function that runs it on their views."""
    code = compiled(kernel, kinds_of(arguments), mode)
    if threads > 1 and code.obstacle:
        raise code.obstacle
    if threads == 1 or code.is_parallel:
        return code, lambda views: on_threads(threads, code, *views)
    return code, partial(_share_bands, code, arguments, threads)


def bands(M: int, N: int, K: int, threads: int) -> list[tuple[int, int]]:
    """The rows of c for each thread, in whole register tiles."""
    count = max(1, min(threads, M * N * K // TERMS_PER_THREAD))
    cuts = {min(M, round(M * part / count / MR) * MR) for part in range(count)}
    return list(pairwise(sorted(cuts | {M})))


def _share_bands(code: Callable, arguments: Arguments, threads: int, views: list) -> object:
    """A band of a's rows makes a product of its own, for any kernel."""
    from .thread_pool import pool

    (M, K), (_, N) = (memory.shape for memory in arguments.memories[:2])

    def band(top: int, bottom: int) -> Any:
        given = dict(zip(arguments.order, views, strict=True))
        for at in given.keys() & {0, 2}:  # a and c
            given[at] = given[at][top * len(given[at]) // M : bottom * len(given[at]) // M]
        if 3 in given:
            given[3] = bottom - top
        return code(*given.values())

    first, *rest = bands(M, N, K, threads)
    others = [pool(os.getpid()).submit(band, *rows) for rows in rest]
    try:
        returned = [band(*first)]
    finally:
        wait(others)
    returned += [other.result() for other in others]
    return None if 2 in arguments.order else np.concatenate(returned)
