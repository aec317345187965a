"""The words that vector kernels are written in.

This is their meaning in plain Python. Compiled, each becomes real vector instructions, and a `width`
must then be a constant: a number, or a name that is set outside the kernel.
"""

import operator
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from numbers import Real
from typing import Any

import numpy as np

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

Buffer = Any  # a list, a flat array, or one of the engines' stand-ins for them

# While a kernel is traced, this hears of each operation on lanes: (name, operands, result) -> result.
listener: ContextVar[Callable[[str, tuple, Any], Any] | None] = ContextVar("listener", default=None)


def _lane_by_lane(name: str, function: Callable, swap: bool = False) -> Callable[[Any, Any], "Vector"]:
    def method(self: "Vector", other: Any) -> "Vector":
        if isinstance(other, Real):
            other = Vector(np.full(len(self), _plain(other), np.float32))
        x, y = (other, self) if swap else (self, other)
        return _report(name, (x, y), Vector(function(*_lanes_of(name, x, y))))

    return method


class Vector:
    """A few float32 values, its lanes, which one instruction works on together."""

    __slots__ = ("_lanes",)
    __array_ufunc__ = None  # so that `numpy_scalar * vector` comes here

    def __init__(self, lanes: Any) -> None:
        self._lanes = np.asarray(
            list(map(_plain, lanes)) if isinstance(lanes, list | tuple) else lanes, np.float32
        )

    @property
    def lanes(self) -> np.ndarray:
        return _report("lanes", (self,), self._lanes)

    __add__, __radd__ = _lane_by_lane("add", operator.add), _lane_by_lane("add", operator.add, True)
    __sub__, __rsub__ = _lane_by_lane("subtract", operator.sub), _lane_by_lane("subtract", operator.sub, True)
    __mul__, __rmul__ = _lane_by_lane("multiply", operator.mul), _lane_by_lane("multiply", operator.mul, True)

    __truediv__ = _lane_by_lane("divide", operator.truediv)
    __rtruediv__ = _lane_by_lane("divide", operator.truediv, True)

    def __neg__(self) -> "Vector":
        return _report("negate", (self,), Vector(-self._lanes))

    def __len__(self) -> int:
        return len(self._lanes)

    def __getitem__(self, lane: int) -> Any:
        if not 0 <= lane < len(self):
            raise out_of_bounds("the vector", (int(lane),), (len(self),), False)
        return _report("lane", (self,), self._lanes[lane])

    def __iter__(self) -> Iterator[Any]:
        return (self[lane] for lane in range(len(self)))

    def __repr__(self) -> str:
        return f"Vector([{', '.join(f'{x:g}' for x in self._lanes)}])"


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


def lane_sum(v: Vector) -> Any:
    """The lanes of `v` added from first to last, as one float32."""
    return _report("lane_sum", (v,), _lanes_of("lane_sum", v)[0].cumsum()[-1])


def scratch(like: Buffer, size: int) -> Buffer:
    """A new zeroed buffer of the same kind as `like`, starting on a cache line."""
    size = whole_number(size, "the size of a scratch buffer", 0, MAX_SCRATCH)
    if hasattr(like, "scratch"):
        return like.scratch(size)
    if isinstance(like, list):
        return [np.float32(0)] * size
    spare = np.zeros(size + 32, np.float32)
    return spare[-spare.ctypes.data % 128 // 4 :][:size]


def prefetch(buffer: Buffer, index: int) -> None:
    """Hint that `buffer[index]` is wanted soon. It reads nothing, so any index is allowed."""


def _report(name: str, operands: tuple, result: Any) -> Any:
    listen = listener.get()
    return listen(name, operands, result) if listen else result


def _plain(number: Any) -> Any:
    """While a kernel is traced, the numbers that it reads come wrapped."""
    return getattr(number, "plain", number)


def _width(width: int) -> int:
    if type(width) is int and 0 < width <= MAX_WIDTH:  # the common case, quickly
        return width
    return whole_number(width, "a vector's width", 1, MAX_WIDTH)


def _lanes_of(name: str, *vectors: Vector) -> list[np.ndarray]:
    lanes = []
    for v in vectors:
        if not isinstance(v, Vector):
            raise TypeError(f"{name} works on vectors, not on {v!r}; simd.splat(x, width) makes one")
        lanes.append(v._lanes)
        if len(v._lanes) != len(lanes[0]):
            raise ValueError(f"{name} needs vectors of one width, not {len(lanes[0])} and {len(v)}")
    return lanes


def _indices(buffer: Buffer, start: int, stride: int, width: int, is_write: bool) -> list[int]:
    name = getattr(buffer, "name", "the buffer")
    if getattr(buffer, "ndim", 1) > 1:
        raise TypeError(f"{name} has rows, and the simd words work along one: pass them {name}[i]")
    try:
        start, stride, size = operator.index(start), operator.index(stride), len(buffer)
    except TypeError:
        if isinstance(start + stride, Real):
            raise not_whole(name, start + 0 * stride) from None
        raise
    indices = list(range(start, start + width * stride, stride)) if stride else [start] * width
    if not (0 <= start < size and 0 <= indices[-1] < size):
        first = next(index for index in indices if not 0 <= index < size)
        if hasattr(buffer, "overrun"):
            raise buffer.overrun((first,), is_write)
        raise out_of_bounds(name, (first,), (size,), is_write)
    return indices


def _read(name: str, buffer: Buffer, start: int, stride: int, width: int) -> Vector:
    indices = _indices(buffer, start, stride, _width(width), False)
    if hasattr(buffer, "read_lanes"):
        return Vector(buffer.read_lanes(name, indices))
    return Vector([buffer[index] for index in indices])


def _write(name: str, buffer: Buffer, start: int, stride: int, v: Vector) -> None:
    if isinstance(start, Vector) or isinstance(stride, Vector):
        raise TypeError(f"{name} takes the place first and the vector last")
    (lanes,) = _lanes_of(name, v)
    indices = _indices(buffer, start, stride, len(lanes), True)
    if hasattr(buffer, "write_lanes"):
        buffer.write_lanes(name, indices, lanes)
    else:
        for index, lane in zip(indices, v, strict=True):
            buffer[index] = lane
