"""A Task is a problem that `check` can set a kernel: its buffers, its answer, shapes to try, and budgets."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ...cache import Cache, checked_cache
from ...elements import FLOAT32, FLOAT64, element_type, is_integer
from ...errors import LimitError, Shape, ShapeError
from ...inputs import require_within, whole_number
from ..analysis import limits
from ..analysis.arguments import TypeRules

Sizes = tuple[int, ...]  # a value for each of a task's sizes, such as M, N and K
Formula = Callable[..., Any]  # a function of the inputs, in float64 or int64, which a reader may have written


@dataclass(frozen=True)
class Budget:
    """The most of one thing that a run at these sizes may spend."""

    sizes: Sizes
    what: str  # one of the keywords of `Task.within`
    most: int
    cache: Cache | None


@dataclass(frozen=True)
class Symptom:
    """A diagnosis for a kernel that is right on one kind of input and wrong on another."""

    sentence: str
    right_on: Formula  # each of these stands in for the task's `prepare`
    wrong_on: Formula


@dataclass(frozen=True, eq=False, repr=False)
class Task:
    """A problem for a kernel, which is called with the buffers and then the sizes.

        row_sums = Task({"a": "M N", "out": "M"}, "M N", lambda a: a.sum(axis=1), [(1, 1), (2, 3), (70, 9)])

    The last array is the output and arrives zeroed. If it is the only one, or `updates` names one, that is
    the output, and it is an input too.
    """

    buffers: Mapping[str, str | type]  # each one's name and shape. `float` or `int` makes it a single number
    sizes: str
    answer: Formula
    shapes: Sequence[Sizes]  # the values of the sizes to try
    _: KW_ONLY
    updates: str | None = None
    dtypes: Mapping[str, DTypeLike] = field(default_factory=dict)  # of the arrays that are not float32
    tolerance: Formula | None = None  # by default, a few roundings of the largest answer and input
    prepare: Formula | None = None  # turns random inputs into a tuple of valid ones
    mistakes: Mapping[str, Formula] = field(default_factory=dict)  # a diagnosis, and the result that earns it
    budgets: tuple[Budget, ...] = ()
    _optional_shapes: frozenset[Sizes] = frozenset()  # large ones, which Python runs only if it has time
    _has_huge_values: bool = False  # it is also tried on numbers near the top of float32's range
    _symptoms: tuple[Symptom, ...] = ()

    def __post_init__(self) -> None:
        entries = dict(self.buffers) if isinstance(self.buffers, Mapping) else {}
        texts = [entry for entry in entries.values() if entry is not float and entry is not int]
        if not texts or not all(isinstance(text, str) for text in [self.sizes, *texts]):
            raise TypeError(
                'a task begins with buffers and sizes, such as {"a": "M N", "out": "N M"}, "M N". '
                "For a single number, put float or int in place of a shape"
            )
        tidied = {name: _tidied(text) for name, text in self.arrays.items()}
        object.__setattr__(self, "buffers", entries | tidied)
        if self.updates is not None:
            self._require_array(self.updates, "updates")
        if not isinstance(self.dtypes, Mapping):
            raise TypeError('dtypes gives the types of arrays by name, as in {"A": np.int8}')
        for name, dtype in self.dtypes.items():
            self._require_array(name, "dtypes")
            element_type(dtype, f"the type of {name}")
        self.buffer_shapes((1,) * len(self.sizes.split()))  # which raises if an axis cannot be understood
        if not callable(self.answer):
            raise TypeError(f"answer must be a function of the inputs, not a {type(self.answer).__name__}")
        for name in "tolerance", "prepare":
            if not (getattr(self, name) is None or callable(getattr(self, name))):
                raise TypeError(f"{name} must be a function of the inputs, not {getattr(self, name)!r}")
        shapes = {checked_sizes(self, sizes) for sizes in self.shapes}
        if not shapes:
            raise ValueError("a task needs at least one shape to try")
        smallest_first = sorted(shapes, key=lambda sizes: (math.prod(sizes), sizes))
        object.__setattr__(self, "shapes", smallest_first)

    def _require_array(self, name: object, option: str) -> None:
        if not isinstance(name, str) or name not in self.arrays:
            raise ValueError(f"{option} names {name!r}, but the task's arrays are {', '.join(self.arrays)}")

    def __repr__(self) -> str:
        return f"Task for kernels of ({', '.join(self.parameters)}), on {len(self.shapes)} shapes"

    @property
    def parameters(self) -> list[str]:
        return [*self.buffers, *self.sizes.split()]

    @property
    def arrays(self) -> dict[str, str]:
        """The name and shape of each buffer that is not a single number."""
        return {name: text for name, text in self.buffers.items() if isinstance(text, str)}

    @property
    def output(self) -> str:
        return self.updates or list(self.arrays)[-1]

    @property
    def is_in_place(self) -> bool:
        return self.updates is not None or len(self.arrays) == 1

    @property
    def inputs(self) -> list[str]:
        """The names of what `answer` is given."""
        return [name for name in self.buffers if name != self.output or self.is_in_place]

    def dtype(self, name: str) -> np.dtype:
        return np.dtype(self.dtypes.get(name, FLOAT32))

    @property
    def has_integers(self) -> bool:
        return any(is_integer(self.dtype(name)) for name in self.dtypes)

    @property
    def float_type(self) -> np.dtype:
        """The least precise among its arrays, to which a right kernel may round. With none, it is float64."""
        return FLOAT32 if FLOAT32 in map(self.dtype, self.arrays) else FLOAT64

    @property
    def rules(self) -> TypeRules:
        """`np.zeros(n)` is float32 only where a kernel could keep its answer in that."""
        types = [self.dtype(name) for name in self.arrays]
        makes_float32 = self.dtype(self.output) == FLOAT32 and FLOAT64 not in types
        return TypeRules(lanes_keep_type=bool(self.dtypes), makes_float32=makes_float32)

    def of_type(self, dtype: np.dtype) -> "Task":
        """The same task, with `dtype` for each array that it gives no type."""
        if dtype == FLOAT32:
            return self
        return replace(self, dtypes=dict.fromkeys(self.arrays, dtype) | dict(self.dtypes))

    def named(self, sizes: Sizes) -> dict[str, int]:
        return dict(zip(self.sizes.split(), sizes, strict=True))

    def buffer_shapes(self, sizes: Sizes) -> list[Shape]:
        return [self.shape_of(name, sizes) for name in self.arrays]

    def shape_of(self, name: str, sizes: Sizes) -> Shape:
        """That of a single number is ()."""
        named = self.named(sizes)
        return tuple(_axis_length(axis, named) for axis in self.arrays.get(name, "").split())

    def work(self, sizes: Sizes) -> int:
        """A guess at how many steps a kernel takes.

        That is the product of the sizes, but no less than a pass over any one buffer. Sizes that depend on
        each other multiply to far too much, so it is capped at what a product of so many elements would take.
        """
        elements = [math.prod(shape) for shape in self.buffer_shapes(sizes)]
        return max(*elements, min(math.prod(sizes), int(sum(elements) ** 1.5)))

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
        scratch: int | None = None,
        sectors: int | None = None,
        bank_conflicts: int | None = None,
    ) -> "Task":
        """The same task, with the further demand that a run at `sizes` stays within these counts.

        `scratch` is the bytes of all the arrays that the kernel makes, apart from a result that it returns.
        The last two are over all its launches on a GPU, and `sectors` are those loaded and those stored.
        """
        sizes = checked_sizes(self, sizes)
        if self.work(sizes) > limits.TRACED_TERMS:
            raise LimitError(
                f"{sizes} is too large for a budget: a run may take about {limits.TRACED_TERMS:,} steps",
                limit=limits.TRACED_TERMS,
                given=self.work(sizes),
            )
        asked = {
            "multiplies": multiplies,
            "scalar_multiplies": scalar_multiplies,
            "gathers": gathers,
            "loads": loads,
            "misses": misses,
            "scratch": scratch,
            "sectors": sectors,
            "bank_conflicts": bank_conflicts,
        }
        cache = None if misses is None else checked_cache(cache)
        budgets = [
            Budget(sizes, what, whole_number(most, what, least=0), cache)
            for what, most in asked.items()
            if most is not None
        ]
        if not budgets:
            raise TypeError(f"within needs a budget: one or more of {', '.join(asked)}")
        return replace(
            self,
            shapes=[*self.shapes, sizes],
            budgets=(*self.budgets, *budgets),
            _optional_shapes=self._optional_shapes - {sizes},
        )


def sizes_in_words(task: Task, sizes: Sizes) -> str:
    return ", ".join(f"{name} = {size}" for name, size in task.named(sizes).items())


def checked_sizes(task: Task, given: object, max_elements: int = limits.CHECKED_ELEMENTS) -> Sizes:
    names = task.sizes.split()
    if not isinstance(given, tuple | list) or len(given) != len(names):
        raise ShapeError(f"a shape is a tuple of values for ({', '.join(names)}), not {given!r}")
    sizes = tuple(whole_number(size, name) for size, name in zip(given, names, strict=True))
    shapes = task.buffer_shapes(sizes)
    for (name, text), shape in zip(task.arrays.items(), shapes, strict=True):
        is_computed = not text.replace(" ", "").isalnum()  # an axis such as "H-R+1" can come to nothing
        if is_computed and min(shape, default=1) < 1:
            raise ShapeError(f"at sizes {sizes}, {name} would have shape {shape}", shapes=(shape,))
    elements = sum(map(math.prod, shapes))
    require_within(elements, max_elements, f"{sizes} is too large: the buffers' elements may number")
    return sizes


def _tidied(shape: str) -> str:
    """A shape in which spaces, and nothing else, part the axes: "H - R + 1, W" becomes "H-R+1  W"."""
    shape = re.sub(r" *(//|[-+*]) *", r"\1", shape)
    shape = re.sub(r"\( +", "(", shape)
    shape = re.sub(r" +\)", ")", shape)
    return shape.replace(",", " ")


def _quotient(x: int, y: int) -> int:
    return x // y if y else 0


_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.FloorDiv: _quotient}


def _axis_length(axis: str, sizes: Mapping[str, int]) -> int:
    """The value of an axis such as "H-R+1"."""

    def value(node: ast.AST) -> int:
        match node:
            case ast.Constant(int(number)):
                return number
            case ast.Name(name) if name in sizes:
                return sizes[name]
            case ast.BinOp(left, op, right) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](value(left), value(right))
        raise SyntaxError

    if axis in sizes:
        return sizes[axis]
    try:
        return value(ast.parse(axis, mode="eval").body)
    except SyntaxError:
        made_of = f"the sizes {' '.join(sizes)!r}, whole numbers, and + - * //"
        raise ShapeError(f"a buffer's shape uses {axis!r}, which is not made of {made_of}") from None
