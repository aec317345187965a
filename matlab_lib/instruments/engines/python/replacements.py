"""What some well-known names mean inside an interpreted kernel."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator
from types import BuiltinFunctionType
from typing import Any

import numpy as np

from .... import simd
from ....errors import KernelError, Place
from ....inputs import require_within
from ....parallel import MODELLED_THREADS, is_prange
from ...analysis.limits import MADE_AXES, PRINTED_LINES
from ...analysis.memory import MAKERS
from ...analysis.source import is_machinery, place, running_line
from ..probe import Iteration, Probe, Stop
from .checked_array import Buffer, made
from .tracking import Run, TrackedNumber, current, plain

_ENDS = "would end the notebook's process. A kernel ends with return"
_WAITS = "would wait for typing on each of many runs. To look inside a kernel, use print or ml.show"
_REFUSED = dict.fromkeys(["exit", "quit", "_exit", "abort"], _ENDS)
_REFUSED |= dict.fromkeys(["input", "breakpoint", "set_trace"], _WAITS)


def substitute(name: str, value: object) -> object:
    """`name` starts with a dot if it was looked up in a module."""
    name = name.removeprefix(".")
    if name in _REFUSED and callable(value) and is_machinery(getattr(value, "__module__", None)):
        return _refusal(name)
    if is_prange(value):
        return _prange
    if current.get().number:
        if isinstance(value, BuiltinFunctionType) and value.__module__ == "math":
            return _math(value)
        return _CONVERTERS.get(id(value)) or _ALWAYS.get(id(value), value)
    return _ALWAYS.get(id(value), value)


def _refusal(name: str) -> Callable:
    def refuse(*_: object, **__: object) -> None:
        raise Stop(KernelError(f"It calls {name}(), which {_REFUSED[name]}."))

    return refuse


def _prange(*bounds: int) -> Iterable[int]:
    run = current.get()
    if not run.probe or run.is_in_parallel:
        return range(*bounds)
    return _turns(run, run.probe, range(*bounds), place(*running_line()))


def _turns(run: Run, probe: Probe, values: range, loop: Place) -> Iterator[int]:
    threads, run.is_in_parallel = min(MODELLED_THREADS, len(values)), True
    try:
        for n, value in enumerate(values, 1):
            probe.shared(Iteration(loop, value, (n * threads - 1) // len(values)))
            yield value
    finally:
        run.is_in_parallel = False
        probe.shared(None)


def _print(*values: object, **options: Any) -> None:
    run = current.get()
    if run.output is None or options.get("file"):
        print(*values, **options)
    elif not run.is_muted:
        options["file"] = run.output
        print(*values, **options)
        run.is_muted = run.output.getvalue().count("\n") > PRINTED_LINES or run.output.tell() > 2000


def _maker(function: Callable) -> Callable:
    """np.zeros and its like make memory of the run, in float32 unless they are told otherwise."""
    kind, _, is_like = function.__name__.partition("_")

    def make(*args: Any, **options: Any) -> Any:
        args = tuple(arg.real_view if type(arg) is Buffer else plain(arg) for arg in args)
        if not is_like and (shape := args[0] if args else options.get("shape")) is not None:
            size = math.prod(map(operator.index, shape if np.iterable(shape) else [shape]))
            require_within(size, simd.MAX_SCRATCH, "a kernel makes arrays with a size of")
        array = function(*args, **options)
        dtype = options.get("dtype", [*args[2 if kind == "full" else 1 :], None][0])
        if (
            array.dtype not in (np.float32, np.float64)
            or not 0 < array.ndim <= MADE_AXES
            or "order" in options
        ):
            return array
        array = np.ascontiguousarray(array, array.dtype if is_like or dtype is not None else np.float32)
        if kind == "empty":
            array.fill(np.nan)  # real leftovers are often zeros, which would let a mistake pass by luck
        return made(current.get(), array, is_blank=kind == "empty")

    return make


def _conversion(function: Callable, copies: bool) -> Callable:
    """A buffer is a float32 array already."""

    def convert(*args: Any, **options: Any) -> Any:
        if args and type(args[0]) is Buffer and len(args) <= 2 and options.keys() <= {"dtype"}:
            buffer, dtype = args[0], options.get("dtype", [*args[1:], None][0])
            if dtype is None or np.dtype(dtype) == buffer.real_view.dtype:
                is_moved = function is np.ascontiguousarray and not buffer.real_view.flags.c_contiguous
                return buffer.copy() if copies or is_moved else buffer
        return function(*args, **options)

    return convert


def _math(function: Callable) -> Callable:
    def call(*args: Any) -> Any:
        if len(args) != 1 or not isinstance(args[0], TrackedNumber):
            return function(*args)
        result = function(args[0].plain)
        is_data = isinstance(result, float)
        return current.get().computed(function.__name__, (args[0].plain,), result) if is_data else result

    return lambda *args, **options: function(*args, **options) if options else call(*args)


class _Whole(int):
    """What int() makes of data. It is most often an index, but the product of two is work on data."""

    def __mul__(self, other: int) -> int:
        product = int(self) * other if type(other) is not _Whole else int(self) * int(other)
        if type(other) is _Whole:
            current.get().computed("multiply", (int(self), int(other)), product)
        return product


class _Converter(type):
    """`int`, `float` or a NumPy float type, except that what it makes of data is still followed."""

    real: type

    def __call__(cls, *args: Any, **options: Any) -> Any:
        if args and isinstance(args[0], TrackedNumber):
            return current.get().follow((_Whole if cls.real is int else cls.real)(args[0].plain))
        if args and isinstance(args[0], str) and any(map(str.isdigit, args[0])) and current.get().has_quoted:
            current.get().leave_out("unfollowed")
        return cls.real(*args, **options)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, cls.real)

    def __or__(cls, other: Any) -> Any:
        return cls.real | getattr(other, "real", other)

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.real

    def __hash__(cls) -> int:
        return hash(cls.real)

    def __getattr__(cls, name: str) -> Any:
        return getattr(cls.real, name)


_CONVERTERS = {
    id(real): _Converter(real.__name__, (), {"real": real, "dtype": np.dtype(real)})
    for real in (int, float, np.float32, np.float64)
}
_ALWAYS = {id(print): _print} | {id(function): _maker(function) for function in MAKERS}
_ALWAYS |= {id(function): _conversion(function, False) for function in (np.asarray, np.ascontiguousarray)}
_ALWAYS |= {id(function): _conversion(function, True) for function in (np.array, np.copy)}
