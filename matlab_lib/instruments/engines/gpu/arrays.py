"""The arrays that a GPU's threads see, and the checks on each access: bounds, races and unwritten memory."""

import operator
from dataclasses import dataclass
from typing import Any, Literal, NoReturn

import numpy as np

from ....cuda import Dim3
from ....elements import is_integer
from ....errors import NotModelled, Place, Shape
from . import faults
from .arithmetic import integer_cast
from .faults import Event, Fault, ThreadName
from .rewriting import SourceSite

LOAD, STORE, ATOMIC = "load", "store", "atomic"
_VERBS = {LOAD: "reads it", STORE: "writes it", ATOMIC: "adds to it atomically"}
_CLASHES = {LOAD: (STORE, ATOMIC), STORE: (STORE, LOAD, ATOMIC), ATOMIC: (STORE, LOAD)}


@dataclass(slots=True, eq=False)
class Phase:
    """One thread, from one barrier to the next. Two are in order only if a barrier lies between them."""

    block: Dim3
    thread: Dim3
    lane: int
    barriers: int  # that it has passed

    def event(self, verb: str, place: Place | None) -> Event:
        return Event(ThreadName(self.block, self.thread), verb, place)


class ThreadStopped(Exception):
    """The thread cannot go on, because it would need a value that does not exist."""


class OutsideArray(ThreadStopped):
    def __init__(self, array: "GpuArray", index: tuple[int | slice, ...]) -> None:
        self.array, self.index = array, index


class UnwrittenUsed(ThreadStopped):
    def __init__(self, value: "Unwritten") -> None:
        self.value = value


class Unwritten:
    """What a read of unwritten memory gives. That is harmless by itself, so arithmetic passes it on, until it
    is stored in global memory or decides a branch or an index."""

    __array_ufunc__ = None  # so that `numpy_scalar * unwritten` comes here

    def __init__(self, storage: "Storage", offset: int, reading: Event) -> None:
        self.storage, self.offset, self.reading = storage, offset, reading

    def _spread(self, *_others: object) -> "Unwritten":
        return self

    def _decide(self) -> NoReturn:
        raise UnwrittenUsed(self)

    __bool__ = __index__ = __int__ = __float__ = _decide

    def fault(self, use: Event) -> Fault:
        return faults.unwritten(self.storage.element(self.offset), self.storage.space, self.reading, use)


for _name in "add sub mul truediv floordiv mod pow and or xor lshift rshift".split():  # noqa: SIM905
    setattr(Unwritten, f"__{_name}__", Unwritten._spread)
    setattr(Unwritten, f"__r{_name}__", Unwritten._spread)
for _name in "lt", "le", "eq", "ne", "ge", "gt", "neg", "pos", "invert":
    setattr(Unwritten, f"__{_name}__", Unwritten._spread)


class Storage:
    """The elements of one array, in the order in which they lie. `address` is in bytes, within its space."""

    def __init__(self, name: str, space: str, address: int, array: np.ndarray, *, is_written: bool) -> None:
        self.name = name
        self.space = space  # global, shared or local
        self.address = address
        self.shape, self.dtype, self.itemsize = array.shape, array.dtype, array.itemsize
        self.order: Literal["C", "F"] = "C" if array.flags.c_contiguous else "F"
        flat = array.ravel(self.order)
        # Numba widens an integer as it is read, so those are held as Python's own.
        values = flat.tolist() if is_integer(array.dtype) else list(flat)
        self.values: list[Any] = values if is_written else [None] * array.size
        self.converted = integer_cast(array.dtype) if is_integer(array.dtype) else array.dtype.type
        self.witnesses: dict[str, dict[int, tuple[Phase, SourceSite]]] = {LOAD: {}, STORE: {}, ATOMIC: {}}
        self.has_race = False

    @property
    def elements_stored(self) -> int:
        return len(self.witnesses[STORE].keys() | self.witnesses[ATOMIC].keys())

    def index_of(self, offset: int) -> Shape:
        return tuple(map(int, np.unravel_index(offset, self.shape, self.order)))

    def element(self, offset: int) -> str:
        return f"{self.name}{list(self.index_of(offset))}"

    def to_numpy(self) -> np.ndarray:
        return np.array(self.values, self.dtype).reshape(self.shape, order=self.order)

    def note_access(self, kind: str, offset: int, now: Phase, site: SourceSite) -> tuple[Event, Event] | None:
        """The two sides of a race, if this access makes one with any before it.

        Blocks run in order, and so do the threads between two barriers. So one witness of each kind is enough
        for an element: the earliest access that no barrier has since put in order with what is to come.
        """
        found = None
        for other_kind in _CLASHES[kind]:
            if witness := self.witnesses[other_kind].get(offset):
                other, other_site = witness
                if other is not now and (other.barriers == now.barriers or other.block is not now.block):
                    first = other.event(_VERBS[other_kind], other_site.place)
                    found = first, now.event(_VERBS[kind], site.place)
                    break
        witnesses = self.witnesses[kind]
        earlier = witnesses.get(offset)
        if not earlier or (earlier[0].barriers != now.barriers and earlier[0].block is now.block):
            witnesses[offset] = now, site
        return found


class GpuArray:
    """A whole array, or a row or a slice of one. `offsets` has the same shape, and says where each lies."""

    def __init__(self, storage: Storage, offsets: np.ndarray | None = None) -> None:
        if offsets is None:
            offsets = np.arange(len(storage.values)).reshape(storage.shape, order=storage.order)
            self.name = storage.name
        else:
            self.name = f"(a part of {storage.name})"
        self.storage = storage
        self.offsets = offsets
        self.shape, self.size, self.ndim, self.dtype = (
            offsets.shape,
            offsets.size,
            offsets.ndim,
            storage.dtype,
        )

    def __len__(self) -> int:
        return self.shape[0]

    def __getattr__(self, name: str) -> Any:
        if name == "T":
            return GpuArray(self.storage, self.offsets.T)
        raise NotModelled.of(f"An array's .{name}, in a kernel,")

    def __iter__(self) -> NoReturn:
        raise NotModelled.of("Unpacking an array")

    def locate(self, index: Any) -> "int | GpuArray":
        """The offset of the element that `index` picks, or else the part of the array that it picks."""
        if type(index) is tuple and len(index) == self.ndim == 2:  # the common case, quickly
            row, column = index
            rows, columns = self.shape
            if type(row) is type(column) is int and 0 <= row < rows and 0 <= column < columns:
                return self.offsets.item(row, column)

        index = index if type(index) is tuple else (index,)
        if len(index) > self.ndim:
            raise TypeError(f"{self.name} has shape {self.shape}, so it cannot take {len(index)} indices")
        index = tuple([at if type(at) is slice else self._whole(at) for at in index])
        for at, length in zip(index, self.shape, strict=False):
            if type(at) is int and not 0 <= at < length:
                raise OutsideArray(self, index)
        picked = self.offsets[index]
        return GpuArray(self.storage, picked) if picked.ndim else int(picked)

    def _whole(self, at: Any) -> int:
        try:
            return operator.index(at)
        except TypeError:
            advice = ", so divide with //" if isinstance(at, float | np.floating) else ""
            raise TypeError(f"an index of {self.name} is {at!r}. It must be whole{advice}") from None
