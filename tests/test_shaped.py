"""Kernels as people write them: two indices, `.shape`, arrays of their own, and `return C`."""

import re
import subprocess
import sys
from dataclasses import replace

import numba
import numpy as np
import pytest
from helpers import MACHINE, PYTHON, A, B, pair, quick, run_in, simulated_in, square, typed

import matlab_lib as ml
from matlab_lib import kernels, tasks

LOOPS = """
    for i in range(M):
        for k in range(K):
            for j in range(N):
                C[i, j] += A[i, k] * B[k, j]
"""
SIZES = "\n    (M, K), N = A.shape, B.shape[1]"
FILLS = f"def kernel(A, B, C):{SIZES}{LOOPS}"
RETURNS = f"def kernel(A, B):{SIZES}\n    C = np.zeros((M, N)){LOOPS}    return C\n"
CHAINED = (
    FILLS.replace(SIZES, "\n    M, K, N = len(A), len(B), len(B[0])")
    .replace(", j]", "][j]")
    .replace(", k]", "][k]")
)
FORMS = {
    "fills": FILLS,
    "returns": RETURNS,
    "chained": CHAINED,
    "jitted": "@numba.njit\n" + RETURNS,
    "six": f"def kernel(A, B, C, M, N, K):{LOOPS}",
    "sizes first": f"def kernel(M, N, K, A, B, C):{LOOPS}",
    "sizes and returns": (
        f"def kernel(A, B, M, N, K):\n    C = np.zeros((M, N), dtype=A.dtype){LOOPS}    return C\n"
    ),
    "reshapes": (
        "def kernel(A, B, C, M, N, K):\n    A, B, C = A.reshape(M, "
        f"K), B.reshape((K, -1)), C.reshape(M, N){LOOPS}"
    ),
    "helper": (
        f"def inner(A, B, C, M, N, K):{LOOPS}\ndef kernel(A, B, C, M, N, K):\n    inner(A, B, C, M, N, K=K)\n"
    ),
    "knobs": FILLS.replace("C):", "C, TM=4, TN=4, TK=4):"),
    "asserts": RETURNS.replace(
        SIZES,
        SIZES + "\n    assert K == B.shape[0], 'no'\n    if K != len(B):\n        raise ValueError('no')",
    ),
}


def made(text, old="", new=""):
    return typed(text, old, new, numba=numba)


def numbers(result):
    return result.hits, result.evictions, list(result.misses_by_buffer.values())


@pytest.mark.sample(every=11, start=1)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_works_in_every_verb_and_counts_as_its_flat_twin(form):
    kernel, (X, Y) = made(FORMS[form]), pair(5, 7, 3)
    assert str(ml.check(kernel)) == f"kernel is right on all {len(tasks.product.shapes)} shapes."
    assert np.array_equal(ml.matmul(X, Y, kernel=kernel), X @ Y)
    twin = ml.trace(kernels.ikj, *ml.operands(X, Y))
    for args in (X, Y), (X.tolist(), Y.tolist()), ml.operands(X, Y):
        run = ml.trace(kernel, *args)
        assert [(name.lower(), *rest) for name, *rest in run.accesses] == [tuple(x) for x in twin.accesses]
        assert (run.counts, run.left_out) == (twin.counts, ()) and np.array_equal(run.buffers["C"], X @ Y)
        assert [reach.offsets for reach in ml.prove_bounds(kernel, *args).buffers] == [
            range(15),
            range(21),
            range(35),
        ]
        assert ml.prove_bounds(kernel, *args) and "105 multiplications" in repr(ml.show(run))
    for n in 5, 40:
        large = ml.simulate(kernel, *square(n)[:2], cache=ml.TOY_CACHE)
        assert numbers(large) == numbers(ml.simulate(kernels.ikj, *square(n), cache=ml.TOY_CACHE))
    assert any("mul" in line or "fm" in line for line in ml.assembly(kernel).vector_instructions)
    assert ml.race([kernel], n=(9, 20, 7)).entries["kernel"].laps
    assert list(ml.stopwatch([kernel, kernels.ikj], X, Y).seconds) == ["kernel", "ikj"]


@pytest.mark.slow
@pytest.mark.parametrize("form", ["fills", "returns", "sizes first"])
def test_a_shaped_kernel_is_shared_among_threads(form):
    assert ml.race([made(FORMS[form])], n=(250, 240, 230), threads=2).entries["kernel"].problem == ""


@pytest.mark.sample(every=3)
@pytest.mark.parametrize(
    ("task", "text"),
    [
        (tasks.transpose, "def kernel(A):\n    return A.T"),
        (tasks.transpose, "def kernel(A):\n    return [list(row) for row in zip(*A)]"),
        (
            tasks.transpose,
            "def kernel(A, T):\n    for i, j in np.ndindex(A.shape):\n        T[j, i] = A[i, j]",
        ),
        (
            tasks.transpose,
            (
                "def kernel(M, N, a, out):\n    for at in range(M * N):\n"
                "        out[at % N * M + at // N] = a[at]"
            ),
        ),
        (tasks.transpose_in_place, "def kernel(A):\n    A[:] = A.T.copy()"),
        (tasks.dot, "def kernel(x, y):\n    return sum(p * q for p, q in zip(x, y))"),
        (tasks.dot, "def kernel(x, y, n):\n    return sum(x[i] * y[i] for i in range(n))"),
        (tasks.dot, "def kernel(x, y, out):\n    out[0] = x @ y"),
        (
            tasks.forward_substitution,
            "def kernel(L, b):\n    x = np.zeros_like(b)\n    for i in range(len(b)):\n"
            "        x[i] = (b[i] - L[i, :i] @ x[:i]) / L[i, i]\n    return x",
        ),
    ],
    ids=lambda value: re.sub(r"\s+", " ", value)[4:40] if isinstance(value, str) else "",
)
def test_other_tasks(task, text):
    report = ml.check(made(text), task=task)
    assert report, report


@pytest.mark.parametrize(
    "line",
    [
        "out[0] = len(a)",
        "if a.ndim == 2: assert a.shape[1] == 3\n    out[0] = a[5]",
        "out[0] = a.shape[0]",
        "(n,) = a.shape; out[0] = n",
        "a = a.reshape(2, 3); out[0] = a[1, 2]",
        "out[0] = a[1:][4]",
        "rows = slice(2, 6); out[0] = a[rows][3]",
        "order = np.arange(6); out[0] = a[order][5]",
        "out[0] = a[:, None][5, 0]",
        "tile = [[0, 0], [0, a[5]]]; out[0] = tile[1][1]",
        "tile = np.zeros((2, 2)); tile[1, 1] = a[5]; out[0] = tile[1, 1]",
        "out[0] = [a[5] for a in [a]][0]",
        "out[0] = a @ np.eye(6)[5]",
        "out[0] = (a @ a) - 85",
        "out[0] = max(x for x in a)",
        "out[0] = max(a[5], a[4])",
        "out[0] = a[len(str(12345))]",
        "out[0] = np.sort(a)[5] * a[0] / a.min()",
        "sums = np.zeros(2); sums[0] += a[5]; out[0] = sums.sum()",
    ],
)
@pytest.mark.filterwarnings("error")
def test_everything_else_stays_flat(line):
    assert ml.trace(made(f"def kernel(a, out):\n    {line}"), A, [0]).buffers["out"].item() == 6


def test_a_kernel_without_source_is_still_seen_to_be_shaped():
    names = {}
    exec(FORMS["six"] + RETURNS.replace("kernel", "returns"), names := {"np": np})
    assert ml.check(names["kernel"], task=quick(tasks.product))
    assert ml.trace(names["returns"], A, B).result.tolist() == [[22, 28], [49, 64]]
    assert ml.trace(lambda X, Y: X[1, 2] * Y[2][0], A, B).result == 30


@pytest.mark.sample(every=3)
@pytest.mark.parametrize("budget", [PYTHON, MACHINE], ids=["Python", "machine code"])
@pytest.mark.parametrize(
    ("access", "message"),
    [
        ("A[0, 3]", "read of A[0, 3], but A has 3 columns (0 to 2)"),
        ("A[0][3]", "read of A[0, 3], but A has 3 columns (0 to 2)"),
        ("A[2][0]", "read of A[2], but A has 2 rows (0 to 1)"),
        ("A[1, -1]", "read of A[1, -1], but A has 3 columns (0 to 2).\n  As in C, a negative index"),
        ("A[-1, :].sum()", "read of A[-1], but A has 2 rows"),
        ("T[1, 4]", "read of T[1, 4], but T has 4 columns"),
        ("simd.lane_sum(simd.load(A[0], 1, 3))", "read of A[0, 3], but A has 3 columns"),
    ],
)
def test_each_index_is_checked_against_its_own_axis(budget, access, message):
    kernel = made(f"def kernel(A, B, C):\n    T = np.zeros((2, 4))\n    C[0, 0] = {access}")
    with pytest.raises(ml.BoundsError) as caught:
        run_in(budget, kernel, A, B)
    assert message in str(caught.value) and caught.value.place.line == 3
    assert not ml.prove_bounds(kernel, A, B)


@pytest.mark.sample(every=5)
@pytest.mark.parametrize(
    "making",
    [
        "np.zeros((M, N))",
        "np.zeros_like(C0)",
        "C0.copy()",
        "np.empty((M, N)); C[:] = 0",
        "np.full((M, N), 0.0)",
    ],
)
def test_an_array_made_inside_is_float32_memory(making):
    kernel = made(
        RETURNS.replace("    C =", "    C0 = np.zeros((M, N))\n    C ="),
        "C = np.zeros((M, N))",
        f"C = {making}",
    )
    run = ml.trace(kernel, A, B)
    assert run.buffers["C"].dtype == np.float32 and run.buffers["C"].tolist() == run.result.tolist() == [
        [22, 28],
        [49, 64],
    ]
    assert run.left_out == () and '"name":"C","role":"c"' in ml.show(run).json
    python, machine = (
        simulated_in(each, kernel, *pair(9, 7, 8), cache=ml.TOY_CACHE) for each in (PYTHON, MACHINE)
    )
    assert python == machine and python.misses_by_buffer["C"] >= 16


LISTS = """
def kernel(X, Y):
    Z = [[0] * len(Y[0]) for _ in X]
    for i in range(len(X)):
        for j in range(len(Y[0])):
            for k in range(len(Y)):
                Z[i][j] += X[i][k] * Y[k][j]
    return Z
"""
ZIPS = (
    "def kernel(X, Y):\n    return [[sum(x * y for x, y in zip(row, col)) for col in zip(*Y)] for row in X]"
)


@pytest.mark.sample(every=3)
@pytest.mark.parametrize(
    "text", [LISTS, ZIPS, LISTS.replace("    Z =", "    if not X or not Y:\n        return []\n    Z =")]
)
def test_lists_are_checked_and_the_other_verbs_say_what_they_left_out(text):
    kernel = made(text)
    assert ml.check(kernel, task=quick(tasks.product))
    assert ml.matmul([[0.5, 1]], [[0.5], [2]], kernel=kernel).item() == 2.25
    run = ml.trace(kernel, A, B)
    assert run.multiplies == 12 and run.result.tolist() == [[22, 28], [49, 64]]
    assert "Left out: the writing of the result" in repr(ml.show(run))
    assert all(ml.simulate(kernel, *pair(n, n, n)).left_out for n in (3, 30))
    assert "cannot follow" in ml.prove_bounds(kernel, A, B).reason


@pytest.mark.slow
def test_lists_are_raced_if_they_compile():
    entries = ml.race({"lists": made(LISTS)}, n=20).entries
    assert entries["lists"].laps


@pytest.mark.parametrize(
    ("text", "old", "new", "words"),
    [
        (RETURNS, "np.zeros", "np.empty", "C comes from np.empty, and line 7 reads it before it is written"),
        (LISTS, "[[0] * len(Y[0]) for _ in X]", "[[0] * len(Y[0])] * len(X)", "Every row is the same list"),
        (RETURNS, "(M, N))", "(M, N), dtype=int)", "right on small whole numbers only"),
        (RETURNS, "    return C\n", "", "it returns nothing"),
        (RETURNS, "return C", "return C.T", "It returns shape (2, 1), but the result has shape (1, 2)"),
        (RETURNS, "+=", "=", "C[0, 0] should be"),
        (RETURNS, "+=", "=", "last written by line 7"),
        (FILLS, "B[k, j]", "B[j, k]", "B has its indices the wrong way round"),
        (FILLS, "A[i, k]", "A[i * K + k]", "one index picks a whole row"),
        (FILLS, "A[i, k]", "A[i / 1, k]", "an index must be a whole number. Divide with //"),
        (FILLS, "range(N)", "range(N / 1)", "Divide with //"),
        (FORMS["sizes first"], "M, N, K,", "n, m, p,", "name 'M' is not defined"),
        (
            FORMS["sizes first"].replace("M", "n").replace("K", "m").replace("N", "p"),
            "n, p, m,",
            "n, m, p,",
            "It takes its sizes as (M, K, N)",
        ),
        ("def kernel(A):\n    return A.T", "", "", "write task=ml.tasks.transpose"),
        (
            "def kernel(a, out, M, N):\n    out[:] = a.reshape(M, N).T.ravel()",
            "",
            "",
            "write task=ml.tasks.transpose",
        ),
        (
            "def kernel(x, y):\n    return (x[:, :, None] + y).min(axis=1)",
            "",
            "",
            "write task=ml.tasks.min_plus",
        ),
        ("def kernel(a, b, c, d):\n    pass", "", "", "say what it is with task="),
    ],
    ids=lambda value: "" if "\n" in value else value,
)
def test_mistakes_are_named(text, old, new, words):
    report = ml.check(made(text, old, new))
    assert not report and words in " ".join(str(report).split())


@pytest.mark.slow
def test_a_float_index_gets_the_same_sentence_in_every_verb():
    kernel = made(FILLS, "A[i, k]", "A[i / 1, k]")
    for verb in ml.trace, ml.simulate, ml.stopwatch, ml.assembly, lambda k, X, Y: ml.matmul(X, Y, kernel=k):
        for n in 3, 300 if verb is not ml.trace else 4:
            with pytest.raises(TypeError, match="Divide with //"):
                verb(kernel, *square(n)[:2])


BLOCKS = """
def kernel(X, Y, Z, T=4):
    for i in range(0, len(X), T):
        for j in range(0, Y.shape[1], T):
            tile = np.zeros(Z[i : i + T, j : j + T].shape)
            for k in range(0, len(Y), T):
                tile += np.dot(X[i : i + T, k : k + T], Y[k : k + T, j : j + T])
            Z[i : i + T, j : j + T] = tile
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "reads"),
    [
        (BLOCKS, {"X": 128, "Y": 128, "tile": 192}),
        (
            BLOCKS.replace("np.dot(X[i : i + T, k : k + T],", "(X[i : i + T, k : k + T] @"),
            {"X": 128, "Y": 128, "tile": 192},
        ),
        ("def kernel(X, Y):\n    return X @ Y", {"X": 64, "Y": 64}),
        (
            "def kernel(X, Y, Z):\n    for i, k in np.ndindex(X.shape):\n        Z[i] += X[i, k] * Y[k]",
            {"X": 64, "Y": 512, "Z": 512},
        ),
    ],
    ids=["dot", "@", "whole", "rows"],
)
def test_whole_array_work_is_checked_raced_and_read_once(text, reads):
    kernel, (X, Y) = made(text), pair(8, 8, 8)
    assert ml.race([kernel], n=32).entries["kernel"].problem == ""
    run = ml.trace(kernel, X, Y)
    assert {name: [x.buffer for x in run.accesses if not x.is_write].count(name) for name in reads} == reads
    assert (
        run.multiplies == 512 and run.left_out[0].kind == "whole arrays" and "Left out" in repr(ml.show(run))
    )
    assert not ml.check(
        kernel, task=replace(tasks.product, shapes=[(1, 1, 1)]).within((8, 8, 8), loads=10**6)
    )
    python, machine = (
        simulated_in(each, kernel, *pair(9, 10, 11), cache=ml.TOY_CACHE) for each in (PYTHON, MACHINE)
    )
    assert python == machine


@pytest.mark.slow
def test_a_limit_of_the_simulator_is_called_that():
    kernel = made(
        "def kernel(X, Y, Z):\n    for i, k in np.ndindex(X.shape):\n"
        "        Z[i] += X[i, k] * np.cumsum(Y[k])"
    )
    with pytest.raises(ml.LimitError, match="compiles, but .* a limit of the simulator"):
        ml.simulate(kernel, *square(200))


@pytest.mark.parametrize("value", ["X[i, :1].reshape(())", "X[i, 0] if len(Y) else None"])
def test_an_odd_store_to_one_element_is_a_limit_of_the_simulator_and_no_fault(value):
    kernel = made(f"def kernel(X, Y, Z):\n    for i in range(len(X)):\n        Z[i, 0] = {value}")
    with pytest.raises(ml.KernelError, match="a limit of the simulator"):
        simulated_in(MACHINE, kernel, *square(3), cache=ml.TOY_CACHE)


def test_accesses_in_a_lambda_that_is_passed_to_a_helper_are_counted():
    def apply(function, a, i):
        return function(a, i)

    def kernel(a, c, n):
        for i in range(n):
            c[i] = apply(lambda x, j: x[j], a, i)

    n = 30_000  # too many for the first short try in Python
    result = ml.simulate(kernel, np.ones(n), np.zeros(n), n, cache=ml.TOY_CACHE)
    assert result.misses_by_buffer == {"a": n // 4, "c": n // 4}


@pytest.mark.slow
def test_a_number_made_contiguous_is_simulated_in_machine_code():
    kernel = made("def kernel(X, Y, Z):\n    Z[0, 0] = X[0, 0] * np.ascontiguousarray(2.0)[0]")
    assert simulated_in(MACHINE, kernel, *square(3), cache=ml.TOY_CACHE).misses == 2


@pytest.mark.slow
def test_more_buffers_than_the_compiled_model_can_count_are_refused():
    kernel = made("def kernel(X, Y, Z):\n" + "".join(f"    s{n} = np.empty(1)\n" for n in range(254)))
    with pytest.raises(ml.LimitError, match="named buffers") as refusal:
        simulated_in(MACHINE, kernel, *square(3), cache=ml.TOY_CACHE)
    assert (refusal.value.limit, refusal.value.given) == (256, 257)


def test_scipy_is_asked_for_by_name():
    code = """if True:
        import sys; sys.modules["scipy"] = None
        from matlab_lib.elements import FLOAT32
        from matlab_lib.instruments.engines.native.compiling import (
            FAST, ArrayKind, Kinds, TypeRules, compile_kernel
        )
        compile_kernel(lambda A, B: A @ B, Kinds((ArrayKind(FLOAT32, 2),) * 2, TypeRules()), FAST)
    """
    assert (
        "Numba needs SciPy"
        in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    )


SUMS = """
@numba.njit(fastmath=True)
def kernel(A, B, C):
    columns = B.T.copy()
    for i in range(len(A)):
        for j in range(len(columns)):
            total = np.float32(0)
            for k in range(len(B)):
                total += A[i, k] * columns[j, k]
            C[i, j] = total
"""


@pytest.mark.slow
def test_fastmath_is_honoured_and_labelled():
    def sums_in_lanes(kernel):
        return any(re.search("add|fmla", line) for line in ml.assembly(kernel).vector_instructions)

    fast, strict = made(SUMS), made(SUMS, "fastmath=True")
    assert sums_in_lanes(fast) and not sums_in_lanes(strict)
    assert "fastmath" in repr(ml.assembly(fast)) and "fastmath" not in repr(ml.assembly(strict))
    assert "kernel (fastmath)" in repr(ml.race([fast], n=16)) and "fastmath" in repr(
        ml.stopwatch([fast], A, B)
    )


@pytest.mark.slow
def test_other_options_are_named():
    kernel = made(SUMS, "fastmath=True", "error_model='numpy', boundscheck=True, nogil=True")
    for result in ml.race([kernel], n=16), ml.assembly(kernel), ml.stopwatch([kernel], A, B):
        assert "without its decorator's" in repr(result) and "error_model" in repr(result)


def test_an_array_passed_twice_gets_a_note_only_if_it_is_written():
    X, kernel = np.ones((2, 2), np.float32), made(FILLS)
    assert ml.trace(kernel, X, X, np.zeros_like(X)).notes == ()
    run = ml.trace(kernel, X, np.eye(2), X)
    assert run.buffers["C"].tolist() == [[2, 2], [2, 2]] and "C and A share memory" in repr(run)


@pytest.mark.parametrize("call", [lambda *args: args, ml.operands])
def test_a_rounded_integer_gets_a_note(call):
    assert ml.trace(made(RETURNS), *call([[2**24]], [[1]])).notes == ()
    run = ml.trace(made(RETURNS), *call([[2**24 + 1]], [[1]]))
    assert run.result.item() == 2**24 and "A holds 16,777,217, which float32 rounds to 16,777,216" in repr(
        run
    )


@pytest.mark.parametrize(
    "result",
    ["np.einsum('ik,kj->ij', A, B)", "np.array([np.dot(row, B) for row in A])", "np.tensordot(A, B, 1)"],
)
def test_numpy_on_whole_arrays_gets_matrices(result):
    assert ml.trace(made(f"def kernel(A, B):\n    return {result}"), A, B).result.tolist() == [
        [22, 28],
        [49, 64],
    ]


@pytest.mark.sample(every=2)
@pytest.mark.parametrize("dtype", ["np.result_type(A, B)", "np.result_type(A.dtype, B.dtype)"])
def test_a_result_type_compiles_and_is_proved(dtype):
    kernel = made(RETURNS, "(M, N))", f"(M, N), dtype={dtype})")
    assert run_in(MACHINE, kernel, A, B).returned.tolist() == [[22, 28], [49, 64]] and ml.prove_bounds(
        kernel, A, B
    )


def test_a_finished_kernel_is_not_told_to_fill_itself_in():
    assert "never writes into C" in str(ml.check(made(FILLS, SIZES, SIZES + "\n    C = np.zeros((M, N))")))
