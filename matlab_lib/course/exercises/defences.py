"""Notebook 3: a shape check, a step of the proof, and a bug hunt."""

from dataclasses import replace
from itertools import combinations_with_replacement, product
from numbers import Real
from typing import Any

import numpy as np

from ...instruments.verbs import tasks
from ...instruments.verbs.check import check
from ...instruments.verbs.checking.report import Report
from ...kernels.naming import Kernel, name_of
from ..judging import NotYet, kernel_judge, result_of
from ..own_work import in_its_code

_SHAPES = [(2, 3), (3, 4), (2, 4), *product((1, 2, 3), repeat=2)]
_INTERVALS = [(2, 5), (0, 1), *combinations_with_replacement((-4, -1, 0, 3, 7), 2)]


def _misfit(a: tuple[int, ...], b: tuple[int, ...], c: tuple[int, ...]) -> str:
    if a[1] != b[0]:
        return f"The rows of a are {a[1]} long, and the columns of b are {b[0]} long."
    return "" if c == (a[0], b[1]) else f"The product is {a[0]} x {b[1]}, and c is {c[0]} x {c[1]}."


def _shapes_fit(function: Any) -> str:
    if callable(function) and (helper := next(in_its_code(function), None)):
        raise NotYet(f"{name_of(function)} hands the work to {helper}\nCompare the sizes yourself.")
    cases = dict.fromkeys([((2, 3), (3, 4), (2, 4)), *product(_SHAPES, repeat=3)])
    for shapes in cases:
        said, misfit = result_of(function, *shapes), _misfit(*shapes)
        given = "for a {}, b {} and c {} it gives {!r}.".format(*shapes, said)
        if not isinstance(said, bool | np.bool_):
            raise NotYet(f"{given} Return True or False.")
        if said == bool(misfit):
            raise NotYet(f"{given}\n{misfit or 'Those shapes do fit.'}")
    return f"it tells fits from misfits in all {len(cases):,} cases."


def _subtract_intervals(function: Any) -> str:
    for x, y in product(_INTERVALS, repeat=2):
        ends = result_of(function, list(x), list(y))
        ends = ends.tolist() if isinstance(ends, np.ndarray) else ends
        given = f"for {list(x)} minus {list(y)} it gives {ends!r}."
        if not (isinstance(ends, tuple | list) and len(ends) == 2 and all(isinstance(e, Real) for e in ends)):
            raise NotYet(f"{given}\nReturn two numbers: the lowest, then the highest.")
        lowest, highest = x[0] - y[1], x[1] - y[0]
        if lowest != highest and list(ends) == [highest, lowest]:
            raise NotYet(f"{given}\nThe lowest comes first.")
        for p, q in (x[0], y[1]), (x[1], y[0]):
            if not ends[0] <= p - q <= ends[1]:
                raise NotYet(f"{given}\nBut {p} minus {q} is {p - q}, which is outside that interval.")
        if list(ends) != [lowest, highest]:
            spare = ends[0] if ends[0] != lowest else ends[1]
            raise NotYet(f"{given}\nThat is safe, but too wide: no difference is {spare}.")
    return f"it is exact on all {len(_INTERVALS) ** 2} pairs of intervals."


_repaired = kernel_judge(tasks.product.within((2, 3, 5), scalar_multiplies=6))
_authors_test = replace(tasks.product, shapes=[(4, 4, 4)])


def _bug_hunt(kernel: Kernel) -> Report | str:
    report = _repaired(kernel)
    if isinstance(report, Report) and report.sizes and check(kernel, task=_authors_test):
        return replace(report, text=f"{report}\nYet it passes its author's test, on 4 x 4 matrices.")
    return report


JUDGES = {"shapes-fit": _shapes_fit, "subtract-intervals": _subtract_intervals, "bug-hunt": _bug_hunt}
