"""The values that a kernel is called with: a Memory for each array, and plain numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from ...inputs import as_float32
from ...products import Operand
from .memory import Memory

Argument = Memory | int | float


@dataclass(frozen=True)
class Arguments:
    """A run works on copies of these, so they never change, and a run can start again in the other engine."""

    values: tuple[Argument, ...]
    order: tuple[int, ...]  # the position of each among the verb's own arguments
    terms: int = 0  # M * N * K if this is a plain product
    output: int | None = None  # which of the memories gets a task's answer. None if the kernel returns it

    @property
    def memories(self) -> list[Memory]:
        return [value for value in self.values if isinstance(value, Memory)]

    @property
    def views(self) -> list[np.ndarray | int | float]:
        """The values as plain NumPy arrays and numbers."""
        return [value.view if isinstance(value, Memory) else value for value in self.values]

    @property
    def elements(self) -> int:
        return sum(len(memory.values) for memory in self.memories)

    def copy(self) -> "Arguments":
        copies = [value.copy() if isinstance(value, Memory) else value for value in self.values]
        return replace(self, values=tuple(copies))


def converted(name: str, value: object) -> Argument:
    """One of a reader's values as an argument. An array becomes row-major float32."""
    if isinstance(value, Memory):
        return value
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    array = as_float32(value, name)
    if isinstance(value, Operand) and len(value.pad):
        return Memory(name, np.append(array, value.pad).astype(np.float32), array.shape)
    return Memory(name, array.ravel(), array.shape)


def count_elements(args: Sequence[object]) -> int:
    """How many the NumPy arrays among `args` hold, found without copying them."""
    return sum(arg.size for arg in args if isinstance(arg, np.ndarray))
