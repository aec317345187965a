"""What a kernel that runs in Python gets in place of an array.

Each index is checked as C would need it to be, so a negative one is an error, and each access is reported to
the probe. Whatever is not indexing, or a copy, goes to NumPy by way of `wrapped_array.py`.
"""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ....elements import ELEMENT_TYPES
from ....errors import BoundsError, Shape, not_whole
from ...analysis.memory import Extent, Memory, is_by_columns, overrun
from .run_state import RunState
from .tracking import INTEGERS, NUMBERS, plain
from .wrapped_array import WrappedArray, rewrap, unwrap

IS_FLAT = "is flat, so it takes one index: row * row_length + column"
_FLOATS = (float, np.floating)
_STRIDED = {"load": "gather", "store": "scatter"}


class CheckedArray(WrappedArray):
    def __init__(self, memory: Memory, state: RunState, view: np.ndarray) -> None:
        WrappedArray.__init__(self, memory, state, view)
        self._values = memory.values
        self._rows: dict[int, CheckedArray] = {}  # kept, since `A[i][k]` asks for a row every time
        # An int below one of these lengths takes a fast path. A length is 0 where its path does not apply.
        self._flat_length = 0
        self._shortcut_length = 0
        self._step = 0
        if view.ndim == 1:
            self._flat_length = len(view)
            self._step = self._strides[0]
        is_index_an_offset = self._start == 0 and self._step == 1
        if state.probe and is_index_an_offset and (shortcut := state.probe.shortcut(memory)):
            self._shortcut_length = len(view)
            self._log, self._read_code, self._write_code = shortcut

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and 0 <= index < self._shortcut_length:
            self._log(self._read_code + index)
            number = self._state.number_class()
            number.plain = self._values[index]
            return number
        offset: int | None
        if type(index) is int and 0 <= index < self._flat_length:
            offset = self._start + index * self._step
        elif type(index) is int and index in self._rows:
            return self._rows[index]
        else:
            offset = self._checked_offset(index, is_write=False)
            if offset is None:
                return self._read_many(index)
        state = self._state
        if state.probe is None:
            return self._values[offset]
        state.probe.accessed("read", self.memory, (offset,))
        if not state.tracks_data:
            return self._values[offset]
        number = state.number_class()  # `state.track` written out, to save a call on every read
        number.plain = self._values[offset]
        return number

    def __setitem__(self, index: Any, value: Any) -> None:
        is_tracked = type(value) is self._state.number_class
        if is_tracked and type(index) is int and 0 <= index < self._shortcut_length:
            self._log(self._write_code + index)
            self._values[index] = value.plain
            return
        offset: int | None
        if type(index) is int and 0 <= index < self._flat_length:
            offset = self._start + index * self._step
        else:
            offset = self._checked_offset(index, is_write=True)
            if offset is None:
                self._write_many(index, value)
                return
        if is_tracked:
            value = value.plain
        if not isinstance(value, NUMBERS):
            self._require_one_number(value)
        self._values[offset] = value
        probe = self._state.probe
        if probe is not None:
            probe.accessed("write", self.memory, (offset,))

    def __len__(self) -> int:
        return len(self.real_view)

    def __bool__(self) -> bool:
        """Kernels that were written for lists ask `if not A`, which NumPy would refuse."""
        return bool(self[0]) if self._flat_length == 1 else len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        if self._state.is_muted:
            return self.name  # formatting an array is slow, and nobody will read it
        return f"{self.name} = {self.real_view}"

    # simd.py looks for these four methods by name. It has checked the indices already.

    def read_lanes(self, kind: str, indices: list[int]) -> np.ndarray:
        self._report_lanes(kind, indices)
        return self.real_view[indices]

    def write_lanes(self, kind: str, indices: list[int], lanes: np.ndarray) -> None:
        self.real_view[indices] = lanes
        self._report_lanes(kind, indices)

    def scratch(self, size: int, dtype: np.dtype) -> "CheckedArray":
        return new_scratch(self._state, np.zeros(size, dtype))

    def overrun(self, index: Shape, is_write: bool) -> BoundsError:
        whole, view = Extent.of(self.memory.view), Extent.of(self.real_view)
        return overrun(self.name, whole, self._start, view, index, is_write)

    def _report_lanes(self, kind: str, indices: list[int]) -> None:
        state = self._state
        if self._step != 1 and len(indices) > 1:  # neighbours along this axis are apart in memory
            kind = _STRIDED.get(kind, kind)
        if state.probe:
            state.probe.accessed(kind, self.memory, [self._start + index * self._step for index in indices])
        state.widest_vector = max(state.widest_vector, len(indices))

    # These are not left to NumPy, because element by element their counts are complete.

    def fill(self, value: float) -> None:
        self[...] = value

    def tolist(self) -> list[object]:
        if self.ndim > 1:
            return [row.tolist() for row in self]
        return [number.item() for number in self]

    def copy(self, order: str = "C") -> Any:
        return self.astype(self.real_view.dtype, order)

    def astype(self, dtype: DTypeLike, order: Any = "K", *more: Any, **options: Any) -> Any:
        """A counted copy. It is read and written in the order in which the copy lies."""
        view = self.real_view
        if self.ndim == 0 or np.dtype(dtype) not in ELEMENT_TYPES:
            return self._call_numpy("astype", np.ndarray.astype, (self, dtype, order, *more), options)
        array = view.astype(dtype, order, *more, **options)
        if array is view:
            return self
        if order in ("A", "K"):
            array = np.asarray(array, order="F" if is_by_columns(view) else "C")
        copied = new_scratch(self._state, array)
        if probe := self._state.probe:
            sources = self._offsets().ravel("F" if is_by_columns(array) else "C")
            for target, offset in enumerate(sources.tolist()):
                probe.accessed("read", self.memory, (offset,))
                probe.accessed("write", copied.memory, (target,))
        return copied

    def __copy__(self) -> object:
        return self.copy()

    def __deepcopy__(self, _memo: object) -> object:
        return self.copy()

    def flatten(self, order: str = "C") -> object:
        if order == "C":
            return self.copy().ravel()
        return self._call_numpy("flatten", np.ndarray.flatten, (self, order), {})

    # Indexing, off the fast paths.

    def _checked_offset(self, index: Any, *, is_write: bool) -> int | None:
        """Check an index of any kind. Return its offset in memory if it picks one element, or else None."""
        shape = self.real_view.shape
        if type(index) is tuple and len(index) == self.ndim == 2:  # `A[i, j]` is worth a fast path too
            i, j = index
            if type(i) is type(j) is int and 0 <= i < shape[0] and 0 <= j < shape[1]:
                return self._start + i * self._strides[0] + j * self._strides[1]

        parts = tuple(map(plain, index if type(index) is tuple else (index,)))  # data can be an index
        is_element = len(parts) == self.ndim
        offset = self._start
        axis = 0
        for position, part in enumerate(parts):
            if type(part) is int and axis < self.ndim and 0 <= part < shape[axis]:
                offset += part * self._strides[axis]
                axis += 1
                continue
            if not isinstance(part, INTEGERS):
                is_element = False
            if part is ...:  # the parts after it belong to the last axes
                axis = self.ndim - sum(later is not None for later in parts[position + 1 :])
            elif part is not None:  # None makes a new axis, and uses none
                axes_used = self._check_part(part, parts, axis, is_write=is_write)
                if is_element:
                    offset += int(part) * self._strides[axis]
                axis += axes_used
        return offset if is_element else None

    def _check_part(self, part: object, parts: Sequence[object], axis: int, *, is_write: bool) -> int:
        """Check the one of an index's `parts` that applies to `axis`. Return how many axes it uses."""
        if axis >= self.ndim:
            problem = IS_FLAT if self.ndim == 1 else f"has only {self.ndim} axes"
            raise TypeError(f"{self.name} {problem}")
        if isinstance(part, slice):  # NumPy cuts a slice to fit, so it cannot overrun
            for bound in (part.start, part.stop, part.step):
                if isinstance(bound, _FLOATS):
                    raise not_whole(self.name, bound)
            return 1
        if isinstance(part, _FLOATS):
            raise not_whole(self.name, part)
        indices = np.asarray(part)
        if indices.dtype.kind == "b":  # a mask
            return max(indices.ndim, 1)
        if indices.dtype.kind in "iu":
            outside = indices[(indices < 0) | (indices >= self.real_view.shape[axis])]
            if len(outside):
                raise self.overrun(_index_to_report(parts, axis, int(outside[0])), is_write)
        return 1

    def _read_many(self, index: object) -> object:
        """A row, a slice, or the elements that a list or an array of indices picks."""
        real_index = unwrap(index, [])
        result = rewrap(self.real_view[real_index], [self])
        if type(result) is not CheckedArray:  # NumPy has made a copy, not a view
            self._report_each("read", real_index)
            self._state.leave_out("whole arrays")
        elif type(index) is int:
            self._rows[index] = result
        return result

    def _write_many(self, index: object, value: object) -> None:
        sources: list[WrappedArray] = []
        real_index = unwrap(index, [])
        real_value = unwrap(value, sources)
        if type(value) is CheckedArray:
            # `c[i:j] += x` works in place, and then assigns the slice to itself. That is no second write.
            target = self.real_view[real_index]
            if target.__array_interface__ == real_value.__array_interface__:
                return
        self.real_view[real_index] = real_value
        for array in sources:
            array._report_each("read")
        self._report_each("write", real_index)
        if not _is_numbers(value):
            self._state.leave_out("whole arrays")

    def _require_one_number(self, value: object) -> None:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            return
        kind = "row of numbers" if isinstance(value, np.ndarray) else type(value).__name__
        hint = "; use simd.store or simd.lane_sum" if kind == "Vector" else ""
        raise TypeError(f"an element of {self.name} holds one number, not a {kind}{hint}")


CheckedArray.__name__ = "ndarray"  # Python's own error messages show this name


def new_scratch(state: RunState, array: np.ndarray, *, is_blank: bool = False) -> CheckedArray:
    """Add an array that the kernel has just made, by rows or by columns, to the buffers of the run."""
    name = state.name_for_scratch()
    strides = Extent.of(array).strides if is_by_columns(array) else None
    values = array.ravel("A")  # in the order in which they lie
    memory = Memory(name, values, array.shape, strides, is_shaped=True, is_scratch=True, is_blank=is_blank)
    if state.probe:
        state.probe.allocated(memory)
    return CheckedArray(memory, state, memory.view)


def _is_numbers(value: object) -> bool:
    """A number, or a list or tuple of them, which the kernel has worked out one by one."""
    return all(map(_is_numbers, value)) if isinstance(value, list | tuple) else isinstance(value, NUMBERS)


def _index_to_report(parts: Sequence[Any], axis: int, outside: int) -> Shape:
    """An index as whole numbers, for an error. It ends at the bad axis if it has slices, which become 0."""
    if all(isinstance(part, INTEGERS) for part in parts):
        return tuple(map(operator.index, parts))
    before = [int(part) if isinstance(part, INTEGERS) else 0 for part in parts[:axis]]
    return (*before, outside)
