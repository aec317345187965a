"""Finds the first place at which a kernel's arithmetic on integers wraps round.

NumPy keeps the type of its operands, so 100 * 100 in int8 is 16. Numba first widens single numbers to 64
bits, and gets 10,000. This probe does each operation again on Python's own integers, which never wrap, and
compares the results.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...elements import is_integer
from ...errors import KernelError, Place
from ...simd import Vector
from ..analysis import source
from ..engines import Probe, Stop

_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "lshift": operator.lshift,
    "negate": operator.neg,
    "square": np.square,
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


class WrapFinder(Probe):
    follows_data = True

    def begin(self) -> None:
        super().begin()
        self.wrap: Wrap | None = None

    def computed(self, kind: str, operands: tuple[object, ...], result: object) -> None:
        if kind in _FUNCTIONS:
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
