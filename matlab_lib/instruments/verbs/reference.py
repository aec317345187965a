"""The right answer, and how far from it a kernel's may stray. Nothing here calls a kernel."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ...elements import FLOAT32, FLOAT64, element_type, unit_roundoff
from ...errors import ShapeError

UNIT_ROUNDOFF = unit_roundoff(FLOAT32)


def allowed_roundoff(dtype: DTypeLike) -> float:
    """The u of a tolerance. In float64 it is doubled, since the right answer rounds as much as a kernel."""
    dtype = element_type(dtype)
    return 2 * unit_roundoff(dtype) if dtype == FLOAT64 else unit_roundoff(dtype)


def reference(A: ArrayLike, B: ArrayLike) -> np.ndarray:
    """`A @ B` in float64, in ikj order: a different precision and a different order from the baseline."""
    A, B = _in_float64(A, B)
    C = np.zeros((A.shape[0], B.shape[1]))
    for i, row in enumerate(A):
        for x, b_row in zip(row, B, strict=True):
            C[i] += x * b_row
    return C


def tolerance(A: ArrayLike, B: ArrayLike, *, dtype: DTypeLike = np.float32) -> np.ndarray:
    """The most that rounding can change each entry, whatever the order of the sum: about K u Σ|a||b|."""
    A, B = _in_float64(A, B)
    growth = A.shape[1] * allowed_roundoff(dtype)
    return growth / (1 - growth) * (abs(A) @ abs(B))


def _in_float64(A: ArrayLike, B: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
    A, B = np.asarray(A, np.float64), np.asarray(B, np.float64)
    if A.ndim != 2 or B.ndim != 2 or A.shape[1] != B.shape[0]:
        raise ShapeError(f"A must be M x K and B must be K x N, but their shapes are {A.shape} and {B.shape}")
    return A, B
