"""One kernel's machine code, and the words of memory through which that code reports."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from types import CodeType
from typing import TYPE_CHECKING, Any

import numpy as np

from ....errors import BoundsError, CompileError, KernelError, LimitError, Place, TooManySteps, out_of_bounds
from ....simd import MAX_SCRATCH
from ...analysis import source
from ...analysis.limits import MADE_AXES
from ...analysis.memory import overrun, scratch_name
from ..probe import LeftOut
from .snapshot import Mode

if TYPE_CHECKING:
    from .meter import Meter

# The status words. TURNS counts down to 0, or is -1. The first fault is written from FAULT on.
TURNS, STOPPED_AT, MODEL, PARALLEL = range(4)
FAULT = PARALLEL + 8  # after the words in which line_counters.py follows a parallel loop

# In a build that is not "fast", a header of this many words lies just before each buffer's first element.
# SHIFT turns a real address into a modelled one, OWNER pays for a miss, SELF is the first element's address,
# and SHAPE has 32 bits for each axis.
SHIFT, OWNER, SELF, SHAPE = range(4)
HEADER = SHAPE + MADE_AXES // 2


class Stopped(Exception):
    """Raised by machine code, which leaves the reason in its status words in case a kernel catches this."""


class TooLarge(Exception):
    """Raised by machine code for an array that it will not make."""


@dataclass(eq=False)
class Build:
    name: str
    mode: Mode
    has_float_lists: bool  # `[0] * n` is compiled as `[0.0] * n`
    wants_float_lists: bool = False
    refusal: CompileError | None = None  # our own reason not to compile it, which Numba would bury
    names: list[str] = field(default_factory=list)  # of the parameters
    defaults: tuple = ()
    root: object = None  # the kernel, among the functions being compiled
    result: Any = None  # Numba's
    turns: int = -1
    status: np.ndarray = field(default_factory=lambda: np.zeros(256, np.int64))
    # Machine code refers to lines by their positions in `sites`, and to the buffers it makes by `made`.
    sites: list[Place] = field(default_factory=list)
    made: list[str] = field(default_factory=list)
    gaps: dict[LeftOut, np.ndarray] = field(
        default_factory=dict
    )  # each with a word that is set if it happens
    accounts: list[int] = field(default_factory=list)  # profiled: the site of each access in the code
    list_stores: set[int] = field(default_factory=set)  # the sites that put a float or a vector in a list
    is_parallel: bool = False
    obstacle: KernelError | None = None  # why a parallel loop cannot be shared
    doubt: str = ""  # why it cannot be cleared of races
    meter: "Meter | None" = None
    _site_of: dict[tuple[CodeType, int], int] = field(default_factory=dict)

    def site(self, code: CodeType, line: int) -> int:
        if (code, line) not in self._site_of:
            self._site_of[code, line] = len(self.sites)
            self.sites.append(source.place(code, line))
        return self._site_of[code, line]

    @property
    def lines(self) -> list[tuple[str, int]]:
        """The file and line of each site."""
        return [(code.co_filename, line) for code, line in self._site_of]

    def owner(self, site: int) -> int:
        """The number of the buffers that are made on this line. Those of the arguments come first."""
        if (name := scratch_name(self.sites[site], self.names)) not in self.made:
            self.made.append(name)
        return len(self.names) + self.made.index(name)

    @property
    def turned(self) -> int:
        """How many turns the call has taken so far, if it has a limit on them."""
        return self.turns - int(self.status[TURNS])

    def reset(self, turns: int = -1) -> None:
        self.turns, self.status[:] = turns, 0
        self.status[TURNS] = turns

    def __call__(self, *values: Any) -> Any:
        """It trusts that each array is contiguous float32, with the axes that it was compiled for."""
        if self.mode in ("fast", "metered"):
            return self.result.entry_point(*values, *self.defaults)
        try:
            return self.result.entry_point(*values, *self.defaults)
        except TooLarge:
            raise LimitError(
                f"a kernel makes arrays with a size from 0 to {MAX_SCRATCH:,}", limit=MAX_SCRATCH
            ) from None
        except IndexError as error:
            raise BoundsError(f"{error}, in one of the kernel's own lists or arrays") from None
        finally:
            if self.status[FAULT]:
                raise self._overrun(values) from None
            if site := self.status[STOPPED_AT]:
                stopped = TooManySteps(
                    f"{self.name} was still running after {self.turns:,} turns of its loops. "
                    "Does every loop end?"
                )
                stopped.place = self.sites[site - 1]
                raise stopped from None

    def _overrun(self, values: Sequence[Any]) -> BoundsError:
        header, record = np.split(self.status[FAULT + 1 :], [HEADER])
        site, is_write, indices, axes, base, data, itemsize, stride, *rest = record.tolist()
        index, shape = rest[:indices], tuple(rest[indices : indices + axes])
        strides = tuple(step // itemsize for step in rest[indices + axes : indices + 2 * axes])
        while stride and axes == 1 and 0 <= index[0] < shape[0]:  # find the first lane that is outside
            index[0] += stride
        name, whole, start = "(an array)", shape, data
        if 0 <= (made := header[OWNER] - len(self.names)) < len(self.made):
            name, whole, start = (
                self.made[made],
                tuple(n for n in header[SHAPE:].view(np.int32).tolist() if n >= 0),
                base,
            )
        for parameter, value in zip(self.names, values, strict=False):
            if isinstance(value, np.ndarray) and value.ctypes.data == base:
                name, whole, start = parameter, value.shape, base
        if base:
            error = overrun(
                name, whole, (data - start) // itemsize, shape, strides, tuple(index), bool(is_write)
            )
        else:
            error = out_of_bounds("the vector", tuple(index), shape, False)
        error.place = self.sites[site]
        return error
