"""The half of a kernel's array that hands work to NumPy. `checked_array.py` adds the indexing.

Any NumPy function or method is called on the real memory, so that no write is lost. A result that is a view
of that memory is wrapped again. The probe is told that each operand was read once and each output written
once, and the work inside NumPy is noted as left out.
"""

from collections.abc import Callable, Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from ...analysis.memory import Memory
from .run_state import RunState
from .tracking import TrackedNumber, forward_attributes

# Attributes and functions that say what an array is like, and read none of it.
_DESCRIPTIONS = {"dtype", "flags", "itemsize", "nbytes", "ndim", "shape", "size", "strides"}
_DESCRIPTIONS |= {"iscomplexobj", "isrealobj", "may_share_memory", "result_type", "shares_memory"}
_PRODUCTS = {"dot", "matmul"}
_ARITHMETIC = {"add", "subtract", "multiply", "divide"}


class WrappedArray(np.lib.mixins.NDArrayOperatorsMixin):
    """A NumPy view of one Memory. A slice, a row or a reshape of it is another, on the same Memory."""

    ndim = 1  # declared here so that it is an ordinary attribute, and is not forwarded

    def __init__(self, memory: Memory, state: RunState, view: np.ndarray) -> None:
        self.memory = memory
        self.name = memory.name
        self.real_view = view
        self.ndim = view.ndim
        self._state = state
        # Where the view lies in `memory.values`, in elements.
        self._start = _bytes_into(memory, view) // view.itemsize
        self._strides = tuple([stride // view.itemsize for stride in view.strides])
        state.costly_steps += 1

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """Make `isinstance(a, np.ndarray)` true, since kernels ask it.

        A real subclass of ndarray would pass too, but C code would reach its memory without calling any
        method here, unchecked and uncounted. `isinstance` also asks `__class__`, while `type` does not.
        """
        return np.ndarray

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        self._state.leave_out("unfollowed")
        return np.array(self.real_view, dtype, copy=copy)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[object, ...]:
        return np.asarray(self).__reduce_ex__(protocol)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: object, **options: object) -> object:
        name = ufunc.__name__ if method == "__call__" else method
        return self._call_numpy(name, getattr(ufunc, method), inputs, options)

    def __array_function__(
        self,
        function: Callable[..., object],
        _types: object,
        args: Sequence[object],
        options: dict[str, object],
    ) -> object:
        # The function itself would come back here if `unwrap` missed an array, such as one in a deque.
        implementation = getattr(function, "_implementation", function)
        return self._call_numpy(function.__name__, implementation, args, options)

    def _forwarded(self, name: str) -> object:
        """An attribute of ndarray that this class does not define."""
        if name in _DESCRIPTIONS:
            return getattr(self.real_view, name)
        method = getattr(np.ndarray, name)
        if callable(method):
            return lambda *args, **options: self._call_numpy(name, method, (self, *args), options)
        attribute = getattr(self.real_view, name)
        if isinstance(attribute, np.ndarray):
            return rewrap(attribute, [self])
        self._state.leave_out("unfollowed")
        return attribute

    def _call_numpy(
        self, name: str, function: Callable[..., object], args: Sequence[object], options: dict[str, object]
    ) -> object:
        self._state.costly_steps += 1
        inputs: list[WrappedArray] = []
        outputs: list[WrappedArray] = []
        args = unwrap(args, inputs)
        options = {key: unwrap(value, outputs if key == "out" else inputs) for key, value in options.items()}
        probe = self._state.probe
        if probe is None or name in _DESCRIPTIONS:
            return rewrap(function(*args, **options), inputs + outputs)

        if name in _PRODUCTS | _ARITHMETIC:
            probe.evaluating(function, args[:2])
        # A function such as `sort` writes to an input, which only a comparison can show.
        before = [array.real_view.tobytes() for array in inputs]
        result = rewrap(function(*args, **options), inputs + outputs)
        if not outputs:
            outputs = [x for x, old in zip(inputs, before, strict=True) if x.real_view.tobytes() != old]

        if name in _PRODUCTS:
            inputs = inputs[:2]  # a third is the output
        elif not outputs and _is_only_views(result):
            return result
        for array in inputs:
            array._report_each("read")
        if name in _PRODUCTS:
            is_scaling = np.ndim(args[0]) == 0 or np.ndim(args[1]) == 0
            terms = 1 if is_scaling else np.shape(args[0])[-1]
            probe.computed_whole(name, "multiply", np.size(unwrap(result, [])) * terms)
        elif name in _ARITHMETIC:
            probe.computed_whole(name, name, np.size(unwrap(result, [])))
        for array in outputs:
            array._report_each("write")
        self._state.leave_out("whole arrays")
        return self._state.track(result)

    def _offsets(self) -> np.ndarray:
        """An array of this shape that holds each element's offset in memory."""
        offsets = self._start
        indices_by_axis: Sequence[Any] = np.indices(self.real_view.shape, sparse=True)
        for indices, stride in zip(indices_by_axis, self._strides, strict=True):
            offsets = offsets + indices * stride
        return np.asarray(offsets)

    def _report_each(self, kind: str, index: Any = ...) -> None:
        """Tell the probe of one access to each element that `index` picks."""
        if probe := self._state.probe:
            for offset in self._offsets()[index].ravel().tolist():
                probe.accessed(kind, self.memory, (offset,))


forward_attributes(WrappedArray, np.ndarray)


def unwrap(value: Any, found: list[WrappedArray]) -> Any:
    """`value` with the real thing in place of each wrapped array and number. The arrays go in `found`."""
    if type(value) in (list, tuple):
        return type(value)([unwrap(item, found) for item in value])
    if isinstance(value, WrappedArray):
        found.append(value)
        return value.real_view
    if isinstance(value, TrackedNumber):
        return value.plain
    return value


def rewrap(result: Any, operands: list[WrappedArray]) -> object:
    """`result` with a wrapped array in place of each view of an operand's memory."""
    if type(result) in (list, tuple):
        return type(result)([rewrap(item, operands) for item in result])
    if not isinstance(result, np.ndarray) or isinstance(result, WrappedArray):
        return result
    for operand in operands:
        if result is operand.real_view:
            return operand
        memory = operand.memory
        if result.base is not None and 0 <= _bytes_into(memory, result) <= memory.values.nbytes:
            if type(result) is np.ndarray and result.dtype == memory.values.dtype:
                return type(operand)(memory, operand._state, result)
            operand._state.leave_out("unfollowed")  # a view of another class or element type
    return result


def _is_only_views(result: Any) -> bool:
    if type(result) in (list, tuple):
        return all(isinstance(part, WrappedArray) for part in result)
    return isinstance(result, WrappedArray)


def _bytes_into(memory: Memory, view: np.ndarray) -> int:
    """How far the first element of `view` lies past the start of `memory`."""
    return view.__array_interface__["data"][0] - memory.values.__array_interface__["data"][0]
