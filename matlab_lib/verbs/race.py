"""Checks product kernels, then times them beside the BLAS that NumPy uses."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from .. import interrupts
from ..core import limits
from ..core.arguments import Form, arrange
from ..engines import Budget
from ..engines.native.laps import Runner
from ..engines.native.snapshot import snapshot
from ..errors import KernelError, require_within, whole_number
from ..kernels.naming import Kernel
from ..machine import measured
from . import tasks
from .check import judge
from .timing import TIME_LIMIT, labelled, progress, spread, take_laps
from .trials import FRACTIONS, Case, case_of

BLAS = "BLAS"


@dataclass(frozen=True)
class Entry:
    flops: int
    laps: Sequence[float] = ()  # seconds for one call, in each round
    problem: str = ""  # why it has no time, if it has none
    is_fastmath: bool = False
    notes: tuple[str, ...] = ()

    @property
    def seconds(self) -> float:
        return statistics.median(self.laps) if self.laps else float("nan")

    @property
    def gflops(self) -> float:
        return self.flops / self.seconds / 1e9

    @property
    def spread(self) -> float:
        return spread(self.laps) if self.laps else float("nan")


@dataclass(frozen=True, repr=False)
class Race:
    shape: tuple[int, int, int]
    threads: int
    entries: dict[str, Entry]
    blas: Entry
    blas_name: str

    def _timed(self) -> dict[str, Entry]:
        timed = {label + " (fastmath)" * e.is_fastmath: e for label, e in self.entries.items() if e.laps}
        return timed | {BLAS: self.blas}

    def __repr__(self) -> str:
        from ..display.plots import table

        timed = self._timed()
        baseline = next(iter(timed.values()))
        rows = [
            (
                label,
                measured(entry.gflops, ".3g" if entry.gflops < 999 else ".0f"),
                measured(entry.spread, ".0%"),
                measured(f"{baseline.seconds / entry.seconds:.1f}x"),
                measured(self.blas.seconds / entry.seconds, ".1%"),
            )
            for label, entry in timed.items()
        ]
        threads = "one thread" if self.threads == 1 else f"{self.threads} threads"
        return "\n".join(
            [
                f"{' x '.join(map(str, self.shape))}, float32, {threads}. BLAS is {measured(self.blas_name)}",
                repr(table(rows, ["", "GFLOP/s", "spread", "speed-up", "of BLAS"])),
                *(note for entry in timed.values() for note in entry.notes),
                *(f"\n{label} has no time. {e.problem}" for label, e in self.entries.items() if e.problem),
            ]
        )

    def plot(self) -> Any:
        from ..display.plots import bars

        timed = self._timed()
        ranges = {
            label: (e.flops / max(e.laps) / 1e9, e.flops / min(e.laps) / 1e9) for label, e in timed.items()
        }
        rates = {label: entry.gflops for label, entry in timed.items()}
        title = "Longer is faster. Whiskers run from the slowest lap to the fastest."
        return bars(rates, title=title, x="GFLOP/s", ranges=ranges)

    def _ipython_display_(self) -> None:
        from IPython.display import display

        display({"text/plain": repr(self)}, raw=True)
        display(self.plot())


def race(
    kernels: Any, *, n: int | tuple[int, int, int] = 512, threads: int = 1, time_limit: int = TIME_LIMIT
) -> Race:
    """Time a list of kernels, or a dict by label, at size n or (M, N, K). The first is the baseline.

    One that is wrong, does not compile, or takes more than `time_limit` seconds a call is reported instead.
    """
    sides = tuple(n) if isinstance(n, tuple | list) else (n,) * 3
    if len(sides) != 3:
        raise ValueError(f"n must be one size or (M, N, K), not {n!r}")
    M, N, K = (whole_number(side, "n") for side in sides)
    require_within(max(M, N, K), limits.RACED_SIDE, "race takes sizes")
    threads = whole_number(threads, "threads", most=limits.THREADS)
    time_limit, entrants = whole_number(time_limit, "time_limit"), labelled(kernels, [BLAS])
    case, flops = case_of(tasks.product, (M, N, K), FRACTIONS), 2 * M * N * K
    runners, entries, problems = {}, {}, {}
    with progress(len(entrants), "checking") as bar:
        for label, kernel in entrants.items():
            try:
                runners[label], entries[label] = _qualify(
                    kernel, case, Budget(time_limit, threads=threads), flops
                )
            except Exception as error:
                problems[label] = error
            bar.update()
    runners[BLAS] = Runner(np.matmul, arrange(Form((0, 1, 2), list("ABC"), True), case.args), threads)
    laps = take_laps(runners, time_limit, problems)
    if BLAS in problems:
        raise problems[BLAS]
    entries = {
        label: Entry(flops, problem=_in_words(problems[label]))
        if label in problems
        else replace(entries[label], laps=laps[label])
        for label in entrants
    }
    return Race((M, N, K), threads, entries, Entry(flops, laps[BLAS]), blas_name())


def _qualify(kernel: Kernel, case: Case, budget: Budget, flops: int) -> tuple[Runner, Entry]:
    """A kernel is timed only once `check` has passed it, and then the race's own case too."""
    report, exam = judge(kernel, case.task)
    if not (report and exam):
        raise KernelError(str(report))
    if exam.uncompiled:
        raise exam.uncompiled
    trial = exam.trial(case, budget)
    shape = f"M, N, K = {', '.join(map(str, case.sizes))}"
    if trial.error:
        raise trial.error
    if trial.changed:
        raise KernelError(f"It changes its inputs at {shape}.")
    if trial.wrong.any():
        row, col = np.argwhere(trial.wrong)[0]
        raise KernelError(
            f"At {shape}, {trial.wrong.sum():,} entries are wrong, the first at row {row}, column {col}."
        )
    entry = Entry(flops, is_fastmath=exam.program.is_fastmath, notes=tuple(exam.program.notes))
    return Runner(snapshot(exam.program), exam.arguments(case), budget.threads), entry


def _in_words(error: Exception) -> str:
    return str(error) if isinstance(error, KernelError) else f"{type(error).__name__}: {error}"


@interrupts.held()  # it imports
def blas_name() -> str:
    from threadpoolctl import threadpool_info

    for library in threadpool_info():
        if library["user_api"] == "blas" and "scipy.libs" not in library["filepath"]:
            name = {"openblas": "OpenBLAS", "mkl": "MKL", "blis": "BLIS"}.get(library["internal_api"], "BLAS")
            return f"{name} {library['version']}, {library.get('architecture', 'unnamed')} kernel"
    built_with = np.show_config("dicts")["Build Dependencies"]["blas"]["name"]
    return f"{built_with}, whose number of threads cannot be set"
