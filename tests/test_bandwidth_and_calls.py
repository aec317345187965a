"""The findings `bandwidth` and `call`, and the kernels that must not get them."""

import numpy as np
import pytest
from helpers import typed

import matlab_lib as ml
from matlab_lib import kernels

SMALL = ml.Cache(4096, 64, 4), ml.Cache(65536, 64, 8)
DESKTOP = ml.Cache(2**15, 64, 8), ml.Cache(2**19, 64, 8), ml.Cache(2**25, 64, 16)
BY_ROWS = """
def kernel(W, x, y):
    for i in range(W.shape[0]):
        s = np.float32(0)
        for k in range(W.shape[1]):
            s += W[i, k] * x[k]
        y[i] = s
"""
IN_LANES = """
def kernel(W, x, y):
    for i in range(W.shape[0]):
        s = simd.splat(0, 8)
        for k in range(0, W.shape[1], 8):
            s = simd.fma(simd.load(W[i], k, 8), simd.load(x, k, 8), s)
        y[i] = simd.lane_sum(s)
"""
INTO_Y = """
def kernel(W, x, y):
    for k in range(W.shape[0]):
        for j in range(W.shape[1]):
            y[j] += x[k] * W[k, j]
"""


def found(kernel, *args, cache, **options):
    return {finding.kind: finding for finding in ml.profile(kernel, *args, cache=cache, **options).findings}


def matrix_and_vectors(n, dtype=np.float32):
    return np.ones((n, n), dtype), np.ones(n, dtype), np.zeros(n, dtype)


@pytest.mark.slow
@pytest.mark.parametrize("text", [BY_ROWS, IN_LANES, INTO_Y], ids=["by rows", "in lanes", "into y"])
@pytest.mark.parametrize("caches", [DESKTOP, DESKTOP[:2], DESKTOP[:1]], ids=["L3", "L2", "L1"])
def test_a_large_matrix_times_a_vector_is_bound_by_bandwidth(text, caches):
    findings = found(typed(text), *matrix_and_vectors(4096), cache=caches)
    assert "W does not stay in any cache" in findings["bandwidth"].evidence
    assert not any("in tiles" in finding.advice for finding in findings.values())


@pytest.mark.sample(every=2)
@pytest.mark.parametrize(("dtype", "flops_a_byte"), [(np.float32, "0.50"), (np.float64, "0.25")])
def test_the_bytes_and_the_flops_are_those_of_the_run(dtype, flops_a_byte):
    args = matrix_and_vectors(512, dtype)
    evidence = found(typed(BY_ROWS), *args, cache=SMALL, dtype=None)["bandwidth"].evidence
    moved = 64 * ml.simulate(typed(BY_ROWS), *args, cache=SMALL, dtype=None).levels[-1].misses
    assert args[0].nbytes < moved < 1.01 * args[0].nbytes
    assert f"{moved:,} bytes come from main memory, for {flops_a_byte} FLOPs a byte" in evidence


def test_what_fits_in_the_caches_is_not():
    assert "bandwidth" not in found(typed(BY_ROWS), *matrix_and_vectors(120), cache=SMALL)


@pytest.mark.sample(every=12)
@pytest.mark.parametrize("kernel", [kernels.ikj, kernels.ijk, kernels.tiled(16), kernels.packed()])
@pytest.mark.parametrize("sizes", [(200, 200, 200), (16, 400, 400), (2000, 24, 24)])
def test_a_product_of_two_matrices_is_not(kernel, sizes):
    M, N, K = sizes
    assert "bandwidth" not in found(kernel, *ml.operands(np.ones((M, K)), np.ones((K, N))), cache=SMALL)


@pytest.mark.slow
def test_a_matrix_that_is_walked_across_its_rows_has_a_stride_instead():
    W, x, y = matrix_and_vectors(512)
    findings = found(typed(BY_ROWS), W.T, x, y, cache=SMALL)
    assert "stride" in findings and "bandwidth" not in findings


@pytest.mark.slow
def test_a_tiny_share_of_the_misses_is_no_finding():
    """x is fetched again and again, but W has nearly all the misses. All of it fits in the last cache."""
    caches = ml.Cache(2**15, 64, 8), ml.Cache(2**27, 64, 16)
    assert not {"capacity", "bandwidth"} & set(
        found(typed(IN_LANES), *matrix_and_vectors(4096), cache=caches)
    )


@pytest.mark.slow
def test_a_small_array_that_is_made_in_a_loop_does_not_stream():
    kernel = typed("""
        def kernel(A, B, C):
            for i in range(len(A)):
                for j in range(B.shape[1]):
                    column = B[:, j].copy()
                    for k in range(len(B)):
                        C[i, j] += A[i, k] * column[k]
    """)
    assert "bandwidth" not in found(kernel, *np.ones((3, 48, 48)), cache=SMALL)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("work", "is_bound"),
    [("W @ x", True), ("[np.sum(row * x) for row in W]", True), ("W @ B", False), ("np.sort(W)", False)],
)
def test_work_that_numpy_does_is_not_counted_as_no_flops(work, is_bound):
    W, x, _ = matrix_and_vectors(512)
    findings = found(typed(f"def kernel(W, x, B):\n    return {work}"), W, x, W[:, :16].copy(), cache=SMALL)
    assert ("bandwidth" in findings) == is_bound
    assert not any("FLOPs" in finding.evidence for finding in findings.values())


EXPONENTIALS = """
def kernel(x, y):
    s = np.float32(0)
    for j in range(len(x)):
        y[j] = math.exp(x[j])
        s += y[j]
    return s
"""


@pytest.mark.sample(every=5)
@pytest.mark.parametrize(
    ("call", "name"),
    [
        ("math.exp(x[j])", "exp"),
        ("np.exp(x[j])", "exp"),
        ("math.tanh(x[j])", "tanh"),
        ("np.log(x[j])", "log"),
        ("x[j] ** 1.3", "pow"),
    ],
)
def test_a_loop_that_calls_a_function_on_each_element_is_told_so(call, name):
    findings = found(typed(EXPONENTIALS, "math.exp(x[j])", call), *np.ones((2, 5000)), cache=DESKTOP)
    assert list(findings) == ["call"]
    assert f"5,000 calls of {name}" in findings["call"].evidence and call in findings["call"].source


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "old", "new"),
    [(EXPONENTIALS, "math.exp(x[j])", "math.sqrt(x[j])"), (BY_ROWS, "y[i] = s", "y[i] = math.exp(s)")],
    ids=["an instruction", "once for each row"],
)
def test_what_is_no_call_or_a_rare_one_is_no_finding(text, old, new):
    args = matrix_and_vectors(200)[-2 if text is EXPONENTIALS else 0 :]
    assert "call" not in found(typed(text, old, new), *args, cache=DESKTOP)


@pytest.mark.slow
@pytest.mark.parametrize("value", ["x[j] % y[j]", "x[j] + np.random.randn()"])
def test_what_is_stored_around_any_other_call_is_not_taken_for_a_sum(value):
    kernel = typed(f"def kernel(x, y):\n    for j in range(len(x)):\n        y[j] = {value}")
    assert "spill" not in found(kernel, *np.ones((2, 4096)), cache=DESKTOP)
