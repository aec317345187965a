"""`ml.compile`: a reader's kernel in their own process, on their own arrays."""

import inspect
import mmap
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pytest
from helpers import LAYOUTS, pair, stored, typed

import matlab_lib as ml
from matlab_lib import simd


def scale(x, y, n, factor=2, *, offset=0.0):
    """y = factor * x + offset"""
    for i in range(n):
        y[i] = factor * x[i] + offset


def two_indices(A, B, C):
    for i in range(A.shape[0]):
        for k in range(A.shape[1]):
            for j in range(B.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


fast = ml.compile(scale)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def test_it_has_the_kernels_own_parameters():
    assert inspect.signature(fast) == inspect.signature(scale)
    assert (fast.__name__, fast.__doc__) == ("scale", scale.__doc__)
    x, y = np.arange(3, dtype=np.float32), np.zeros(3, np.float32)
    for call, expected in [
        (lambda: fast(x, y, 3), 2 * x),
        (lambda: fast(x, y, np.int32(3), 0.5), x / 2),
        (lambda: fast(n=3, y=y, x=x, offset=1), 2 * x + 1),
    ]:
        assert call() is None and (y == expected).all()
    for wrong in lambda: fast(x, y), lambda: fast(x, y, 3, 2, 1), lambda: fast(x, y, 3, size=1):
        with pytest.raises(TypeError, match="argument"):
            wrong()


def test_it_keeps_each_arrays_type_and_copies_nothing():
    x, y = np.full((1000, 1000), 100, np.int8), np.zeros(2 * 10**6)
    fast(x, y[::-2], x.size, 1 + 1e-12)
    tracemalloc.start()
    fast(x, y[::-2], x.size, 1 + 1e-12)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000 and (y[1::2] == 100 * (1 + 1e-12)).all() and not y[::2].any()


@pytest.mark.sample(every=3)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_kernel_with_two_indices_takes_any_layout(layout):
    A, B = pair(3, 5, 4)
    C = stored(np.zeros((3, 5), np.float32), layout)
    ml.compile(two_indices)(stored(A, layout), read_only(B[::-1])[::-1], C)
    assert (C == A @ B).all()


@pytest.mark.sample(every=3)
@pytest.mark.parametrize("check_bounds", [True, False])
@pytest.mark.parametrize(
    "kernel", [ml.kernels.packed(), ml.kernels.lanes(8), numba.njit(ml.kernels.ikj), ml.kernels.tiled(4)]
)
def test_the_librarys_kernels_on_read_only_inputs(kernel, check_bounds):
    A, B = pair(37, 71, 19)
    C = np.zeros((37, 71), np.float32)
    ml.compile(kernel, check_bounds=check_bounds)(read_only(A), read_only(B), C, 37, 71, 19)
    assert (C == A @ B).all()


def test_it_returns_what_the_kernel_returns_and_keeps_its_constants():
    kernel = typed(
        """
        def kernel(x, width=4):
            y = np.zeros(len(x))
            simd.store(y, 0, simd.load(x, 0, width) * FACTOR)
            return y
        """,
        FACTOR=3,
    )
    compiled = ml.compile(partial(kernel, width=2))
    kernel.__globals__["FACTOR"] = 100
    for dtype in np.float32, np.float64:
        y = compiled(np.ones(3, dtype))
        assert y.dtype == dtype and y.tolist() == [3, 3, 0]


@pytest.mark.parametrize(
    ("x", "error", "words"),
    [
        ([1.0, 2.0], TypeError, "x must be a NumPy array or a number, not a list"),
        (np.ones(2, np.float16), TypeError, "the type of x is float16"),
        (np.ones(2, np.dtype("f4").newbyteorder()), TypeError, "the type of x is"),
        (np.ma.ones(2), TypeError, "MaskedArray"),
        (np.ones(()), TypeError, "no axes"),
        (np.zeros(17, np.uint8)[1:].view(np.float64), ValueError, "multiple of its elements' size"),
        (np.ones((2, 3)).T, ValueError, "indexes x flat, but x is not row-major"),
    ],
)
def test_an_array_that_would_have_to_be_converted_is_refused(x, error, words):
    with pytest.raises(error, match=words):
        fast(x, np.zeros(2), 2)


@pytest.mark.sample(every=4)
@pytest.mark.parametrize(
    "store",
    [
        "y[0] = x[0]",
        "simd.store(y, 0, simd.load(x, 0, 2))",
        "y[1:][0] += x[0]",
        "y[:] = x",
        "y += x",
        "y.fill(1)",
        "y.sort()",
        "np.add(x, x, y)",
        "helper(y.reshape(1, 2)[0])",
        "(y if x[0] else x.copy())[0] = 1",
    ],
)
def test_a_read_only_array_is_never_written(store):
    helper = typed("def kernel(row): row[0] = 1")
    compiled = ml.compile(typed(f"def kernel(x, y):\n    {store}", helper=helper))
    x, y = read_only(np.ones(2, np.float32)), np.array([5, 4], np.float32)
    with pytest.raises(ValueError, match="may write to y, which is read-only"):
        compiled(x, read_only(y))
    compiled(x, y)
    assert y.tolist() != [5, 4]


def test_an_overrun_is_named_and_the_next_call_is_not_affected():
    # Nothing need be readable just before the first byte of a mapping.
    x, y = np.frombuffer(mmap.mmap(-1, 4096), np.float32), np.ones(2000, np.float32)
    with pytest.raises(ml.BoundsError, match=r"x\[1024\]") as error:
        fast(x, y, 2000)
    assert "y[i] = factor * x[i] + offset" in error.value.place.text
    assert not y[:1024].any() and y[1024:].all()
    fast(x, y, 1024)


def test_threads_that_call_at_once_get_their_own_errors():
    def attempt(n):
        x = np.ones(200_000 + n % 2 * n, np.float32)
        try:
            fast(x, np.zeros_like(x), len(x) + n % 2)
        except ml.BoundsError as error:
            return error.size
        return None

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(attempt, range(200))) == [200_000 + n if n % 2 else None for n in range(200)]


def test_threads_share_a_parallel_loop():
    def squares(y, n):
        for i in ml.prange(n):
            y[i] = i * i

    compiled, y = ml.compile(squares, threads=2), np.zeros(1000, np.int64)
    with pytest.raises(ml.BoundsError):
        compiled(y, 1001)
    compiled(y, 1000)
    assert (y == np.arange(1000) ** 2).all()
    with pytest.raises(ValueError, match="has no ml.prange"):
        ml.compile(scale, threads=2)


def test_the_other_verbs_see_through_it():
    compiled = ml.compile(ml.kernels.ikj)

    def caller(a, b, c, M, N, K):
        compiled(a, b, c, M, N, K)

    for kernel in compiled, caller:
        assert ml.trace(kernel, *ml.operands(*pair(2, 3, 4))).multiplies == 24


def test_what_cannot_be_compiled_is_explained():
    with pytest.raises(TypeError, match="call it first"):
        ml.compile(ml.kernels.tiled)
    with pytest.raises(TypeError, match=r"takes \*args"):
        ml.compile(lambda *args: 0)
    with pytest.raises(TypeError, match="exp works on vectors"):
        ml.compile(lambda x: simd.exp(x[0]))(np.ones(4))
    with pytest.raises(ml.KernelError, match="width must be a constant"):
        ml.compile(lambda x, n: simd.lane_sum(simd.load(x, 0, n)))(read_only(np.ones(4)), 2)


@pytest.mark.slow
@pytest.mark.parametrize("how", ["file", "-c"])
def test_it_works_in_a_plain_script(how, tmp_path):
    script = (
        "from matlab_lib import *\nimport matlab_lib as ml, numpy as np\n"
        "def double(A):\n    for i in range(2): A[i, 1] *= 2\n"
        "A = np.ones((2, 2))\nml.compile(double)(A)\nprint(A.tolist(), compile.__module__)"
    )
    (tmp_path / "script.py").write_text(script, encoding="utf-8")
    words = ["-c", script] if how == "-c" else [tmp_path / "script.py"]
    assert (
        subprocess.check_output([sys.executable, *words], text=True) == "[[1.0, 2.0], [1.0, 2.0]] builtins\n"
    )
