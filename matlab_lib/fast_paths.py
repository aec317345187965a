"""Chooses which of the course's kernels suits a product, compiles it on first use, and runs it.

The choice never depends on the number of threads, so any number of them gives the same bits.
"""

import math
from functools import cache

import numpy as np

from . import kernels, lazy
from .elements import FLOAT32
from .kernels.blis import MR
from .kernels.naming import Kernel
from .machine import this_machine
from .parallel import TERMS_PER_THREAD

SMALL_SIDE = 400  # up to here, a and one sliver of b stay in the caches without blocking
TINY_TERMS = 4096  # up to here, even plain loops finish before packing could begin to pay
PACKING_ROWS = 100  # with fewer, a sliver is not used often enough to repay its packing
ELEMENTS_PER_THREAD = 500_000  # in place of TERMS_PER_THREAD, where each element is used once
NARROWEST_TILE = 4
TILE_OVERHEAD = 8  # starting and storing a register tile costs about as much as this many more columns


def multiply(A: np.ndarray, B: np.ndarray, C: np.ndarray, threads: int) -> None:
    """Fill in C, for matrices of its type that fit and are not empty.

    A transposed view is not copied, unless the product is small.
    """
    (M, K), N = A.shape, B.shape[1]
    if N == 1:
        _multiply_by_vector(A, B, C, threads)
    elif M == 1:
        _multiply_by_vector(B.T, A, C, threads)
    elif is_small(M, N, K):
        small(M, N, C.dtype)(flat(A), flat(B), C.ravel(), M, N, K)
    else:
        transposed = ""
        if _is_stored_by_columns(A):
            A = A.T
            transposed += "a"
        if _is_stored_by_columns(B):
            B = B.T
            transposed += "b"
        threads = min(threads, M * N * K // TERMS_PER_THREAD)
        kernel = _packed(transposed, C.dtype)
        lazy.engines.on_threads(threads, kernel, flat(A), flat(B), C.ravel(), M, N, K)


def _multiply_by_vector(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray, threads: int) -> None:
    """Fill in `out` with `matrix @ vector`, walking through the matrix in the order in which it is stored."""
    threads = min(threads, matrix.size // ELEMENTS_PER_THREAD)
    if _is_stored_by_columns(matrix):
        kernel, first, second = _vector_times_matrix(out.dtype), vector, matrix.T
    else:
        kernel, first, second = _matrix_times_vector(out.dtype), matrix, vector
    lazy.engines.on_threads(threads, kernel, flat(first), flat(second), out.ravel(), *matrix.shape)


def _is_stored_by_columns(matrix: np.ndarray) -> bool:
    return matrix.flags.f_contiguous and not matrix.flags.c_contiguous


def flat(array: np.ndarray) -> np.ndarray:
    """What compiled code can index. It is no copy if `array` is contiguous and aligned already."""
    return (array if array.flags.aligned else array.copy()).ravel()


def is_small(M: int, N: int, K: int) -> bool:
    has_whole_tiles = M >= MR and N >= NARROWEST_TILE
    return max(M, N, K) <= SMALL_SIDE and (has_whole_tiles or M * N * K <= TINY_TERMS)


def small(M: int, N: int, dtype: np.dtype) -> Kernel:
    """The compiled kernel for a small product, or for a batch of them."""
    return _small(_tile_width(N, dtype), M >= PACKING_ROWS, dtype)


def _lanes(dtype: np.dtype) -> int:
    """How many elements of this type fill a register."""
    return this_machine().lanes * FLOAT32.itemsize // dtype.itemsize


@cache
def _tile_width(N: int, dtype: np.dtype) -> int:
    """The usual register tile's, or a narrower one if that covers N columns with less wasted work."""
    NR = kernels.block_sizes(dtype=dtype)["NR"]
    widths = [width for width in (NR, 32, 16, 8, NARROWEST_TILE) if width <= min(N, NR)]

    def cost(width: int) -> int:
        tiles = math.ceil(N / width)
        return tiles * (max(width, _lanes(dtype)) + TILE_OVERHEAD)

    return min(widths, key=cost, default=NARROWEST_TILE)


@cache
def _small(width: int, packs: bool, dtype: np.dtype) -> Kernel:
    kernel = kernels.small(width, packs=packs, dtype=dtype)
    return lazy.engines.compile_unchecked(kernel, buffers=3, sizes=3, dtype=dtype)


@cache
def _packed(transposed: str, dtype: np.dtype) -> Kernel:
    kernel = kernels.packed(transposed=transposed, dtype=dtype)
    return lazy.engines.compile_unchecked(kernel, buffers=3, sizes=3, dtype=dtype)


@cache
def _matrix_times_vector(dtype: np.dtype) -> Kernel:
    kernel = kernels.matrix_times_vector(2 * _lanes(dtype), dtype=dtype)
    return lazy.engines.compile_unchecked(kernel, buffers=3, sizes=2, dtype=dtype)


@cache
def _vector_times_matrix(dtype: np.dtype) -> Kernel:
    return lazy.engines.compile_unchecked(kernels.vector_times_matrix, buffers=3, sizes=2, dtype=dtype)
