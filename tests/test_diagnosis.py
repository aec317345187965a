"""A diagnosis forgives a task's own functions, and hides no bug of the library's."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import quick, typed

import matlab_lib as ml
from matlab_lib.instruments.verbs.checking import mistakes, results

ONE_SHORT = """
def kernel(a, out, M, N):
    for i in range(M):
        for j in range(N - 1):
            out[i] += a[i * N + j]
"""
SHAPES = [(2, 3), (3, 5), (4, 7)]
ROW_SUMS = ml.Task({"a": "M N", "out": "M"}, "M N", lambda a: a.sum(axis=1), SHAPES)


def only_at_its_own_shapes(a):
    assert a.shape in SHAPES
    return a.sum(axis=1)


@pytest.mark.parametrize(
    "mistake", [lambda a: 1 / 0, lambda a: np.ones((9, 9)), lambda a: "text", lambda a: [[1], [2, 3]]]
)
def test_a_listed_mistake_that_gives_no_result_is_passed_over(mistake):
    report = ml.check(typed(ONE_SHORT), task=replace(ROW_SUMS, mistakes={"Not this.": mistake}))
    assert report.cause.startswith("The last term of each sum is missing")


def test_a_task_with_no_answer_for_what_a_diagnosis_tries_still_gets_its_verdict():
    report = ml.check(typed(ONE_SHORT), task=replace(ROW_SUMS, answer=only_at_its_own_shapes))
    assert not report and report.sizes == (2, 3) and report.cause == ""


@pytest.mark.parametrize(
    "change",
    [
        {"answer": lambda a: a.sum(axis=1) if a.shape in SHAPES else "no"},
        {"prepare": lambda a: (a,) if a.shape in SHAPES else None},
    ],
)
def test_a_task_that_returns_nonsense_for_what_a_diagnosis_tries_still_gets_its_verdict(change):
    kernel = typed("def kernel(a, out, M, N):\n    out[0] = sum(a[:N])")
    report = ml.check(kernel, task=replace(ROW_SUMS, **change))
    assert not report and report.sizes == (2, 3)


def test_a_listed_mistake_may_keep_an_axis_of_one():
    column_sums = ml.Task({"a": "M N", "out": "N"}, "M N", lambda a: a.sum(axis=0, keepdims=True), SHAPES)
    kernel = typed("def kernel(a, out, M, N):\n    for j in range(N):\n        out[j] = a[j]")
    report = ml.check(kernel, task=replace(column_sums, mistakes={"Only the first row.": lambda a: a[:1]}))
    assert report.cause == "Only the first row."


def test_unwritten_entries_are_named_when_an_axis_is_an_expression():
    stencil = ml.Task({"a": "N", "out": "N-2"}, "N", lambda a: a[:-2] + a[2:], [(5,), (8,), (11,)])
    kernel = typed("def kernel(a, out, N):\n    for i in range(N - 3):\n        out[i] = a[i] + a[i + 2]")
    assert ml.check(kernel, task=stencil).cause == "Some entries of out are never written."


def test_a_kernel_that_returns_a_ragged_list_is_not_taken_for_a_starter():
    kernel = typed("def kernel(a, b, c, M, N, K):\n    return [[a[0]], [1, 2]]")
    assert ml.check(kernel).cause.startswith("It returns a result but stores nothing")


def test_a_wrong_single_number_gets_a_verdict():
    total = ml.Task({"a": "N", "out": ""}, "N", np.sum, [(2,), (5,)])
    report = ml.check(typed("def kernel(a, out, N):\n    out[0] = a[0]"), task=total)
    assert report.cause.startswith("Each entry holds one term")


def test_a_misshapen_tolerance_is_named():
    with pytest.raises(ml.ShapeError, match=r"tolerance has shape \(9,\), but its output \(2,\)"):
        ml.check(typed(ONE_SHORT), task=replace(ROW_SUMS, tolerance=lambda a: np.ones(9)))


@pytest.mark.parametrize(("module", "function"), [(mistakes, "_fits"), (results, "_wrote_nothing")])
def test_a_bug_of_ours_is_not_hidden(monkeypatch, module, function):
    monkeypatch.setattr(module, function, lambda *_: {}["bug"])
    with pytest.raises(KeyError, match="bug"):
        ml.check(typed(ONE_SHORT), task=ROW_SUMS)


def test_budgets_at_the_same_sizes_share_a_run():
    runs = []

    def kernel(a, b, c, M, N, K):
        runs.append((M, N, K))
        ml.kernels.ijk(a, b, c, M, N, K)

    task = replace(quick(ml.tasks.product), shapes=[(2, 3, 4)])
    assert ml.check(kernel, task=task)
    without_budgets = len(runs)
    report = ml.check(kernel, task=task.within((2, 3, 4), multiplies=24, loads=72, gathers=0))
    assert report and [count.count for count in report.counts] == [24, 0, 72]
    assert len(runs) == 2 * without_budgets + 1
