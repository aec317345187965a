"""The values that a kernel is called with: a Memory for each array, and plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ...elements import FLOAT32, FLOAT64
from .memory import Memory

Argument = Memory | int | float


@dataclass(frozen=True)
class TypeRules:
    """The types of what a kernel makes for itself. The defaults hold unless the reader asks for types."""

    lanes_keep_type: bool = False  # a vector has the type of its buffer. Otherwise loads give float32
    makes_float32: bool = True  # `np.zeros(n)` is float32. Otherwise it is float64, as in NumPy

    @classmethod
    def for_dtype(cls, dtype: np.dtype | None) -> "TypeRules":
        """Where every argument has this type or, given None, its own."""
        if dtype is None:  # which cannot be compared with a dtype, since NumPy takes it for float64
            return cls(lanes_keep_type=True, makes_float32=False)
        return cls(lanes_keep_type=dtype != FLOAT32, makes_float32=dtype != FLOAT64)


@dataclass(frozen=True)
class Arguments:
    """A run works on copies of these, so they never change, and a run can start again in the other engine."""

    values: tuple[Argument, ...]
    order: tuple[int, ...]  # the position of each among the verb's own arguments
    terms: int = 0  # M * N * K if this is a plain product
    output: int | None = None  # which of the memories gets a task's answer. None if the kernel returns it
    rules: TypeRules = TypeRules()

    @property
    def memories(self) -> list[Memory]:
        return [value for value in self.values if isinstance(value, Memory)]

    @property
    def views(self) -> list[np.ndarray | int | float]:
        """The values as plain NumPy arrays and numbers."""
        return [value.view if isinstance(value, Memory) else value for value in self.values]

    @property
    def elements(self) -> int:
        return sum(memory.size for memory in self.memories)

    def copy(self) -> "Arguments":
        copies = [value.copy() if isinstance(value, Memory) else value for value in self.values]
        return replace(self, values=tuple(copies))


def count_elements(args: Sequence[object]) -> int:
    """How many the NumPy arrays among `args` hold, found without copying them."""
    return sum(arg.size for arg in args if isinstance(arg, np.ndarray))
