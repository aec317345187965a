"""What a build must know of its arguments. Machine code for one kind of argument is of no use for another."""

from dataclasses import dataclass

import numpy as np

from ...analysis.arguments import Argument, Arguments, TypeRules
from ...analysis.memory import Memory


@dataclass(frozen=True)
class ArrayKind:
    dtype: np.dtype
    ndim: int = 1
    layout: str = "C"  # in Numba's letters: "C" is by rows, "F" by columns, and "A" anything else
    unit_axis: int | None = None  # of a padded matrix: the axis along which elements are neighbours
    is_read_only: bool = False


@dataclass(frozen=True)
class Kinds:
    arguments: tuple[ArrayKind | type[int] | type[float], ...]
    rules: TypeRules


def kinds_of(arguments: Arguments) -> Kinds:
    return Kinds(tuple(map(_kind_of, arguments.values)), arguments.rules)


def _kind_of(value: Argument) -> ArrayKind | type[int] | type[float]:
    return kind_of_array(value.view) if isinstance(value, Memory) else type(value)


def kind_of_array(view: np.ndarray) -> ArrayKind:
    if view.flags.c_contiguous:
        return ArrayKind(view.dtype, view.ndim)
    if view.flags.f_contiguous:
        return ArrayKind(view.dtype, view.ndim, "F")
    unit_axis = view.strides.index(view.itemsize) if view.itemsize in view.strides else None
    return ArrayKind(view.dtype, view.ndim, "A", unit_axis)
