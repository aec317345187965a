"""Notebook 7: the figures of a timing, and a check that is tested on planted bugs."""

import math
import statistics
import sys
from functools import cache
from numbers import Integral, Real
from types import FrameType
from typing import Any

import numpy as np

from ...instruments.verbs import check
from ...instruments.verbs.timing import spread
from ...kernels.naming import Kernel, name_of
from ...simd import Buffer
from ..judging import NotYet, result_of

# The figures come out round, so an answer that rounds them for display is still right.
_TIMINGS = [
    ([0.5, 0.4, 1.0, 0.38, 0.39], (1000, 250, 2000)),
    ([0.082, 0.078, 0.08], (300, 200, 500)),
    ([0.21, 0.24, 0.2, 0.19, 0.18, 0.22, 0.18], (700, 500, 3000)),
    ([2.0], (1000, 2000, 3000)),
]

# What a check must have if it is to see each bug.
_NEEDS = {
    "B transposed": "a B that differs when it is read by columns",
    "C transposed": "a product that differs when it is stored by columns",
    "NaN": "a comparison that a NaN fails",
    "wrong row length": "an N that differs from K, and an A with unlike rows",
    "no remainder loop": "a K that is not a multiple of 4",
    "float16 terms": "terms that float16 cannot hold",
    "k blocks overwrite": "a K that is longer than one block",
    "skips negatives": "a negative value in A",
    "stops at zero": "a zero in A, with other values after it in its row",
}
_FORWARDS, _BACKWARDS = "sums forwards", "sums backwards"  # the two right kernels
_JUNK = 999.0


def _rate_and_spread(function: Any) -> str:
    for laps, sizes in _TIMINGS:
        result = result_of(function, list(laps), *sizes)
        figures = result.tolist() if isinstance(result, np.ndarray) else result
        is_pair = isinstance(figures, tuple | list) and len(figures) == 2
        if not (is_pair and all(isinstance(figure, Real) for figure in figures)):
            raise NotYet(f"it returns {figures!r}. Return two numbers: the rate, then the spread.")
        if fault := _fault_in_figures(figures[0], figures[1], laps, 2 * math.prod(sizes) / 1e9):
            raise NotYet(f"for laps {laps} and M, N, K = {sizes},\n{fault}")
    return f"it gives the rate and the spread of all {len(_TIMINGS)} timings."


def _fault_in_figures(rate: float, share: float, laps: list[float], gigaflops: float) -> str:
    median, gap = statistics.median(laps), max(laps) - min(laps)
    right_rate = gigaflops / median
    rate_slips = {
        "That uses the mean lap, which one slow lap drags away.": gigaflops / statistics.mean(laps),
        "That uses the fastest lap, and not the median.": gigaflops / min(laps),
        "Are the laps sorted before the middle one is taken?": gigaflops / laps[len(laps) // 2],
        "Each term is two FLOPs.": right_rate / 2,
        "A GFLOP is a billion FLOPs.": right_rate * 1e9,
        "The rate comes first, then the spread.": spread(laps),
    }
    spread_slips = {
        "Give a share, and not a percentage.": 100 * spread(laps),
        "That is the gap in seconds. Give it as a share of the median.": gap,
        "That is a share of the mean, and not of the median.": gap / statistics.mean(laps),
    }
    for what, given, right, slips in (
        ("rate", rate, right_rate, rate_slips),
        ("spread", share, spread(laps), spread_slips),
    ):
        if not _is_near(given, right):
            causes = [cause for cause, value in slips.items() if _is_near(given, value)]
            return " ".join([f"the {what} should be {right:.6g} but is {float(given):.6g}.", *causes[:1]])
    return ""


def _is_near(x: float, y: float) -> bool:
    return math.isclose(x, y, rel_tol=1e-5)


@cache
def _planted(bug: str) -> Kernel:
    """Right and wrong kernels share every line, so only the bug itself can tell them apart.

    None leaves its buffers at any shape, so only the reader's comparison can catch one, and never a crash.
    """

    def kernel(a: Buffer, b: Buffer, c: Buffer, M: int, N: int, K: int) -> None:
        terms = K // 4 * 4 if bug == "no remainder loop" else K
        for i in range(M):
            for j in range(N):
                total = np.float32(np.nan if bug == "NaN" else 0)
                for turn in range(terms):
                    k = K - 1 - turn if bug == _BACKWARDS else turn
                    if bug == "k blocks overwrite" and k % 64 == 0:
                        total = np.float32(0)
                    at = i * N + k if bug == "wrong row length" else i * K + k
                    x = a[at] if at < M * K else np.float32(_JUNK)
                    y = b[j * K + k] if bug == "B transposed" else b[k * N + j]
                    if bug == "stops at zero" and x == 0:
                        break
                    if bug != "skips negatives" or x > 0:
                        total += np.float32(np.float16(x * y)) if bug == "float16 terms" else x * y
                c[j * M + i if bug == "C transposed" else i * N + j] = total

    return kernel


@np.errstate(all="ignore")
def _accepts(function: Any, bug: str) -> bool:
    verdict = result_of(function, _planted(bug))
    if isinstance(verdict, np.ndarray) and verdict.ndim:
        raise NotYet(f"{name_of(function)} returns an array, and not one verdict. Is an .all() missing?")
    if not (isinstance(verdict, Integral | np.bool_) and verdict in (0, 1)):
        raise NotYet(f"{name_of(function)} returns {verdict!r}. Return True or False.")
    return bool(verdict)


def _require_own_check(function: Any) -> None:
    """It watches a run, since `check` can be reached through a helper, another name or a race."""
    has_asked = False

    def watch(frame: FrameType, event: str, _: object) -> None:
        nonlocal has_asked
        if frame.f_code is check.checker_for.__code__:
            has_asked = True
            raise NotYet  # to spare the reader the wait

    previous = sys.getprofile()
    sys.setprofile(watch)
    try:
        _accepts(function, _FORWARDS)
    except NotYet:
        if not has_asked:
            raise
    finally:
        sys.setprofile(previous)
    if has_asked:
        raise NotYet(
            f"{name_of(function)} hands the work to ml.check.\n"
            "Choose the matrices yourself, and make your own comparison."
        )


def _catch_the_bugs(function: Any) -> str:
    _require_own_check(function)
    name = name_of(function)
    for order in _FORWARDS, _BACKWARDS:
        if not _accepts(function, order):
            raise NotYet(
                f"{name} refuses a right kernel, one that {order}.\n"
                "Does True mean right? Does it allow for rounding, and are A and B float32 to begin with?"
            )
    missed = []
    for bug in _NEEDS:
        try:
            missed += [bug] * _accepts(function, bug)
        except NotYet as failure:
            raise NotYet(f'given the bug "{bug}", it should return False, but\n{failure}') from failure
    if missed:
        heading = f"{name} catches {len(_NEEDS) - len(missed)} of {len(_NEEDS)} bugs. It misses:"
        advice = f'To catch "{missed[0]}" it needs {_NEEDS[missed[0]]}.'
        if missed[0] != "NaN":
            advice += "\nIf it has that already, its comparison is too forgiving."
        raise NotYet("\n".join([heading, *(f"  {bug}" for bug in missed), advice]))
    return f"{name} catches all {len(_NEEDS)} bugs, and accepts both right kernels."


JUDGES = {"rate-and-spread": _rate_and_spread, "catch-the-bugs": _catch_the_bugs}
