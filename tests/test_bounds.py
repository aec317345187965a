"""prove_bounds must prove the course's kernels, and must never prove one that leaves its buffers."""

import functools
import itertools
import linecache
import random
import textwrap
import tracemalloc
from contextlib import suppress

import numpy as np
import pytest

import matlab_lib as ml
from matlab_lib.instruments.analysis import limits
from matlab_lib.instruments.verbs.proving import prover

A = [[1, 2, 3], [4, 5, 6]]
ORDERS = ["ijk", "ikj", "jik", "jki", "kij", "kji"]
SHAPES = [*itertools.product((0, 1, 2, 7), repeat=3), (8, 8, 8), (9, 13, 5), (3, 4, 12)]
_serial = itertools.count()


def define(text):
    """The function `kernel` that `text` defines, with its source on record as a notebook cell's is."""
    text, filename = textwrap.dedent(text), f"<cell {next(_serial)}>"
    linecache.cache[filename] = (len(text), None, text.splitlines(keepends=True), filename)
    names = {"simd": ml.simd, "ml": ml, "np": np, "functools": functools, "T": 4, "W": 3}
    exec(compile(text, filename, "exec"), names)
    return names["kernel"]


def with_body(body, before=""):
    head = "def kernel(a, b, c, M, N, K):\n"
    return define(f"{textwrap.dedent(before)}\n{head}{textwrap.indent(textwrap.dedent(body), '    ')}\n")


def zeros(*shape):
    """Takes no memory at any size."""
    return np.broadcast_to(np.float32(0), shape)


def product(M, N, K):
    return zeros(M, K), zeros(K, N), zeros(M, N), M, N, K


def assert_covers_the_real_run(proof, kernel, args):
    offsets = {reach.name: reach.offsets for reach in proof.buffers}
    assert all(access.index in offsets[access.buffer] for access in ml.trace(kernel, *args).accesses)


PRODUCTS = [
    *(getattr(ml.kernels, order) for order in ORDERS),
    *(ml.kernels.lanes(width, along=along) for width in (1, 2, 4, 16) for along in "kj"),
    *(ml.kernels.tiled(4, inner=order) for order in ORDERS),
    *(ml.kernels.tiled(tile) for tile in (1, 3, 64)),
]


@pytest.mark.sample(every=6)
@pytest.mark.parametrize("kernel", PRODUCTS, ids=lambda kernel: kernel.__name__)
def test_products_are_proved_with_exact_intervals(kernel):
    for shape in [*SHAPES, (100_003, 70_001, 90_007)]:
        args = product(*shape)
        proof = ml.prove_bounds(kernel, *args)
        assert proof, (shape, proof)
        if all(shape):
            assert [reach.offsets for reach in proof.buffers] == [range(x.size) for x in args[:3]]


@pytest.mark.parametrize("kernel", PRODUCTS, ids=lambda kernel: kernel.__name__)
def test_a_buffer_one_short_is_not_proved(kernel):
    for short in range(3):
        args = list(product(9, 13, 5))
        args[short] = zeros(args[short].size - 1)
        assert f"found for {'abc'[short]} does not fit" in ml.prove_bounds(kernel, *args).reason


@pytest.mark.parametrize("name", ["transpose_scatter", "transpose_gather", "transpose_blocked"])
def test_transposes_are_proved(name):
    for width, M, N in itertools.product((1, 3, 16), (0, 1, 6, 7), (0, 1, 6, 8)):
        kernel = getattr(ml.kernels, name)(width)
        assert ml.prove_bounds(kernel, zeros(M, N), zeros(N, M), M, N)
        assert not ml.prove_bounds(kernel, zeros(M + 1, N + 1), zeros(N, M), M + 1, N + 1)


NATURAL = {
    "hoisted, with a local sum": """
        def kernel(a, b, c, M, N, K):
            "A docstring."
            for i in range(M):
                row = i * K
                for j in range(N):
                    total: float = np.float32(0)
                    for k in range(K):
                        total = total + a[row + k] * b[k * N + j]
                    c[i * N + j] = total""",
    "backwards": """
        def kernel(a, b, c, M, N, K):
            if M == 0 or not N:
                return
            for i in reversed(range(M)):
                for j in range(N - 1, -1, -1):
                    for k in range(K, 0, -1):
                        c[i * N + j] -= -a[i * K + k - 1] * b[(k - 1) * N + j]""",
    "one loop over the outputs": """
        def kernel(a, b, c, M, N, K):
            assert len(a) == M * K, "a is M x K"
            for place in range(len(c)):
                i, j = divmod(place, N)
                c[place] = sum(a[i * K + k] * b[k * N + j] for k in range(K))""",
    "lanes with a default width": """
        from matlab_lib.simd import load
        def kernel(a, b, c, M, N, K, w=4):
            for i in range(M):
                for j in range(N):
                    sums = ml.simd.splat(0.0, width=w)
                    for k in range(0, K - w + 1, w):
                        sums += load(a, i * K + k, w) * simd.gather(b, k * N + j, width=w, stride=N)
                    for lane in range(w):
                        c[i * N + j] += sums[lane]
                    for k in range(K - K % w, K):
                        c[i * N + j] += a[i * K + k] * b[k * N + j]""",
    "tiles counted from their corners": """
        def kernel(a, b, c, M, N, K):
            for tile in range((M + T - 1) // T):
                for k0 in range(0, K, T):
                    k1 = k0 + T
                    if k1 > K:
                        k1 = K
                    for di in range(min(T, M - tile * T)):
                        i = tile * T + di
                        for dk in range(k1 - k0):
                            for j in range(N):
                                c[i * N + j] += a[i * K + k0 + dk] * b[(k0 + dk) * N + j]""",
    "lanes inside tiles": """
        def kernel(a, b, c, M, N, K):
            for j0 in range(0, N, T):
                j1 = min(j0 + T, N)
                whole = j1 - (j1 - j0) % W
                for i in range(M):
                    for k in range(K):
                        for j in range(j0, whole, W):
                            terms = a[i * K + k] * simd.load(b, k * N + j, W)
                            simd.store(c, i * N + j, simd.load(c, i * N + j, W) + terms)
                        for j in range(whole, j1):
                            c[i * N + j] += a[i * K + k] * b[k * N + j]""",
    "a tile packed into scratch": """
        def kernel(a, b, c, M, N, K):
            tile = simd.scratch(b, T * T)
            for k0 in range(0, K, T):
                for j0 in range(0, N, T):
                    depth, cols = (k0, min(k0 + T, K)), range(j0, min(j0 + T, N))
                    for k in range(*depth):
                        for j in cols:
                            tile[(k - k0) * T + j - j0] = b[k * N + j]
                    for i in range(M):
                        for k in range(*depth):
                            for j in cols:
                                c[i * N + j] += a[i * K + k] * tile[(k - k0) * T + j - j0]""",
    "a list of sums, a helper and a partial": """
        def at(row, column, *, length):
            return row * length + column
        def general(a, b, c, M, N, K, first):
            for i in range(first, M):
                sums = [0.0] * N
                for k in range(K):
                    for j in range(N):
                        sums[j] += a[at(i, k, length=K)] * b[at(k, j, length=N)]
                for j in range(N):
                    c[at(i, j, length=N)] = sums[j]
        kernel = functools.partial(general, first=0)""",
}


@pytest.mark.sample(every=4)
@pytest.mark.parametrize("name", NATURAL)
def test_other_ways_to_write_a_product_are_proved(name):
    kernel = define(NATURAL[name])
    for shape in SHAPES:
        proof = ml.prove_bounds(kernel, *product(*shape))
        assert proof, (shape, proof)
        assert_covers_the_real_run(proof, kernel, product(*shape))


# (body, code before the kernel, part of the reason). At 5 x 6 x 7, a has 35 elements, b 42 and c 30.
OVERRUNS = [
    ("p = 0\nfor i in range(M):\n    c[p] = 0\n    p += 9", "", "carried round a loop"),
    ("p = 0\nfor i in range(M):\n    p += 9\nc[p] = 0", "", "carried round a loop"),
    ("i = 0\nfor i in range(99):\n    pass\nc[i] = 0", "", "carried round a loop"),
    ("for i in range(M):\n    i += 26\n    c[i] = 0", "", "does not fit"),
    ("p = 99\nfor i in range(0):\n    p = 0\nc[p] = 0", "", "does not fit"),
    ("p = 99\nfor i in range(M):\n    for j in range(i):\n        p = 0\n    c[p] = 0", "", "carried"),
    ("i = 0\nwhile i < 99:\n    c[i] = 0\n    i += 1", "", "a while loop"),
    ("for i in range(M):\n    if i == 2:\n        c[99] = 0", "", "a branch that depends on a loop's index"),
    ("if a[0] == 0:\n    c[99] = 0", "", "a branch that depends on data"),
    ("if M < N and c[99]:\n    pass", "", "a branch"),
    ("c[int(a[0]) - 1] = 0", "", "an index that depends on data"),
    ("b = c\nb[35] = 0", "", "found for c"),
    ("for i in range(2):\n    b[35] = 0\n    b = c", "", "b, which has no single value"),
    ("x = 0\nfor i in range(2):\n    y = x\n    x = c\ny[35] = 0", "", "x, which has no single value"),
    (
        "v = simd.splat(0, 2)\nfor i in range(2):\n    simd.store(c, 28, v)\n    v = simd.splat(0, 4)",
        "",
        "v,",
    ),
    ("for i in range(M):\n    c[i] = 0", "def range(n):\n    return [99]", "[99]"),
    ("c[min(0, 99)] = 0", "min = max", "does not fit"),
    ("len = 0\nfor len in range(99):\n    c[len] = 0", "", "does not fit"),
    ("c[len(c) - 1] = 0", "def len(x):\n    return 99", "does not fit"),
    ("simd.load(c, 0, 2)", "class simd:\n    def load(c, i, w):\n        c[99]", "simd, which is of type"),
    ("poke(c)", "poke = lambda c: c[99]", "source is missing"),
    ("poke(c, at=99)", "def poke(c, at=0):\n    c[at] = 0", "line 2 of poke"),
    ("poke(c)", "def poke(c, at=0):\n    c[at] = 0\npoke.__defaults__ = (99,)", "does not fit"),
    ("poke(c, **{'at': 99})", "def poke(c, at=0):\n    c[at] = 0", "poke(c, **"),
    ("poke(c, 0)", "def poke(c, at):\n    c[at] = 0\n    poke(c, at + 1)", "calls itself"),
    ("c[find()] = 0", "def find():\n    for i in range(3):\n        return 99\n    return 0", "a return"),
    ("if False:\n    global T\nT = 99\npoke(c)", "def poke(c):\n    c[T] = 0", "this assignment"),
    ("c.__setitem__(99, 0)", "", "c.__setitem__"),
    (
        "p = 0\ndef move():\n    nonlocal p\n    p = 99\nmove()\nc[p] = 0",
        "",
        "a function defined in a kernel",
    ),
    ("p = 99\nfor i in range(M):\n    break\n    p = 0\nc[p] = 0", "", "this kind of statement"),
    ("for i in range(0):\n    pass\nelse:\n    c[99] = 0", "", "this kind of statement"),
    ("for i in range(M, -2, -1):\n    c[i] = 0", "", "does not fit"),
    ("r = range(M)\nfor i in r:\n    for j in r:\n        c[i - j] = 0", "", "does not fit"),
    ("row = c[:N]\nrow[N] = 0", "", "a slice"),
    ("c[0] = sum(a[k] for k in range(36))", "", "found for a"),
    ("k = 99\nsum(a[k] for k in range(3))\nc[k] = 0", "", "found for c"),
    ("c[(p := 0)] = 0\nc[p - 1] = 0", "", "p := 0"),
    ("simd.gather(c, 3, -2, 3)", "", "does not fit"),
    ("simd.splat(0, 4)[4]", "", "not a buffer"),
    ("tile = simd.scratch(a, 4)\ntile[4] = 0", "", "found for tile"),
    ("c[(BIG + BIG) // 10] = 0", "BIG = np.int8(100)", "BIG, which is of type int8"),
    ("c[(BIG * 4) // BIG - 4] = 0", "BIG = np.int64(2**62)", "64 bits"),
    ("assert c[99] == 0", "", "depends on data"),
    (
        "pass",
        "def wrap(f):\n    @functools.wraps(f)\n    def g(*x):\n        x[2][99] = 0\n    return g\n@wrap",
        "line 3 of g",
    ),
]


@pytest.mark.parametrize(("body", "before", "reason"), OVERRUNS)
def test_a_kernel_that_overruns_is_not_proved(body, before, reason):
    kernel = with_body(body, before)
    proof = ml.prove_bounds(kernel, *product(5, 6, 7))
    assert not proof
    assert reason in proof.reason
    assert "line " in proof.reason
    with pytest.raises(ml.BoundsError):
        ml.trace(kernel, *product(5, 6, 7))


def test_source_must_be_that_of_the_running_code():
    kernel, harmless = with_body("c[99] = 0"), with_body("c[10] = 0")
    assert ml.prove_bounds(harmless, *product(5, 6, 7))
    linecache.cache[kernel.__code__.co_filename] = linecache.cache[harmless.__code__.co_filename]
    assert "not that of the code it runs" in ml.prove_bounds(kernel, *product(5, 6, 7)).reason
    del linecache.cache[harmless.__code__.co_filename]
    assert "source is missing" in ml.prove_bounds(harmless, *product(5, 6, 7)).reason


def test_a_changed_global_is_seen():
    kernel = with_body("c[T] = 0")
    assert ml.prove_bounds(kernel, *product(5, 6, 7))
    kernel.__globals__["T"] = 30
    assert not ml.prove_bounds(kernel, *product(5, 6, 7))


def test_the_report():
    short = functools.partial(ml.operands, A, [[1, 2], [3, 4]], check_shapes=False)
    assert str(ml.prove_bounds(ml.kernels.ijk, *short(pad=[999, 999]))).splitlines() == [
        "ijk: proved. Every access stays inside its buffer.",
        "  a: offsets in [0, 5], size 6",
        "  b: offsets in [0, 5], size 6",
        "  c: offsets in [0, 3], size 4",
    ]
    text = str(ml.prove_bounds(ml.kernels.ijk, *short()))
    assert text.startswith("ijk: not proved.")
    assert "b: offsets in [0, 5], size 4" in text
    assert "line 6 of ijk: c[i * N + j] +=" in text
    assert "may still be safe" in text
    assert "a: never touched, size 6" in str(ml.prove_bounds(ml.kernels.ijk, *product(2, 0, 3)))


def test_bad_input():
    with pytest.raises(TypeError, match="call it first"):
        ml.prove_bounds(ml.kernels.tiled, *product(2, 2, 2))
    with pytest.raises(TypeError, match="a kernel is a function"):
        ml.prove_bounds("ijk", *product(2, 2, 2))
    with pytest.raises(TypeError, match="b must hold real numbers"):
        ml.prove_bounds(ml.kernels.ijk, A, "B", A, 2, 2, 3)
    assert not ml.prove_bounds(ml.kernels.ijk, A, A, A, 2.0, 2, 2)


def test_cost_does_not_grow_with_size(monkeypatch):
    monkeypatch.setattr(prover, "MAX_STEPS", 3_000)
    tracemalloc.start()
    try:
        assert ml.prove_bounds(ml.kernels.tiled(32), *product(10**9 + 1, 10**9 + 2, 10**9 + 3))
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


def test_a_nest_too_deep_is_given_up(monkeypatch):
    monkeypatch.setattr(prover, "MAX_STEPS", 3_000)
    nest = "".join(f"{' ' * n}for i{n} in range(M):\n" for n in range(18)) + " " * 18 + "c[0] = 0"
    assert "stops after 3,000 steps" in ml.prove_bounds(with_body(nest), *product(5, 6, 7)).reason


def random_index(rng, names, depth=2):
    if not depth or rng.random() < 0.3:
        return rng.choice([*names, *names[-2:] * 2, str(rng.randint(-1, 4))])
    x, y = (random_index(rng, names, depth - 1) for _ in range(2))
    by = rng.choice([2, 3, -2, "K"])
    forms = [f"({x} + {y})", f"({x} - {y})", f"({x} * {y})", f"min({x}, {y})", f"max({x}, {y})"]
    return rng.choice([*forms, f"({x} // {by})", f"({x} % {by})"])


def random_block(rng, names, depth):
    lines = []
    for _ in range(rng.randint(1, 2)):
        x, y, name = random_index(rng, names), random_index(rng, names, 1), rng.choice("ijkp")
        buffer, kind = rng.choice("abc"), rng.random()
        if depth and kind < 0.6:
            step = rng.choice([1, 1, 2, 3, -1, -2])
            lines.append(f"for {name} in range({y}, {rng.choice([x, f'{y} + {x}'])}, {step}):")
            lines += [f"    {line}" for line in random_block(rng, [*names, name], depth - 1)]
        elif depth and kind < 0.7:
            lines.append(f"if {x} {rng.choice(['<', '<=', '==', '!=', '>', '>='])} {y}:")
            lines += [f"    {line}" for line in random_block(rng, names, depth - 1)]
        elif rng.random() < 0.25:
            lines.append(rng.choice([f"p = {x}", f"p += {y}", "a, b = b, a", "c = a"]))
        else:
            forms = [f"simd.gather({buffer}, {x}, {y}, 3)", f"simd.store({buffer}, {x}, simd.splat(1, 2))"]
            lines.append(rng.choice([*forms, *[f"{buffer}[{x}] += 1"] * 4]))
    return lines


@pytest.mark.slow
def test_proofs_agree_with_real_runs_of_generated_kernels(monkeypatch):
    monkeypatch.setattr(limits, "TRACED_LINES", 3_000)
    rng, proved, overran = random.Random(3), 0, 0
    for _ in range(1200):
        body = "\n".join(["p = 1", *random_block(rng, ["p", "M", "N", "K"], 3)])
        kernel = with_body(body)
        args = (*(zeros(rng.randint(1, 24)) for _ in "abc"), *(rng.randint(1, 6) for _ in "MNK"))
        with suppress(ml.KernelError):  # a few run for too long to trace
            if proof := ml.prove_bounds(kernel, *args):
                assert_covers_the_real_run(proof, kernel, args)
                proved += any(reach.offsets for reach in proof.buffers)
            else:
                try:
                    ml.trace(kernel, *args)
                except ml.BoundsError:
                    overran += 1
    assert proved > 200 and overran > 200  # or the test has lost its teeth


def test_a_starred_argument_is_not_taken_for_a_parameter_of_the_same_name():
    def kernel(a0, *a):
        a0[5] = 1

    assert not ml.prove_bounds(kernel, np.ones(2), np.ones(9))
    assert ml.prove_bounds(kernel, np.ones(9), np.ones(2))
