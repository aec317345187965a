import math

import numpy as np
import pytest
from helpers import whole_numbers

import matlab_lib as ml
from matlab_lib import kernels


def right_on_squares(a, b, c, M, N, K):
    for i in range(M):
        for j in range(N):
            for k in range(K):
                c[i * N + j] += a[i * N + k] * b[k * N + j]


def generator(a, b, c, M, N, K):
    for i in range(M):
        for j in range(N):
            c[i * N + j] = sum(a[i * K + k] * b[k * N + j] for k in range(K))


def goes_wrong_at_61(a, b, c, M, N, K):
    kernels.ikj(a, b, c, M, N, K)
    if M == N == K == 61:
        c[62] += 1


def hangs_at_61(a, b, c, M, N, K):
    kernels.ikj(a, b, c, M, N, K)
    while M == N == K == 61:
        c[0] += 1


def test_each_problem_is_reported_and_the_rest_go_on():
    entrants = [
        right_on_squares,
        kernels.ijk,
        generator,
        goes_wrong_at_61,
        hangs_at_61,
        kernels.lanes,
        kernels.ijk,
    ]
    result = ml.race(entrants, n=61, time_limit=2)
    problems = {label: entry.problem for label, entry in result.entries.items()}
    assert problems["right_on_squares"] == str(ml.check(right_on_squares))
    assert "does not compile" in problems["generator"] and "line 4 of generator" in problems["generator"]
    assert "row 1, column 1" in problems["goes_wrong_at_61"]
    assert "time limit of 2 s" in problems["hangs_at_61"]
    assert "call it first" in problems["lanes"]
    assert [label for label, entry in result.entries.items() if entry.laps] == ["ijk", "ijk #2"]
    assert math.isnan(result.entries["generator"].gflops)
    assert result.entries["ijk"].gflops == 2 * 61**3 / result.entries["ijk"].seconds / 1e9
    assert all(label in repr(result) for label in [*problems, "BLAS", "GFLOP/s", "spread", "speed-up"])
    assert result.plot().png.startswith(b"\x89PNG")


def test_threads_and_lopsided_sizes():
    result = ml.race({"rows": kernels.ikj, "blocks": kernels.packed()}, n=(150, 500, 200), threads=2)
    assert [entry.problem for entry in result.entries.values()] == ["", ""]
    assert "150 x 500 x 200, float32, 2 threads" in repr(result)


def test_a_size_past_the_limit_is_declined():
    with pytest.raises(ml.LimitError, match="up to 4,096"):
        ml.race([kernels.ijk], n=100_000)


def test_the_stopwatch_starts_each_call_afresh():
    def needs_zero(a, out):
        if out[0]:
            raise ValueError("the last call's result is still there")
        out[0] = 1

    times = ml.stopwatch([needs_zero], np.ones(3), np.zeros(3), python={"rival": needs_zero})
    assert list(times.seconds) == ["needs_zero", "rival"]


def test_the_stopwatch_checks_bounds_first():
    with pytest.raises(ml.BoundsError, match="out"):
        ml.stopwatch([kernels.transpose_gather()], whole_numbers(5, 7), np.zeros(34), 5, 7)
