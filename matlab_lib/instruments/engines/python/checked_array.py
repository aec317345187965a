"""What an interpreted kernel gets in place of an array: a real NumPy view, whose use is checked and heard."""

import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from ....errors import BoundsError, Shape, not_whole
from ...analysis import source
from ...analysis.memory import Memory, overrun, scratch_name
from .tracking import NUMBERS, Run, TrackedNumber, lend_attributes, plain

FLAT = "is flat, so it takes one index: row * row_length + column"
# Functions and attributes that say what an array is like, and read none of it.
_DESCRIBE = {"dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"}
_DESCRIBE |= {"iscomplexobj", "isrealobj", "may_share_memory", "result_type", "shares_memory"}


class Buffer(np.lib.mixins.NDArrayOperatorsMixin):
    """A slice, a row or a reshape of one is another, on the same memory."""

    ndim = 1

    def __init__(self, memory: Memory, run: Run, view: np.ndarray) -> None:
        self.memory, self.name, self.real_view, self.ndim = memory, memory.name, view, view.ndim
        self._run, self._values = run, memory.values
        self._start = (_address(view) - _address(memory.values)) // view.itemsize
        self._strides = tuple([stride // view.itemsize for stride in view.strides])
        self._length, self._step = (len(view), self._strides[0]) if view.ndim == 1 else (0, 0)
        self._rows: dict[int, Buffer] = {}
        self._logged = 0  # below this, an index is an offset and can take the probe's shortcut
        if run.probe and (self._start, self._step) == (0, 1) and (shortcut := run.probe.shortcut(memory)):
            self._logged, (self._log, self._read, self._write) = self._length, shortcut
        run.effort += 1

    @property  # type: ignore[misc]
    def __class__(self) -> type:  # so that it passes for an array with isinstance
        return np.ndarray

    # Under a line budget every step of Python is dear, so the commonest case of a long trace comes first.

    def __getitem__(self, index: Any) -> Any:
        if type(index) is int and 0 <= index < self._logged:
            self._log(self._read + index)
            datum = self._run.number()
            datum.plain = self._values[index]
            return datum
        offset: int | None
        if type(index) is int and 0 <= index < self._length:
            offset = self._start + index * self._step
        elif type(index) is int and index in self._rows:
            return self._rows[index]
        elif (offset := self._locate(index, False)) is None:
            return self._part(index)
        if (probe := self._run.probe) is None:
            return self._values[offset]
        probe.accessed("read", self.memory, (offset,))
        return self._run.follow(self._values[offset])

    def __setitem__(self, index: Any, value: Any) -> None:
        if type(value) is self._run.number and type(index) is int and 0 <= index < self._logged:
            self._log(self._write + index)
            self._values[index] = value.plain
            return
        offset: int | None
        if type(index) is int and 0 <= index < self._length:
            offset = self._start + index * self._step
        elif (offset := self._locate(index, True)) is None:
            self._assign(index, value)
            return
        if type(value) is self._run.number:
            value = value.plain
        self._values[offset] = value if isinstance(value, NUMBERS) else self._one_number(value)
        if (probe := self._run.probe) is not None:
            probe.accessed("write", self.memory, (offset,))

    def __len__(self) -> int:
        return len(self.real_view)

    def __bool__(self) -> bool:
        """Kernels that were written for lists ask `if not A`."""
        return bool(self[0]) if self._length == 1 else len(self) > 0

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return self.name if self._run.is_muted else f"{self.name} = {self.real_view}"

    def overrun(self, index: Shape, is_write: bool) -> BoundsError:
        whole, shape = self.memory.view.shape, self.real_view.shape
        return overrun(self.name, whole, self._start, shape, self._strides, index, is_write)

    # For the simd words.

    def read_lanes(self, kind: str, indices: list[int]) -> np.ndarray:
        self._heard_lanes(kind, indices)
        return self.real_view[indices]

    def write_lanes(self, kind: str, indices: list[int], lanes: np.ndarray) -> None:
        self.real_view[indices] = lanes
        self._heard_lanes(kind, indices)

    def scratch(self, size: int) -> "Buffer":
        return made(self._run, np.zeros(size, np.float32))

    def _heard_lanes(self, kind: str, indices: list[int]) -> None:
        if self._run.probe:
            self._run.probe.accessed(kind, self.memory, [self._start + at * self._step for at in indices])
        self._run.widest = max(self._run.widest, len(indices))

    # These go element by element, so their counts are complete.

    def fill(self, value: float) -> None:
        self[...] = value

    def tolist(self) -> list:
        return [item.tolist() if self.ndim > 1 else item.item() for item in self]

    def copy(self, order: str = "C") -> Any:
        if order == "F" or self.ndim == 0:
            return self._attribute("copy")(order)
        copied = made(self._run, self.real_view.copy())
        if (probe := self._run.probe) and type(copied) is Buffer:
            for target, offset in enumerate(self._offsets().ravel().tolist()):
                probe.accessed("read", self.memory, (offset,))
                probe.accessed("write", copied.memory, (target,))
        return copied

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, _: dict) -> Any:
        return self.copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return np.asarray(self).__reduce_ex__(protocol)

    def flatten(self, order: Any = "C") -> Any:
        return self.copy().ravel() if order == "C" else self._attribute("flatten")(order)

    # All else is left to NumPy, on the real memory, so that no write is lost.

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        self._run.leave_out("unfollowed")
        return np.array(self.real_view, dtype, copy=copy)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        name = ufunc.__name__ if method == "__call__" else method
        return _by_numpy(self._run, name, getattr(ufunc, method), inputs, options)

    def __array_function__(self, function: Callable, _: object, args: tuple, options: dict) -> Any:
        return _by_numpy(
            self._run, function.__name__, getattr(function, "_implementation", function), args, options
        )

    def _attribute(self, name: str) -> Any:
        if name in _DESCRIBE:
            return getattr(self.real_view, name)
        if callable(method := getattr(np.ndarray, name)):
            return lambda *args, **options: _by_numpy(self._run, name, method, (self, *args), options)
        if isinstance(found := getattr(self.real_view, name), np.ndarray):
            return _wrapped(found, [self])
        self._run.leave_out("unfollowed")
        return found

    def _offsets(self) -> np.ndarray:
        steps: Any = zip(np.indices(self.real_view.shape, sparse=True), self._strides, strict=True)
        return np.asarray(sum((at * stride for at, stride in steps), self._start))

    def _sweep(self, kind: str, index: Any = ...) -> None:
        if probe := self._run.probe:
            for offset in self._offsets()[index].ravel().tolist():
                probe.accessed(kind, self.memory, (offset,))

    def _locate(self, index: Any, is_write: bool) -> int | None:
        """Check an index. If it means one element, this is its offset in memory."""
        if type(index) is tuple and len(index) == self.ndim == 2:  # the common case, quickly
            (i, j), (rows, columns) = index, self.real_view.shape
            if type(i) is type(j) is int and 0 <= i < rows and 0 <= j < columns:
                return self._start + i * self._strides[0] + j * self._strides[1]
        shape, parts = self.real_view.shape, index if type(index) is tuple else (index,)
        offset, axis, is_element = self._start, 0, len(parts) == self.ndim
        for n, part in enumerate(parts):
            if type(part) is int and axis < self.ndim and 0 <= part < shape[axis]:
                offset, axis = offset + part * self._strides[axis], axis + 1
                continue
            is_element &= isinstance(part, int | np.integer)
            if part is None or part is ...:
                axis = axis if part is None else self.ndim - sum(x is not None for x in parts[n + 1 :])
                continue
            if axis >= self.ndim:
                raise TypeError(f"{self.name} " + (FLAT if self.ndim == 1 else f"has only {self.ndim} axes"))
            ends = (part.start, part.stop, part.step) if isinstance(part, slice) else (part,)
            for end in ends:
                if isinstance(end, float | np.floating):
                    raise not_whole(self.name, end)
            used = np.asarray(()) if isinstance(part, slice) else np.asarray(part)
            if used.dtype.kind in "iu" and len(bad := used[(used < 0) | (used >= shape[axis])]):
                raise self.overrun(_whole_index(parts, axis, int(bad[0])), is_write)
            offset += int(part) * self._strides[axis] if is_element else 0
            axis += max(used.ndim, 1) if used.dtype.kind == "b" else 1
        return offset if is_element else None

    def _part(self, index: Any) -> Any:
        part = _wrapped(self.real_view[_real(index, [])], [self])
        if type(part) is not Buffer:  # indices in a list or an array make a copy
            self._sweep("read", _real(index, []))
            self._run.leave_out("whole arrays")
        elif type(index) is int:
            self._rows[index] = part
        return part

    def _assign(self, index: Any, value: Any) -> None:
        sources: list[Buffer] = []
        index, values = _real(index, []), _real(value, sources)
        if type(value) is Buffer and self.real_view[index].__array_interface__ == values.__array_interface__:
            return  # the last act of `c[i:j] += x`, which has stored its result already
        self.real_view[index] = values
        for buffer in sources:
            buffer._sweep("read")
        self._sweep("write", index)
        if not isinstance(value, NUMBERS):
            self._run.leave_out("whole arrays")

    def _one_number(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and value.ndim == 0:
            return value
        kind = "row of numbers" if isinstance(value, np.ndarray) else type(value).__name__
        hint = "; use simd.store or simd.lane_sum" if kind == "Vector" else ""
        raise TypeError(f"an element of {self.name} holds one number, not a {kind}{hint}")


lend_attributes(Buffer, np.ndarray)
Buffer.__name__ = "ndarray"  # for Python's own messages


def made(run: Run, array: np.ndarray, is_blank: bool = False) -> Any:
    """A new C-ordered array, as memory of the run."""
    if run.is_plain:
        return array
    name = scratch_name(source.place(*source.running_line()), run.names)
    memory = Memory(name, array.reshape(-1), array.shape, is_shaped=True, is_scratch=True, is_blank=is_blank)
    if run.probe:
        run.probe.allocated(memory)
    return Buffer(memory, run, memory.view)


def _address(array: np.ndarray) -> int:
    return array.__array_interface__["data"][0]


def _whole_index(parts: Sequence[Any], axis: int, bad: int) -> Shape:
    """The index to report, with 0 standing for a slice."""
    if all(isinstance(part, int | np.integer) for part in parts):
        return tuple(map(operator.index, parts))
    return (*(int(part) if isinstance(part, int | np.integer) else 0 for part in parts[:axis]), bad)


def _real(value: Any, found: list[Buffer]) -> Any:
    """`value` with the real thing in place of each buffer and each followed number."""
    if type(value) is Buffer:
        found.append(value)
        return value.real_view
    if type(value) in (list, tuple):
        return type(value)([_real(item, found) for item in value])
    return plain(value) if isinstance(value, TrackedNumber) else value


def _wrapped(result: Any, operands: list[Buffer]) -> Any:
    """`result` as a buffer, if it is a view of one."""
    if type(result) in (list, tuple):
        return type(result)([_wrapped(item, operands) for item in result])
    for buffer in operands if isinstance(result, np.ndarray) and type(result) is not Buffer else ():
        values = buffer.memory.values
        is_inside = result.base is not None and 0 <= _address(result) - _address(values) <= values.nbytes
        if result is buffer.real_view:
            return buffer
        if is_inside and type(result) is np.ndarray and result.dtype == values.dtype:
            return Buffer(buffer.memory, buffer._run, result)
        if is_inside:
            buffer._run.leave_out("unfollowed")
    return result


def _by_numpy(run: Run, name: str, function: Callable, args: tuple, options: dict) -> Any:
    """Call a function of whole arrays. Each operand counts as read once, and the work inside is left out."""
    operands: list[Buffer] = []
    outputs: list[Buffer] = []
    run.effort += 1
    args = _real(args, operands)
    options = {key: _real(value, outputs if key == "out" else operands) for key, value in options.items()}
    before = [buffer.real_view.tobytes() for buffer in operands] if run.probe else []
    result = _wrapped(function(*args, **options), operands + outputs)
    if not run.probe or name in _DESCRIBE:
        return result
    outputs = outputs or [x for x, old in zip(operands, before, strict=True) if x.real_view.tobytes() != old]
    is_product = name in ("dot", "matmul")
    parts = result if type(result) in (list, tuple) else [result]
    if not (outputs or is_product) and all(type(part) is Buffer for part in parts):
        return result  # only a new view
    for buffer in operands[: 2 if is_product else None]:
        buffer._sweep("read")
    if is_product or name in ("add", "subtract", "multiply", "divide"):
        each = np.shape(args[0])[-1] if is_product and np.ndim(args[0]) and np.ndim(args[1]) else 1
        run.probe.computed_whole(name, "multiply" if is_product else name, np.size(_real(result, [])) * each)
    for buffer in outputs:
        buffer._sweep("write")
    run.leave_out("whole arrays")
    return run.follow(result)
