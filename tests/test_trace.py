import numpy as np
import pytest
from helpers import A, B, square

import matlab_lib as ml
from matlab_lib.instruments.analysis import limits


def test_accesses_come_in_pythons_order():
    accesses = ml.trace(ml.kernels.ijk, *ml.operands(A, B)).accesses
    assert accesses[4:8] == [("c", 0, False), ("a", 1, False), ("b", 2, False), ("c", 0, True)]
    assert len(accesses) == 48


def test_the_callers_arrays_never_change():
    arguments = ml.operands(A, B)
    for _ in range(2):
        assert ml.trace(ml.kernels.ijk, *arguments).buffers["c"].tolist() == [[22, 28], [49, 64]]
    assert not arguments[2].any()


@pytest.mark.slow
def test_a_64_by_64_product_traces():
    run = ml.trace(ml.kernels.ijk, *square(64))
    assert (run.multiplies, len(run.accesses)) == (262_144, 4 * 262_144)


@pytest.mark.parametrize(("width", "vector", "scalar"), [(1, 12, 0), (2, 4, 4), (3, 4, 0), (4, 0, 12)])
def test_vector_multiplies(width, vector, scalar):
    run = ml.trace(ml.kernels.lanes(width), *ml.operands(A, B))
    assert (run.multiplies, run.vector_multiplies, run.scalar_multiplies) == (12, vector, scalar)


def by_generator(a, b, c, M, N, K):
    for i, j in np.ndindex(M, N):
        c[i * N + j] = sum(a[i * K + k] * b[k * N + j] for k in range(K))


def by_rows(a, b, c, M, N, K):
    for i in range(M):
        for k in range(K):
            c[i * N : (i + 1) * N] += a[i * K + k] * b[k * N : (k + 1) * N]


def by_dot(a, b, c, M, N, K):
    for i in range(M):
        for j in range(N):
            c[i * N + j] = np.dot(a[i * K : (i + 1) * K], b[j::N])


def in_float64(a, b, c, M, N, K):
    for i in range(M):
        for j in range(N):
            total = np.float64(0)
            for x, y in zip(a[i * K : (i + 1) * K], b[j::N], strict=True):
                total -= -x * y
            c[i * N + j] = total


def by_numpy(a, b, c, M, N, K):
    c[:] = (a.reshape(M, K) @ b.reshape(K, N)).ravel()


@pytest.mark.sample(every=2, start=1)
@pytest.mark.parametrize("kernel", [by_generator, by_rows, by_dot, in_float64, by_numpy])
def test_unusual_kernels_are_traced_and_run(kernel):
    run = ml.trace(kernel, *ml.operands(A, B))
    assert run.multiplies == 12
    assert run.buffers["c"].tolist() == ml.matmul(A, B, kernel=kernel).tolist() == [[22, 28], [49, 64]]
    assert "12 multiplications" in repr(ml.show(run))


@pytest.mark.parametrize("kernel", [ml.kernels.ijk, ml.kernels.lanes(2)])
def test_the_shape_trap(kernel):
    short = [[1, 2], [3, 4]]
    padded = ml.trace(kernel, *ml.operands(A, short, check_shapes=False, pad=[999, 999]))
    assert padded.buffers["c"].tolist() == [[3004, 3007], [6013, 6022]]
    with pytest.raises(
        ml.BoundsError, match=r"(?s)b\[4\], but b has 4 elements.*line \d+ of .*b\[k \* N \+ j\]"
    ):
        ml.trace(kernel, *ml.operands(A, short, check_shapes=False))


def test_a_large_product_is_refused_before_it_runs():
    def kernel(x, y, z, rows, cols, depth):
        raise AssertionError("it ran")

    with pytest.raises(ml.LimitError, match="ml.simulate"):
        ml.trace(kernel, *square(81))
    with pytest.raises(ml.LimitError, match="elements"):
        ml.trace(lambda a: None, np.zeros(10**6))


def test_endless_loops_are_stopped(monkeypatch):
    def idle(a):
        while True:
            try:  # noqa: SIM105
                pass
            except Exception:
                pass

    def busy(a):
        while True:
            a[0] += 1

    monkeypatch.setattr(limits, "TRACED_LINES", 5_000)
    monkeypatch.setattr(limits, "TRACED_ACCESSES", 1_000)
    with pytest.raises(ml.KernelError, match="Does every loop end"):
        ml.trace(idle, [0])
    with pytest.raises(ml.LimitError, match="Does every loop end"):
        ml.trace(busy, [0])


def test_a_factory_in_place_of_a_kernel():
    with pytest.raises(TypeError, match=r"call it first: lanes\(\.\.\.\)"):
        ml.trace(ml.kernels.lanes, *ml.operands(A, B))
