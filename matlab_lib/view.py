"""A view: a buffer, a shape, strides and an offset. It is how NumPy and PyTorch describe an array."""

import math
import os
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from types import EllipsisType
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from . import lazy
from .errors import BoundsError, LimitError, Shape, ShapeError
from .inputs import REAL_KINDS

MAX_RANK = 64  # as in NumPy
MAX_COPIED = 2**27
MAX_PRINTED = 200

Sizes = int | Iterable[int]  # a shape, strides or axes, as a reader may write them
IndexItem = int | slice | EllipsisType | None
Index = IndexItem | tuple[IndexItem, ...]


def row_major(shape: Shape) -> Shape:
    """The strides, in elements, of an array that is stored row after row."""
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


@dataclass(frozen=True, init=False, repr=False, eq=False)
class View:
    """Element `[i, j, ...]` is `buffer[offset + i * strides[0] + j * strides[1] + ...]`.

    Strides count elements, and are row-major by default. A list or a flat array is shared, never copied.
    """

    buffer: Any  # the reader's own list or array
    shape: Shape
    strides: Shape
    offset: int

    def __init__(
        self, buffer: ArrayLike, shape: Sizes, strides: Sizes | None = None, offset: int = 0
    ) -> None:
        values = _numbers(buffer, "a buffer")
        if values.ndim != 1:
            raise ShapeError(f"a buffer is flat, but this one has shape {values.shape}")
        if not _is_whole(offset):
            raise TypeError(f"offset must be a whole number, not {offset!r}")
        shape = _shape(shape)
        if strides is None and math.prod(shape) > len(values):
            raise ShapeError(
                f"shape {shape} needs {math.prod(shape)} elements, but the buffer has {len(values)}"
            )
        strides = row_major(shape) if strides is None else _whole_numbers(strides, "strides")
        if len(strides) != len(shape):
            raise ShapeError(f"shape {shape} needs one stride for each axis, but the strides are {strides}")
        is_writable = isinstance(buffer, list | np.ndarray | array | bytearray)
        vars(self).update(  # a frozen dataclass allows no plain assignment
            buffer=buffer if is_writable else values, shape=shape, strides=strides, offset=int(offset)
        )
        self._require_inside()

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_contiguous(self) -> bool:
        """Whether reading row by row walks through the buffer one element at a time."""
        axes = zip(self.shape, self.strides, row_major(self.shape), strict=True)
        return self.size == 0 or all(size == 1 or stride == plain for size, stride, plain in axes)

    def locate(self, index: Iterable[int]) -> int:
        """Where in the buffer `index` leads."""
        return self.offset + sum(i * stride for i, stride in zip(index, self.strides, strict=True))

    # These describe the same buffer anew, and copy nothing where they can avoid it.

    @property
    def T(self) -> "View":
        return self.transpose()

    def transpose(self, *axes: Sizes) -> "View":
        """The same axes in another order: by default, reversed."""
        rank = len(self.shape)
        given = _whole_numbers(_unpack(axes), "axes") if axes else range(rank)[::-1]
        order = [axis + rank if axis < 0 else axis for axis in given]
        if sorted(order) != list(range(rank)):
            raise ShapeError(f"{given} does not name each axis of shape {self.shape} once")
        shape = [self.shape[axis] for axis in order]
        strides = [self.strides[axis] for axis in order]
        return self._alias(shape, strides, self.offset)

    def broadcast_to(self, shape: Sizes) -> "View":
        """Repeat along new leading axes, and along axes of size 1, by giving them a stride of 0."""
        shape = _shape(shape)
        added = len(shape) - len(self.shape)
        if added < 0 or any(old not in (1, new) for old, new in zip(self.shape, shape[added:], strict=True)):
            raise ShapeError(f"cannot broadcast shape {self.shape} to {shape}: only a size of 1 can repeat")
        kept = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self._alias(shape, [0] * added + kept, self.offset)

    def __getitem__(self, index: Index) -> Any:
        if (offset := self._element(index)) is not None:
            return self.buffer[offset]
        part = self._select(index)
        is_element = not part.shape and not any(item is ... for item in _as_tuple(index))
        return self.buffer[part.offset] if is_element else part

    def reshape(self, *shape: Sizes, copy: bool | None = None) -> "View":
        """The same elements in the same reading order, on the same buffer if any strides can do that.

        One size may be -1, for "whatever fits". `copy=False` refuses to copy, and `copy=True` always does.
        """
        new = self._fitted(_unpack(shape))
        reason = self.why_copy(new)
        if reason and copy is False:
            raise ShapeError(f"cannot reshape {self.shape} to {new} without a copy: {reason}")
        source = self.copy() if reason or copy else self
        if source.is_contiguous:
            return source._alias(new, row_major(new), source.offset)
        # One step along a new axis passes over a known number of elements. See how far that leads.
        return self._alias(new, [self._distance(count) for count in row_major(new)], self.offset)

    def why_copy(self, *shape: Sizes) -> str | None:
        """Why `reshape(shape)` has to copy, or None if it is free.

        Two neighbouring axes run together evenly if the outer stride is the inner size times the inner
        stride. Otherwise there is a seam between them, and the new shape must have a break at each seam.
        """
        breaks = row_major(self._fitted(_unpack(shape)))
        if self.size == 0:
            return None
        axes = [axis for axis, size in enumerate(self.shape) if size > 1]
        for outer, inner in pairwise(axes):
            size, stride = self.shape[inner], self.strides[inner]
            period = row_major(self.shape)[outer]  # elements in one step of the outer axis
            if self.strides[outer] != size * stride and period not in breaks:
                return (
                    f"the stride of axis {outer} is {self.strides[outer]}, not {size} * {stride} = "
                    f"{size * stride}, so there is a seam after every {period} elements, "
                    "and the new shape has no break there"
                )
        return None

    # These read or write the elements.

    def copy(self) -> "View":
        """A contiguous view of a new buffer."""
        return View(self.to_numpy().ravel(), self.shape)

    def to_numpy(self) -> np.ndarray:
        """A copy of the elements, with the buffer's dtype."""
        return np.asarray(self.buffer)[self._offsets()].reshape(self.shape)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a View becomes a NumPy array only by copying")
        return np.asarray(self.to_numpy(), dtype)

    def __setitem__(self, index: Index, value: ArrayLike) -> None:
        part = self._select(index)
        values = _numbers(value, "what is written").copy()  # in case they lie in this very buffer
        offsets = part._offsets()
        if isinstance(self.buffer, np.ndarray) and np.isscalar(value):
            values = np.array(value, self.buffer.dtype)  # so that a number too large is refused, not wrapped
        try:
            values = np.broadcast_to(values, part.shape).ravel()
        except ValueError:
            raise ShapeError(f"cannot write shape {values.shape} into shape {part.shape}") from None
        if isinstance(self.buffer, np.ndarray):
            self.buffer[offsets] = values
        else:
            for offset, item in zip(offsets.tolist(), values.tolist(), strict=True):
                self.buffer[offset] = item

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a view with no axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))

    def __repr__(self) -> str:
        header = f"View(shape={self.shape}, strides={self.strides}, offset={self.offset})"
        return f"{header}\n{self.to_numpy()}" if 0 < self.size <= MAX_PRINTED else header

    def _repr_html_(self) -> str:
        return lazy.display.draw_view(self)._repr_html_()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write its picture to an .svg file."""
        lazy.display.draw_view(self).save(path)

    def _alias(self, shape: Iterable[int], strides: Iterable[int], offset: int) -> "View":
        """A view of elements that this one reaches, so that nothing needs checking again."""
        view = object.__new__(View)
        vars(view).update(buffer=self.buffer, shape=_shape(shape), strides=tuple(strides), offset=offset)
        return view

    def _element(self, index: Index) -> int | None:
        """The offset for a plain index to one element: the common case, quickly."""
        if type(index) is not tuple or len(index) != len(self.shape):
            return None
        offset = self.offset
        for at, size, stride in zip(index, self.shape, self.strides, strict=True):
            if type(at) is not int or not 0 <= at < size:
                return None
            offset += at * stride
        return offset

    def _select(self, index: Index) -> "View":
        """The part that an index picks. A slice changes an axis, and a whole number removes one."""
        shape, strides = [], []
        offset, axis = self.offset, 0
        for item in self._spelled_out(index):
            if item is None:
                shape.append(1)
                strides.append(0)
                continue
            size, stride = self.shape[axis], self.strides[axis]
            if isinstance(item, slice):
                chosen = range(size)[item]
                shape.append(len(chosen))
                strides.append(stride * chosen.step)
                offset += stride * chosen.start
            elif -size <= item < size:
                offset += stride * (int(item) % size)
            else:
                raise BoundsError(f"index {item} is outside axis {axis} of shape {self.shape}")
            axis += 1
        return self._alias(shape, strides, self.offset if 0 in shape else offset)

    def _spelled_out(self, index: Index) -> list[int | slice | None]:
        """An index with `:` for each axis that `...` stands for, or that it leaves out at the end."""
        items = _as_tuple(index)
        for item in items:
            if not (item is None or item is ... or isinstance(item, slice) or _is_whole(item)):
                raise TypeError(f"a view is indexed by whole numbers, slices, None and ..., not by {item!r}")
        given = [item for item in items if not isinstance(item, EllipsisType)]
        missing_axes = len(self.shape) - sum(item is not None for item in given)
        if missing_axes < 0 or items.count(...) > 1:
            raise IndexError(f"too many indices for shape {self.shape}: {index!r}")
        at = items.index(...) if ... in items else len(items)
        return [*given[:at], *[slice(None)] * missing_axes, *given[at:]]

    def _fitted(self, shape: object) -> Shape:
        """`shape` with its -1 worked out."""
        asked = sizes = _whole_numbers(shape, "a shape")
        if asked.count(-1) == 1:
            known = math.prod(size for size in asked if size != -1)
            if known == 0 or self.size % known:
                raise ShapeError(f"cannot reshape {self.shape} to {asked}: no one size fits in place of -1")
            sizes = tuple(self.size // known if size == -1 else size for size in asked)
        count = math.prod(_shape(sizes))
        if count != self.size:
            raise ShapeError(f"cannot reshape {self.shape} to {asked}: {self.size} elements are not {count}")
        return sizes

    def _distance(self, count: int) -> int:
        """How far the element that is `count` places on in reading order lies from the first."""
        index = [count // step % size for step, size in zip(row_major(self.shape), self.shape, strict=True)]
        return self.locate(index) - self.offset

    def _offsets(self) -> np.ndarray:
        """Where each element lies, in reading order."""
        if self.size > MAX_COPIED:
            raise LimitError(f"a view copies or writes up to {MAX_COPIED:,} elements, not {self.size:,}")
        if self.size == 0:
            return np.zeros(0, int)
        offsets = np.array([self.offset])
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size > 1:
                offsets = np.add.outer(offsets, np.arange(size) * stride).ravel()
        return offsets

    def _require_inside(self) -> None:
        extent = f"the buffer has {len(self.buffer)} elements"
        if self.size == 0:
            if not 0 <= self.offset <= len(self.buffer):
                raise BoundsError(f"the offset is {self.offset}, but {extent}")
            return
        axes = list(zip(self.shape, self.strides, strict=True))
        for sign in (-1, 1):  # the corners that lie lowest and highest in memory
            corner = [size - 1 if sign * stride > 0 else 0 for size, stride in axes]
            if not 0 <= self.locate(corner) < len(self.buffer):
                raise BoundsError(
                    f"with shape {self.shape}, strides {self.strides} and offset {self.offset}, "
                    f"element {corner} would be buffer[{self.locate(corner)}], but {extent}"
                )


def _is_whole(value: object) -> TypeGuard[int]:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _as_tuple(index: Index) -> tuple[IndexItem, ...]:
    return index if isinstance(index, tuple) else (index,)


def _unpack(arguments: tuple[Sizes, ...]) -> object:
    """So that `f(3, 4)` means `f((3, 4))`."""
    return arguments[0] if len(arguments) == 1 else arguments


def _whole_numbers(value: object, name: str) -> Shape:
    items: list[int] = []
    for item in value if isinstance(value, Iterable) else [value]:
        if not _is_whole(item):
            raise TypeError(f"{name} must be made of whole numbers, not {value!r}")
        if len(items) == MAX_RANK:
            raise LimitError(f"a view has at most {MAX_RANK} axes")
        items.append(int(item))
    return tuple(items)


def _shape(value: object) -> Shape:
    shape = _whole_numbers(value, "a shape")
    if any(size < 0 for size in shape):
        raise ShapeError(f"shape {shape} has a negative size; only reshape takes -1, and only once")
    return shape


def _numbers(value: object, name: str) -> np.ndarray:
    try:
        values = np.asarray(value)
    except ValueError:
        raise ShapeError(f"{name} cannot be ragged, with rows of different lengths") from None
    if values.dtype.kind not in REAL_KINDS:
        raise TypeError(f"{name} must hold real numbers, not {values.dtype} values")
    return values
