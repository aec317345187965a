"""Verdicts and notes on kernels as people write them for Numba, and in other styles than the course's."""

import re
from dataclasses import replace

import numba
import numpy as np
import pytest
from helpers import MACHINE, PYTHON, ROOT, pair, quick, run_in, simulated_in, square, typed

import matlab_lib as ml
from matlab_lib import kernels, tasks
from matlab_lib.errors import OutOfTime
from matlab_lib.instruments.engines.native import worker

PRODUCT = quick(tasks.product)
LOOPS = """
def kernel(A, B, C):
    for i in range(A.shape[0]):
        for k in range(A.shape[1]):
            for j in range(B.shape[1]):
                C[i, j] += A[i, k] * B[k, j]
"""
JITTED = "@numba.njit" + LOOPS


def verdict(text, old="", new=""):
    report = ml.check(typed(text, old, new, numba=numba), task=PRODUCT)
    return bool(report), str(report)


# A wrong kernel does not pass.


@pytest.mark.sample(every=2)
@pytest.mark.parametrize("n", [4, 64])
def test_matmul_raises_on_slices_that_do_not_fit(n):
    kernel = typed("def kernel(A, B, C):\n    C[0, :] += A[0, 0] * B[0, :2]")
    with pytest.raises(ValueError, match=r"(?s)could not be broadcast.*line 2 of kernel"):
        ml.matmul(*pair(n, n, n), kernel=kernel)


@pytest.mark.parametrize("plan", [PYTHON, MACHINE], ids=["Python", "machine code"])
def test_an_overlapping_operand_is_read_before_any_of_it_is_changed(plan):
    kernel = typed("def kernel(C):\n    C[0, 1:] += C[0, :-1]")
    assert run_in(plan, kernel, [[1, 2, 3, 4]]).memories[0].array.tolist() == [[1, 3, 5, 7]]


@pytest.mark.slow
@pytest.mark.parametrize("deaths", [1, 2])
def test_a_worker_that_dies_while_compiling_gets_one_more_try(deaths, monkeypatch):
    killed = []
    allow = worker._Worker.allow

    def allow_and_kill(self, seconds, name, is_running):
        allow(self, seconds, name, is_running)
        if name == "compiling kernel" and len(killed) < deaths:
            killed.append(self.process.kill())

    monkeypatch.setattr(worker._Worker, "allow", allow_and_kill)
    wrong_when_large = LOOPS.replace("range(A.shape[1])", "range(min(A.shape[1], 2000))") + f"# {deaths}"
    report = ml.check(typed(wrong_when_large))
    assert not report and len(killed) == deaths
    if deaths == 1:
        assert "kernel is wrong" in str(report) and report.sizes[2] > 2000
    else:
        assert "no verdict" in str(report) and "the process that was compiling kernel ended" in str(report)


@pytest.mark.sample(every=3)
@pytest.mark.parametrize(("clears", "letter"), [(False, "f8"), (False, "f4"), (True, "f8")])
def test_a_gufunc_must_clear_its_output(clears, letter):
    function = typed(LOOPS, "C):\n", "C):\n    C[:] = 0\n" if clears else "C):\n")
    signature = "void(t[:, :], t[:, :], t[:, :])".replace("t[", f"{letter}[")
    report = ml.check(numba.guvectorize([signature], "(m,k),(k,n)->(m,n)")(function), task=PRODUCT)
    assert bool(report) == clears
    assert clears or ("does not clear a gufunc's output" in report.cause and "written by" not in str(report))


@pytest.mark.parametrize("order", ["C, A, B", "A, C, B", "B, A, C"])
def test_check_says_which_order_of_parameters_would_be_right(order):
    is_right, text = verdict(LOOPS, "A, B, C", order)
    assert not is_right
    assert f"Its parameters are ({order}). It is right on small shapes if they are (A, B, C)." in text


def test_no_order_is_suggested_for_a_kernel_that_is_wrong_in_all():
    is_right, text = verdict(LOOPS.replace("+=", "-="), "A, B, C", "C, A, B")
    assert not is_right and "Its parameters" not in text


@pytest.mark.parametrize("sizes", [(4, 4, 4), (2, 4, 3)])
def test_matmul_refuses_a_kernel_that_writes_only_to_an_input(sizes):
    A, B = pair(*sizes)
    with pytest.raises(ml.KernelError, match="writes to C, which is an input, and never to B"):
        ml.matmul(A, B, kernel=typed(LOOPS, "A, B, C", "C, A, B"))
    assert not ml.matmul(0 * A, B, kernel=typed(LOOPS)).any()


@pytest.mark.slow
def test_a_product_of_zeros_is_not_refused_for_a_long_wait_before_its_first_write():
    kernel = typed(LOOPS, "C):\n", "C):\n    for _ in range(100_000):\n        A[0, 0] *= 1\n")
    assert not ml.matmul(np.zeros((2, 2)), np.ones((2, 2)), kernel=kernel).any()


# A right kernel is not called wrong.

OUTER_PRODUCTS = """
@numba.njit(parallel=True)
def kernel(A, B):
    C = np.zeros((A.shape[0], B.shape[1]), A.dtype)
    for k in numba.prange(A.shape[1]):
        C += np.outer(A[:, k], B[k])
    return C
"""
ROW_FOR_EACH_THREAD = """
@numba.njit(parallel=True)
def kernel(A, B, C):
    rows = np.zeros((numba.get_num_threads(), B.shape[1]))
    for i in numba.prange(A.shape[0]):
        me = numba.get_thread_id()
        for j in range(B.shape[1]):
            rows[me, j] = 0
            for k in range(A.shape[1]):
                rows[me, j] += A[i, k] * B[k, j]
            C[i, j] = rows[me, j]
"""


def test_a_reduction_of_a_whole_array_gets_no_verdict():
    is_right, text = verdict(OUTER_PRODUCTS)
    assert not is_right and text.startswith("There is no verdict on kernel.")
    assert "reduction of the whole array C" in text and "line 5 of kernel: C += np.outer" in text


@pytest.mark.parametrize("update", ["C[:, :] +=", "C[:] +=", "D = C; D +="])
def test_an_update_that_numba_does_not_reduce_is_a_race(update):
    is_right, text = verdict(OUTER_PRODUCTS, "C +=", update)
    assert not is_right and "kernel is wrong" in text and "Data race" in text


def test_scratch_that_is_chosen_by_thread_gets_no_verdict():
    is_right, text = verdict(ROW_FOR_EACH_THREAD)
    assert not is_right and "no verdict" in text and "get_thread_id()" in text and "both touch" not in text


@pytest.mark.slow
def test_a_sum_of_arrays_that_numba_gets_wrong_does_not_pass():
    is_right, text = verdict(OUTER_PRODUCTS, "C +=", "C = C +")
    assert not is_right and "no verdict" in text and "C is a whole array that is carried" in text


@pytest.mark.sample(every=2)
@pytest.mark.parametrize("thread", ["numba.get_thread_id()", "numba.np.ufunc.parallel._get_thread_id()"])
def test_a_kernel_that_is_right_only_on_thread_0_does_not_pass(thread):
    is_right, text = verdict(f"""
        @numba.njit(parallel=True)
        def kernel(A, B):
            parts = np.zeros((numba.get_num_threads(), len(A), B.shape[1]))
            for i in numba.prange(len(A)):
                for k in range(len(B)):
                    parts[{thread}, i] += A[i, k] * B[k]
            return parts[0]
    """)
    assert not is_right and "no verdict" in text and "get_thread_id()" in text


def test_a_function_that_is_jitted_twice_races_if_either_is_parallel():
    is_right, text = verdict(
        LOOPS.replace("kernel", "loops").replace("k in range", "k in numba.prange")
        + "in_parallel, serial = numba.njit(parallel=True)(loops), numba.njit(loops)\n"
        + "def kernel(A, B, C):\n    (in_parallel if len(B) > 1 else serial)(A, B, C)"
    )
    assert not is_right and "is wrong" in text and "Data race" in text


def test_a_prange_that_numba_runs_in_order_would_race_once_it_is_parallel():
    is_right, text = verdict(JITTED, "k in range", "k in numba.prange")
    assert not is_right and "would race once it is parallel" in text and "is wrong" not in text
    assert "is wrong" in verdict("@numba.njit(parallel=True)" + LOOPS, "k in range", "k in numba.prange")[1]


MATRIX_CLASS = """
class Matrix:
    def __init__(self, rows, columns):
        self.rows, self.columns, self.data = rows, columns, [[0.0] * columns for _ in range(rows)]
        self.dim = self.size = rows, columns

def kernel(A, B):
    FIRST
"""


@pytest.mark.parametrize(
    "first",
    [
        "C = Matrix(A.rows, B.columns)",
        "x = A.data[0][0] * B.data[0][0]",
        "M, K = A.dim",
        "M, K = A.size",
        "assert isinstance(A, Matrix)",
        "if type(A) is not Matrix: raise Exception('no matrix')",
        "if not isinstance(A, list): raise TypeError",
    ],
)
def test_a_kernel_for_objects_of_its_own_class_is_told_what_it_is_passed(first):
    report = ml.check(typed(MATRIX_CLASS, "FIRST", first, __name__="__main__"))
    assert not report and "no verdict" in str(report) and "check passes NumPy arrays" in str(report)
    assert f"line 2 of kernel: {first}" in str(report)


def test_a_kernel_that_declines_arrays_is_told_what_it_is_passed():
    _, text = verdict("def kernel(A, B):\n    return NotImplemented")
    assert "no verdict" in text and "check passes NumPy arrays" in text


@pytest.mark.parametrize("name", ["shap", "append"])
def test_a_misspelt_attribute_or_one_of_a_list_is_a_mistake(name):
    is_right, text = verdict(LOOPS, "A.shape[0]", f"A.{name}[0]")
    assert not is_right and "is wrong" in text and f"no attribute '{name}'" in text and "class" not in text


@pytest.mark.parametrize(
    "text",
    [
        LOOPS + "    raise NotImplementedError",
        LOOPS + "    raise NotImplementedError('your code here')",
        LOOPS.replace("kernel", "helper")
        + "def kernel(A, B, C):\n helper(A, B, C)\n raise NotImplementedError",
    ],
)
def test_a_stub_that_is_left_in_a_finished_kernel_is_named(text):
    is_right, words = verdict(text)
    assert not is_right and "of kernel: raise NotImplementedError" in words and "delete the line" in words


def test_a_stub_above_the_work_or_in_a_helper_is_named():
    assert "never runs" in verdict(LOOPS, "C):\n", "C):\n    raise NotImplementedError\n")[1]
    with_helper = "def times(x, y):\n    raise NotImplementedError" + LOOPS
    assert "Once times is finished" in verdict(with_helper, "A[i, k] * B[k, j]", "times(A[i, k], B[k, j])")[1]


def test_a_stub_alone_is_still_a_starter():
    _, text = verdict("def kernel(A, B, C):\n    M, K = A.shape\n    raise NotImplementedError")
    assert text == "kernel writes nothing to C yet. Fill it in and run it again."


@pytest.mark.sample(every=2)
@pytest.mark.parametrize("plan", [PYTHON, MACHINE], ids=["Python", "machine code"])
def test_storing_a_list_of_sums_leaves_nothing_out(plan):
    kernel = typed("""
        def kernel(W, x, y):
            y[:] = [sum([W[i, k] * x[k] for k in range(len(x))]) for i in range(len(y))]
    """)
    result = simulated_in(plan, kernel, np.ones((3, 4)), np.ones(4), np.ones(3), cache=ml.TOY_CACHE)
    assert (result.hits + result.misses, result.left_out) == (2 * 12 + 3, ())


def test_storing_a_list_of_sums_is_a_readers_own_work():
    kernel = typed("""
        def kernel(A, B, C):
            for i in range(len(A)):
                C[i, :] = [sum(A[i, k] * B[k, j] for k in range(len(B))) for j in range(B.shape[1])]
    """)
    assert ml.check(kernel, task=replace(PRODUCT, shapes=[(2, 3, 4)]).within((2, 3, 4), multiplies=24))


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(len(A)): y[i] = np.sum(A[i] * x)",
        "for i in range(len(A)): y[i] = np.dot(A[i], x)",
        "for i in range(len(A)): y[i] = A[i].max()",
        "for i in range(len(A)): d = A[i] - 1; y[i] = sum(d * d)",
        "for i in range(len(A)): x += A[i]",
        "y[:] = [sum(row * x) for row in A]",
        "for i in range(len(A)): y[i] = np.abs(A[i]).sum()",
        "x[:] = A.sum(axis=0)",
    ],
)
def test_a_matrix_that_is_used_by_whole_rows_keeps_them(body):
    kernel = typed(f"def kernel(A, x, y):\n    {body}\n    return np.append(x, y)")
    args = np.arange(12, dtype="f").reshape(3, 4), np.arange(4, dtype="f"), np.zeros(3, "f")
    assert ml.trace(kernel, *args).result.tolist() == kernel(*args).tolist()


def test_a_flat_kernel_with_no_sizes_stays_flat():
    kernel = typed("""
        def kernel(a, scale=2):
            return [sum(scale * a[i] for i in range(max(len(a), 1)))]
    """)
    assert ml.trace(kernel, np.ones((3, 4))).multiplies == 12


# A report says how the kernel was run.

NO_TEST = "kernel is compiled without Numba's test for negative indices"


@pytest.mark.sample(every=3, start=1)
@pytest.mark.parametrize("verb", [ml.profile, ml.assembly, lambda kernel, *_: ml.race([kernel], n=16)])
def test_a_jitted_function_is_told_how_it_is_compiled(verb):
    assert NO_TEST in repr(verb(typed(JITTED, numba=numba), *square(16)))
    assert NO_TEST not in repr(verb(typed(LOOPS), *square(16)))


@pytest.mark.slow
def test_a_helpers_options_are_not_said_to_be_the_kernels():
    text = "@numba.njit(fastmath=True)\ndef times(x, y):\n    return x * y\n" + JITTED
    kernel = typed(text, "A[i, k] * B[k, j]", "times(A[i, k], B[k, j])", numba=numba)
    notes = [note for note in ml.assembly(kernel, *square(16)).notes if "fastmath" in note]
    assert notes == ["times is compiled with fastmath, as its decorator asks."]


@pytest.mark.slow
def test_the_guides_example_is_vectorised_by_plain_numba():
    guide = (ROOT / "docs/your-kernel.md").read_text(encoding="utf-8")
    code = re.search(r"(?s)## In plain Numba.*?```python\n(.*?)```", guide)[1]
    by_slices = typed(code.replace("by_slices", "kernel"))
    A, B = pair(70, 90, 80)
    by_slices(A, B, C := np.zeros((70, 90), np.float32))
    assert np.array_equal(C, A @ B)
    assert re.search(r"fmul (\w+ )*<\d+ x float>", by_slices.inspect_llvm(by_slices.signatures[0]))


GENERATOR = """
def kernel(a, b, c, M, N, K):
    for i in range(M):
        for j in range(N):
            c[i * N + j] = sum(a[i * K + k] * b[k * N + j] for k in range(K))
"""


def test_simulate_says_when_it_falls_back_to_python_and_why():
    assert re.search(
        "(?s)It ran as Python.*generator expression.*line 4 of kernel",
        repr(ml.simulate(typed(GENERATOR), *square(24), cache=ml.TOY_CACHE)),
    )
    assert ml.simulate(kernels.ijk, *square(24), cache=ml.TOY_CACHE).notes == ()
    assert ml.simulate(typed(GENERATOR), *square(2), cache=ml.TOY_CACHE).notes == ()


@pytest.mark.slow
def test_a_fallback_that_runs_out_of_time_says_that_it_was_in_python():
    with pytest.raises(OutOfTime, match=r"(?s)It ran as Python.*generator expression"):
        ml.simulate(typed(GENERATOR), *square(128), time_limit=1)


@pytest.mark.sample(every=2)
@pytest.mark.parametrize("product", ["A @ B", "np.dot(A, B)"])
def test_the_assembly_of_a_call_of_blas_says_so(product):
    result = ml.assembly(typed(f"def kernel(A, B):\n    return {product}"))
    assert "done in BLAS" in repr(result) and not result.instructions


@pytest.mark.parametrize(
    ("index", "interval"), [("i - 1, j", "[-1, 6]"), ("i, j - 2", "[-2, 5]"), ("2 * i - 1, j", "[-1, 13]")]
)
def test_a_proof_that_fails_prints_the_whole_interval(index, interval):
    kernel = typed(f"""
        def kernel(a, out):
            for i in range(a.shape[0]):
                for j in range(a.shape[1]):
                    out[i, j] = a[{index}]
    """)
    assert f"The interval {interval} " in ml.prove_bounds(kernel, np.ones((8, 8)), np.ones((8, 8))).reason
