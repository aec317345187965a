"""Runs kernels as machine code: a reader's in the worker process, and the library's own in this one.

Numba is slow to import, so it loads only with `compiler`, on first use.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from ... import interrupts
from ...core.arguments import Arguments
from ...core.program import Program
from ...kernels.naming import Kernel
from ...machine import Cache
from ..outcome import Budget, Outcome
from ..probe import Probe
from . import worker
from .loops import Loop, Site, inner_loops
from .snapshot import Kinds, Mode, Snapshot, compiled, kinds_of, snapshot
from .threads import ready

_compiling = threading.Lock()


def trusted(kernel: Kernel, kinds: Kinds) -> Callable:
    with _compiling:
        return _trusted(kernel, kinds)


@cache
def _trusted(kernel: Kernel, kinds: Kinds) -> Callable:
    with interrupts.held():  # Numba does not recover from being imported or run by half
        from .compiler import compile_kernel

        code = compile_kernel(kernel, kinds, "fast")
    return code if code.defaults else code.result.entry_point


def run_each(
    program: Program, cases: Sequence[Arguments], probe: Probe | None, budget: Budget
) -> list[Outcome]:
    mode = "checked" if not probe else "profiled" if probe.is_by_line else "watched"
    mode = "raced" if budget.finds_races and program.is_parallel else mode
    job = snapshot(program), cases, mode, probe.caches if probe else (), replace(budget, output=None)
    results = worker.call(_run_each, *job, on_told=probe.turned if probe else None)
    outcomes = []
    for (changed, returned, turns, doubt), case in zip(results, cases, strict=True):
        if probe:
            probe.begin()
            probe.tallied(returned[0])
            probe.left_out += returned[1]
        memories = [after or before for after, before in zip(changed, case.memories, strict=True)]
        outcomes.append(Outcome(memories, None if probe else returned, turns=turns, doubt=doubt))
    return outcomes


def _run_each(
    kernel: Snapshot, cases: Sequence[Arguments], mode: Mode, caches: tuple[Cache, ...], budget: Budget
) -> list[tuple]:
    """In the worker. Only what has changed is sent back, and only counts from a run that was to be
    counted."""
    code, call = ready(kernel, cases[0], mode, budget.threads)
    from .counting import count, find_races

    worker.allow(budget.seconds, kernel.name)
    results = []
    for case in cases:
        own = case.copy()
        code.reset(budget.turns)
        if caches:
            returned: object = count(code, own, caches)
        else:
            returned = find_races(code, own) if mode == "raced" else call(own.views)
        pairs = zip(own.memories, case.memories, strict=True)
        changed = [None if caches or after.has_values_of(before) else after for after, before in pairs]
        results.append((changed, returned, code.turned, code.doubt))
    return results


def loops_of(program: Program, arguments: Arguments, seconds: float | None) -> list[Loop]:
    """The innermost loops of the fast build. Given `seconds` it is run, unchecked, to count their turns."""
    return worker.call(_loops_of, snapshot(program), arguments, seconds)


def _loops_of(kernel: Snapshot, arguments: Arguments, seconds: float | None) -> list[Loop]:
    code = compiled(kernel, kinds_of(arguments), "metered")
    assert code.meter
    code.meter.counts[:] = 0
    if seconds:
        worker.allow(seconds, kernel.name)
        code(*arguments.copy().views)
    sites = [
        Site(*line, place, n in code.list_stores)
        for n, (line, place) in enumerate(zip(code.lines, code.sites, strict=True))
    ]
    return inner_loops(code.meter.assembly, code.meter.by_block(), sites)
