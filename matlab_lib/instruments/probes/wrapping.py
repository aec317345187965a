"""Finds the first place at which a kernel's arithmetic on integers wraps round.

NumPy keeps the type of its operands, so 100 * 100 in int8 is 16. Numba first widens single numbers to 64
bits, and gets 10,000. This probe does each operation again on Python's own integers, which never wrap, and
compares the results.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from io import StringIO
from typing import Any

import numpy as np

from ...elements import is_integer
from ...errors import KernelError, LimitError, Place
from ...simd import Vector
from .. import engines
from ..analysis import limits, source
from ..analysis.arguments import Arguments
from ..analysis.program import Program
from ..engines import Probe, Stop

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "lshift": operator.lshift,
    "negate": operator.neg,
    "square": np.square,
    "power": operator.pow,
    "absolute": abs,
    "fma": lambda x, y, addend: x * y + addend,
}


@dataclass(frozen=True)
class Wrap:
    place: Place
    dtype: np.dtype
    exact: int
    wrapped: int
    is_in_lanes: bool

    def __str__(self) -> str:
        return (
            f"{self.exact:,} does not fit {self.dtype}, and wraps round to {self.wrapped:,}.\n  {self.place}"
        )


class WrapFinder(Probe):
    follows_data = True

    def begin(self) -> None:
        super().begin()
        self.wrap: Wrap | None = None

    def computed(self, kind: str, operands: tuple[object, ...], result: object) -> None:
        is_too_long = kind == "power" and operands[1] > 64  # type: ignore[operator]  # to work out exactly
        if kind in _FUNCTIONS and not is_too_long:
            self.evaluating(_FUNCTIONS[kind], operands)

    def evaluating(self, function: Callable[..., Any], operands: Sequence[object]) -> None:
        numbers = [x._lanes if isinstance(x, Vector) else x for x in operands]
        if not all(is_integer(np.asarray(x).dtype) for x in numbers):
            return
        wrapped = np.asarray(function(*numbers))
        if not is_integer(wrapped.dtype):
            return
        exact = np.asarray(function(*(np.asarray(x).astype(object) for x in numbers)), object)
        for at in np.flatnonzero(wrapped != exact):
            place = source.place(*source.running_line())
            is_in_lanes = any(isinstance(x, Vector) for x in operands)
            self.wrap = Wrap(place, wrapped.dtype, exact.flat[at], int(wrapped.flat[at]), is_in_lanes)
            raise Stop(KernelError("It wraps round."))  # the first is all that is wanted


def first_wrap(program: Program, arguments: Arguments, seconds: float, max_lines: int) -> Wrap | None:
    """The first in a run in Python, as far as these limits let that go."""
    finder = WrapFinder()
    try:
        engines.run(program, arguments, engines.InPython(seconds, max_lines, StringIO()), finder)
    except (KernelError, LimitError):  # the finder stops the run at the first, and so may a limit
        pass
    except Exception as error:  # a mistake of the kernel's own, which the caller's run has met already
        if source.failing_place(error) is None:
            raise
    return finder.wrap


def wrapping_notes(program: Program, arguments: Arguments, max_lines: int) -> list[str]:
    """A wrapped integer may be an index, and then the two engines would not count the same accesses."""
    if not any(is_integer(memory.dtype) for memory in arguments.memories):
        return []
    wrap = first_wrap(program, arguments, limits.TRACE_SECONDS, max_lines)
    if wrap is None or wrap.is_in_lanes:  # lanes wrap in both
        return []
    return [f"Note: in Python, {wrap}\n  Machine code may not wrap. Widen first, as in np.int64(x) * y."]
