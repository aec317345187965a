"""The checks that the library's functions make on what a reader passes them."""

from numbers import Integral, Real

import numpy as np

from .elements import FLOAT32, element_type, is_integer
from .errors import LimitError, ShapeError

REAL_KINDS = "biuf"  # NumPy's letters for boolean, signed, unsigned and floating types


def require_within(given: int, limit: int, what: str, advice: str = "") -> None:
    """`what` begins the message, and must read on into "up to", as "trace takes M * N * K" does."""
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
    return as_type(value, FLOAT32, name)


def as_type(value: object, dtype: np.dtype | None, name: str) -> np.ndarray:
    """`value` as an array of this type or, given None, of its own. It is not copied if it is one already."""
    array = as_real_array(value, name)
    if dtype is None:
        element_type(array.dtype, f"the type of {name}")
        return array
    if array.dtype == dtype:
        return array
    if 0 in array.strides:  # a broadcast stays one, since spelled out it could fill the memory
        return np.broadcast_to(_converted(without_repeats(array, array.ndim), dtype, name), array.shape)
    return _converted(array, dtype, name)


def _converted(array: np.ndarray, dtype: np.dtype, name: str) -> np.ndarray:
    """Floats may be rounded. Any other change to a value is an error."""
    if is_integer(dtype) and array.dtype != bool:
        bounds = np.iinfo(dtype)
        with np.errstate(invalid="ignore", over="ignore"):
            fits = (bounds.min <= array) & (array < bounds.max + 1) & (array % 1 == 0)
        if not fits.all():
            raise ValueError(
                f"{name} holds {array[~fits][0]}, but {dtype} holds only "
                f"whole numbers from {bounds.min:,} to {bounds.max:,}"
            )
        return array.astype(dtype)
    try:
        with np.errstate(over="raise", under="ignore"):
            return array.astype(dtype)
    except (FloatingPointError, OverflowError):
        largest = f"{np.finfo(dtype).max:.1e}".replace("+", "")
        raise ValueError(f"{name} holds a value too large for {dtype}, which ends near {largest}") from None


def without_repeats(array: np.ndarray, axes: int) -> np.ndarray:
    """Undo broadcasting on the first `axes` axes: one that repeats, with a stride of 0, gets a size of 1."""
    return array[tuple(slice(0, 1) if stride == 0 else slice(None) for stride in array.strides[:axes])]


def as_real_array(value: object, name: str) -> np.ndarray:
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
