"""The words that GPU kernels are written in, spelled as in `numba.cuda`. Here they run on a model of a GPU.

    @cuda.jit
    def double(x):
        i = cuda.grid(1)
        if i < len(x):
            x[i] *= 2

    double[blocks, threads_in_each](x)

On a real GPU, write `from numba import cuda` in place of `from matlab_lib import cuda`.

The model runs one thread at a time, and sets `running` to say which. It carries out the words that concern
other threads or memory itself, so their bodies here run only if they are called outside a kernel.
"""

from collections.abc import Callable, Iterable
from contextvars import ContextVar
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any, Literal, NamedTuple, NoReturn, Protocol

import numpy as np
from numpy.typing import DTypeLike

from . import lazy
from .elements import element_type, is_integer
from .errors import KernelError, NotModelled, Shape, ShapeError

__all__ = [
    "atomic",
    "blockDim",
    "blockIdx",
    "device_array",
    "device_array_like",
    "grid",
    "gridDim",
    "gridsize",
    "jit",
    "local",
    "shared",
    "synchronize",
    "syncthreads",
    "threadIdx",
    "to_device",
]

WARP = 32  # threads, which make each request together
SECTOR_BYTES = 32  # global memory is fetched in pieces of this size
BANKS = 32  # of shared memory
WORD_BYTES = 4  # each bank gives one word at a time

# Options of `jit` that change how a kernel is compiled, and not what it means.
_COMPILER_OPTIONS = {"cache", "debug", "fastmath", "inline", "lineinfo", "max_registers", "opt"}


class Dim3(NamedTuple):
    x: int
    y: int
    z: int


class Position(Protocol):
    """Where the running thread is."""

    threadIdx: Dim3
    blockIdx: Dim3
    blockDim: Dim3
    gridDim: Dim3


running: ContextVar[Position] = ContextVar("running")


def _position(word: str) -> Position:
    return running.get(None) or _outside_a_kernel(word)


def _outside_a_kernel(word: str) -> NoReturn:
    raise KernelError(f"cuda.{word} means something only in a kernel, launched as kernel[grid, block](...)")


def refuse_options(word: str, options: Iterable[str]) -> None:
    """Numba's words have more options than ours, and a program that uses one is not wrong."""
    for option in options:
        raise NotModelled.of(f"The option {option} of {word}")


class _Words:
    """A part of `cuda` that has words of its own, as `cuda.shared` has `array`."""

    def __init__(self, name: str, **words: object) -> None:
        vars(self).update(words, _name=name)

    def __getattr__(self, word: str) -> Any:
        raise NotModelled.of(f"cuda.{vars(self).get('_name')}.{word}")


class _Triple(_Words):
    def __repr__(self) -> str:
        return f"cuda.{self._name}, with no .x, .y or .z"

    def __getattr__(self, axis: str) -> Any:
        if axis not in ("x", "y", "z"):
            return super().__getattr__(axis)
        return getattr(getattr(_position(self._name), self._name), axis)


threadIdx = _Triple("threadIdx")  # the thread's place in its block
blockIdx = _Triple("blockIdx")  # the block's place in the grid
blockDim = _Triple("blockDim")  # the threads in a block
gridDim = _Triple("gridDim")  # the blocks in the grid


def grid(axes: int) -> Any:
    """The thread's place among all the threads: x, or (x, y), or (x, y, z)."""
    at = _position("grid")
    places = zip(at.blockIdx, at.blockDim, at.threadIdx, strict=True)
    return _first(axes, [block * size + thread for block, size, thread in places])


def gridsize(axes: int) -> Any:
    """How many threads there are along each axis."""
    at = _position("gridsize")
    return _first(axes, [blocks * size for blocks, size in zip(at.gridDim, at.blockDim, strict=True)])


def _first(axes: int, values: list[int]) -> int | tuple[int, ...]:
    if axes not in (1, 2, 3):
        raise ValueError(f"a grid has 1, 2 or 3 axes, not {axes!r}")
    return values[0] if axes == 1 else tuple(values[:axes])


def syncthreads() -> None:
    """A barrier: wait until every thread of the block has come here."""
    _outside_a_kernel("syncthreads")


def _shared_array(shape: int | Shape, dtype: DTypeLike) -> Any:
    """An array that the threads of one block share. It starts unwritten."""
    _outside_a_kernel("shared.array")


def _local_array(shape: int | Shape, dtype: DTypeLike) -> Any:
    """An array of the thread's own, which stands for registers. It starts unwritten."""
    _outside_a_kernel("local.array")


def _atomic_add(array: Any, index: int | Shape, value: float) -> Any:
    """`array[index] += value`, with no other thread coming in between. It returns the old value."""
    _outside_a_kernel("atomic.add")


shared = _Words("shared", array=_shared_array)
local = _Words("local", array=_local_array)
atomic = _Words("atomic", add=_atomic_add)


class GpuFunction:
    """What `jit` makes: a kernel, or with `device=True` a function for kernels to call."""

    def __init__(self, function: FunctionType, is_device: bool = False) -> None:
        if not isinstance(function, FunctionType):
            raise TypeError(f"cuda.jit takes a plain function, not a {type(function).__name__}")
        update_wrapper(self, function, updated=())
        self.py_func = function
        self.is_device = is_device

    def __getitem__(self, configuration: tuple[object, ...]) -> Callable[..., None]:
        if not isinstance(configuration, tuple) or len(configuration) < 2:
            raise TypeError("a launch needs a grid and a block, as in kernel[grid, block](...)")
        if any(configuration[2:]):
            raise NotModelled.of("A launch with a stream, or with dynamic shared memory,")
        return partial(lazy.engines.launch_or_raise, self, *configuration[:2])

    def __call__(self, *_args: object, **_options: object) -> NoReturn:
        name = self.py_func.__name__
        how = "called from a kernel" if self.is_device else f"launched, as {name}[grid, block](...)"
        raise TypeError(f"{name} runs on the GPU, so it must be {how}")

    def __getattr__(self, name: str) -> Any:
        raise NotModelled.of(f"A kernel's .{name}")

    def __repr__(self) -> str:
        return f"<GPU function {self.py_func.__name__}>"


def jit(function: Any = None, *, device: bool = False, **options: object) -> Any:
    """Mark a function as one for the GPU. A signature in its place is accepted, and ignored."""
    refuse_options("cuda.jit", options.keys() - _COMPILER_OPTIONS)
    if isinstance(function, FunctionType):
        return GpuFunction(function, device)
    return partial(GpuFunction, is_device=device)


class DeviceArray:
    """An array in the GPU's memory. Only kernels can reach its elements."""

    def __init__(self, values: np.ndarray) -> None:
        element_type(values.dtype, "the type of an array on the GPU")
        self.values = values
        self.shape, self.dtype, self.size, self.ndim = values.shape, values.dtype, values.size, values.ndim

    def copy_to_host(self, ary: np.ndarray | None = None, **options: object) -> np.ndarray:
        refuse_options("copy_to_host", options)
        if ary is None:
            return self.values.copy(order="K")
        if (ary.shape, ary.dtype) != (self.shape, self.dtype):
            given, own = f"{ary.dtype} of shape {ary.shape}", f"{self.dtype} of shape {self.shape}"
            raise ShapeError(f"copy_to_host cannot put {own} into {given}")
        np.asarray(ary)[...] = self.values
        return ary

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, _index: object) -> NoReturn:
        raise NotModelled.of("Indexing a device array outside a kernel")

    def __setitem__(self, _index: object, _value: object) -> NoReturn:
        raise NotModelled.of("Indexing a device array outside a kernel")

    def __getattr__(self, name: str) -> Any:
        raise NotModelled.of(f"A device array's .{name}")


def to_device(obj: np.ndarray, **options: object) -> DeviceArray:
    refuse_options("cuda.to_device", options)
    return DeviceArray(np.array(obj, order="A"))


def device_array(
    shape: int | Shape, dtype: DTypeLike = np.float64, *, order: Literal["C", "F"] = "C", **options: object
) -> DeviceArray:
    """A real one holds leftovers. This holds NaN, or the largest integer, so that reading those shows."""
    refuse_options("cuda.device_array", options)
    dtype = element_type(dtype)
    leftover = np.iinfo(dtype).max if is_integer(dtype) else np.nan
    return DeviceArray(np.full(shape, leftover, dtype, order))


def device_array_like(ary: np.ndarray | DeviceArray, **options: object) -> DeviceArray:
    """With the same shape and type, and stored by columns if `ary` is."""
    refuse_options("cuda.device_array_like", options)
    values = ary.values if isinstance(ary, DeviceArray) else ary
    return device_array(values.shape, values.dtype, order="F" if np.isfortran(values) else "C")


def synchronize() -> None:
    """Wait for the GPU to finish. The model has always finished by the time that a launch returns."""


def __getattr__(name: str) -> NoReturn:
    raise NotModelled.of(f"cuda.{name}")
