"""Times compiled kernels in turn, in the worker, after a bounds-checked run on the very same arguments."""

import os
import statistics
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ... import lazy
from ...inputs import whole_number
from ...kernels.naming import Kernel, name_of
from ...machine import measured, require_compiler
from ...parallel import MAX_THREADS
from .. import engines, interrupts
from ..analysis.arguments import converted
from ..analysis.forms import fitting_forms, job_in
from ..analysis.program import analyse
from ..engines import ROUNDS, Runner

TIME_LIMIT = 30
ALONE = "{} has no parallel loop, so it ran on one thread."
TRUSTED_SPREAD = 0.1
NARROW = f"narrow enough to trust (at most {TRUSTED_SPREAD:.0%})"
TOO_WIDE = "too wide to trust a gap of under"
TRIES = "MATLAB_LIB_TIMING_TRIES"  # the environment variable that has a noisy timing repeated
ONCE = "MATLAB_LIB_TIME_ONCE"  # and the one that has each kernel timed just once, where times do not matter


@dataclass(frozen=True, repr=False)
class Times:
    laps: dict[str, list[float]]  # seconds for one call, in each round
    notes: tuple[str, ...] = ()

    @property
    def seconds(self) -> dict[str, float]:
        return {label: statistics.median(laps) for label, laps in self.laps.items()}

    @property
    def best(self) -> dict[str, float]:
        """The fastest lap: the one to use for a limit of the hardware, since other programs only add time."""
        return {label: min(laps) for label, laps in self.laps.items()}

    def __repr__(self) -> str:
        rows = [
            (label, measured(seconds * 1e3, ".3g" if seconds < 0.1 else ".0f"), measured(spread(laps), ".0%"))
            for (label, seconds), laps in zip(self.seconds.items(), self.laps.values(), strict=True)
        ]
        return "\n".join(
            [
                repr(lazy.display.plots.table(rows, ["", "ms", "spread"])),
                trust(self.laps.values()),
                *self.notes,
            ]
        )


def spread(laps: Sequence[float]) -> float:
    """From the fastest lap to the slowest, as a share of the median."""
    return (max(laps) - min(laps)) / statistics.median(laps)


def widest_spread(laps: Iterable[Sequence[float]]) -> float:
    return round(max(map(spread, laps)), 2)  # as it is printed


def trust(laps: Iterable[Sequence[float]]) -> str:
    laps = list(laps)
    if any(len(each) == 1 for each in laps):
        return f"The spread is {measured('not known, because each was timed once')}."
    widest = widest_spread(laps)
    verdict = (
        NARROW if widest <= TRUSTED_SPREAD else f"{TOO_WIDE} {widest:.0%}. Try again on a quiet computer"
    )
    return f"The spread is {measured(verdict)}."


def labelled(kernels: Any, taken: Sequence[str] = ()) -> dict[str, Kernel]:
    """A dict of kernels from a dict, a list or a single one. Repeated names are numbered."""
    if isinstance(kernels, Mapping):
        pairs = list(kernels.items())
    else:
        pairs = [(name_of(k), k) for k in ([kernels] if callable(kernels) else kernels)]
    result: dict[str, Kernel] = {}
    for name, kernel in pairs:
        if not callable(kernel):
            raise TypeError(f"a kernel is a function, but {name!r} is a {type(kernel).__name__}")
        label, copies = str(name), 1
        while label in result or label in taken:
            copies += 1
            label = f"{name} #{copies}"
        result[label] = kernel
    return result


def stopwatch(
    kernels: Any,
    *args: Any,
    python: Mapping[str, Callable] | None = None,
    time_limit: int = TIME_LIMIT,
    threads: int = 1,
) -> Times:
    """Time kernels of any signature. Unlike `race`, it does not know the right answer.

    `python` holds rivals that are called as they are, with the arrays in their own shapes. `threads`
    share a kernel's parallel loops.
    """
    require_compiler("ml.stopwatch")
    entrants = labelled(kernels, list(python or ()))
    if not entrants and not python:
        raise ValueError("stopwatch needs at least one kernel")
    budget, runners, notes = engines.Compiled(whole_number(time_limit, "time_limit")), {}, []
    threads = whole_number(threads, "threads", most=MAX_THREADS)
    shared = [
        converted(f"argument {n}", arg) for n, arg in enumerate(args, 1)
    ]  # so that all are timed on the very same memory
    for label, kernel in entrants.items():
        program = analyse(kernel)
        arguments = engines.bind_arguments(program, shared).arguments()
        own = threads if program.is_parallel else 1
        engines.run_or_explain(program, arguments, replace(budget, threads=own))
        runners[label] = Runner(program, arguments, own)
        notes += program.notes + [ALONE.format(label)] * (own < threads)
    for label, function in (python or {}).items():
        rival = analyse(function)
        binding = fitting_forms(rival, job_in(rival, shared))[0]
        runners[label] = Runner(function, replace(binding, is_shaped=True).arguments(), threads)
    return Times(take_laps(runners, budget.seconds), tuple(notes))


def take_laps(
    runners: dict[str, Runner], seconds: float, problems: dict[str, Exception] | None = None
) -> dict[str, list[float]]:
    """Time kernels that have already stayed in bounds on their arguments.

    Given `problems`, one that fails even so is noted there, and the others start again without it.
    """
    tries = os.environ.get(TRIES, "1").strip()
    if not tries.isdecimal():
        raise ValueError(f"{TRIES} must be a whole number, not {tries!r}")
    steadiest = _one_try(runners, seconds, problems)
    for _ in range(int(tries) - 1):
        if widest_spread(steadiest.values()) <= TRUSTED_SPREAD:
            break
        again = _one_try({label: runners[label] for label in steadiest}, seconds, problems)
        if again.keys() != steadiest.keys() or widest_spread(again.values()) < widest_spread(
            steadiest.values()
        ):
            steadiest = again
    return steadiest


def _one_try(
    runners: dict[str, Runner], seconds: float, problems: dict[str, Exception] | None
) -> dict[str, list[float]]:
    laps: dict[str, list[float]] = {label: [] for label in runners}
    running = ""

    def note(news: str | float) -> None:
        nonlocal running
        if isinstance(news, str):
            running = news
            bar.update()
        else:
            laps[running].append(news)

    try:
        with progress(len(runners) * (ROUNDS + 2), "timing") as bar:
            engines.time_runners(runners, seconds, note, is_once=bool(os.environ.get(ONCE)))
    except Exception as error:
        if problems is None or not running or len(runners) == 1:
            raise
        problems[running] = error
        return _one_try({label: runners[label] for label in runners if label != running}, seconds, problems)
    return laps


@interrupts.held()  # it imports
def progress(total: int, what: str) -> Any:
    """A bar that appears only on a long run, and leaves nothing in the notebook."""
    from tqdm import tqdm

    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if not hasattr(shell, "kernel"):
        return tqdm(total=total, desc=what, delay=2, leave=False, disable=None)
    return lazy.display.notebook_bar(total, what)
