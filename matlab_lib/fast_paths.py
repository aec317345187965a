"""Which of the library's kernels suits a product. The threads have no say, so they change no bits."""

from collections.abc import Callable
from functools import cache

import numpy as np

from . import kernels, lazy
from .kernels.blis import MR
from .machine import this_machine
from .parallel import TERMS_PER_THREAD

SMALL_SIDE = 400  # up to here, a and one sliver of b stay in the caches without blocking
PACKING_ROWS = 100  # with fewer, a sliver is not used often enough to repay its packing
ELEMENTS_PER_THREAD = 500_000  # in place of TERMS_PER_THREAD, where each element is used once


def multiply(A: np.ndarray, B: np.ndarray, C: np.ndarray, threads: int) -> None:
    """Fill in C, for float32 matrices that fit and are not empty. A transposed view is not copied."""
    (M, K), N = A.shape, B.shape[1]
    if N == 1 or M == 1:
        matrix, vector = (A, B) if N == 1 else (B.T, A)
        is_by_rows, sizes = matrix.flags.c_contiguous or not matrix.flags.f_contiguous, matrix.shape
        args = (flat(matrix), flat(vector)) if is_by_rows else (flat(vector), flat(matrix.T))
        threads = min(threads, matrix.size // ELEMENTS_PER_THREAD)
        lazy.engines.on_threads(threads, _with_vector(is_by_rows), *args, C.ravel(), *sizes)
    elif is_small(M, N, K):
        small(M, N)(flat(A), flat(B), C.ravel(), M, N, K)
    else:
        a_is_transposed, b_is_transposed = (x.flags.f_contiguous and not x.flags.c_contiguous for x in (A, B))
        a, b = flat(A.T if a_is_transposed else A), flat(B.T if b_is_transposed else B)
        code = _packed("a" * a_is_transposed + "b" * b_is_transposed)
        lazy.engines.on_threads(min(threads, M * N * K // TERMS_PER_THREAD), code, a, b, C.ravel(), M, N, K)


def is_small(M: int, N: int, K: int) -> bool:
    has_whole_tiles = M >= MR and N >= 4
    return max(M, N, K) <= SMALL_SIDE and (has_whole_tiles or M * N * K <= 4096)


def small(M: int, N: int) -> Callable:
    return _small(_width(N), M >= PACKING_ROWS)


@cache
def _width(N: int) -> int:
    """The register tile's, or a narrower one if that covers N with much less worked out twice."""
    NR = kernels.block_sizes()["NR"]
    widths = [width for width in (NR, 32, 16, 8, 4) if width <= min(N, NR)] or [4]
    return min(widths, key=lambda width: -(-N // width) * (max(width, this_machine().lanes) + 8))


@cache
def _small(width: int, packs: bool) -> Callable:
    return lazy.engines.compile_unchecked(kernels.small(width, packs=packs), buffers=3, sizes=3)


@cache
def _with_vector(is_by_rows: bool) -> Callable:
    width = 2 * this_machine().lanes
    return lazy.engines.compile_unchecked(
        kernels.matrix_times_vector(width) if is_by_rows else kernels.vector_times_matrix, buffers=3, sizes=2
    )


@cache
def _packed(transposed: str) -> Callable:
    return lazy.engines.compile_unchecked(kernels.packed(transposed=transposed), buffers=3, sizes=3)


def flat(array: np.ndarray) -> np.ndarray:
    """What compiled code can index. It is no copy if `array` is contiguous already."""
    return (array if array.flags.aligned else array.copy()).ravel()
