"""The model of a GPU: its counts against closed forms, its faults, and what it refuses."""

import _thread
import math
import random
import textwrap
import threading
from itertools import combinations, product

import numba.cuda
import numpy as np
import pytest
from helpers import pair, typed

import matlab_lib as ml
from matlab_lib import cuda
from matlab_lib.instruments.analysis import limits

TILED = """
@cuda.jit
def kernel(A, B, C):
    a, b = cuda.shared.array((T, T), np.float32), cuda.shared.array(shape=(T, T), dtype=np.float32)
    j, i = cuda.grid(2)
    x, y = cuda.threadIdx.x, cuda.threadIdx.y
    (M, K), N = A.shape, B.shape[1]
    total = np.float32(0)
    for k0 in range(0, K, T):
        a[y, x] = A[i, k0 + x] if i < M and k0 + x < K else 0
        b[y, x] = B[k0 + y, j] if k0 + y < K and j < N else 0
        cuda.syncthreads()
        for k in range(T):
            total += a[y, k] * b[k, x]
        cuda.syncthreads()
    if i < M and j < N:
        C[i, j] = total
"""


def kernel_of(body, parameters="x", **names):
    """`t` is the thread's number in its block."""
    body = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    return typed(f"@cuda.jit\ndef kernel({parameters}):\n    t = cuda.threadIdx.x\n{body}\n", **names)


def one_warp(body, x=None, blocks=1, **names):
    return ml.launch(kernel_of(body, **names), blocks, 32, np.ones((32, 32), np.float32) if x is None else x)


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
def test_the_sectors_of_a_strided_load(dtype):
    kernel = kernel_of("x[shift + stride * t]", "x, shift, stride")
    size = np.dtype(dtype).itemsize
    for shift, stride in product(range(10), [*range(10), 32, 33]):
        run = ml.launch(kernel, 1, 32, np.ones(1100, dtype), shift, stride)
        spanned = (shift + 31 * stride) * size // 32 - shift * size // 32 + 1
        assert (run.load_requests, run.load_sectors) == (1, min(32, spanned))


def test_the_conflicts_of_a_strided_access():
    kernel = kernel_of("s = cuda.shared.array(2048, np.float32)\ns[stride * t]", "stride")
    for stride in range(65):
        run = ml.launch(kernel, 1, 32, stride)
        assert (run.shared_loads, run.bank_conflicts) == (1, math.gcd(stride, 32) - 1 if stride else 0)
    bytes_in_one_word = one_warp("s = cuda.shared.array(32, np.int8)\ns[t] = 1")
    assert (bytes_in_one_word.shared_stores, bytes_in_one_word.bank_conflicts) == (1, 0)
    wide = one_warp("s = cuda.shared.array(32, np.float64)\ns[t] = 1")
    assert [gap.kind for gap in wide.left_out] == ["wide"]


@pytest.mark.parametrize(("T", "M", "N", "K"), [(8, 8, 24, 16), (16, 32, 16, 48), (32, 32, 32, 32)])
def test_the_counts_of_a_tiled_product(T, M, N, K):
    A, B = pair(M, N, K)
    C = np.zeros((M, N), np.float32)
    run = ml.launch(typed(TILED, T=T), (N // T, M // T), (T, T), A, B, C)
    assert (run.buffers["C"] == A @ B).all() and not C.any() and not run.findings and not run.left_out
    iterations = M * N * K // 32
    assert (run.load_requests, run.load_sectors) == (2 * iterations // T, 8 * iterations // T)
    assert (run.store_requests, run.store_sectors) == (M * N // 32, M * N // 8)
    assert (run.shared_loads, run.shared_stores) == (2 * iterations, 2 * iterations // T)
    assert [line.place.line for line in run.lines] == [9, 10, 13, 16]
    assert (
        run.lines[2].shared_loads == run.shared_loads and run.lines[0].load_sectors == run.load_sectors // 2
    )


@pytest.mark.parametrize(
    ("body", "requests", "sectors"),
    [
        ("if t < 20:\n x[0, t]", 1, 3),
        ("for k in range(t % 4 + 1):\n x[k, t]", 4, 16),
        ("for k in range(32):\n if k >= t:\n  x[k, t]", 32, 80),
        ("k = 0\nwhile True:\n k += 1\n if k > 4: break\n if t % 4 != k - 1: continue\n x[0, t]", 4, 16),
        ("for i in range(2):\n for k in range(t // 16 + 1):\n  x[i, t]", 4, 12),
        ("if t % 2:\n fetch(x)\nelse:\n fetch(x)", 2, 8),
        ("x[0, t] + x[0, t]", 2, 8),
        ("for value in x[t, 2:5]:\n pass", 3, 96),
        ("x.T[0][t]", 1, 32),
        ("x[0, t] += 1", 1, 4),
    ],
)
def test_accesses_are_one_request_only_on_the_same_path(body, requests, sectors):
    fetch = typed("@cuda.jit(device=True)\ndef kernel(x):\n    return x[0, cuda.threadIdx.x]")
    run = one_warp(body, fetch=fetch)
    assert (run.load_requests, run.load_sectors) == (requests, sectors)


def test_warps_are_dealt_by_x_then_y_then_z_and_arrays_keep_their_layout():
    kernel = kernel_of("x[cuda.threadIdx.z, cuda.threadIdx.y * 8 + t]")
    run = ml.launch(kernel, 1, (8, 2, 3), np.ones((3, 16), np.float32))
    assert (run.load_requests, run.load_sectors) == (2, 6)
    assert one_warp("x[t, 0]", np.ones((32, 32), np.float32, order="F")).load_sectors == 4


@pytest.mark.sample(every=4)
@pytest.mark.parametrize("seed", range(8))
def test_races_are_those_that_brute_force_finds(seed):
    rng = random.Random(seed)
    statements = {"load": "{}[{}]", "store": "{}[{}] = 1", "atomic": "cuda.atomic.add({}, {}, 1)"}
    verdicts = set()
    for _ in range(60):
        lines, accesses, barriers = ["s = cuda.shared.array(12, np.float32)", "b = cuda.blockIdx.x"], [], 0
        for _ in range(rng.randint(2, 6)):
            if rng.random() < 0.3:
                lines.append("cuda.syncthreads()")
                barriers += 1
                continue
            kind, array = rng.choice(["load", *statements]), rng.choice("xs")
            stride, gap, shift = rng.choice([0, 1, 1, 1, 2]), rng.choice([0, 4, 4]), rng.randint(0, 2)
            index = f"({stride} * t + {gap} * b + {shift}) % 12"
            guard = rng.choice(["True", "t == 0", "t == 3", "b == 1", "t % 2"])
            lines.append(f"if {guard}: {statements[kind].format(array, index)}")
            for at in ({"t": t, "b": b} for t in range(4) for b in range(2)):
                if eval(guard, at):
                    element = array, eval(index, at), at["b"] if array == "s" else None
                    accesses.append((element, kind, at["b"], at["t"], barriers))

        raced = set()
        for (element, *one), (same, *other) in combinations(accesses, 2):
            can_clash = element == same and (one[0] != other[0] or one[0] == "store")
            is_unordered = one[1] != other[1] or (one[2] != other[2] and one[3] == other[3])
            if can_clash and is_unordered:
                raced.add(f"{element[0]}[{element[1]}]")
        run = ml.launch(kernel_of("\n".join(lines)), 2, 4, np.zeros(12, np.float32))
        found = {finding.element for finding in run.findings if finding.kind == "race"}
        assert found <= raced and {each[0] for each in found} == {each[0] for each in raced}, lines
        verdicts.add(bool(raced))
    assert verdicts == {True, False}


SHARED = "s = cuda.shared.array(32, np.float32)\n"


@pytest.mark.parametrize(
    ("body", "kinds", "words"),
    [
        (SHARED + "s[t] = 1\nx[0, t] = s[31 - t]", ["race"], "thread (15, 0)"),
        (SHARED + "s[t] = 1\nif s[31 - t] > 0: pass", ["race"], "No barrier lies between"),
        (SHARED + "s[t] = 1\ncuda.syncthreads()\nx[0, t] = s[31 - t]", [], ""),
        (SHARED + "unused = 2 * s[t] + 1\ns[t] = max(unused, 0)", [], ""),
        (SHARED + "x[0, t] = 0 * math.sqrt(s[t])", ["unwritten"], "lets it reach x[0, 0]"),
        (SHARED + "if s[t] > 0: pass", ["unwritten"], "decide a branch or an index"),
        (SHARED + "x[0, int(s[t])]", ["unwritten"], "decide a branch or an index"),
        (SHARED + "cuda.atomic.add(s, 0, 1)\ncuda.syncthreads()\nx[0, t] = s[0]", ["unwritten"], "s[0]"),
        (
            "own = cuda.local.array(2, np.float32)\nown[0] += 1\nx[0, t] = own[0]",
            ["unwritten"],
            "local memory",
        ),
        ("if t < 16: cuda.syncthreads()", ["barrier"], "thread (16, 0) of block (0, 0) has finished"),
        ("if t < 8: cuda.syncthreads()\nelse: cuda.syncthreads()", ["barrier"], "different barriers"),
        ("for k in range(2):\n if k == t % 2: cuda.syncthreads()", ["barrier"], "different iterations"),
        ("cuda.syncthreads()\nif t: return", [], ""),
        ("x[0, t + 1] = 1", ["bounds"], "x[0, 32], but x has shape (32, 32)"),
        ("x[t - 1]", ["bounds"], "a negative index"),
        (SHARED + "s[t + 1] = 0", ["bounds"], "thread (31, 0)"),
    ],
)
def test_each_fault_is_found_with_its_threads_and_lines(body, kinds, words):
    run = one_warp(body)
    assert [finding.kind for finding in run.findings] == kinds and words in repr(run), run
    for finding in run.findings:
        assert finding.threads and all(place.text in body for place in finding.places) and finding.places
        x = np.ones((32, 32), np.float32)
        with pytest.raises(ml.KernelError) as error:
            kernel_of(body)[1, 32](x)
        assert str(error.value) == finding.text and (x == 1).all()


def test_words_that_are_imported_by_name():
    kernel = typed(
        "from matlab_lib.cuda import atomic, grid, jit\n@jit\ndef kernel(x):\n    atomic.add(x, 0, grid(1))\n"
    )
    assert ml.launch(kernel, 2, 2, np.zeros(1)).buffers["x"] == 6


def test_one_array_passed_twice_races_with_itself():
    kernel, x = kernel_of("y[t] = x[31 - t]", "x, y"), np.ones(32, np.float32)
    assert not ml.launch(kernel, 1, 32, x, x.copy()).findings
    assert ml.launch(kernel, 1, 32, x, x).findings[0].kind == "race"
    with pytest.raises(ml.KernelError, match="different views of one array"):
        ml.launch(kernel, 1, 16, x[:20], x[10:])


def test_the_host_calls_and_the_types_of_elements():
    kernel = kernel_of(
        "i = cuda.grid(1)\nwide[i] = narrow[i] * narrow[i]\nnarrow[i] *= 2\n"
        "cuda.atomic.add(n, 0, cuda.gridsize(1))",
        "narrow, wide, n",
    )
    host = np.full(4, 100, np.int8)
    narrow, wide, n = cuda.to_device(host), cuda.device_array(4, np.int32), np.zeros(1)
    kernel[2, 2](narrow, wide, n)
    cuda.synchronize()
    assert (host == 100).all() and narrow.copy_to_host(host) is host and (host == -56).all()
    assert wide.copy_to_host().tolist() == [10_000] * 4 and n == 16
    assert np.isnan(cuda.device_array_like(n).copy_to_host()).all()


@pytest.mark.parametrize(("order", "sectors"), [("C", 4), ("F", 32)])
def test_a_device_array_keeps_its_layout(order, sectors):
    host = np.ones((32, 32), np.float32, order=order)
    sent = cuda.to_device(host)
    made = cuda.device_array((32, 32), np.float32, order=order)
    for x in sent, made, cuda.device_array_like(host), cuda.device_array_like(sent):
        assert one_warp("x[0, t] = 1", x).store_sectors == sectors


@pytest.mark.parametrize(
    ("statements", "expected"),
    [
        ("y = 1.0 / (0.0 * t)", math.inf),
        ("y = -1 / t", -math.inf),
        ("y = 0.0\ny /= t", math.nan),
        ("y = 7 // t + 7 % t", 0),
        ("y = 7.0 % t", math.nan),
        ("y = (t - 8.0) ** 0.5", math.nan),
        ("y = 0.0\ny **= t - 1", math.inf),
        ("y = math.pow(t - 8, 0.5)", math.nan),
        ("y = math.log1p(t - 1)", -math.inf),
        ("y = math.cosh(1000.0) + math.sin(t)", math.inf),
        ("y = math.acos(2.0)", math.nan),
        ("y = math.floor(-math.inf)", -math.inf),
        ("unused = int(math.nan), round(math.inf)\ny = len(range(math.ceil(5 / 2)))", 3),
        ("y = np.uint8(t - 1)", 255),
        ("y = numba.int8(200 + t)", -56),
        ("y = np.int8(100) * np.int8(100)", 10_000),
        ("y = np.int32(-2.7) + 7 // 2 + 2**3", 9),
    ],
)
def test_arithmetic_goes_on_where_python_would_raise(statements, expected):
    run = ml.launch(kernel_of(f"{statements}\nx[0] = y", numba=numba), 1, 1, np.ones(1))
    np.testing.assert_equal(run.buffers["x"][0], expected)


@pytest.mark.parametrize(
    ("old", "new"),
    [("", ""), ("cuda.", "numba.cuda."), ("np.float32", "numba.float32"), ("cuda.grid", "grid")],
)
def test_a_kernel_from_numbas_own_jit(old, new):
    kernel = typed(TILED, old, new, T=8, cuda=numba.cuda, numba=numba, grid=numba.cuda.grid)
    A, B = pair(5, 7, 9)
    run = ml.launch(kernel, (1, 1), (8, 8), A, B, np.zeros((5, 7), np.float32))
    assert (run.buffers["C"] == A @ B).all()


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("cuda.shfl_sync(1, t, 0)", "cuda.shfl_sync is not modelled"),
        ("cuda.atomic.max(x, 0, 1)", "cuda.atomic.max is not modelled"),
        ("cuda.const.array_like(x)", "cuda.const is not modelled"),
        ("s = cuda.shared.array(0, np.float32)", "Dynamic shared memory is not modelled"),
        ("cuda.local.array(4, np.float32, alignment=16)", "option alignment of cuda.local.array"),
        ("sums = [0, 0]", "A list in a kernel"),
        ("sums = np.zeros(2)", "Making an array with zeros"),
        ("np.sum(x[t])", "Giving a whole array to sum"),
        ("x[t] = 0", "more than one element"),
        ("x.sum()", r"\.sum, in a kernel, is not modelled"),
        ("TABLE[t]", "not given as an argument"),
        ("s = cuda.shared.array(cuda.blockDim.x, np.float32)", "must be known when the kernel is compiled"),
        ("n = len(x)\ns = cuda.shared.array(n, np.float32)", "must be known when the kernel is compiled"),
        ("n = 6145\na = cuda.shared.array(n, np.float32)\nb = cuda.shared.array(n - 1, np.int32)", "48 KiB"),
        ("1e200 ** (t + 2)", r"Arithmetic that Python refuses \(OverflowError.* is not modelled"),
        ("return 1", "returns a value"),
        ("while True: pass", "Does every loop end"),
    ],
)
def test_what_a_kernel_may_not_do_is_named(body, words):
    with pytest.raises(ml.KernelError, match=words):
        one_warp(body, TABLE=np.ones(32))


def test_what_a_launch_may_not_be_is_named():
    kernel, x = kernel_of("pass"), np.ones(4)
    for launch, error, words in [
        (lambda: kernel[1, (33, 32)](x), ml.LimitError, "1 to 1,024 threads in all"),
        (lambda: kernel[(1, 0), 32](x), ml.LimitError, "no blocks"),
        (lambda: kernel[1, (1, 1, 65)](x), ml.LimitError, "64 deep"),
        (lambda: kernel[10**6, 1024](x), ml.LimitError, "256 of these blocks would fit"),
        (lambda: kernel[1, 1](np.broadcast_to(x, (10**9, 4))), ValueError, "has gaps"),
        (lambda: kernel[1.0, 1](x), TypeError, "whole numbers"),
        (lambda: kernel[32](x), TypeError, "a grid and a block"),
        (lambda: kernel[1, 1, 0, 1024](x), ml.KernelError, "dynamic shared memory"),
        (lambda: kernel[1, 1]([1, 2]), TypeError, "x must be an array"),
        (lambda: kernel[1, 1](x, x), TypeError, r"kernel takes \(x\)"),
        (lambda: kernel(x), TypeError, "must be launched"),
        (lambda: kernel.forall(4), ml.KernelError, "forall is not modelled"),
        (lambda: cuda.jit(link=[]), ml.KernelError, "option link of cuda.jit is not modelled"),
        (lambda: cuda.to_device(x, copy=False), ml.KernelError, "option copy of cuda.to_device"),
        (lambda: cuda.to_device(x).copy_to_host(stream=0), ml.KernelError, "option stream of copy_to_host"),
        (lambda: cuda.device_array(4, strides=(8,)), ml.KernelError, "option strides"),
        (lambda: cuda.device_array_like(x, stream=0), ml.KernelError, "option stream"),
        (lambda: cuda.stream(), ml.KernelError, "cuda.stream is not modelled"),
        (lambda: cuda.threadIdx.x, ml.KernelError, "only in a kernel"),
        (lambda: ml.launch(kernel.py_func, 1, 1, x), TypeError, "under @cuda.jit"),
        (lambda: ml.trace(kernel, x), TypeError, "Give it to ml.launch"),
    ]:
        with pytest.raises(error, match=words):
            launch()


def test_too_much_work_is_stopped_with_a_size_that_fits(monkeypatch):
    monkeypatch.setattr(limits, "LAUNCH_STEPS", 100_000)
    body = "for k in range(100): x[0, t]"
    with pytest.raises(ml.LimitError, match="About 15 of its 1,000 blocks would fit"):
        one_warp(body, blocks=1000)
    assert one_warp(body, blocks=15).load_requests == 1500
    with pytest.raises(ml.LimitError, match="Does every loop end"):
        one_warp("while True: cuda.syncthreads()")


def test_an_interrupt_stops_a_launch(monkeypatch):
    monkeypatch.setattr(limits, "LAUNCH_STEPS", 10**12)
    threading.Timer(0.2, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        one_warp("while True: cuda.syncthreads()")
    assert one_warp("x[0, t]").load_sectors == 4
