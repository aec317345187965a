"""One buffer of a run: its name, shape and strides, and its address in the cache model."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from ...errors import BoundsError, Place, Shape, out_of_bounds
from ...view import row_major

ALIGNMENT = 128  # bytes. As much again lies free before each buffer, where machine code keeps notes about it

# The NumPy functions whose results count as memory of the run when a kernel calls them.
MAKERS: list[Callable] = [np.zeros, np.ones, np.empty, np.full]
MAKERS += [np.zeros_like, np.ones_like, np.empty_like, np.full_like]


@dataclass(frozen=True, eq=False)
class Memory:
    """`values` is flat, and is longer than `shape` says if it was padded."""

    name: str
    values: np.ndarray
    shape: Shape
    is_shaped: bool = False  # the kernel sees it with its axes, and not flat
    is_scratch: bool = False  # the kernel made it
    is_blank: bool = False  # with np.empty

    @property
    def array(self) -> np.ndarray:
        return self.values[: math.prod(self.shape)].reshape(self.shape)

    @property
    def view(self) -> np.ndarray:
        """What the kernel is handed."""
        return self.array if self.is_shaped and len(self.shape) > 1 else self.values

    def element(self, offset: int) -> str:
        """As the kernel would write it."""
        return f"{self.name}{[int(at) for at in np.unravel_index(offset, self.view.shape)]}"

    def copy(self) -> "Memory":
        spare = np.empty(len(self.values) + ALIGNMENT // 2, np.float32)
        start = (ALIGNMENT + -spare.ctypes.data % ALIGNMENT) // 4
        values = spare[start : start + len(self.values)]
        values[:] = self.values
        return replace(self, values=values)

    def has_values_of(self, other: "Memory") -> bool:
        """Bit for bit, so that a NaN equals itself."""
        return np.array_equal(self.values.view(np.uint32), other.values.view(np.uint32))


def overrun(
    name: str, whole: Shape, start: int, shape: Shape, strides: Shape, index: Shape, is_write: bool
) -> BoundsError:
    """The error for `index` in a view of a buffer. `A[i][k]` is reported as `A[i, k]`."""
    leading = len(whole) - len(shape)
    is_dense = all(size <= 1 or x == y for size, x, y in zip(shape, strides, row_major(shape), strict=True))
    if leading >= 0 and whole[leading:] == shape and is_dense and start % (math.prod(shape) or 1) == 0:
        row = [
            start // (stride or 1) % (size or 1) for stride, size in zip(row_major(whole), whole, strict=True)
        ]
        return out_of_bounds(name, (*row[:leading], *index), whole, is_write)
    return out_of_bounds(f"(a {'view' if len(shape) > 1 else 'slice'} of {name})", index, shape, is_write)


def scratch_name(made_at: Place, arguments: Collection[str]) -> str:
    """A buffer that a kernel makes goes by the variable it is given to, unless that is an argument's name."""
    statements = sorted(
        made_at.text.split(";"), key=lambda text: not re.search("zeros|empty|scratch|copy", text)
    )
    match = re.match(r" *(\w+) *(:[^=]+)?=[^=]", statements[0])
    name = match[1] if match and match[1] != "else" else "scratch"
    return f"new {name}" if name in arguments else name


class Layout:
    """Modelled addresses: buffers lie in the order in which they appear, each starting on a cache line."""

    def __init__(self, line_floats: int) -> None:
        self.line_floats = line_floats
        self.start: dict[Memory, int] = {}  # in floats
        self.end = 0

    def add(self, memory: Memory) -> None:
        self.start[memory] = self.end
        self.end += -(-len(memory.values) // self.line_floats) * self.line_floats
