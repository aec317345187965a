"""The words that vector kernels are written in.

This is their meaning in plain Python. Compiled, each becomes real vector instructions, and a `width` must
then be a constant: a number, or a name that is set outside the kernel.

The words work on lists and flat arrays. When a tool such as `ml.trace` runs a kernel, it passes buffers that
have methods of their own for whole vectors, and it sets `listener`. That is how each operation gets counted.
"""

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from numbers import Real
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from .cache import FLOAT_BYTES
from .errors import not_whole, out_of_bounds
from .inputs import whole_number

__all__ = [
    "Vector",
    "fma",
    "gather",
    "lane_sum",
    "load",
    "maximum",
    "minimum",
    "prefetch",
    "scatter",
    "scratch",
    "splat",
    "store",
]

MAX_WIDTH = 256
MAX_SCRATCH = 2**28
ALIGNMENT = 128  # bytes: the longest cache line of any common processor

T = TypeVar("T")


class Buffer(Protocol):
    """A row of numbers in memory: a list, a flat array, or what `ml.trace` passes in their place."""

    def __len__(self) -> int: ...
    def __getitem__(self, index: int, /) -> float: ...
    def __setitem__(self, index: int, value: float, /) -> None: ...


# It is given each operation's name, operands and result, and returns what the kernel gets as the result.
Listener = Callable[[str, tuple["Vector", ...], Any], Any]
listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


class Vector:
    """A few float32 values, its lanes, which one instruction works on together."""

    __slots__ = ("_lanes",)
    __array_ufunc__ = None  # so that `numpy_scalar * vector` comes here

    def __init__(self, lanes: ArrayLike) -> None:
        if isinstance(lanes, list | tuple):
            lanes = [_plain(lane) for lane in lanes]
        self._lanes = np.asarray(lanes, np.float32)

    @property
    def lanes(self) -> np.ndarray:
        return _report("lanes", (self,), self._lanes)

    def __add__(self, other: "Vector | float") -> "Vector":
        return _lane_by_lane("add", operator.add, self, self._widened(other))

    def __radd__(self, other: float) -> "Vector":
        return _lane_by_lane("add", operator.add, self._widened(other), self)

    def __sub__(self, other: "Vector | float") -> "Vector":
        return _lane_by_lane("subtract", operator.sub, self, self._widened(other))

    def __rsub__(self, other: float) -> "Vector":
        return _lane_by_lane("subtract", operator.sub, self._widened(other), self)

    def __mul__(self, other: "Vector | float") -> "Vector":
        return _lane_by_lane("multiply", operator.mul, self, self._widened(other))

    def __rmul__(self, other: float) -> "Vector":
        return _lane_by_lane("multiply", operator.mul, self._widened(other), self)

    def __truediv__(self, other: "Vector | float") -> "Vector":
        return _lane_by_lane("divide", operator.truediv, self, self._widened(other))

    def __rtruediv__(self, other: float) -> "Vector":
        return _lane_by_lane("divide", operator.truediv, self._widened(other), self)

    def __neg__(self) -> "Vector":
        return _report("negate", (self,), Vector(-self._lanes))

    def __len__(self) -> int:
        return len(self._lanes)

    def __getitem__(self, lane: int) -> float:
        if not 0 <= lane < len(self):
            raise out_of_bounds("the vector", (int(lane),), (len(self),), is_write=False)
        return _report("lane", (self,), self._lanes[lane])

    def __iter__(self) -> Iterator[float]:
        return (self[lane] for lane in range(len(self)))

    def __repr__(self) -> str:
        return f"Vector([{', '.join(f'{x:g}' for x in self._lanes)}])"

    def _widened(self, other: "Vector | float") -> "Vector":
        """A single number goes with every lane. Anything else is left for `_lanes_of` to check."""
        if isinstance(other, Real):
            return Vector(np.full(len(self), _plain(other), np.float32))
        return other  # type: ignore[return-value]


def load(buffer: Buffer, start: int, width: int) -> Vector:
    """The `width` neighbouring elements from `buffer[start]` on."""
    return _read("load", buffer, start, 1, width)


def gather(buffer: Buffer, start: int, stride: int, width: int) -> Vector:
    """`buffer[start]`, `buffer[start + stride]`, and so on, for `width` lanes."""
    return _read("gather", buffer, start, stride, width)


def store(buffer: Buffer, start: int, v: Vector) -> None:
    """Write the lanes of `v` side by side from `buffer[start]` on."""
    _write("store", buffer, start, 1, v)


def scatter(buffer: Buffer, start: int, stride: int, v: Vector) -> None:
    """Write the lanes of `v` to `buffer[start]`, `buffer[start + stride]`, and so on."""
    _write("scatter", buffer, start, stride, v)


def splat(x: float, width: int) -> Vector:
    """The number `x` in every lane."""
    if not isinstance(x, Real):
        raise TypeError(f"splat copies one number into every lane, but was given a {type(x).__name__}")
    return _report("splat", (), Vector(np.full(_width(width), _plain(x), np.float32)))


def fma(x: Vector, y: Vector, acc: Vector) -> Vector:
    """`x * y + acc` in each lane. The product is not rounded before it is added."""
    left, right, addend = _lanes_of("fma", x, y, acc)
    return _report("fma", (x, y, acc), Vector(left.astype(np.float64) * right + addend))


def minimum(x: Vector, y: Vector) -> Vector:
    """In each lane, `x` if `x < y`, and otherwise `y`."""
    left, right = _lanes_of("minimum", x, y)
    return _report("minimum", (x, y), Vector(np.where(left < right, left, right)))


def maximum(x: Vector, y: Vector) -> Vector:
    """In each lane, `x` if `x > y`, and otherwise `y`."""
    left, right = _lanes_of("maximum", x, y)
    return _report("maximum", (x, y), Vector(np.where(left > right, left, right)))


def lane_sum(v: Vector) -> float:
    """The lanes of `v` added from first to last, as one float32."""
    (lanes,) = _lanes_of("lane_sum", v)
    return _report("lane_sum", (v,), lanes.cumsum()[-1])  # NumPy's sum would add them in another order


def scratch(like: Buffer, size: int) -> Buffer:
    """A new zeroed buffer of the same kind as `like`, starting on a cache line."""
    size = whole_number(size, "the size of a scratch buffer", least=0, most=MAX_SCRATCH)
    if hasattr(like, "scratch"):
        return like.scratch(size)
    if isinstance(like, list):
        return [np.float32(0)] * size  # type: ignore[list-item]
    # NumPy may put an array anywhere, so ask for a little more, and skip to where a cache line begins.
    spare = np.zeros(size + ALIGNMENT // FLOAT_BYTES, np.float32)
    address = spare.ctypes.data
    bytes_to_next_line = -address % ALIGNMENT
    start = bytes_to_next_line // FLOAT_BYTES
    return spare[start : start + size]


def prefetch(buffer: Buffer, index: int) -> None:
    """Hint that `buffer[index]` is wanted soon. It reads nothing, so any index is allowed."""


def _lane_by_lane(
    name: str, operation: Callable[[np.ndarray, np.ndarray], np.ndarray], x: Vector, y: Vector
) -> Vector:
    left, right = _lanes_of(name, x, y)
    return _report(name, (x, y), Vector(operation(left, right)))


def _report(name: str, operands: tuple[Vector, ...], result: T) -> T:
    listen = listener.get()
    return listen(name, operands, result) if listen else result


def _plain(number: T) -> T:
    """While a kernel is traced, each number that it reads is wrapped, with the number itself as `plain`."""
    return getattr(number, "plain", number)


def _width(width: int) -> int:
    if type(width) is int and 0 < width <= MAX_WIDTH:  # the common case, quickly
        return width
    return whole_number(width, "a vector's width", most=MAX_WIDTH)


def _lanes_of(name: str, *vectors: Vector) -> list[np.ndarray]:
    """The lanes of the operands of the word `name`, which must be vectors of one width."""
    lanes = []
    for v in vectors:
        if not isinstance(v, Vector):
            raise TypeError(f"{name} works on vectors, not on {v!r}; simd.splat(x, width) makes one")
        lanes.append(v._lanes)
        if len(v._lanes) != len(lanes[0]):
            raise ValueError(f"{name} needs vectors of one width, not {len(lanes[0])} and {len(v)}")
    return lanes


def _indices(buffer: Buffer, start: int, stride: int, width: int, is_write: bool) -> list[int]:
    """Where each lane is in the buffer. It raises BoundsError, for the first lane that is outside."""
    name = getattr(buffer, "name", "the buffer")
    if getattr(buffer, "ndim", 1) > 1:
        raise TypeError(f"{name} has rows, and the simd words work along one: pass them {name}[i]")
    try:
        start, stride = operator.index(start), operator.index(stride)
    except TypeError:
        first_index = start + 0 * stride  # a float if either of them is one
        if isinstance(first_index, Real):
            raise not_whole(name, first_index) from None
        raise
    size = len(buffer)
    indices = list(range(start, start + width * stride, stride)) if stride else [start] * width
    if 0 <= indices[0] < size and 0 <= indices[-1] < size:
        return indices
    outside = next(index for index in indices if not 0 <= index < size)
    if hasattr(buffer, "overrun"):
        raise buffer.overrun((outside,), is_write)
    raise out_of_bounds(name, (outside,), (size,), is_write)


def _read(name: str, buffer: Buffer, start: int, stride: int, width: int) -> Vector:
    indices = _indices(buffer, start, stride, _width(width), is_write=False)
    if hasattr(buffer, "read_lanes"):
        return Vector(buffer.read_lanes(name, indices))
    return Vector([buffer[index] for index in indices])


def _write(name: str, buffer: Buffer, start: int, stride: int, v: Vector) -> None:
    if isinstance(start, Vector) or isinstance(stride, Vector):
        raise TypeError(f"{name} takes the place first and the vector last")
    (lanes,) = _lanes_of(name, v)
    indices = _indices(buffer, start, stride, len(lanes), is_write=True)
    if hasattr(buffer, "write_lanes"):
        buffer.write_lanes(name, indices, lanes)
    else:
        for index, lane in zip(indices, v, strict=True):
            buffer[index] = lane
