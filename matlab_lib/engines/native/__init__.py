"""Runs kernels as machine code: a reader's in the worker process, and the library's own in this one.

Numba is slow to import, so it loads only with `compiler`, on first use.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from ... import interrupts
from ...core.arguments import Arguments
from ...core.program import Program
from ...kernels.naming import Kernel
from ...machine import Cache
from ..outcome import Budget, Outcome
from ..probe import Probe
from . import worker
from .snapshot import Kinds, Snapshot, snapshot
from .threads import ready

if TYPE_CHECKING:
    from .build import Build

_compiling = threading.Lock()


def trusted(kernel: Kernel, kinds: Kinds) -> "Build":
    """A kernel of the library's, unchecked and in this process. The caller must check the shapes."""
    with _compiling:
        return _trusted(kernel, kinds)


@cache
def _trusted(kernel: Kernel, kinds: Kinds) -> "Build":
    with interrupts.held():  # Numba does not recover from being imported or run by half
        from .compiler import compile_kernel

        return compile_kernel(kernel, kinds, "fast")


def run_each(
    program: Program, cases: Sequence[Arguments], probe: Probe | None, budget: Budget
) -> list[Outcome]:
    caches = probe.caches if probe else ()
    results, heard = worker.call(_run_each, snapshot(program), cases, caches, replace(budget, output=None))
    if probe:
        probe.begin()
        probe.tallied(heard[0])
        probe.left_out += heard[1]
    return [
        Outcome([after or before for after, before in zip(changed, case.memories, strict=True)], returned)
        for (changed, returned), case in zip(results, cases, strict=True)
    ]


def _run_each(
    kernel: Snapshot, cases: Sequence[Arguments], caches: tuple[Cache, ...], budget: Budget
) -> tuple:
    """In the worker. Only what has changed is sent back, and nothing after a run that was only to be counted."""
    code, call = ready(kernel, cases[0], "watched" if caches else "checked", budget.threads)
    worker.allow(budget.seconds, kernel.name)
    results: list[tuple] = []
    heard = None
    for case in cases:
        own = case.copy()
        code.reset(budget.turns)
        if caches:
            heard = code.count(own.views, own.memories, caches)
            results.append(([None] * len(own.memories), None))
        else:
            returned = call(own.views)
            pairs = zip(own.memories, case.memories, strict=True)
            results.append(
                ([None if after.has_values_of(before) else after for after, before in pairs], returned)
            )
    return results, heard
