"""The types that a buffer's elements can have. Each is known by NumPy's `dtype`, which gives its size.

The course works in float32, unless a reader asks for another type.
"""

import numpy as np
from numpy.typing import DTypeLike

FLOAT32 = np.dtype(np.float32)
FLOAT64 = np.dtype(np.float64)
_INTEGERS = [np.dtype(f"{kind}{bits}") for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
ELEMENT_TYPES: frozenset[np.dtype] = frozenset([FLOAT32, FLOAT64, *_INTEGERS])

_MODELLED = "The element types are float32, float64, and signed and unsigned integers of 8 to 64 bits"


def element_type(dtype: DTypeLike | None, name: str = "dtype") -> np.dtype:
    """What a reader gave as `name`, such as np.int8 or "float64", as one of ELEMENT_TYPES."""
    try:
        if dtype is None:  # which NumPy would take for float64
            raise TypeError
        found = np.dtype(dtype)
    except TypeError:
        raise TypeError(f"{name} must be a type such as np.float32, not {dtype!r}") from None
    if found not in ELEMENT_TYPES:
        raise TypeError(f"{name} is {found}, which is not modelled. {_MODELLED}.")
    return found


def float_type(dtype: DTypeLike) -> np.dtype:
    """The same, where only floats will do."""
    if dtype is None or np.dtype(dtype) not in (FLOAT32, FLOAT64):
        given = None if dtype is None else np.dtype(dtype)
        raise TypeError(f"dtype must be np.float32 or np.float64 here, not {given}")
    return np.dtype(dtype)


def is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu"


def unit_roundoff(dtype: np.dtype) -> float:
    """u: one rounding to this type changes a number by at most this share of it. Integers are exact."""
    return 0.0 if is_integer(dtype) else float(np.finfo(dtype).eps) / 2
