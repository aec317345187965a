"""The checks that the library's functions make on what a reader passes them."""

from numbers import Integral, Real

import numpy as np

from .errors import LimitError, ShapeError

REAL_KINDS = "biuf"  # NumPy's letters for boolean, signed, unsigned and floating types


def require_within(given: int, limit: int, what: str, advice: str = "") -> None:
    """`what` begins the message, and must read on into "up to", as "race takes sizes" does."""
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
    """`value` as a float32 array. One that is float32 already is not copied."""
    array = _as_real_array(value, name)
    if array.dtype == np.float32:
        return array
    try:
        with np.errstate(over="raise", under="ignore"):
            if 0 in array.strides:  # a broadcast stays one, since spelled out it could fill the memory
                return np.broadcast_to(without_repeats(array, array.ndim).astype(np.float32), array.shape)
            return array.astype(np.float32)
    except (FloatingPointError, OverflowError):
        raise ValueError(f"{name} holds a value too large for float32, which ends near 3.4e38") from None


def without_repeats(array: np.ndarray, axes: int) -> np.ndarray:
    """Undo broadcasting on the first `axes` axes: one that repeats, with a stride of 0, gets a size of 1."""
    return array[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides[:axes])]


def _as_real_array(value: object, name: str) -> np.ndarray:
    ragged = f"{name} is ragged: its rows are not all the same length"
    if np.ma.is_masked(value):
        raise TypeError(f"{name} has masked entries; choose values for them with .filled()")
    try:
        array = np.asarray(value)
    except ValueError:
        raise ShapeError(ragged) from None
    kind = array.dtype.kind
    if kind == "O":  # Python objects, which may be numbers that NumPy has no type for, such as fractions
        for item in array.flat:
            if isinstance(item, list | tuple | np.ndarray):
                raise ShapeError(ragged)
            if not isinstance(item, Real):
                raise TypeError(f"{name} must hold real numbers, but holds a {type(item).__name__}")
    elif kind not in REAL_KINDS:
        found = {"c": "complex numbers", "U": "strings", "S": "strings"}.get(kind, f"{array.dtype} values")
        raise TypeError(f"{name} must hold real numbers, but holds {found}")
    return array
