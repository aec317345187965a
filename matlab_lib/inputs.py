"""The checks that every function makes on what a reader passes it."""

from numbers import Integral, Real

import numpy as np

from .errors import LimitError, ShapeError


def require_within(given: int, limit: int, what: str, advice: str = "") -> None:
    """`what` reads on into "up to", as in "race takes sizes"."""
    if given > limit:
        raise LimitError(f"{what} up to {limit:,}, not {given:,}. {advice}".strip(), limit=limit, given=given)


def whole_number(value: object, name: str, least: int = 1, most: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    number = int(value)
    if number < least:
        raise ValueError(f"{name} must be at least {least}, not {number}")
    if most is not None and number > most:
        raise LimitError(f"{name} can be at most {most:,}, not {number:,}", limit=most, given=number)
    return number


def as_float32(value: object, name: str) -> np.ndarray:
    """`value` as a float32 array. One that is float32 already is not copied, nor a broadcast spelled out."""
    if np.ma.is_masked(value):
        raise TypeError(f"{name} has masked entries; choose values for them with .filled()")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ShapeError(f"{name} is ragged: its rows are not all the same length") from None
    kind = array.dtype.kind
    if kind == "O":
        for item in array.flat:
            if isinstance(item, list | tuple | np.ndarray):
                raise ShapeError(f"{name} is ragged: its rows are not all the same length")
            if not isinstance(item, Real):
                raise TypeError(f"{name} must hold real numbers, but holds a {type(item).__name__}")
    elif kind not in "biuf":
        found = {"c": "complex numbers", "U": "strings", "S": "strings"}.get(kind, f"{array.dtype} values")
        raise TypeError(f"{name} must hold real numbers, but holds {found}")
    if array.dtype == np.float32:
        return array
    try:
        with np.errstate(over="raise", under="ignore"):
            if 0 not in array.strides:
                return array.astype(np.float32)
            once = tuple(slice(None if stride else 1) for stride in array.strides)
            return np.broadcast_to(array[once].astype(np.float32), array.shape)
    except (FloatingPointError, OverflowError):
        raise ValueError(f"{name} holds a value too large for float32, which ends near 3.4e38") from None
