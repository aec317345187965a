"""Arithmetic as a GPU does it. Where Python raises an error, a GPU makes an infinity or a NaN and goes on.

Right kernels rely on that. A thread past the edge of an array may divide by an empty sum, and store nothing.
NumPy's numbers behave like a GPU's, so the work is handed to them wherever Python's own would not do.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

_MATH_THAT_RAISES = [
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "sqrt", "fmod"),
    *("sin", "cos", "tan", "asin", "acos", "sinh", "cosh", "acosh", "atanh"),
]
_INTEGER_TYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def divisor(value: object) -> object:
    """What stands on the right of `/`, `//` or `%`."""
    if isinstance(value, int | float) and value == 0:
        return np.array(value)[()]  # NumPy's zero of the same type
    return value


def exponent(value: Any) -> object:
    """What stands on the right of `**`. Python would make a complex number, or refuse 0 ** -1."""
    is_negative_integer = isinstance(value, int) and value < 0
    if isinstance(value, float) or is_negative_integer:
        return np.float64(value)
    return value


@cache
def integer_cast(dtype: np.dtype) -> Callable[[Any], int]:
    """A function that makes any number fit this type. Numba then widens it, so it is Python's own int."""
    lowest = int(np.iinfo(dtype).min)
    values = 2 ** (8 * dtype.itemsize)

    def cast(value: Any) -> int:
        if not math.isfinite(value):
            return 0
        return (int(value) - lowest) % values + lowest

    return cast


def _on_finite_numbers(rounding: Callable[..., object]) -> Callable[..., object]:
    """Python's ways of rounding give an int, and so have no answer for an infinity or a NaN."""

    def rounded(value: float, *digits: int) -> object:
        return rounding(value, *digits) if math.isfinite(value) else value

    return rounded


_GPU_VERSIONS: dict[object, Callable[..., object]] = {
    **{getattr(math, name): getattr(np, name) for name in _MATH_THAT_RAISES},
    math.pow: np.float_power,
    **{rounding: _on_finite_numbers(rounding) for rounding in (math.floor, math.ceil, math.trunc, round)},
    int: integer_cast(np.dtype(np.int64)),
    **{getattr(np, name): integer_cast(np.dtype(name)) for name in _INTEGER_TYPES},
}


def gpu_version(function: Any) -> Callable[..., object]:
    """Of a function of numbers. Most are their own."""
    if getattr(function, "name", None) in _INTEGER_TYPES:  # Numba's own types go by their names
        function = getattr(np, function.name)
    return _GPU_VERSIONS.get(function, function)
