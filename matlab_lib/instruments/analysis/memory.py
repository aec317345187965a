"""One buffer of a run: its name, shape and values, and its address in the cache model."""

import math
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from ... import simd
from ...cache import FLOAT_BYTES
from ...errors import BoundsError, Place, Shape, out_of_bounds
from ...view import row_major

# Each buffer of a run starts at a multiple of this many bytes. As many again lie free just before it, where
# machine code keeps a header that says which buffer it is.
ALIGNMENT = simd.ALIGNMENT

# The NumPy functions whose results count as memory of the run when a kernel calls them.
ARRAY_MAKERS: list[Callable] = [np.zeros, np.ones, np.empty, np.full]
ARRAY_MAKERS += [np.zeros_like, np.ones_like, np.empty_like, np.full_like]


@dataclass(frozen=True, eq=False)
class Memory:
    """`values` is flat, and is longer than `shape` says if it was padded."""

    name: str
    values: np.ndarray
    shape: Shape
    is_shaped: bool = False  # the kernel sees it with its axes, and not flat
    is_scratch: bool = False  # the kernel made it
    is_blank: bool = False  # the kernel made it with np.empty

    @property
    def array(self) -> np.ndarray:
        return self.values[: math.prod(self.shape)].reshape(self.shape)

    @property
    def view(self) -> np.ndarray:
        """What the kernel is handed."""
        return self.array if self.is_shaped and len(self.shape) > 1 else self.values

    def element(self, offset: int) -> str:
        """The element at this offset as the kernel would write it, such as "c[5]" or "C[1, 2]"."""
        return f"{self.name}{[int(at) for at in np.unravel_index(offset, self.view.shape)]}"

    def copy(self) -> "Memory":
        """An aligned copy, with room before it for a header."""
        spare = np.empty(len(self.values) + 2 * ALIGNMENT // FLOAT_BYTES, np.float32)
        bytes_to_boundary = -spare.ctypes.data % ALIGNMENT
        start = (bytes_to_boundary + ALIGNMENT) // FLOAT_BYTES
        values = spare[start : start + len(self.values)]
        values[:] = self.values
        return replace(self, values=values)

    def has_values_of(self, other: "Memory") -> bool:
        """Bit for bit, so that a NaN equals itself."""
        return np.array_equal(self.values.view(np.uint32), other.values.view(np.uint32))


def overrun(
    name: str, whole: Shape, start: int, shape: Shape, strides: Shape, index: Shape, is_write: bool
) -> BoundsError:
    """The error for a bad `index` into a view, which lies at `start` in a buffer whose shape is `whole`.

    If the view is a row, the error is about the whole buffer: `A[i][k]` is reported as `A[i, k]`.
    """
    leading_axes = len(whole) - len(shape)
    axes = zip(shape, strides, row_major(shape), strict=True)
    is_contiguous = all(size <= 1 or stride == plain for size, stride, plain in axes)
    has_shape_of_row = leading_axes >= 0 and whole[leading_axes:] == shape
    starts_a_row = start % (math.prod(shape) or 1) == 0
    if is_contiguous and has_shape_of_row and starts_a_row:
        steps = zip(row_major(whole), whole, strict=True)
        first_element = [start // (stride or 1) % (size or 1) for stride, size in steps]
        return out_of_bounds(name, (*first_element[:leading_axes], *index), whole, is_write)
    kind = "view" if len(shape) > 1 else "slice"
    return out_of_bounds(f"(a {kind} of {name})", index, shape, is_write)


def scratch_name(made_at: Place, arguments: Collection[str]) -> str:
    """A buffer that a kernel makes goes by the variable it is given to, unless that is an argument's name."""
    statements = made_at.text.split(";")
    making = [text for text in statements if re.search("zeros|empty|scratch|copy", text)]
    assignment = re.match(r" *(\w+) *(:[^=]+)?=[^=]", (making or statements)[0])  # name = or name: type =
    name = assignment[1] if assignment and assignment[1] != "else" else "scratch"
    return f"new {name}" if name in arguments else name


class Layout:
    """Modelled addresses: buffers lie in the order in which they appear, each starting on a cache line."""

    def __init__(self, line_floats: int) -> None:
        self.line_floats = line_floats
        self.start: dict[Memory, int] = {}  # in floats
        self.end = 0

    def add(self, memory: Memory) -> None:
        self.start[memory] = self.end
        lines = math.ceil(len(memory.values) / self.line_floats)
        self.end += lines * self.line_floats
