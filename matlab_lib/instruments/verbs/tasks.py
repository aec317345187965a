"""The jobs that `check` can set a kernel: their buffers, right answers, shapes and budgets."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import permutations
from typing import Any

import numpy as np

from ...cache import Cache, checked_cache
from ...errors import LimitError, ShapeError
from ...inputs import require_within, whole_number
from ..analysis import limits
from .reference import UNIT_ROUNDOFF, tolerance

_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.FloorDiv: operator.floordiv,
}

Sizes = tuple[int, ...]
Formula = Callable[..., Any]  # of the input arrays, in float64


@dataclass(frozen=True)
class Budget:
    sizes: Sizes
    what: str  # one of the keywords of `Task.within`
    most: int
    cache: Cache | None


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """A job for a kernel, which is called with the buffers and then the sizes.

        row_sums = Task({"a": "M N", "out": "M"}, "M N", lambda a: a.sum(axis=1), [(1, 1), (2, 3), (70, 9)])

    The last buffer is the output and arrives zeroed, unless it is the only one and so is changed in place.
    """

    buffers: Mapping[str, str]  # each one's name and shape
    sizes: str
    answer: Formula
    shapes: Sequence[Sizes]  # the values of the sizes to try
    _: KW_ONLY
    tolerance: Formula | None = None  # by default, a few roundings of the largest number in sight
    prepare: Formula | None = None  # turns random inputs into a tuple of valid ones
    mistakes: Mapping[str, Formula] = field(default_factory=dict)  # a diagnosis, and the result that earns it
    budgets: tuple[Budget, ...] = ()
    _spare: frozenset[Sizes] = frozenset()  # shapes that a kernel may be spared if it does not compile
    _has_huge_values: bool = False

    def __post_init__(self) -> None:
        texts = [self.sizes, *self.buffers.values()] if isinstance(self.buffers, Mapping) else []
        if len(texts) < 2 or not all(isinstance(text, str) for text in texts):
            raise TypeError('a task begins with buffers and sizes, such as {"a": "M N", "out": "N M"}, "M N"')
        # Without the spaces inside an expression, spaces are what parts one axis from the next.
        tidy = {
            name: re.sub(r" *(//|[-+*]) *|(\() +| +(\))", r"\1\2\3", text).replace(",", " ")
            for name, text in self.buffers.items()
        }
        object.__setattr__(self, "buffers", tidy)
        for axis in " ".join(tidy.values()).split():
            _length(axis, dict.fromkeys(self.sizes.split(), 1))
        if not callable(self.answer):
            raise TypeError(f"answer must be a function of the inputs, not a {type(self.answer).__name__}")
        shapes = sorted({self._checked(sizes) for sizes in self.shapes}, key=lambda s: (math.prod(s), s))
        if not shapes:
            raise ValueError("a task needs at least one shape to try")
        object.__setattr__(self, "shapes", shapes)

    def __repr__(self) -> str:
        return f"Task for kernels of ({', '.join(self.parameters)}), on {len(self.shapes)} shapes"

    @property
    def parameters(self) -> list[str]:
        return [*self.buffers, *self.sizes.split()]

    def named(self, sizes: Sizes) -> dict[str, int]:
        return dict(zip(self.sizes.split(), sizes, strict=True))

    def buffer_shapes(self, sizes: Sizes) -> list[Sizes]:
        named = self.named(sizes)
        return [tuple(_length(axis, named) for axis in text.split()) for text in self.buffers.values()]

    def work(self, sizes: Sizes) -> int:
        """A guess at how many steps a kernel takes. Sizes that depend on each other multiply to far more."""
        counts = list(map(math.prod, self.buffer_shapes(sizes)))
        return max(*counts, min(math.prod(sizes), int(sum(counts) ** 1.5)))

    def within(
        self,
        sizes: Sizes,
        *,
        multiplies: int | None = None,
        scalar_multiplies: int | None = None,
        gathers: int | None = None,
        loads: int | None = None,
        misses: int | None = None,
        cache: Cache | None = None,
    ) -> "Task":
        """The same task, with the further demand that a run at `sizes` stays within these counts."""
        sizes = self._checked(sizes)
        if self.work(sizes) > limits.TRACED_TERMS:
            raise LimitError(
                f"{sizes} is too large for a budget: a run may take about {limits.TRACED_TERMS:,} steps",
                limit=limits.TRACED_TERMS,
                given=self.work(sizes),
            )
        most = {"multiplies": multiplies, "scalar_multiplies": scalar_multiplies, "gathers": gathers}
        most |= {"loads": loads, "misses": misses}
        cache = None if misses is None else checked_cache(cache)
        budgets = [Budget(sizes, k, whole_number(n, k, 0), cache) for k, n in most.items() if n is not None]
        if not budgets:
            raise TypeError(f"within needs a budget: one or more of {', '.join(most)}")
        return replace(
            self,
            shapes=[*self.shapes, sizes],
            budgets=(*self.budgets, *budgets),
            _spare=self._spare - {sizes},
        )

    def _checked(self, sizes: Any, most: int = limits.CHECKED_ELEMENTS) -> Sizes:
        names = self.sizes.split()
        if not isinstance(sizes, tuple | list) or len(sizes) != len(names):
            raise ShapeError(f"a shape is a tuple of values for ({', '.join(names)}), not {sizes!r}")
        sizes = tuple(whole_number(size, name) for size, name in zip(sizes, names, strict=True))
        shapes = self.buffer_shapes(sizes)
        for (name, text), shape in zip(self.buffers.items(), shapes, strict=True):
            if min(shape, default=1) < (0 if text.replace(" ", "").isalnum() else 1):
                raise ShapeError(f"at sizes {sizes}, {name} would have shape {shape}", shapes=(shape,))
        require_within(
            sum(map(math.prod, shapes)), most, f"{sizes} is too large: the buffers' elements may number"
        )
        return sizes


def checked_task(task: object) -> Task:
    """The plain product, unless another is given."""
    if not isinstance(task, Task | None):
        raise TypeError(f"task must be one of ml.tasks or an ml.Task, not a {type(task).__name__}")
    return task or product


def _length(axis: str, sizes: Mapping[str, int]) -> int:
    """The value of an axis such as "H-R+1"."""

    def value(node: ast.AST) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name) if name in sizes:
                return sizes[name]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                with suppress(ZeroDivisionError):
                    return _OPERATORS[type(op)](value(left), value(right))
                return 0
        raise SyntaxError

    try:
        return sizes[axis] if axis in sizes else value(ast.parse(axis, mode="eval").body)
    except SyntaxError:
        made_of = f"the sizes {' '.join(sizes)!r}, whole numbers, and + - * //"
        raise ShapeError(f"a buffer's shape uses {axis!r}, which is not made of {made_of}") from None


def _rotations(*shapes: Sizes) -> list[Sizes]:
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
_SPARE_TRIPLES = [
    *_rotations((3, 64, 192), (64, 128, 192), (13, 65, 1025)),
    *permutations((13, 131, 587)),  # two register tiles of 6 x 64 each way and an edge, past a block of k
    *[(32, 32, 32), (33, 35, 37), (48, 96, 24), (67, 71, 73), (80, 40, 120), (56, 112, 168)],
    *[(12, 128, 1024), (129, 193, 257), (192, 192, 192), (263, 259, 261)],
]
_PAIRS = _rotations((1, 1), (1, 2), (2, 2), (2, 3), (3, 5), (4, 4), (7, 11), (8, 12), (16, 16), (20, 48))
_PAIRS += [*_rotations((3, 2053), (2, 3072), (67, 71), (64, 64), (3, 280), (2, 8)), (277, 293)]
_SPARE_PAIRS = _rotations((128, 192), (56, 280), (80, 120), (131, 587))
_SINGLES = [(n,) for n in (1, 2, 3, 4, 5, 7, 8, 11, 16, 37, 48, 64, 71, 293)]
_SPARE_SINGLES = [(192,), (280,)]


def _with_spare(task: Task, spare: Sequence[Sizes]) -> Task:
    return replace(task, shapes=[*task.shapes, *spare], _spare=frozenset(spare))


product = Task({"a": "M K", "b": "K N", "c": "M N"}, "M N K", np.matmul, _TRIPLES, tolerance=tolerance)
product = _with_spare(product, _SPARE_TRIPLES)

product_bt = replace(
    product,
    buffers={"a": "M K", "bt": "N K", "c": "M N"},
    answer=lambda a, bt: np.matmul(a, bt.T),
    tolerance=lambda a, bt: tolerance(a, bt.T),
)

dot = Task(
    {"a": "K", "b": "K", "c": "1"},
    "K",
    lambda a, b: np.matmul(a[None], b),
    [*_SINGLES, *_SPARE_SINGLES, (2053,), (3072,)],
    tolerance=lambda a, b: tolerance([a], b[:, None])[0],
)

transpose = Task({"a": "M N", "out": "N M"}, "M N", np.transpose, _PAIRS, tolerance=lambda a: 0)
transpose = _with_spare(transpose, _SPARE_PAIRS)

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
transpose_in_place = _with_spare(transpose_in_place, _SPARE_SINGLES)


def _substitution(name: str, triangle: Formula) -> Task:
    def prepare(T: np.ndarray, x: np.ndarray) -> tuple:
        # A heavy diagonal stops rounding errors from growing, so the tolerance stays tight.
        T = triangle(T)
        np.fill_diagonal(T, np.copysign(1 + abs(T).sum(axis=1), T.diagonal()))
        return T, T @ x

    def solve(T: np.ndarray, b: np.ndarray) -> np.ndarray:
        # NumPy would swap the rows of a lower triangle, and so leave a little noise where x is exactly 0.
        way = -1 if triangle is np.tril else 1
        return np.linalg.solve(T[::way, ::way], b[::way])[::way]

    def allowed(T: np.ndarray, b: np.ndarray) -> np.ndarray:
        rounding = 2 * (len(b) + 2) * UNIT_ROUNDOFF * abs(T) @ abs(solve(T, b))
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
    return _with_spare(task, _SPARE_SINGLES)


forward_substitution = _substitution("L", np.tril)
back_substitution = _substitution("U", np.triu)


def _min_plus(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array([(row[:, None] + b).min(axis=0) for row in a])


min_plus = replace(
    product,
    answer=_min_plus,
    _has_huge_values=True,  # or any large number would do for infinity
    tolerance=lambda a, b: UNIT_ROUNDOFF * abs(_min_plus(a, b)),
    mistakes={
        "The zero that c arrives with takes part in the minimum. Start from infinity.": (
            lambda a, b: np.minimum(_min_plus(a, b), 0)
        )
    },
)
