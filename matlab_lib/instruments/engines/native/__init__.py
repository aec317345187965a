"""Runs kernels as machine code: a reader's in the worker process, and the library's own in this one.

Numba is slow to import, so it loads only with `compiler`, on first use.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache

from ....cache import Cache
from ....kernels.naming import Kernel
from ... import interrupts
from ...analysis.arguments import Arguments
from ...analysis.program import Program
from ..outcome import Outcome
from ..plans import Compiled
from ..probe import Probe
from . import worker
from .machine_loops import Instruction, MachineLoop, Site, inner_loops
from .snapshot import Kinds, Mode, Snapshot, compiled, kinds_of, snapshot
from .threads import on_threads, ready
from .timed_runs import ROUNDS, Runner, run_laps

__all__ = [
    "ROUNDS",
    "Instruction",
    "MachineLoop",
    "Runner",
    "compile_unchecked",
    "innermost_loops",
    "on_threads",
    "run_each",
    "time_runners",
]

_compiling = threading.Lock()


def compile_unchecked(kernel: Kernel, buffers: int, sizes: int) -> Callable:
    with _compiling:
        return _trusted(kernel, (1,) * buffers + ("int",) * sizes)


@cache
def _trusted(kernel: Kernel, kinds: Kinds) -> Callable:
    with interrupts.held():  # Numba does not recover from being imported or run by half
        from .compiler import compile_kernel

        code = compile_kernel(kernel, kinds, "fast")
    return code if code.defaults else code.result.entry_point


def run_each(
    program: Program, cases: Sequence[Arguments], plan: Compiled, probe: Probe | None
) -> list[Outcome]:
    mode = "checked" if not probe else "profiled" if probe.is_by_line else "watched"
    mode = "raced" if plan.finds_races and program.is_parallel else mode
    job = snapshot(program), cases, mode, probe.caches if probe else (), plan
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
    kernel: Snapshot, cases: Sequence[Arguments], mode: Mode, caches: tuple[Cache, ...], plan: Compiled
) -> list[tuple]:
    """In the worker. Only what has changed is sent back, and only counts from a run that was to be
    counted."""
    code, call = ready(kernel, cases[0], mode, plan.threads)
    from .counting import count, find_races

    worker.allow(plan.seconds, kernel.name)
    results = []
    for case in cases:
        own = case.copy()
        code.reset(-1 if plan.max_iterations is None else plan.max_iterations)
        if caches:
            returned: object = count(code, own, caches)
        else:
            returned = find_races(code, own) if mode == "raced" else call(own.views)
        pairs = zip(own.memories, case.memories, strict=True)
        changed = [None if caches or after.has_values_of(before) else after for after, before in pairs]
        results.append((changed, returned, code.turned, code.doubt))
    return results


def innermost_loops(program: Program, arguments: Arguments, seconds: float | None) -> list[MachineLoop]:
    """The innermost loops of the fast build. Given `seconds` it is run, unchecked, to count their turns."""
    return worker.call(_loops_of, snapshot(program), arguments, seconds)


def _loops_of(kernel: Snapshot, arguments: Arguments, seconds: float | None) -> list[MachineLoop]:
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


def time_runners(
    runners: dict[str, Runner], seconds: float, on_news: Callable[[str | float], None], is_once: bool
) -> None:
    """Time each runner in turn, unchecked, with `seconds` allowed for one call.

    `on_news` is given a runner's label before each thing that it does, and its time after each timed run.
    With `is_once`, the call that would only warm up is the one timed run.
    """
    sent = {}
    for label, runner in runners.items():
        if isinstance(runner.kernel, Program):
            sent[label] = replace(runner, kernel=snapshot(runner.kernel))
        else:
            worker.forget_reloaded()
            sent[label] = runner
    threads = max(runner.threads for runner in runners.values())
    worker.call(run_laps, sent, threads, seconds, is_once, on_told=on_news, blas_threads=threads)
