"""A count is complete, or it says what it left out, and then no budget is met."""

import array
import collections
import copy
import fractions
import gc
from dataclasses import replace

import numpy as np
import pytest
from helpers import MACHINE, PYTHON, A, B, quick, simulated_in, square, typed

import matlab_lib as ml
from matlab_lib import cuda, kernels, tasks

LOOPS = """
def kernel(a, b, c, M, N, K):
    pass
    for i in range(M):
        for k in range(K):
            for j in range(N):
                x, y = a[i * K + k], b[k * N + j]
                c[i * N + j] += x * y
"""
ONE_SHAPE = replace(tasks.product, shapes=[(1, 1, 1)])
NO_SCALARS = ONE_SHAPE.within((3, 8, 5), scalar_multiplies=0)
GENEROUS = ONE_SHAPE.within((12, 12, 12), misses=10**6, cache=ml.TOY_CACHE, multiplies=10**6)


@pytest.mark.sample(every=3)
@pytest.mark.parametrize(
    "product",
    [
        "float(x) * float(y)",
        "np.float32(x) * np.float32(y)",
        "np.float64(x) * np.single(y)",
        "x.item() * y.item()",
        "np.multiply(x, y)",
        "math.prod([x, y])",
        "math.copysign(1, x) * math.fabs(x) * y if False else math.fabs(x) * (y if x > 0 else -y)",
        "(np.float32(0) + x) * (0.0 + y)",
        "np.asarray(a)[i * K + k] * b.tolist()[k * N + j]",
    ],
)
def test_arithmetic_after_a_conversion_is_counted(product):
    report = ml.check(typed(LOOPS, "x * y\n", product + "\n"), task=NO_SCALARS)
    assert not report and "over budget" in str(report)
    (spent,) = report.counts
    assert spent.what == "scalar_multiplies" and spent.sizes == (3, 8, 5) and spent.most == 0
    assert spent.count == 120 or "prod" in product


@pytest.mark.sample(every=5)
@pytest.mark.parametrize(
    ("old", "new", "kind", "line"),
    [
        ("pass", "b = list(b)", "held", 2),
        ("pass", "b = b.tolist()", "held", 2),
        ("pass", "b = [float(x) for x in b]", "held", 2),
        ("pass", "b = {at: b[at] for at in range(K * N)}", "held", 2),
        ("pass", "b = collections.deque(b)", "held", 2),
        ("pass", "keep = [simd.load(b, at, 1) for at in range(K * N)]", "held", 2),
        ("pass", "b = array.array('f', b)", "unfollowed", 2),
        ("pass", "b = np.array([x for x in b])", "unfollowed", 2),
        ("pass", "b = np.asanyarray(b)", "unfollowed", 2),
        ("pass", "b = b.astype(np.longdouble)", "whole arrays", 2),
        ("pass", "b = b * 1", "whole arrays", 2),
        ("pass", "b = b[np.arange(K * N)]", "whole arrays", 2),
        ("pass", "b = np.frombuffer(b, np.float32)", "everything", 2),
        ("x * y\n", "np.dot(a[i * K + k :][:1], b[k * N + j :][:1])\n", "whole arrays", 7),
        ("x * y\n", "a[i * K + k :][:1] @ b[k * N + j :][:1]\n", "whole arrays", 7),
        ("x * y\n", "np.longdouble(x) * np.longdouble(y)\n", "unfollowed", 7),
        ("x * y\n", "float(fractions.Fraction(*x.as_integer_ratio())) * y\n", "unfollowed", 7),
        ("x * y\n", "(simd.splat(x, 1).lanes * simd.splat(y, 1).lanes)[0]\n", "unfollowed", 7),
    ],
)
def test_what_is_not_counted_is_named_and_meets_no_budget(old, new, kind, line):
    kernel = typed(LOOPS, old, new, array=array, collections=collections, fractions=fractions)
    report = ml.check(kernel, task=GENEROUS)
    assert not report and "its count is incomplete, so the budget is not met" in str(report)
    for spent in report.counts:
        assert (kind, line) in [(gap.kind, gap.place.line) for gap in spent.left_out]
    assert f"line {line} of kernel" in str(report) and "at least" in str(report)
    assert "Left out" in repr(ml.trace(kernel, *square(12))) and ml.simulate(kernel, *square(12)).left_out


@pytest.mark.sample(every=3, start=1)
@pytest.mark.parametrize(
    "line",
    [
        "pass",
        "registers = [b[at % (K * N)] for at in range(64)]",
        "sums = [simd.splat(a[0], 16) for _ in range(24)]",
        "c[:] = 0",
        "b = b.astype(np.float64)",
        "b = b.reshape(K, N).ravel()[0:]",
        "print(f'{a[0]:.2f}', a[0] > 0, int(a[0]), b)",
        "order = list(range(500))",
        "assert isinstance(a[0], np.float32) and isinstance(float(a[0]), float)",
    ],
)
def test_registers_views_and_indices_are_free(line):
    report = ml.check(typed(LOOPS, "pass", line), task=GENEROUS)
    assert report, report


@pytest.mark.sample(every=4)
@pytest.mark.parametrize("making", ["b.copy()", "np.copy(b)", "np.array(b)", "b.flatten()"])
def test_a_copy_is_memory(making):
    task = ONE_SHAPE.within((27, 20, 22), misses=1_700, cache=ml.TOY_CACHE)
    (plain,), (copied,) = (
        ml.check(typed(LOOPS, "pass", x), task=task).counts for x in ("pass", f"b = {making}")
    )
    assert not copied.left_out and copied.count > plain.count > 1_700


BY_LISTS = """
def kernel(a, out, M, N):
    rows = [[a[i * N + j] for j in range(N)] for i in range(M)]
    for j in range(N):
        for i in range(M):
            out[j * M + i] = rows[i][j]
"""


def test_a_transpose_by_way_of_lists_does_not_meet_the_budget():
    report = ml.check(
        typed(BY_LISTS), task=quick(tasks.transpose).within((40, 24), misses=240, cache=ml.Cache(512, 32))
    )
    assert not report and report.counts[0].count == 240
    assert "line 2 of kernel: rows =" in str(report) and "simd.scratch" in str(report)


@pytest.mark.parametrize(("M", "N", "kinds"), [(4, 8, []), (40, 24, ["held"])])
def test_both_engines_tell_a_long_list_from_a_short_one(M, N, kinds):
    for budget in PYTHON, MACHINE:
        result = simulated_in(
            budget, typed(BY_LISTS), np.ones((M, N)), np.ones((N, M)), M, N, cache=ml.TOY_CACHE
        )
        assert sorted({gap.kind for gap in result.left_out}) == kinds


def test_a_gather_is_no_way_round_a_budget_of_loads():
    text = """
    def kernel(a, b, c, M, N, K):
        for i, j, k in np.ndindex(M, N // 16, K):
            row = simd.gather(b, k * N + 16 * j, 1, 16)
            simd.store(c, i * N + 16 * j, simd.gather(c, i * N + 16 * j, 1, 16) + row * a[i * K + k])
    """
    task = replace(tasks.product, shapes=[(2, 16, 10)]).within((2, 16, 10), loads=30)
    report = ml.check(typed(text), task=task)
    assert not report and report.counts[0].count == 20 + 40 * 16 and "640 in gathers" in str(report)


@pytest.mark.parametrize("n", [3, 40])
def test_a_scratch_buffer_never_takes_an_arguments_name(n):
    kernel = typed(LOOPS + "    a = simd.scratch(a, 9)\n    a[8] = 1\n")
    plain, result = (ml.simulate(k, *square(n), cache=ml.TOY_CACHE) for k in (typed(LOOPS), kernel))
    assert result.misses_by_buffer == plain.misses_by_buffer | {"new a": 1}
    assert ml.trace(kernel, *ml.operands(A, B)).buffers["a"].tolist() == A
    assert [reach.name for reach in ml.prove_bounds(kernel, *square(n)).buffers] == ["a", "b", "c", "new a"]


def test_a_report_carries_its_counts():
    task = quick(tasks.transpose).within((16, 16), misses=128, cache=ml.TOY_CACHE, gathers=0)
    report = ml.check(kernels.transpose_blocked(4), task=task)
    assert {spent.what: (spent.count, spent.is_met) for spent in report.counts} == {
        "misses": (128, True),
        "gathers": (0, True),
    }
    assert report.shapes == len(task.shapes)


@pytest.mark.parametrize("how", ["copy", "deepcopy"])
def test_the_copy_module_makes_real_copies(how):
    kernel = typed(LOOPS, "pass", f"c = copy.{how}(c)", copy=copy)
    assert not ml.check(kernel) and ml.trace(kernel, A, B).buffers["new c"].tolist() == [22, 28, 49, 64]


def test_data_that_becomes_a_whole_number_or_text_is_not_lost():
    assert ml.trace(typed(LOOPS, "x * y\n", "int(x) * int(y) + 0 * b[int(x) * 0]\n"), A, B).multiplies == 24
    assert ml.trace(typed(LOOPS, "x * y\n", "float(str(x)) * float(f'{y}')\n"), A, B).left_out


def test_rows_are_not_mistaken_for_held_data():
    kernel = typed("def kernel(A, T):\n    for i, j in np.ndindex(A.shape):\n        T[j][i] = A[i][j]")
    assert ml.trace(kernel, np.ones((120, 2)), np.ones((2, 120))).left_out == ()


@pytest.mark.sample(every=2)
@pytest.mark.parametrize(
    ("ending", "is_met"),
    [("A.T", False), ("same.T", False), ("turned", True), ("turned.ravel().reshape(N, M)", True)],
)
def test_a_result_that_is_returned_as_a_view_meets_no_budget_of_misses(ending, is_met):
    kernel = typed(f"""
        def kernel(A):
            M, N = A.shape
            same, turned = np.zeros((M, N)), np.zeros((N, M))
            for i in range(M):
                for j in range(N):
                    same[i, j] = turned[j, i] = A[i, j]
            return {ending}
    """)
    report = ml.check(kernel, task=tasks.transpose.within((8, 4), misses=1000, cache=ml.TOY_CACHE))
    assert bool(report) == is_met and ("returned as a view" in str(report)) != is_met


def test_a_callback_of_the_garbage_collector_is_not_taken_for_the_kernel():
    gc.callbacks.append(typed("def kernel(phase, info):\n    phase = info"))
    try:
        (gap,) = ml.trace(typed(LOOPS, "pass", "b = [list(b), gc.collect()][0]", gc=gc), *square(12)).left_out
    finally:
        gc.callbacks.pop()
    assert "list(b)" in gap.place.text


def leave_a_stopped_launch():
    @cuda.jit
    def stopped(x):
        total = np.float32(0)
        total += x[cuda.threadIdx.x]
        if cuda.threadIdx.x == 3:
            raise ValueError("the last thread stops the launch")
        cuda.syncthreads()

    with pytest.raises(ValueError, match="the last thread") as raised:
        stopped[1, 4](np.ones(4, np.float32))
    raised.value.itself = raised.value  # so the waiting threads last until a collection


def leave_a_finaliser():
    class Ring:
        def __del__(self):
            total = 0.0
            total += 1

    ring = Ring()
    ring.next = ring


def leave_a_traced_generator():
    def halves():
        try:
            yield 0.5
        finally:
            total = 0.0
            total += 1

    def kernel(x):
        ring = [halves()]
        ring.append(ring)
        x[0] = next(ring[0])

    ml.trace(kernel, [1.0])


@pytest.mark.parametrize(
    "leave_garbage", [leave_a_stopped_launch, leave_a_finaliser, leave_a_traced_generator]
)
def test_what_the_garbage_collector_finalises_is_not_taken_for_the_kernel(leave_garbage):
    def kernel(x, out):
        gc.collect()
        out[0] = x[0]

    gc.collect()
    gc.disable()
    try:
        leave_garbage()
        run = ml.trace(kernel, [1.0], [0.0])
    finally:
        gc.enable()
    assert [(step.kind, step.moment.line - kernel.__code__.co_firstlineno) for step in run.steps()] == [
        ("read", 2),
        ("write", 2),
    ]
    assert [code.co_name for code in run.listings] == ["kernel"]
