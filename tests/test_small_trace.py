"""The trace that looks for borrowed work leaves a kernel's failures to `check`, and hides none of ours."""

import pytest
from helpers import quick, typed

import matlab_lib as ml
from matlab_lib.course import own_work

TASK = quick(ml.tasks.product)


@pytest.mark.parametrize(
    "text",
    [
        "def kernel(a, b, c, M, N, K): 1 / 0",
        "def kernel(a, b, c, M, N, K): c[M * N] = 0",
        "def kernel(a, b, c, M, N, K): raise SystemExit",
        "def kernel(): pass",
    ],
)
def test_a_kernels_failure_is_left_for_check(text):
    assert own_work.small_trace(typed(text), TASK) is None


def test_a_bug_of_ours_is_not_hidden(monkeypatch):
    monkeypatch.setattr(own_work, "traced_at", len)  # a function from this file would pass for the reader's
    with pytest.raises(TypeError, match="len"):
        own_work.small_trace(ml.kernels.ijk, TASK)
