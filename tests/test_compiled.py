"""The compiled engine and its worker process."""

import _thread
import functools
import os
import threading

import numba
import numpy as np
import pytest
from helpers import A, B, compiled_product, pair

import matlab_lib as ml
from matlab_lib import simd
from matlab_lib.errors import CompileError
from matlab_lib.instruments.analysis import limits
from matlab_lib.instruments.engines.native import worker

SCALE = 1


def run(kernel, seconds=60):
    return compiled_product(kernel, A, B, seconds).ravel().tolist()


def scaled(x):
    return x * SCALE


def test_a_changed_constant_or_helper_makes_a_new_kernel(monkeypatch):
    def kernel(a, b, c, M, N, K):
        c[0] = scaled(a[1])

    assert run(kernel)[0] == 2
    monkeypatch.setitem(globals(), "SCALE", 5)
    assert run(kernel)[0] == 10
    monkeypatch.setitem(globals(), "scaled", lambda x: -x)
    assert run(kernel)[0] == -2


@pytest.mark.slow
def test_the_same_kernel_is_not_compiled_twice(monkeypatch):
    compilations, allow = [], worker._Worker.allow

    def listen(self, seconds, name, is_running):
        compilations.extend([name] * name.startswith("compiling"))
        allow(self, seconds, name, is_running)

    worker.stop()
    monkeypatch.setattr(worker._Worker, "allow", listen)
    for tile in 4, 4, 5, 4:
        assert run(ml.kernels.tiled(tile)) == [22, 28, 49, 64]
    assert compilations == ["compiling tiled(4)", "compiling tiled(5)"]


@pytest.mark.slow
def test_a_worker_that_has_grown_is_replaced(monkeypatch):
    run(ml.kernels.ijk)
    first = worker._worker.process
    run(ml.kernels.ijk)
    assert worker._worker.process is first
    monkeypatch.setattr(limits, "WORKER_BYTES", 2**20)
    assert run(ml.kernels.ijk) == [22, 28, 49, 64]
    assert worker._worker.process is not first and first.poll() is not None


def test_defaults_partials_njit_and_library_helpers_compile():
    def kernel(a, b, c, M, N, K, width=2, *, extra=1):
        ml.kernels.ijk(a, b, c, M, N, K)
        c[0] += simd.lane_sum(simd.splat(extra, width))
        print("this must not disturb the worker")
        return c

    assert run(kernel) == [24, 28, 49, 64]
    assert run(functools.partial(kernel, width=3, extra=2)) == [28, 28, 49, 64]
    assert run(numba.njit(ml.kernels.ijk)) == [22, 28, 49, 64]


def test_a_global_named_like_a_word_is_left_behind_and_a_numpy_width_compiles(monkeypatch):
    monkeypatch.setitem(globals(), "load", threading.Lock())
    width = np.int64(4)
    assert run(lambda a, b, c, M, N, K: simd.store(c, 0, simd.load(a, 1, width))) == [2, 3, 4, 5]


def by_halves(a, b, c, M, N, K):
    if M == 1:
        ml.kernels.ikj(a, b, c, M, N, K)
        return
    half = M // 2
    by_halves(a, b, c, half, N, K)
    by_halves(a[half * K :], b, c[half * N :], M - half, N, K)


def test_a_recursive_kernel_compiles():
    assert run(by_halves) == run(lambda a, b, c, M, N, K: by_halves(a, b, c, M, N, K)) == [22, 28, 49, 64]


def peek(buffer, index):
    return buffer[index]


@pytest.mark.sample(every=3, start=1)
@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda a, b, c, M, N, K: a[-1], r"read of a\[-1\], but a has 6 elements"),
        (lambda a, b, c, M, N, K: peek(b, K * N), r"(?s)b\[6\].*line 2 of peek: return buffer\[index\]"),
        (lambda a, b, c, M, N, K: b[2:][4], r"\(a slice of b\)\[4\]"),
        (lambda a, b, c, M, N, K: simd.store(c, 2, simd.splat(0, 4)), r"write to c\[4\]"),
        (lambda a, b, c, M, N, K: simd.lane_sum(simd.gather(b, 1, -2, 3)), r"read of b\[-1\]"),
        (lambda a, b, c, M, N, K: simd.scratch(a, 3)[3], r"scratch\[3\], but scratch has 3 elements"),
        (lambda a, b, c, M, N, K: simd.load(a, 0, 2)[N], r"vector\[2\]"),
    ],
)
def test_out_of_bounds_reads_the_same_compiled_and_interpreted(kernel, message):
    with pytest.raises(ml.BoundsError, match=message):
        run(kernel)
    with pytest.raises(ml.BoundsError, match=message):
        ml.trace(kernel, *ml.operands(A, B))


@pytest.mark.slow
def test_leaving_a_buffer_only_at_large_sizes():
    def kernel(a, b, c, M, N, K):
        ml.kernels.ikj(a, b, c, M, N, K)
        if M * N * K > 50_000_000:
            c[M * N * 1000] = 0

    with pytest.raises(ml.BoundsError, match=r"write to c\[160000000\]"):
        ml.matmul(*pair(400, 400, 400), kernel=kernel)
    assert "BoundsError: write to c[160000000]" in ml.race([kernel], n=400).entries["kernel"].problem


def uses_eval(a):
    return eval("1") + a[0]


@pytest.mark.parametrize(
    ("kernel", "message"),
    [
        (lambda a, b, c, M, N, K: simd.load(a, 0, K), "width must be a constant"),
        (lambda a, b, c, M, N, K: a[missing], "name 'missing' is not defined"),  # noqa: F821
        (lambda a, b, c, M, N, K: uses_eval(a), "line 2 of uses_eval: return eval"),
    ],
)
def test_what_does_not_compile_is_one_sentence(kernel, message):
    with pytest.raises(CompileError, match=message) as caught:
        run(kernel)
    assert "\n" not in str(caught.value)


def endless(a, b, c, M, N, K):
    while M > 0:
        c[0] += 1


def test_the_worker_is_replaced_after_a_time_limit_an_interrupt_or_a_crash():
    with pytest.raises(ml.KernelError, match="endless was stopped at the time limit"):
        run(endless, seconds=0.3)
    run(ml.kernels.ijk)
    process = worker._worker.process
    threading.Timer(0.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        run(endless)
    assert process.poll() is not None
    with pytest.raises(ml.KernelError, match="it crashed the process"):
        worker.call(lambda: worker.allow(60, "it") or os._exit(3))
    assert run(ml.kernels.ijk) == [22, 28, 49, 64]


def test_a_kernels_own_exception_arrives():
    with pytest.raises(ZeroDivisionError):
        run(lambda a, b, c, M, N, K: K // (M - N))


def test_lanes_become_vector_instructions():
    def multiplies(kernel):
        return [line for line in ml.assembly(kernel).vector_instructions if "mul" in line or "fm" in line]

    assert multiplies(ml.kernels.lanes(4))
    assert multiplies(ml.kernels.ikj)
    assert not multiplies(ml.kernels.ijk)
    assert ml.assembly(ml.kernels.transpose_gather(4), np.ones((4, 4)), np.ones((4, 4)), 4, 4).instructions


@pytest.mark.slow
def test_a_width_that_is_no_power_of_two_stays_in_vectors():
    loop = ml.assembly(ml.kernels.register_tile(12))
    multiplies = [line for line in loop.instructions if "mul" in line or "fm" in line]
    assert multiplies and set(multiplies) <= set(loop.vector_instructions)
