"""One launch, from a reader's grid, block and arguments to a record of what it did."""

import contextvars
import inspect
import math
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from numbers import Integral, Real
from types import FunctionType

import numpy as np

from .... import cuda
from ....cuda import SECTOR_BYTES, Dim3
from ....elements import element_type
from ....errors import LaunchFault, LaunchRefused, NotModelled, TooMuchWork
from ....inputs import require_within
from ...analysis import limits
from ...analysis.gpu_names import as_modelled
from ..python.guard import untraced
from .arrays import GpuArray, Storage
from .counting import Request
from .device import Device
from .faults import Fault
from .rewriting import SourceSite
from .scheduler import run_grid

Sides = tuple[int, ...]  # of a grid or a block, with only the axes that the reader gave


@dataclass(frozen=True)
class LaunchRecord:
    kernel: FunctionType
    grid: Sides
    block: Sides
    arrays: dict[str, Storage]  # the arguments by name, as the launch left them
    faults: list[Fault]
    is_stopped: bool  # by one of those, so that the counts are incomplete
    counts: dict[SourceSite, Counter[str]]
    too_wide: list[SourceSite]  # where bank conflicts are left out
    first_requests: list[Request]


@dataclass
class LaunchWatcher:
    """Collects the launches that a reader's own function makes, and may try them with other grids."""

    regrid: Callable[[Sides], Sides] | None = None
    records: list[LaunchRecord] = field(default_factory=list)


_watcher: contextvars.ContextVar[LaunchWatcher | None] = contextvars.ContextVar("watcher", default=None)


@contextmanager
def watching_launches(regrid: Callable[[Sides], Sides] | None = None) -> Iterator[list[LaunchRecord]]:
    watcher = LaunchWatcher(regrid)
    token = _watcher.set(watcher)
    try:
        yield watcher.records
    finally:
        _watcher.reset(token)


def launch_or_raise(kernel: cuda.GpuFunction, grid: object, block: object, *args: object) -> None:
    """`kernel[grid, block](*args)`. The arrays change only if the launch has no fault."""
    watcher = _watcher.get()
    if watcher and watcher.regrid:
        grid = watcher.regrid(_sides(grid, "grid"))
    record = run_launch(kernel, grid, block, args)
    if watcher:
        watcher.records.append(record)
    if record.faults:
        raise LaunchFault.of(record.faults)
    for name, arg in zip(inspect.signature(record.kernel).parameters, args, strict=False):
        storage = record.arrays.get(name)
        if storage and storage.elements_stored:
            _host_array(name, arg)[...] = storage.to_numpy()


def run_launch(kernel: object, grid: object, block: object, args: Sequence[object]) -> LaunchRecord:
    """It works on copies of the arrays."""
    kernel = as_modelled(kernel)
    if not isinstance(kernel, cuda.GpuFunction):
        raise TypeError(f"a launch needs a function under @cuda.jit, and this is a {type(kernel).__name__}")
    if kernel.is_device:
        raise TypeError(f"{kernel.py_func.__name__} is a device function, so only a kernel can call it")
    grid, block = _sides(grid, "grid"), _sides(block, "block")
    _require_launchable(_as_dim3(grid), _as_dim3(block))
    arguments = _arguments(kernel.py_func, args)

    device = Device(kernel.py_func, _as_dim3(grid), _as_dim3(block))
    context = contextvars.copy_context()
    context.run(cuda.running.set, device)
    context.run(np.seterr, all="ignore")  # a GPU makes inf and NaN in silence
    with untraced():  # a launch keeps its own limits
        context.run(run_grid, device, list(arguments.values()))

    arrays = {name: value.storage for name, value in arguments.items() if isinstance(value, GpuArray)}
    counter = device.counter
    return LaunchRecord(
        kernel=kernel.py_func,
        grid=grid,
        block=block,
        arrays=arrays,
        faults=device.faults,
        is_stopped=device.is_stopped,
        counts=counter.by_site,
        too_wide=counter.too_wide,
        first_requests=counter.first_requests,
    )


def _sides(given: object, what: str) -> Sides:
    sides = tuple(given) if isinstance(given, tuple | list) else (given,)
    if not 1 <= len(sides) <= 3 or not all(isinstance(side, Integral) for side in sides):
        raise TypeError(f"a {what} is one, two or three whole numbers, not {given!r}. Divide with //, not /")
    return tuple(map(int, sides))


def _as_dim3(sides: Sides) -> Dim3:
    return Dim3(*(*sides, 1, 1)[:3])


def _require_launchable(grid: Dim3, block: Dim3) -> None:
    """First by the rules of real hardware, and then by the model's own limit."""
    if min(grid) < 1:
        raise LaunchRefused(f"A GPU refuses a grid of {tuple(grid)}, which has no blocks.")
    threads = math.prod(block)
    if min(block) < 1 or threads > limits.BLOCK_THREADS:
        most = f"A block may have 1 to {limits.BLOCK_THREADS:,} threads in all"
        raise LaunchRefused(
            f"{most}, and {tuple(block)} has {threads:,}.", limit=limits.BLOCK_THREADS, given=threads
        )
    if block.z > 64 or max(grid.y, grid.z) > 65_535:
        raise LaunchRefused("A block may be at most 64 deep in z, and a grid 65,535 in y and in z.")
    if math.prod(grid) * threads > limits.LAUNCH_THREADS:
        raise TooMuchWork(
            f"The model runs up to {limits.LAUNCH_THREADS:,} threads, not {math.prod(grid) * threads:,}. "
            f"{limits.LAUNCH_THREADS // threads:,} of these blocks would fit.",
            limit=limits.LAUNCH_THREADS,
            given=math.prod(grid) * threads,
        )


def _arguments(kernel: FunctionType, args: Sequence[object]) -> dict[str, object]:
    """By name. Each array starts on a sector, and one that is passed twice is the same memory."""
    signature = inspect.signature(kernel)
    try:
        given = signature.bind(*args).arguments
    except TypeError as error:
        raise TypeError(f"{kernel.__name__} takes {signature}: {error}") from None
    if kernel.__code__.co_flags & inspect.CO_VARARGS:
        raise NotModelled.of("A kernel that takes *args")
    hosts = {name: _host_array(name, value) for name, value in given.items() if not _is_numbers(value)}
    elements = sum(array.size for array in hosts.values())
    require_within(elements, limits.LAUNCH_ELEMENTS, "a launch takes arrays whose elements in all number")

    arguments: dict[str, object] = {name: _widened(value) for name, value in given.items()}
    address = 0
    for position, (name, array) in enumerate(hosts.items()):
        earlier = [other for other in list(hosts)[:position] if np.shares_memory(array, hosts[other])]
        if not earlier:
            arguments[name] = GpuArray(Storage(name, "global", address, array, is_written=True))
            address += math.ceil(array.nbytes / SECTOR_BYTES) * SECTOR_BYTES
        elif array.__array_interface__ == hosts[earlier[0]].__array_interface__:
            arguments[name] = arguments[earlier[0]]
        else:
            raise NotModelled.of(f"Passing {earlier[0]} and {name}, which are different views of one array,")
    return arguments


def _is_numbers(value: object) -> bool:
    return isinstance(value, Real) or (isinstance(value, tuple) and all(map(_is_numbers, value)))


def _widened(value: object) -> object:
    return int(value) if isinstance(value, np.integer) else value


def _host_array(name: str, value: object) -> np.ndarray:
    if isinstance(value, cuda.DeviceArray):
        return value.values
    if not isinstance(value, np.ndarray) or value.ndim == 0:
        raise TypeError(f"{name} must be an array with an axis or more, or a number, not {value!r:.40}")
    array = np.asarray(value)
    element_type(array.dtype, f"the type of {name}")
    if not array.flags.forc:
        raise ValueError(f"{name} has gaps, so it cannot be sent to a GPU. Use np.ascontiguousarray({name})")
    return array
