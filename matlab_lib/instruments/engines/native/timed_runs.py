"""Times kernels in the worker, with no bounds checks.

They take it in turns, over several rounds, so that a busy moment on the computer slows them all alike.
"""

import statistics
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial

from ...analysis.arguments import Arguments
from ...analysis.memory import Memory
from ...analysis.program import Program
from . import worker
from .compiling import compile_in_worker
from .instrumentation import FAST
from .snapshot import Snapshot, snapshot
from .threads import threaded_call

ROUNDS = 5
RUN_SECONDS = 0.03  # in each round, a quick kernel is repeated for this long, or longer on threads
MIN_ROUNDS = 3
BUDGET_SECONDS = 1.5  # a slow kernel sits out the other rounds once it has used this much
_BLAS_SPIN_SECONDS = 0.2  # BLAS's threads spin for a while after a call, and would take our cores


@dataclass(frozen=True)
class Runner:
    """One thing to time: a kernel to compile, or a Python function to call as it is."""

    kernel: Program | Callable[..., object]
    arguments: Arguments
    threads: int = 1


@dataclass(frozen=True)
class _SentRunner:
    """A Runner in the form that the worker can be sent."""

    kernel: Snapshot | Callable[..., object]
    arguments: Arguments
    threads: int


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
            sent[label] = _SentRunner(snapshot(runner.kernel), runner.arguments, runner.threads)
        else:
            worker.forget_reloaded()
            sent[label] = _SentRunner(runner.kernel, runner.arguments, runner.threads)
    threads = max(runner.threads for runner in runners.values())
    worker.call(_time_runners, sent, threads, seconds, is_once, on_told=on_news, blas_threads=threads)


class _TimedBuffers:
    """The copies that the runners work on. Those that were given the same array share one copy of it."""

    def __init__(self, runners: Iterable[_SentRunner]) -> None:
        memories = [memory for runner in runners for memory in runner.arguments.memories]
        self._originals = {id(memory.values): memory for memory in memories}
        self._copies = {key: memory.copy() for key, memory in self._originals.items()}
        self._written: set[int] = set()  # only these need to be put back before a call

    def views(self, arguments: Arguments) -> list[object]:
        return [
            replace(x, values=self._copies[id(x.values)].values).view if isinstance(x, Memory) else x
            for x in arguments.values
        ]

    def note_writes(self) -> None:
        for key, copy in self._copies.items():
            if not copy.has_values_of(self._originals[key]):
                self._written.add(key)

    def time(self, call: Callable[[], object]) -> float:
        for key in self._written:
            self._copies[key].values[:] = self._originals[key].values
        start = time.perf_counter()
        call()
        return time.perf_counter() - start


def _time_runners(runners: dict[str, _SentRunner], threads: int, seconds: float, is_once: bool) -> None:
    """The worker's side."""
    from threadpoolctl import threadpool_limits

    def announce(label: str) -> None:
        worker.tell(label)
        worker.allow(seconds + 1, label)

    buffers = _TimedBuffers(runners.values())
    calls = {}
    for label, runner in runners.items():
        announce(label)
        calls[label] = _call_of(runner, buffers.views(runner.arguments))

    with threadpool_limits(threads):  # only now, since compiling may have loaded another BLAS
        for label, call in calls.items():
            announce(label)
            warm_up_seconds = buffers.time(call)
            if is_once:
                worker.tell(warm_up_seconds)
            buffers.note_writes()
        if is_once:
            return
        seconds_used = dict.fromkeys(runners, 0.0)
        for rounds_done in range(ROUNDS):
            for label, call in calls.items():
                announce(label)
                if rounds_done < MIN_ROUNDS or seconds_used[label] <= BUDGET_SECONDS:
                    times = _repeat(call, buffers, threads)
                    seconds_used[label] += sum(times)
                    worker.tell(statistics.median(times))


def _call_of(runner: _SentRunner, views: list[object]) -> Callable[[], object]:
    if isinstance(runner.kernel, Snapshot):
        build = compile_in_worker(runner.kernel, runner.arguments, FAST)
        return partial(threaded_call(build, runner.arguments, runner.threads), views)
    return partial(runner.kernel, *views)


def _repeat(call: Callable[[], object], buffers: _TimedBuffers, threads: int) -> list[float]:
    """The time of each call in one runner's share of a round."""
    if threads > 1:
        time.sleep(_BLAS_SPIN_SECONDS)
    end = time.perf_counter() + RUN_SECONDS * min(threads, 4)
    times = [buffers.time(call)]
    while time.perf_counter() < end:
        times.append(buffers.time(call))
    return times
