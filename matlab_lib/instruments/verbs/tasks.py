"""The tasks that come with the course, as `ml.tasks`. `task.py` says what a task is."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations

import numpy as np
from numpy.typing import DTypeLike

from ...elements import float_type
from .reference import allowed_roundoff, tolerance
from .softmax_tasks import attention as attention
from .softmax_tasks import softmax as softmax
from .task import Formula, Sizes, Task


def checked_task(task: object, dtype: DTypeLike) -> Task:
    """The plain product, unless another is given. Each buffer that it gives no type has `dtype`."""
    if not isinstance(task, Task | None):
        raise TypeError(f"task must be one of ml.tasks or an ml.Task, not a {type(task).__name__}")
    return (task or product).of_type(float_type(dtype))


def _rotations(*shapes: Sizes) -> list[Sizes]:
    """Each shape with each of its sizes first, so that no axis is treated more kindly than another."""
    return [shape[n:] + shape[:n] for shape in shapes for n in range(len(shape))]


# Primes leave a ragged edge for every tile, and 3072 = 3 * 1024 leaves none for the usual ones.
_TRIPLES = [
    *permutations((1, 2, 3)),
    *permutations((2, 3, 5)),
    *_rotations((1, 1, 1), (1, 1, 2), (1, 2, 2), (2, 2, 2), (4, 4, 4)),
    *_rotations((2, 3, 71), (2, 3, 293), (2, 3, 2053), (1, 2, 3072), (2, 67, 71), (1, 277, 293)),
    *[(5, 7, 11), (2, 3, 37), (8, 12, 20), (17, 19, 23)],
]
# Fast paths wait for multiples. 192 is one of 6, 8, 12, 16, 24, 32, 48 and 64, and 280 of 40 and 56.
_TRIPLES += [*_rotations((2, 3, 8), (2, 3, 16), (2, 3, 192), (2, 3, 280)), (8, 8, 8), (16, 16, 16)]
# One more than a multiple leaves the smallest remainder, and a size of 1 can be less than a tile beside many.
_TRIPLES += [(9, 9, 9), *_rotations((1, 7, 9))]
_OPTIONAL_TRIPLES = [
    *_rotations((3, 64, 192), (64, 128, 192), (13, 65, 1025)),
    *permutations((13, 131, 587)),  # two register tiles of 6 x 64 each way and an edge, past a block of k
    *[(32, 32, 32), (33, 35, 37), (48, 96, 24), (67, 71, 73), (80, 40, 120), (56, 112, 168)],
    *[(12, 128, 1024), (129, 193, 257), (192, 192, 192), (263, 259, 261)],
]
_PAIRS = _rotations((1, 1), (1, 2), (2, 2), (2, 3), (3, 5), (4, 4), (7, 11), (8, 12), (16, 16), (20, 48))
_PAIRS += [*_rotations((3, 2053), (2, 3072), (67, 71), (64, 64), (3, 280), (2, 8)), (277, 293)]
_OPTIONAL_PAIRS = _rotations((128, 192), (56, 280), (80, 120), (131, 587))
_SINGLES = [(n,) for n in (1, 2, 3, 4, 5, 7, 8, 11, 16, 37, 48, 64, 71, 293)]
_OPTIONAL_SINGLES = [(192,), (280,)]


def _with_optional(task: Task, optional: Sequence[Sizes]) -> Task:
    """Add large shapes that a kernel which does not compile is tried on only if there is time."""
    return replace(task, shapes=[*task.shapes, *optional], _optional_shapes=frozenset(optional))


product = Task({"a": "M K", "b": "K N", "c": "M N"}, "M N K", np.matmul, _TRIPLES, tolerance=tolerance)
product = _with_optional(product, _OPTIONAL_TRIPLES)

product_bt = replace(
    product,
    buffers={"a": "M K", "bt": "N K", "c": "M N"},
    answer=lambda a, bt: np.matmul(a, bt.T),
    tolerance=lambda a, bt, dtype=np.float32: tolerance(a, bt.T, dtype=dtype),
)

dot = Task(
    {"a": "K", "b": "K", "c": "1"},
    "K",
    lambda a, b: np.matmul(a[None], b),
    [*_SINGLES, *_OPTIONAL_SINGLES, (2053,), (3072,)],
    tolerance=lambda a, b, dtype=np.float32: tolerance([a], b[:, None], dtype=dtype)[0],
)

transpose = Task({"a": "M N", "out": "N M"}, "M N", np.transpose, _PAIRS, tolerance=lambda a: 0)
transpose = _with_optional(transpose, _OPTIONAL_PAIRS)

transpose_in_place = Task(
    {"a": "n n"},
    "n",
    np.transpose,
    _SINGLES,
    tolerance=lambda a: 0,
    mistakes={
        "Every element ends where it began. Is each pair swapped twice?": lambda a: a,
        "The lower triangle is lost. Is an element overwritten before it is saved?": (
            lambda a: np.triu(a) + np.triu(a, 1).T
        ),
        "The upper triangle is lost. Is an element overwritten before it is saved?": (
            lambda a: np.tril(a) + np.tril(a, -1).T
        ),
    },
)
transpose_in_place = _with_optional(transpose_in_place, _OPTIONAL_SINGLES)


def _substitution(name: str, triangle: Formula) -> Task:
    """Solve T x = b, where T is called `name`, and `triangle` is np.tril or np.triu."""

    def prepare(T: np.ndarray, x: np.ndarray) -> tuple:
        # A heavy diagonal stops rounding errors from growing, so the tolerance stays tight.
        T = triangle(T)
        np.fill_diagonal(T, np.copysign(1 + abs(T).sum(axis=1), T.diagonal()))
        return T, T @ x

    def solve(T: np.ndarray, b: np.ndarray) -> np.ndarray:
        # NumPy would swap the rows of a lower triangle, and so leave a little noise where x is exactly 0.
        # Turned end for end, a lower triangle is an upper one.
        step = -1 if triangle is np.tril else 1
        return np.linalg.solve(T[::step, ::step], b[::step])[::step]

    def allowed(T: np.ndarray, b: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
        # Each row's sum may be off by this much, and that error is then carried into the later unknowns.
        rounding = 2 * (len(b) + 2) * allowed_roundoff(dtype) * abs(T) @ abs(solve(T, b))
        return solve(2 * np.diag(abs(T.diagonal())) - abs(T), rounding)  # as if no errors ever cancelled

    mistakes = {
        "Each x[i] is just b[i] over the diagonal. "
        "Are the other unknowns left out, or used before they are found?": (lambda T, b: b / T.diagonal()),
        "Nothing is divided by the diagonal.": (lambda T, b: solve(T - np.diag(T.diagonal() - 1), b)),
        "The known terms are added to b[i], and should be subtracted.": (
            lambda T, b: solve(2 * np.diag(T.diagonal()) - T, b)
        ),
    }
    buffers = {name: "n n", "b": "n", "x": "n"}
    task = Task(buffers, "n", solve, _SINGLES, tolerance=allowed, prepare=prepare, mistakes=mistakes)
    return _with_optional(task, _OPTIONAL_SINGLES)


forward_substitution = _substitution("L", np.tril)
back_substitution = _substitution("U", np.triu)


def _min_plus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array([(row[:, None] + b).min(axis=0) for row in a])


min_plus = replace(
    product,
    answer=_min_plus,
    _has_huge_values=True,  # or any large number would do for infinity
    tolerance=lambda a, b, dtype=np.float32: allowed_roundoff(dtype) * abs(_min_plus(a, b)),
    mistakes={
        "The zero that c arrives with takes part in the minimum. Start from infinity.": (
            lambda a, b: np.minimum(_min_plus(a, b), 0)
        )
    },
)
