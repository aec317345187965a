import numpy as np
import pytest
from helpers import MACHINE, PYTHON, A, B, compiled_product, run_in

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


@pytest.mark.parametrize("plan", [PYTHON, MACHINE], ids=["python", "machine"])
@pytest.mark.parametrize(("dtype", "low", "high"), [(np.float32, -87, 88), (np.float64, -708, 709)])
def test_exp_is_within_four_units_in_the_last_place(plan, dtype, low, high):
    def kernel(x, y, n):
        for i in range(0, n, 200):  # which is held in parts of 128, 64 and 8
            simd.store(y, i, simd.exp(simd.load(x, i, 200)))

    special = [-np.inf, np.nan, np.inf, 0, -1e30, 1e30, low - 20, high + 1, low, high]
    x = np.append(np.random.default_rng(0).uniform(low, high, 99_990), special).astype(dtype)
    y = run_in(plan, kernel, x, np.zeros_like(x), len(x), dtype=dtype).memories[1].array
    np.testing.assert_array_equal(y[-10:-2], [0, np.nan, np.inf, 1, 0, np.inf, 0, np.inf])
    inside = (low <= x) & (x <= high)
    exact = np.exp(x[inside].astype(np.longdouble))
    assert (abs(y[inside] - exact) / np.spacing(exact.astype(dtype))).max() <= 4


def test_exp_is_vector_code():
    def kernel(x, y, n):
        for i in range(0, n, 8):
            simd.store(y, i, simd.exp(simd.load(x, i, 8)))

    loop = ml.assembly(kernel, np.ones(4096), np.ones(4096), 4096)
    assert len(loop.vector_instructions) > 10 and not any("call" in str(each) for each in loop.instructions)


@pytest.mark.parametrize("plan", [PYTHON, MACHINE], ids=["python", "machine"])
@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint8])
def test_lane_max_and_a_number_beside_a_vector(plan, dtype):
    def kernel(x, y, n):
        for i in range(n):
            y[i] = simd.lane_max(simd.load(x, 11 * i, 11))
        simd.store(y, n, simd.minimum(100, simd.maximum(simd.load(x, 0, 11), 7)))

    x = np.random.default_rng(1).integers(0, 256, (40, 11)).astype(dtype)
    if dtype is np.float32:
        x[range(1, 12), range(11)] = np.nan
        x[12] = -np.inf
    args = x.ravel(), np.zeros(51, dtype), 40
    y = run_in(plan, kernel, *args, dtype=None).memories[1].array
    np.testing.assert_array_equal(y, [*x.max(axis=1), *x[0].clip(7, 100)])
    assert ml.prove_bounds(kernel, *args, dtype=None)


def test_these_words_refuse_what_they_cannot_mean():
    with pytest.raises(TypeError, match="works on vectors"):
        simd.maximum(1.0, 2.0)
    with pytest.raises(TypeError, match="exp needs floats"):
        simd.exp(simd.splat(1, 4, np.int8))
    with pytest.raises(ml.KernelError, match="does not compile") as error:
        run_in(MACHINE, lambda x: simd.maximum(x[0], 2.0), np.ones(2))
    assert "fault" not in str(error.value)
