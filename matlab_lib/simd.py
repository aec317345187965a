"""The words that vector kernels are written in.

This is their meaning in plain Python. Compiled, each becomes real vector instructions, and a `width` must
then be a constant: a number, or a name that is set outside the kernel.

The words work on lists and flat arrays. When a tool such as `ml.trace` runs a kernel, it passes buffers that
have methods of their own for whole vectors, and it sets `listener`. That is how each operation gets counted.

Lanes are float32, whatever they are loaded from, unless the reader has asked for types with `dtype=` or in a
task. The tool then sets `lanes_keep_type`, and a vector has the type of its buffer.
"""

import math
import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from numbers import Integral, Real
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from .elements import FLOAT32, element_type, is_integer
from .errors import not_whole, out_of_bounds
from .inputs import whole_number

__all__ = [
    "Vector",
    "convert",
    "exp",
    "fma",
    "gather",
    "lane_max",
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
lanes_keep_type: ContextVar[bool] = ContextVar("lanes_keep_type", default=False)


class Vector:
    """A few values of one type, its lanes, which one instruction works on together."""

    __slots__ = ("_lanes",)
    __array_ufunc__ = None  # so that `numpy_scalar * vector` comes here

    def __init__(self, lanes: ArrayLike, dtype: DTypeLike = FLOAT32) -> None:
        if isinstance(lanes, list | tuple):
            lanes = [_plain(lane) for lane in lanes]
        self._lanes = np.asarray(lanes, dtype)

    @property
    def dtype(self) -> np.dtype:
        return self._lanes.dtype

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
        return _lane_by_lane("divide", _divide, self, self._widened(other))

    def __rtruediv__(self, other: float) -> "Vector":
        return _lane_by_lane("divide", _divide, self._widened(other), self)

    def __neg__(self) -> "Vector":
        return _report("negate", (self,), Vector(-self._lanes, self.dtype))

    def __len__(self) -> int:
        return len(self._lanes)

    def __getitem__(self, lane: int) -> float:
        if not 0 <= lane < len(self):
            raise out_of_bounds("the vector", (int(_plain(lane)),), (len(self),), is_write=False)
        return _report("lane", (self,), self._lanes[_plain(lane)])

    def __iter__(self) -> Iterator[float]:
        return (self[lane] for lane in range(len(self)))

    def __repr__(self) -> str:
        lanes = ", ".join(str(x) if is_integer(self.dtype) else f"{x:g}" for x in self._lanes)
        return f"Vector([{lanes}])" if self.dtype == FLOAT32 else f"Vector([{lanes}], {self.dtype})"

    def _widened(self, other: "Vector | float") -> "Vector":
        """A single number goes with every lane. Anything else is left for `_lanes_of` to check."""
        if isinstance(other, Real):
            return _filled(other, len(self), self.dtype)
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


def splat(x: float, width: int, dtype: DTypeLike = np.float32) -> Vector:
    """The number `x` in every lane."""
    if not isinstance(x, Real):
        raise TypeError(f"splat copies one number into every lane, but was given a {type(x).__name__}")
    return _report("splat", (), _filled(x, _width(width), element_type(dtype)))


def convert(v: Vector, dtype: DTypeLike) -> Vector:
    """The lanes of `v` in another type.

    A float that becomes an integer loses its fraction, and stops at the ends of the type's range. An integer
    that becomes a narrower one wraps round.
    """
    (lanes,) = _lanes_of("convert", v)
    dtype = element_type(dtype)
    if is_integer(dtype) and not is_integer(v.dtype):
        lanes = np.array([_saturated(lane, dtype) for lane in lanes.tolist()], dtype)
    return _report("convert", (v,), Vector(lanes.astype(dtype), dtype))


def fma(x: Vector, y: Vector, acc: Vector) -> Vector:
    """`x * y + acc` in each lane. The product is not rounded before it is added.

    Python has no type that holds the product of two float64s, so here, unlike in machine code, that one is.
    """
    left, right, addend = _lanes_of("fma", x, y, acc)
    if x.dtype == FLOAT32:
        left = left.astype(np.float64)
    return _report("fma", (x, y, acc), Vector(left * right + addend, x.dtype))


def minimum(x: Vector | float, y: Vector | float) -> Vector:
    """In each lane, `x` if `x < y`, and otherwise `y`. One of them may be a single number."""
    return _lane_by_lane("minimum", lambda x, y: np.where(x < y, x, y), *_both_vectors(x, y))


def maximum(x: Vector | float, y: Vector | float) -> Vector:
    """In each lane, `x` if `x > y`, and otherwise `y`. One of them may be a single number."""
    return _lane_by_lane("maximum", lambda x, y: np.where(x > y, x, y), *_both_vectors(x, y))


def exp(v: Vector) -> Vector:
    """e to the power of each lane. Below `exp_range` it is 0, and above it infinity."""
    (lanes,) = _lanes_of("exp", v)
    if is_integer(v.dtype):
        raise TypeError(f"exp needs floats, not lanes of {v.dtype}. First use simd.convert(v, np.float32)")
    lowest, highest = exp_range(v.dtype)
    powers = np.exp(np.clip(lanes, lowest, highest))
    powers[lanes < lowest] = 0
    powers[lanes > highest] = np.inf
    return _report("exp", (v,), Vector(powers, v.dtype))


def exp_range(dtype: np.dtype) -> tuple[float, float]:
    """Just inside where the result stops being a float with all its bits."""
    return (-87.3, 88.72) if dtype == FLOAT32 else (-708.3, 709.78)


def lane_max(v: Vector) -> float:
    """The largest of the lanes of `v`, or NaN if any is."""
    (lanes,) = _lanes_of("lane_max", v)
    return _report("lane_max", (v,), lanes.max())


def lane_sum(v: Vector) -> float:
    """The lanes of `v` added from first to last. Floats keep their type, and integers add in 64 bits."""
    (lanes,) = _lanes_of("lane_sum", v)
    return _report("lane_sum", (v,), lanes.cumsum()[-1])  # NumPy's sum would add them in another order


def scratch(like: Buffer, size: int) -> Buffer:
    """A new zeroed buffer of the same kind as `like`, starting on a cache line."""
    size = whole_number(size, "the size of a scratch buffer", least=0, most=MAX_SCRATCH)
    dtype = _lane_type(like)
    if hasattr(like, "scratch"):
        return like.scratch(size, dtype)
    if isinstance(like, list):
        return [np.float32(0)] * size  # type: ignore[list-item]
    # NumPy may put an array anywhere, so ask for a little more, and skip to where a cache line begins.
    spare = np.zeros(size + ALIGNMENT // dtype.itemsize, dtype)
    address = spare.ctypes.data
    bytes_to_next_line = -address % ALIGNMENT
    start = bytes_to_next_line // dtype.itemsize
    return spare[start : start + size]


def prefetch(buffer: Buffer, index: int) -> None:
    """Hint that `buffer[index]` is wanted soon. It reads nothing, so any index is allowed."""


def _lane_by_lane(
    name: str, operation: Callable[[np.ndarray, np.ndarray], np.ndarray], x: Vector, y: Vector
) -> Vector:
    left, right = _lanes_of(name, x, y)
    return _report(name, (x, y), Vector(operation(left, right), x.dtype))


def _both_vectors(x: Any, y: Any) -> tuple[Vector, Vector]:
    if isinstance(x, Vector):
        return x, x._widened(y)
    if isinstance(y, Vector):
        return y._widened(x), y
    return x, y  # which `_lanes_of` refuses


def _divide(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    if is_integer(left.dtype):
        raise TypeError(f"lanes of {left.dtype} do not divide. First use simd.convert(v, np.float32)")
    return left / right


def _filled(x: Any, width: int, dtype: np.dtype) -> Vector:
    number = _plain(x)
    if is_integer(dtype):
        if not isinstance(number, Integral):
            raise TypeError(f"lanes of {dtype} cannot hold {number}. First use simd.convert(v, np.float32)")
        number = dtype.type(int(number))  # which raises OverflowError if it does not fit
    return Vector(np.full(width, number, dtype), dtype)


def _saturated(x: float, dtype: np.dtype) -> int:
    bounds = np.iinfo(dtype)
    return 0 if math.isnan(x) else int(max(bounds.min, min(x, bounds.max)))


def _lane_type(buffer: Buffer) -> np.dtype:
    """Of a vector that is loaded from this buffer."""
    if lanes_keep_type.get() and hasattr(buffer, "dtype"):
        return element_type(buffer.dtype, "the buffer's type")
    return FLOAT32


def _mixed_types(name: str, first: np.dtype, second: np.dtype) -> TypeError:
    message = f"{name} cannot mix {first} and {second}. Change one with simd.convert(v, dtype)"
    if not lanes_keep_type.get():
        message += ". Loads give float32 lanes, unless a verb's dtype= or a task asks for other types"
    elif FLOAT32 in (first, second):
        message += ". A splat is float32 unless it is told otherwise, as in simd.splat(0, width, dtype)"
        message += ". So are the library's vector kernels, as in kernels.packed(dtype=np.float64)"
    return TypeError(message)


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
    """The lanes of the operands of the word `name`, which must be vectors of one width and one type."""
    lanes = []
    for v in vectors:
        if not isinstance(v, Vector):
            raise TypeError(f"{name} works on vectors, not on {v!r}; simd.splat(x, width) makes one")
        lanes.append(v._lanes)
        if len(v._lanes) != len(lanes[0]):
            raise ValueError(f"{name} needs vectors of one width, not {len(lanes[0])} and {len(v)}")
        if v._lanes.dtype != lanes[0].dtype:
            raise _mixed_types(name, lanes[0].dtype, v.dtype)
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
        return Vector(buffer.read_lanes(name, indices), _lane_type(buffer))
    return Vector([buffer[index] for index in indices], _lane_type(buffer))


def _write(name: str, buffer: Buffer, start: int, stride: int, v: Vector) -> None:
    if isinstance(start, Vector) or isinstance(stride, Vector):
        raise TypeError(f"{name} takes the place first and the vector last")
    (lanes,) = _lanes_of(name, v)
    if lanes_keep_type.get() and getattr(buffer, "dtype", v.dtype) != v.dtype:
        raise _mixed_types(name, _lane_type(buffer), v.dtype)
    indices = _indices(buffer, start, stride, len(lanes), is_write=True)
    if hasattr(buffer, "write_lanes"):
        buffer.write_lanes(name, indices, lanes)
    else:
        for index, lane in zip(indices, v, strict=True):
            buffer[index] = lane
