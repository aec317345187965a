"""The state of the modelled GPU during a launch, and what a thread's rewritten code calls to act on it."""

import math
from collections.abc import Callable, Generator, Iterable, Iterator
from itertools import count
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from .... import cuda
from ....cuda import Dim3
from ....elements import element_type
from ....errors import KernelError, LaunchRefused, NotModelled, TooMuchWork
from ....inputs import whole_number
from ...analysis import limits, source
from ...analysis.gpu_names import as_modelled
from . import faults
from .arithmetic import divisor, exponent, gpu_version
from .arrays import ATOMIC, LOAD, STORE, GpuArray, Phase, Storage, Unwritten
from .counting import Path, RequestCounter
from .faults import Fault
from .rewriting import SourceSite, rewritten

Barrier = tuple[SourceSite, Path]
GpuThread = Generator[Barrier, None, Any]


class Device:
    """During a launch it is `cuda.running`, so it has Numba's four names for where a thread is."""

    threadIdx: Dim3
    blockIdx: Dim3
    phase: Phase  # of the running thread

    def __init__(self, kernel: FunctionType, grid: Dim3, block: Dim3) -> None:
        self.kernel, self.gridDim, self.blockDim = kernel, grid, block
        self.counter = RequestCounter()
        self.shared: dict[SourceSite, GpuArray] = {}  # the running block's
        self.is_stopped = False  # by a fault that it cannot go on from
        self.blocks_done = 0
        self.steps = 0
        self.steps_before_phase = 0
        self._faults: dict[object, tuple[Fault, Storage | None]] = {}  # the first of each sort
        self._generators: dict[FunctionType, Callable[..., GpuThread]] = {}

    @property
    def faults(self) -> list[Fault]:
        """A read that comes too early finds nothing there, but then the race is the fault to name."""
        return [fault for fault, storage in self._faults.values() if not (storage and storage.has_race)]

    def found(self, sort: object, fault: Fault, unless_race_in: Storage | None = None) -> None:
        self._faults.setdefault(sort, (fault, unless_race_in))

    def too_much_work(self) -> TooMuchWork:
        name, blocks = self.kernel.__name__, math.prod(self.gridDim)
        limit = f"The model takes {limits.LAUNCH_STEPS:,} steps, enough for a product of 96 x 96 x 96."
        if self.blocks_done:
            fitting = max(1, self.blocks_done * limits.LAUNCH_STEPS // self.steps)
            text = (
                f"This launch of {name} is too large. About {fitting:,} of its {blocks:,} blocks would fit."
            )
        else:
            text = f"{name} was stopped in its first block. Does every loop end? If so, use smaller arrays."
        return TooMuchWork(f"{text}\n{limit}", limit=limits.LAUNCH_STEPS)

    def generator_of(self, function: FunctionType) -> Callable[..., GpuThread]:
        if function not in self._generators:
            code, sites = rewritten(function)
            scope = {
                source.IS_KERNEL: True,
                "all sites": sites,
                "model slice": slice,
                "model for ever": count(),
            }
            for helper in self.load, self.storing, self.call, self.iterations, divisor, exponent:
                scope[f"model {helper.__name__}"] = helper
            for name in {*function.__code__.co_names, *function.__code__.co_freevars} & {*code.co_names}:
                if name in function.__globals__ or name in function.__code__.co_freevars:
                    scope[name] = _in_a_kernel(source.outer_value(function, name))
            generator = FunctionType(code, scope, function.__name__, function.__defaults__)
            generator.__kwdefaults__ = function.__kwdefaults__
            self._generators[function] = generator
        return self._generators[function]

    # What rewritten code calls.

    def iterations(self, items: Any, site: SourceSite, path: Path) -> Iterator[tuple[Path, object]]:
        array = items if type(items) is GpuArray else None
        for number, item in enumerate(items if array is None else range(len(array))):
            self.steps += 1
            if self.steps > limits.LAUNCH_STEPS:
                raise self.too_much_work()
            if self.steps - self.steps_before_phase > limits.THREAD_STEPS:
                still = f"A thread was still running after {limits.THREAD_STEPS:,} steps"
                raise TooMuchWork(f"{still}. Does every loop end? If so, give each thread less to do.")
            inner = path, number
            yield inner, item if array is None else self.load(array, item, site, inner)

    def load(self, array: Any, index: object, site: SourceSite, path: Path) -> Any:
        if type(array) is not GpuArray:
            if isinstance(array, np.ndarray | cuda.DeviceArray | list):
                raise NotModelled.of("An array or a list that a kernel is not given as an argument")
            return array[index]
        offset = array.locate(index)
        if not isinstance(offset, int):
            return offset
        storage = array.storage
        self._access(LOAD, storage, offset, site, path)
        value = storage.values[offset]
        if value is None:
            return Unwritten(storage, offset, self.phase.event("reads it", site.place))
        return value

    def storing(self, array: Any, site: SourceSite, path: Path) -> "_Target":
        if type(array) is not GpuArray:
            raise TypeError("a kernel can store only in its arguments, and in shared and local arrays")
        return _Target(self, array, site, path)

    def store(
        self, array: GpuArray, index: object, value: Any, site: SourceSite, path: Path, kind: str
    ) -> Any:
        """A plain store, or an atomic add, which gives back the old value."""
        offset = array.locate(index)
        if isinstance(offset, GpuArray) or isinstance(value, GpuArray | tuple):
            raise NotModelled.of("Storing more than one element at a time")
        storage = array.storage
        self._access(kind, storage, offset, site, path)
        old = storage.values[offset]
        if kind == ATOMIC:
            if old is None:
                old = Unwritten(storage, offset, self.phase.event("adds to it", site.place))
            value = old + value
        if type(value) is Unwritten and storage.space == "global":
            use = self.phase.event(f"lets it reach {storage.element(offset)}", site.place)
            self.found(value.reading.place, value.fault(use), value.storage)
            value = math.nan
        storage.values[offset] = value if type(value) is Unwritten else storage.converted(value)
        return old

    def _access(self, kind: str, storage: Storage, offset: int, site: SourceSite, path: Path) -> None:
        self.steps += 1
        space, phase = storage.space, self.phase
        if space == "local":
            return
        self.counter.pending[site, path, kind, space].append((phase.lane, storage, offset))
        if sides := storage.note_access(kind, offset, phase, site):
            storage.has_race = True
            sort = storage.name, frozenset(side.place for side in sides)
            if sort not in self._faults:
                self.found(sort, faults.race(storage.element(offset), space, *sides))

    def call(self, function: Any, site: SourceSite, path: Path, /, *args: Any, **options: Any) -> GpuThread:
        if function is cuda.syncthreads:
            yield site, path
        elif function is cuda.shared.array:
            if site not in self.shared:  # a block has one array for each place in the source
                self.shared[site] = self._new_array("shared", site, *args, **options)
            return self.shared[site]
        elif function is cuda.local.array:
            return self._new_array("local", site, *args, **options)
        elif function is cuda.atomic.add:
            if options or len(args) != 3 or type(args[0]) is not GpuArray:
                raise TypeError("cuda.atomic.add takes the array, then the index, then the value to add")
            array, index, value = args
            return self.store(array, index, value, site, path, ATOMIC)
        elif isinstance(getattr(function, "py_func", None), FunctionType):
            return (yield from self.generator_of(function.py_func)((path, site), *args, **options))
        else:
            return _call_built_in(function, args, options)

    def _new_array(self, space: str, site: SourceSite, shape: Any, dtype: Any, **options: Any) -> GpuArray:
        cuda.refuse_options(f"cuda.{space}.array", options)
        if not site.has_constant_shape:
            raise LaunchRefused(
                f"The shape of a {space} array must be known when the kernel is compiled.\n"
                "Use a constant that is set outside the kernel, and not an argument or blockDim."
            )
        if shape == 0:
            raise NotModelled.of("Dynamic shared memory")
        shape = tuple(whole_number(size, "a size") for size in (shape if type(shape) is tuple else (shape,)))
        dtype = element_type(getattr(dtype, "name", dtype))  # Numba's own types go by their names
        address = self._shared_address(math.prod(shape) * dtype.itemsize) if space == "shared" else 0
        self.steps += math.prod(shape)
        if self.steps > limits.LAUNCH_STEPS:
            raise self.too_much_work()
        storage = Storage(site.target or space, space, address, np.empty(shape, dtype), is_written=False)
        return GpuArray(storage)

    def _shared_address(self, size: int) -> int:
        """Where a new shared array of this many bytes starts, which is always in the first bank."""
        taken = sum(array.size * array.dtype.itemsize for array in self.shared.values())
        if taken + size > limits.SHARED_BYTES:
            most = f"A block may have {limits.SHARED_BYTES:,} bytes (48 KiB) of shared arrays"
            raise LaunchRefused(
                f"{most}, not {taken + size:,}.", limit=limits.SHARED_BYTES, given=taken + size
            )
        return len(self.shared) * limits.SHARED_BYTES  # which keeps the arrays apart


class _Target:
    """What stands on the left of `x[i] = ...` or `x[i] += ...`."""

    def __init__(self, device: Device, array: GpuArray, site: SourceSite, path: Path) -> None:
        self._device, self._array, self._site, self._path = device, array, site, path

    def __getitem__(self, index: object) -> object:
        return self._device.load(self._array, index, self._site, self._path)

    def __setitem__(self, index: object, value: object) -> None:
        self._device.store(self._array, index, value, self._site, self._path, STORE)


def _in_a_kernel(value: Any) -> object:
    """What a global means to a kernel. It may reach Numba's words as `numba.cuda.grid` too."""
    if isinstance(value, ModuleType) and value.__name__.partition(" ")[0] == "numba":
        return SimpleNamespace(**vars(value) | {"cuda": cuda})
    return as_modelled(value)


def _call_built_in(function: Any, args: Iterable[object], options: dict[str, object]) -> object:
    """A function of numbers, such as `range`, `min` or `np.float32`. Any other would hide accesses."""
    name = getattr(function, "__name__", "this")
    if isinstance(function, FunctionType) and source.is_kernel_scope(function.__globals__):
        raise KernelError(
            f"{name} is an ordinary function. For a kernel to call it, mark it @cuda.jit(device=True)"
        )
    for arg in args:
        if type(arg) is Unwritten and function is not range:
            return arg
        if type(arg) is GpuArray and function is not len:
            raise NotModelled.of(f"Giving a whole array to {name}, in a kernel,")
    result = gpu_version(function)(*args, **options)
    if isinstance(result, np.ndarray | list):
        raise NotModelled.of(f"Making an array with {name}, in place of cuda.local.array,")
    return result
