"""One buffer of a run: its name, shape, layout and values, and its address in the cache model."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from ... import simd
from ...cache import Cache
from ...elements import FLOAT32
from ...errors import BoundsError, LimitError, Place, Shape, out_of_bounds

# Each buffer of a run starts at a multiple of this many bytes. As many again lie free just before it, where
# machine code keeps a header that says which buffer it is.
ALIGNMENT = simd.ALIGNMENT

# The NumPy functions whose results count as memory of the run when a kernel calls them.
SHAPED_MAKERS: list[Callable] = [np.zeros, np.ones, np.empty, np.full]
ARRAY_MAKERS: list[Callable] = [*SHAPED_MAKERS, np.zeros_like, np.ones_like, np.empty_like, np.full_like]


@dataclass(frozen=True, eq=False)
class Memory:
    """`values` is flat, and holds any padding too: between the rows or columns, or after the last element.

    An element's "offset" is its index in `values`. The type of `values` is the buffer's element type.
    """

    name: str
    values: np.ndarray
    shape: Shape
    strides: Shape | None = None  # in elements. None if it is row-major, with nothing between the rows
    is_shaped: bool = False  # the kernel sees it with its axes, and not flat
    is_scratch: bool = False  # the kernel made it
    is_blank: bool = False  # the kernel made it with np.empty

    @property
    def dtype(self) -> np.dtype:
        return self.values.dtype

    @property
    def size(self) -> int:
        """How many elements a kernel can reach. The padding between rows is not among them."""
        return math.prod(self.shape) if self.strides else len(self.values)

    @property
    def is_stored_by_columns(self) -> bool:
        return self.strides is not None and self.strides[0] < self.strides[-1]

    @property
    def array(self) -> np.ndarray:
        if self.strides is None:
            return self.values[: math.prod(self.shape)].reshape(self.shape)
        byte_strides = [stride * self.dtype.itemsize for stride in self.strides]
        return np.ndarray(self.shape, self.dtype, self.values, strides=byte_strides)

    @property
    def view(self) -> np.ndarray:
        """What the kernel is handed."""
        return self.array if self.is_shaped and len(self.shape) > 1 else self.values

    def description(self, times: str) -> str:
        """Its shape, and its type and layout unless they are the usual ones: "3 x 4 int8 by columns"."""
        words = [f" {times} ".join(map(str, self.shape))]
        if self.dtype != FLOAT32:
            words.append(self.dtype.name)
        if self.is_stored_by_columns:
            words.append("by columns")
        if self.size < len(self.values):
            words.append("padded")
        return " ".join(words)

    def offsets(self) -> list[int]:
        """Of the elements that a kernel can reach, from the lowest."""
        if self.strides is None:
            return list(range(len(self.values)))
        return sorted(np.tensordot(self.strides, np.indices(self.shape), axes=1).ravel().tolist())

    def element(self, offset: int) -> str:
        """The element at this offset as the kernel would write it, such as "c[5]" or "C[1, 2]"."""
        return f"{self.name}{list(Extent.of(self.view).index_at(offset))}"

    def copy(self) -> "Memory":
        """An aligned copy, with room before it for a header."""
        spare = np.empty(self.values.nbytes + 2 * ALIGNMENT, np.uint8)
        bytes_to_boundary = -spare.ctypes.data % ALIGNMENT
        start = bytes_to_boundary + ALIGNMENT
        values = spare[start : start + self.values.nbytes].view(self.dtype)
        values[:] = self.values
        return replace(self, values=values)

    def in_row_major(self) -> "Memory":
        return replace(self, values=self.array.ravel(), strides=None) if self.strides else self

    def has_values_of(self, other: "Memory") -> bool:
        """Bit for bit, so that a NaN equals itself."""
        bits = f"u{self.dtype.itemsize}"
        return np.array_equal(self.values.view(bits), other.values.view(bits))


def span(shape: Shape, strides: Shape) -> int:
    """How many elements lie from the first of an array to its last, padding included."""
    return 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))


def is_by_columns(array: np.ndarray) -> bool:
    """Whether it is column-major with no padding. Numba keeps that order in a copy, and no other."""
    return array.flags.f_contiguous and not array.flags.c_contiguous


def blank_value(dtype: np.dtype) -> float:
    """What np.empty is filled with. Real leftovers are often zeros, which let a mistake pass by luck."""
    return math.nan if dtype.kind == "f" else np.iinfo(dtype).max


@dataclass(frozen=True)
class Extent:
    """The shape and the strides, in elements, of a buffer or of a view of one."""

    shape: Shape
    strides: Shape

    @classmethod
    def of(cls, array: np.ndarray) -> "Extent":
        return cls(array.shape, tuple(stride // array.itemsize for stride in array.strides))

    def index_at(self, offset: int) -> Shape:
        """The index of the element at this offset. The axis with the longest stride takes its share first."""
        index = [0] * len(self.shape)
        for axis in sorted(range(len(index)), key=lambda axis: -self.strides[axis]):
            if self.shape[axis] > 1 and self.strides[axis]:
                index[axis], offset = divmod(int(offset), self.strides[axis])
        return tuple(index)


def overrun(name: str, whole: Extent, start: int, view: Extent, index: Shape, is_write: bool) -> BoundsError:
    """The error for a bad `index` into a `view`, which lies at `start` in a `whole` buffer.

    If the view is a row, the error is about the whole buffer: `A[i][k]` is reported as `A[i, k]`.
    """
    leading_axes = len(whole.shape) - len(view.shape)
    if leading_axes >= 0 and whole.shape[leading_axes:] == view.shape:
        axes = zip(view.shape, view.strides, whole.strides[leading_axes:], strict=True)
        has_strides_of_row = all(size <= 1 or stride == plain for size, stride, plain in axes)
        first_element = whole.index_at(start)
        if has_strides_of_row and not any(first_element[leading_axes:]):
            return out_of_bounds(name, (*first_element[:leading_axes], *index), whole.shape, is_write)
    kind = "view" if len(view.shape) > 1 else "slice"
    return out_of_bounds(f"(a {kind} of {name})", index, view.shape, is_write)


def scratch_name(made_at: Place, arguments: Collection[str]) -> str:
    """A buffer that a kernel makes goes by the variable it is given to, unless that is an argument's name."""
    statements = made_at.text.split(";")
    making = [text for text in statements if re.search("zeros|empty|scratch|copy|array|astype", text)]
    assignment = re.match(r" *(\w+) *(:[^=]+)?=[^=]", (making or statements)[0])  # name = or name: type =
    name = assignment[1] if assignment and assignment[1] != "else" else "scratch"
    return f"new {name}" if name in arguments else name


class Addresses:
    """Modelled addresses, in bytes. Buffers lie in order of appearance, each starting on a cache line."""

    def __init__(self, line_bytes: int) -> None:
        self.line_bytes = line_bytes
        self.start: dict[Memory, int] = {}
        self.end = 0

    def add(self, memory: Memory) -> None:
        self.start[memory] = self.end
        lines = math.ceil(memory.values.nbytes / self.line_bytes)
        self.end += lines * self.line_bytes

    def of(self, memory: Memory, offset: int) -> int:
        return self.start[memory] + offset * memory.dtype.itemsize

    def offset_at(self, memory: Memory, address: int) -> int:
        return (address - self.start[memory]) // memory.dtype.itemsize


def require_whole_elements(cache: Cache, item_sizes: Iterable[int]) -> None:
    """The models take each element to lie in one cache line."""
    for size in item_sizes:
        if cache.line_bytes % size:
            line = f"a cache line of {cache.line_bytes} bytes"
            raise LimitError(f"{line} does not hold a whole number of {size}-byte elements")
