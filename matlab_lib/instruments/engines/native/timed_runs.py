"""The worker's side of a race: unchecked calls, timed in turn."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from ...analysis.arguments import Arguments
from ...analysis.memory import Memory
from ...analysis.program import Program
from . import worker
from .snapshot import Snapshot
from .threads import ready

ROUNDS = 5
LAP_SECONDS = 0.03  # a quick kernel is repeated until its lap has lasted this long
BUDGET_SECONDS = 1.5  # a slow one stops after three laps, once it has used this much


@dataclass(frozen=True)
class Runner:
    """One thing to time: a kernel to compile, or a Python function to call as it is."""

    kernel: Program | Snapshot | Callable
    arguments: Arguments
    threads: int = 1


def run_laps(runners: dict[str, Runner], threads: int, seconds: float, is_once: bool) -> None:
    """It tells a runner's label before each thing that the runner does, and a lap's time after the lap."""
    from threadpoolctl import threadpool_limits

    # Runners that were given the same values share one copy, which starts on a cache line.
    originals = {
        id(memory.values): memory for runner in runners.values() for memory in runner.arguments.memories
    }
    copies = {key: memory.copy() for key, memory in originals.items()}
    written: set[int] = set()  # only these need to be put back before a call

    def once(call: Callable) -> float:
        for key in written:
            copies[key].values[:] = originals[key].values
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    def announce(label: str) -> None:
        worker.tell(label)
        worker.allow(seconds + 1, label)

    calls = {}
    for label, runner in runners.items():
        announce(label)
        views = [
            replace(x, values=copies[id(x.values)].values).view if isinstance(x, Memory) else x
            for x in runner.arguments.values
        ]
        if isinstance(runner.kernel, Snapshot):
            calls[label] = partial(ready(runner.kernel, runner.arguments, "fast", runner.threads)[1], views)
        else:
            assert callable(runner.kernel)
            calls[label] = partial(runner.kernel, *views)
    used = dict.fromkeys(runners, 0.0)
    with threadpool_limits(threads):  # only now, since compiling may have loaded another BLAS
        for label, call in calls.items():
            announce(label)
            first = once(call)
            if is_once:
                worker.tell(first)
            written |= {key for key in copies if not copies[key].has_values_of(originals[key])}
        for lap in range(0 if is_once else ROUNDS):
            for label, call in calls.items():
                announce(label)
                if lap >= 3 and used[label] > BUDGET_SECONDS:
                    continue
                if threads > 1:
                    time.sleep(0.2)  # BLAS's threads spin for a while after a call, and would take our cores
                start, times = time.perf_counter(), [once(call)]
                while time.perf_counter() - start < LAP_SECONDS * min(threads, 4):
                    times.append(once(call))
                used[label] += sum(times)
                worker.tell(statistics.median(times))
