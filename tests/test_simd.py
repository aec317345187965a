import numpy as np
import pytest
from helpers import A, B, compiled_product

import matlab_lib as ml
from matlab_lib import simd

W = 3


def every_word(a, b, c, M, N, K):
    x, y = simd.load(a, 1, W), simd.gather(b, 5, -2, width=W)
    spare = simd.scratch(a, 7)
    simd.prefetch(a, 10**9)
    simd.scatter(spare, 0, 3, simd.fma(x, y, simd.splat(1, W)))
    vectors = [simd.minimum(x, y), 2 * x - y]
    vectors[0] *= x + 0.5
    simd.store(c, 0, vectors[0] + vectors[1] + simd.gather(spare, 0, 3, W))
    c[3] = simd.lane_sum(x) + y[1] + len(x) + simd.load(b[1::2], 0, W)[2]


def test_every_word_means_the_same_interpreted_and_compiled():
    x, y = np.array([2, 3, 4]), np.array([6, 4, 2])
    expected = [*(np.minimum(x, y) * (x + 0.5) + 2 * x - y + x * y + 1), 9 + 4 + 3 + 6]
    arguments, plain = ml.operands(A, B), [0] * 4
    every_word(np.ravel(A).tolist(), np.ravel(B).tolist(), plain, 2, 2, 3)
    assert plain == expected
    assert ml.trace(every_word, *arguments).buffers["c"].ravel().tolist() == expected
    assert compiled_product(every_word, A, B).ravel().tolist() == expected


def test_lanes_reorder_a_sum_in_the_same_way_in_both():
    row, ones = [[1e8, 1, -1e8, 1]], np.ones((4, 1))
    for kernel, expected in (ml.kernels.ijk, 1), (ml.kernels.lanes(2), 2):
        assert ml.trace(kernel, *ml.operands(row, ones)).buffers["c"].item() == expected
        assert ml.matmul(row, ones, kernel=kernel).item() == expected


def test_scratch_is_zeroed_and_aligned():
    buffer = simd.scratch(np.ones(1, np.float32), 5)
    assert buffer.tolist() == [0] * 5
    assert buffer.ctypes.data % 128 == 0


@pytest.mark.parametrize(
    ("mistake", "error", "message"),
    [
        (lambda: simd.load([1, 2, 3], 1, 3), ml.BoundsError, r"\[3\].*3 elements"),
        (lambda: simd.load([1, 2, 3], -1, 2), ml.BoundsError, r"\[-1\]"),
        (lambda: simd.scatter([1, 2, 3], 0, 2, simd.splat(0, 3)), ml.BoundsError, r"write to .*\[4\]"),
        (lambda: simd.splat(1, 2) + simd.splat(1, 3), ValueError, "not 2 and 3"),
        (lambda: simd.fma(2.0, simd.splat(1, 2), simd.splat(1, 2)), TypeError, "simd.splat"),
        (lambda: simd.store([1, 2], simd.splat(1, 2), 0), TypeError, "the vector last"),
        (lambda: ml.trace(lambda a: a[0][1], [1, 2]), TypeError, "takes one index"),
        (lambda: simd.load([1], 0, 0), ValueError, "at least 1"),
        (lambda: simd.scratch([], 2**40), ml.LimitError, "at most"),
    ],
)
def test_mistakes_are_named(mistake, error, message):
    with pytest.raises(error, match=message):
        mistake()
