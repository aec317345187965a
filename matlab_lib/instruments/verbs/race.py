"""Times the kernels that `check` passes, beside NumPy."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ... import lazy
from ...errors import KernelError
from ...inputs import require_within, whole_number
from ...kernels.naming import Kernel
from ...machine import measured, require_compiler, this_machine
from ...parallel import MAX_THREADS
from .. import interrupts
from ..analysis import limits
from ..analysis.forms import Binding, Job
from ..engines import Compiled, Runner
from . import tasks
from .check import judge
from .checker import FRACTIONS, Case, case_of
from .tasks import Sizes, Task
from .timing import ALONE, TIME_LIMIT, labelled, progress, spread, take_laps, trust

BLAS = "BLAS"


@dataclass(frozen=True)
class Entry:
    flops: int  # 0 if they are not known
    laps: Sequence[float] = ()  # seconds for one call, in each round
    problem: str = ""  # why it has no time, if it has none
    is_fastmath: bool = False
    notes: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return statistics.median(self.laps) if self.laps else float("nan")

    @property
    def gflops(self) -> float:
        return (self.flops or math.nan) / self.seconds / 1e9

    @property
    def spread(self) -> float:
        return spread(self.laps) if self.laps else float("nan")


@dataclass(frozen=True, repr=False)
class Race:
    shape: Sizes
    threads: int
    entries: dict[str, Entry]
    blas: Entry  # NumPy's answer, which for a product is BLAS
    blas_name: str
    rival: str = BLAS

    def _timed(self) -> dict[str, Entry]:
        timed = {label + " (fastmath)" * e.is_fastmath: e for label, e in self.entries.items() if e.laps}
        return timed | {self.rival: self.blas}

    def _figure(self, seconds: float) -> float:
        """GFLOP/s for a product. Another task's operations are not known, so it gets milliseconds."""
        return self.blas.flops / seconds / 1e9 if self.rival == BLAS else seconds * 1e3

    def __repr__(self) -> str:
        timed, is_product = self._timed(), self.rival == BLAS
        baseline = next(iter(timed.values()))
        rows = [
            (
                label,
                measured(figure := self._figure(entry.seconds), ".3g" if figure < 999 else ".0f"),
                measured(entry.spread, ".0%"),
                measured(f"{baseline.seconds / entry.seconds:.1f}x"),
                measured(self.blas.seconds / entry.seconds, ".1%"),
            )
            for label, entry in timed.items()
        ]
        threads = "one thread" if self.threads == 1 else f"{self.threads} threads"
        rival = f"BLAS is {measured(self.blas_name)}" if is_product else "NumPy is the task's own answer"
        header = ["", "GFLOP/s" if is_product else "ms", "spread", "speed-up", f"of {self.rival}"]
        return "\n".join(
            [
                f"{' x '.join(map(str, self.shape))}, float32, {threads}. {rival}",
                repr(lazy.display.plots.table(rows, header)),
                trust(entry.laps for entry in timed.values()),
                *(note for entry in timed.values() for note in entry.notes),
                *(f"\n{label} has no time. {e.problem}" for label, e in self.entries.items() if e.problem),
            ]
        )

    def plot(self) -> Any:
        laps = {label: list(map(self._figure, entry.laps)) for label, entry in self._timed().items()}
        ranges = {label: (min(each), max(each)) for label, each in laps.items()}
        figures = {label: self._figure(entry.seconds) for label, entry in self._timed().items()}
        better, unit = ("Longer", "GFLOP/s") if self.rival == BLAS else ("Shorter", "milliseconds")
        title = f"{better} is faster. Whiskers run from the slowest lap to the fastest."
        return lazy.display.plots.bars(figures, title=title, x=unit, ranges=ranges)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self)}, raw=True)
        display(self.plot())


def race(
    kernels: Any,
    *,
    n: int | Sizes = 512,
    threads: int = 1,
    time_limit: int = TIME_LIMIT,
    task: Task | None = None,
) -> Race:
    """Time a list of kernels, or a dict by label. `n` is one size for all, or each of the task's: (M, N, K).

    The first is the baseline. One that is wrong, does not compile, or takes more than `time_limit` seconds a
    call is reported instead.
    """
    require_compiler("ml.race")
    task = tasks.checked_task(task)
    names, is_product = task.sizes.split(), task.answer is np.matmul and task.buffers == tasks.product.buffers
    sides = tuple(n) if isinstance(n, tuple | list) else (n,) * len(names)
    if len(sides) != len(names):
        raise ValueError(f"n must be one size or ({', '.join(names)}), not {n!r}")
    sides = tuple(whole_number(side, "n") for side in sides)
    if is_product:
        require_within(max(sides), limits.RACED_SIDE, "race takes sizes")
    threads = whole_number(threads, "threads", most=MAX_THREADS)
    rival, flops = (BLAS, 2 * math.prod(sides)) if is_product else ("NumPy", 0)
    time_limit, entrants = whole_number(time_limit, "time_limit"), labelled(kernels, [rival])
    case = case_of(task, task._checked(sides, limits.RACED_ELEMENTS), FRACTIONS)
    runners, entries, problems = {}, {}, {}
    with progress(len(entrants), "checking") as bar:
        for label, kernel in entrants.items():
            try:
                runners[label], entries[label] = _qualify(
                    kernel, case, Compiled(time_limit, threads=threads), flops
                )
            except Exception as error:
                problems[label] = error
            bar.update()
    buffers = Binding(Job(case.args), tuple(range(len(task.buffers))), list(task.buffers), True).arguments()
    runners[rival] = Runner(np.matmul if is_product else partial(_store, task.answer), buffers, threads)
    laps = take_laps(runners, time_limit, problems)
    if rival in problems:
        raise problems[rival]
    entries = {label: replace(entry, laps=laps[label]) for label, entry in entries.items() if label in laps}
    entries |= {label: Entry(flops, problem=_in_words(error)) for label, error in problems.items()}
    return Race(
        sides,
        threads,
        {label: entries[label] for label in entrants},
        Entry(flops, laps[rival]),
        blas_name(),
        rival,
    )


def _store(answer: Kernel, *buffers: np.ndarray) -> None:
    """The task's answer, left where a kernel leaves its own."""
    buffers[-1][...] = np.reshape(answer(*buffers[:-1] or buffers), buffers[-1].shape)


def _qualify(kernel: Kernel, case: Case, budget: Compiled, flops: int) -> tuple[Runner, Entry]:
    """A kernel is timed only once `check` has passed it, and then the race's own case too."""
    report, checker = judge(kernel, case.task)
    if not (report and checker):
        raise KernelError(str(report))
    if checker.uncompiled:
        raise checker.uncompiled
    notes = checker.program.notes
    if budget.threads > 1 and not (
        checker.program.is_parallel or flops
    ):  # only a product can be cut into bands
        budget = replace(budget, threads=1)
        notes.append(ALONE.format(checker.program.name))
    trial = checker.trial(case, budget)
    shape = f"{', '.join(case.task.sizes.split())} = {', '.join(map(str, case.sizes))}"
    if trial.error:
        raise trial.error
    if trial.changed:
        raise KernelError(f"It changes its inputs at {shape}.")
    if trial.wrong.any():
        first = np.argwhere(trial.wrong)[0].tolist()
        at = "row {}, column {}".format(*first) if len(first) == 2 else first
        raise KernelError(f"At {shape}, {trial.wrong.sum():,} entries are wrong, the first at {at}.")
    entry = Entry(flops, is_fastmath=checker.program.is_fastmath, notes=tuple(notes))
    return Runner(checker.program, checker.arguments(case), budget.threads), entry


def _in_words(error: Exception) -> str:
    return str(error) if isinstance(error, KernelError) else f"{type(error).__name__}: {error}"


@interrupts.held()  # it imports
def blas_name() -> str:
    from threadpoolctl import threadpool_info

    built_with = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    if built_with.lower() == "accelerate":  # which threadpoolctl does not see. The worker sets its threads
        has_unit = this_machine().vector_unit == "NEON"
        return "Apple's Accelerate" + ", which has a matrix unit that our kernels cannot use" * has_unit
    for library in threadpool_info():
        if library["user_api"] == "blas" and "scipy.libs" not in library["filepath"]:
            name = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS"}.get(library["internal_api"], "BLAS")
            return f"{name} {library['version']}, {library.get('architecture', 'unnamed')} kernel"
    return f"{built_with}, whose number of threads cannot be set"
