"""The homework. A seed picks each problem's sizes and cache, and its budget follows from them.

Every choice is from two, three or four options, so the seeds 0 to 11 are all that there are, and the tests
meet each budget of each. The answers that do so are with the tests, where an installation does not show them.

A kernel may keep up to 100 values in a list, which stands for registers and costs no loads or misses. In the
second edition, no operand, and no row or column that is added along, is small enough for that. The first
edition stays as it is, for courses that have shown its budgets to students.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..cache import FLOAT_BYTES, Cache
from ..inputs import whole_number
from ..instruments.verbs import tasks
from ..instruments.verbs.reference import UNIT_ROUNDOFF
from ..instruments.verbs.task import Task
from .marking import Problem

SEEDS = 12  # that differ. After that they repeat
EDITIONS = 2
WEAK_IN_FIRST_EDITION = ("total_gaps", "widest_path", "times_sum")


@dataclass(frozen=True)
class Question:
    title: str
    text: str
    problem: Problem


def _pick(seed: int, *options: int) -> int:
    assert SEEDS % len(options) == 0
    return options[seed % len(options)]


def _plus_5_percent(misses: int) -> int:
    return misses * 105 // 100


def _polynomial(seed: int, edition: int) -> Question:
    W = _pick(seed, 8, 4)
    D = _pick(seed, 5, 7, 6)
    n = W * _pick(seed, 12, 15, 11, 14) + 3  # three points are left over after the vectors
    task = Task(
        {"p": "D", "x": "n", "out": "n"},
        "D n",
        lambda p, x: np.polyval(p[::-1], x),
        [(D, n) for D in (1, 2, 3, 6) for n in (1, 2, 3, 4, 5, 7, 8, 9, 16, 37)],
        tolerance=lambda p, x: 4 * len(p) * UNIT_ROUNDOFF * np.polyval(abs(p[::-1]), abs(x)) + 1e-37,
        mistakes={"The coefficients are taken backwards. p[0] is the constant.": np.polyval},
    )
    # Each vector, and each point left over, may read x and p once for every coefficient.
    task = task.within((D, n), loads=(n // W + 3) * 2 * D, scalar_multiplies=3 * 2 * D)
    text = (
        "`p` holds `D` coefficients, and `x` holds `n` points. Set `out[i]` to "
        r"$p_0 + p_1 x_i + p_2 x_i^2 + \dots + p_{D-1} x_i^{D-1}$. Which of the two sizes should the lanes "
        "run along?"
    )
    return Question("A polynomial at many points", text, Problem(task, lanes=W))


def _row_squares(seed: int, edition: int) -> Question:
    W = _pick(seed, 4, 8)
    M = _pick(seed, 5, 7, 6)
    N = W * _pick(seed, 13, 10, 14, 11) + 2  # two elements of each row are left over after the vectors
    task = Task(
        {"a": "M N", "out": "M"},
        "M N",
        lambda a: (a * a).sum(axis=1),
        [(M, N) for M in (1, 2, 3, 9) for N in (1, 2, 3, 4, 5, 7, 8, 9, 16, 37)],
        mistakes={"Each row is added up and then squared. Square first.": lambda a: a.sum(axis=1) ** 2},
    )
    # One load for each vector, and room for the two elements left over to be added into out.
    task = task.within((M, N), loads=M * (N // W + 2 * 3 + 1), scalar_multiplies=2 * M)
    text = (
        "`a` has `M` rows and `N` columns. Set `out[i]` to the sum of the squares of row `i`. "
        "The budget has room to load each vector once."
    )
    return Question("The squares of each row", text, Problem(task, lanes=W))


def _symmetric_part(seed: int, edition: int) -> Question:
    n = _pick(seed, 64, 48, 80)
    line_floats = _pick(seed, 8, 16)
    line_bytes = FLOAT_BYTES * line_floats
    cache = Cache(line_bytes * _pick(seed, 40, 44, 36, 42), line_bytes)
    task = Task(
        {"a": "n n", "out": "n n"},
        "n",
        lambda a: a + a.T,
        [(n,) for n in (1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33, 37)],
        mistakes={"Each element is added to itself, and not to its mirror image.": lambda a: 2 * a},
    )
    # Each cache line of a is fetched twice, once for each side of the diagonal, and each of out once.
    task = task.within((n,), misses=_plus_5_percent(3 * n * n // line_floats), cache=cache)
    text = "`a` has `n` rows and `n` columns. Set `out[i, j]` to `a[i, j] + a[j, i]`."
    return Question("A matrix plus its transpose", text, Problem(task, lanes=1))


def _total_gaps(seed: int, edition: int) -> Question:
    if edition == 1:
        M, N = _pick(seed, 40, 36, 44), _pick(seed, 96, 128, 160, 128)
    else:
        M, N = _pick(seed, 112, 104, 120), 192
    cache = Cache(_pick(seed, 256, 224), 16)
    task = Task(
        {"x": "M", "y": "N", "out": "M"},
        "M N",
        lambda x, y: abs(x[:, None] - y).sum(axis=1),
        [(1, 1), (1, 2), (2, 1), (2, 3), (5, 7), (16, 16), (17, 33), (3, 71), (71, 3), (37, 67)],
        tolerance=lambda x, y: (len(y) + 2) * 2 * UNIT_ROUNDOFF * abs(x[:, None] - y).sum(axis=1),
        mistakes={"The gaps keep their signs. Take abs of each.": lambda x, y: (x[:, None] - y).sum(axis=1)},
    )
    # y comes in once, in blocks of 32, and x and out once for each block.
    floats_fetched = N + N // 32 * 2 * M
    task = task.within((M, N), misses=_plus_5_percent(floats_fetched // cache.line_floats), cache=cache)
    text = (
        "`x` holds `M` points on a line, and `y` holds `N`. Set `out[i]` to the sum of `abs(x[i] - y[j])` "
        "over every `j`. The cache has no room for `y`, nor for `x` and `out` together."
    )
    return Question("Every gap between two lists", text, Problem(task, lanes=1))


_PRODUCT_SHAPES = [
    *[(1, 1, 1), (1, 2, 3), (2, 3, 1), (3, 1, 2), (2, 2, 2), (2, 3, 5), (5, 3, 2), (4, 8, 3), (4, 16, 2)],
    *[(6, 16, 3), (5, 17, 3), (7, 9, 4), (8, 32, 5), (13, 35, 7), (12, 48, 9), (25, 67, 3), (3, 5, 71)],
    (7, 19, 263),
]


def _widest_path(seed: int, edition: int) -> Question:
    W = _pick(seed, 4, 8)
    if edition == 1:
        M, N, K = 12, W * _pick(seed, 4, 2, 2, 4), _pick(seed, 16, 12, 14)
    else:
        M, N, K = 52, 2 * W, _pick(seed, 112, 104, 108)

    def answer(a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.minimum(a[:, :, None], b).max(axis=1)

    from_zero = "The zero that c arrives with takes part in the maximum. Start from minus infinity."
    task = replace(
        tasks.product,
        shapes=_PRODUCT_SHAPES,
        answer=answer,
        tolerance=lambda a, b: 0,
        mistakes={from_zero: lambda a, b: np.maximum(answer(a, b), 0)},
    )
    # A tile of four rows by two vectors loads six times for each k, and may load itself from c.
    tiles = (M // 4) * (N // (2 * W))
    task = task.within((M, N, K), loads=tiles * (6 * K + 8))
    text = (
        "A load goes from town `i` to town `j` by way of one town `k`. The first road bears `a[i, k]` and "
        "the second `b[k, j]`, so the route bears the smaller of the two. Set `c[i, j]` to the most that any "
        "route bears. `a` is `M` by `K`, `b` is `K` by `N`, and their numbers may be negative. "
        "`simd.minimum` and `simd.maximum` work lane by lane. Count a tile's loads for each `k` before "
        "you choose its shape."
    )
    return Question("The strongest route", text, Problem(task, lanes=W))


def _times_sum(seed: int, edition: int) -> Question:
    W = 8
    if edition == 1:
        M, N, K = 16, 128, _pick(seed, 14, 12, 16)
        cache = Cache(_pick(seed, 4096, 8192), 32, _pick(seed, 2, 4, 4, 2))
    else:
        M, N, K = 16, 64, _pick(seed, 108, 104, 112)
        cache = Cache(16384, 32, _pick(seed, 4, 8))
    task = Task(
        {"a": "M K", "b": "K N", "e": "K N", "c": "M N"},
        "M N K",
        lambda a, b, e: np.matmul(a, b + e),
        _PRODUCT_SHAPES,
        tolerance=lambda a, b, e: (len(b) + 2) * 4 * UNIT_ROUNDOFF * np.matmul(abs(a), abs(b) + abs(e)),
        mistakes={"e is left out.": lambda a, b, e: np.matmul(a, b)},
    )
    # A tile of four rows loads five times for each k, and may load itself from c. Packing loads twice a row.
    loads = (N // W) * ((M // 4) * (5 * K + 4) + 2 * K)
    cache_lines = (M * K + 2 * K * N + M * N) // cache.line_floats  # of all four buffers
    task = task.within((M, N, K), loads=loads, misses=cache_lines * 3 // 2, cache=cache)
    text = (
        r"Set `c` to the product $A (B + E)$, as Strassen's method has to. `a` is `M` by `K`, and `b` and "
        "`e` are `K` by `N`. At the budget's sizes, the rows of `b` and `e` fall in few sets of the cache. "
        "`simd.scratch(b, size)` makes a buffer. Make it once, since each new one has new addresses."
    )
    return Question("Add as you pack", text, Problem(task, lanes=W))


QUESTIONS: dict[str, Callable[[int, int], Question]] = {
    "polynomial": _polynomial,
    "row_squares": _row_squares,
    "symmetric_part": _symmetric_part,
    "total_gaps": _total_gaps,
    "widest_path": _widest_path,
    "times_sum": _times_sum,
}


def homework(name: str, *, seed: int = 0, edition: int = 1) -> Problem:
    """One of the problems that `python -m matlab_lib.classroom` sets, by the name of its function."""
    if name not in QUESTIONS:
        raise ValueError(f"there is no problem {name!r}. Choose from: {', '.join(QUESTIONS)}")
    seed = whole_number(seed, "seed", 0)
    edition = whole_number(edition, "edition", 1, EDITIONS)
    return QUESTIONS[name](seed, edition).problem
