"""Matrix products and contractions with their shapes checked. Everything is computed in float32."""

import math
from collections.abc import Sequence
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from . import fast_paths, lazy
from .errors import ShapeError
from .fast_paths import flat
from .inputs import as_float32, whole_number
from .kernels.naming import Kernel
from .machine import this_machine
from .parallel import MAX_THREADS

_FLOAT32 = np.dtype(np.float32)


def matmul(A: Any, B: Any, *, kernel: Kernel | None = None, threads: int | None = None) -> np.ndarray:
    """`A @ B`, computed and returned in float32. Shapes follow `numpy.matmul`.

    By default one of the library's kernels runs, on all cores if that is worth it. A given `kernel` runs
    bounds-checked on one thread.
    """
    is_plain = type(A) is type(B) is np.ndarray and kernel is None and A.flags.aligned and B.flags.aligned
    if is_plain and (code := _small_code(A.shape, B.shape, A.dtype, B.dtype, threads)):
        run, M, N, K = code
        run(A.ravel(), B.ravel(), (C := np.empty((M, N), _FLOAT32)).ravel(), M, N, K)
        return C
    A, B, threads = as_float32(A, "A"), as_float32(B, "B"), _threads(threads)
    by_kernel = None if kernel is None else lazy.engines.CheckedProduct(kernel)
    if A.ndim == 0 or B.ndim == 0:
        raise ShapeError(
            f"cannot multiply shapes {A.shape} and {B.shape}: a single number has no axis to sum"
        )
    left, right = A[None] if A.ndim == 1 else A, B[:, None] if B.ndim == 1 else B
    (M, K), (rows, N) = left.shape[-2:], right.shape[-2:]
    require_inner(A.shape, B.shape, K, rows)
    batch = _batch(A.shape, B.shape)
    C = (np.empty if K else np.zeros)((*batch, M, N), np.float32)
    if not (C.size and K):
        pass
    elif by_kernel:
        by_kernel.multiply(_items(left, batch), _items(right, batch), C.reshape(-1, M, N))
    elif not batch:
        fast_paths.multiply(left, right, C, threads)
    elif fast_paths.is_small(M, N, K) and _is_stack(left, batch) and _is_stack(right, batch):
        fast_paths.small(M, N)(flat(left), flat(right), C.ravel(), M, N, K)
    else:
        for item in zip(_items(left, batch), _items(right, batch), C.reshape(-1, M, N), strict=True):
            fast_paths.multiply(*item, threads)
    return C.reshape(batch + (M,) * (A.ndim > 1) + (N,) * (B.ndim > 1))


def _threads(threads: int | None) -> int:
    return this_machine().cores if threads is None else whole_number(threads, "threads", most=MAX_THREADS)


@lru_cache(maxsize=256, typed=True)
def _small_code(
    left: tuple[int, ...], right: tuple[int, ...], x: np.dtype, y: np.dtype, threads: int | None
) -> tuple | None:
    """A small product is over before all of matmul's checks could be made, so their outcome is remembered."""
    if not (
        len(left) == len(right) == 2 and left[1] == right[0] and x == y == _FLOAT32 and _threads(threads)
    ):
        return None
    (M, K), N = left, right[1]
    return (fast_paths.small(M, N), M, N, K) if min(M, N) > 1 and K and fast_paths.is_small(M, N, K) else None


def contract(A: Any, B: Any, axes: Any) -> np.ndarray:
    """Sum over pairs of axes, in float32. `axes` is a count, or (A's, B's), as in `numpy.tensordot`."""
    A, B = as_float32(A, "A"), as_float32(B, "B")
    summed_a, summed_b = _summed_axes(axes, A.shape, B.shape)
    kept_a = [axis for axis in range(A.ndim) if axis not in summed_a]
    kept_b = [axis for axis in range(B.ndim) if axis not in summed_b]
    rows, cols = [A.shape[axis] for axis in kept_a], [B.shape[axis] for axis in kept_b]
    M, N, K = math.prod(rows), math.prod(cols), math.prod(A.shape[axis] for axis in summed_a)
    left, right = A.transpose(kept_a + summed_a).reshape(M, K), B.transpose(summed_b + kept_b).reshape(K, N)
    return matmul(left, right).reshape(rows + cols)


def operands(A: Any, B: Any, *, check_shapes: bool = True, pad: Sequence[float] = ()) -> tuple:
    """`(A, B, zeros((M, N)), M, N, K)` in float32: the arguments of a product kernel.

    Without `check_shapes`, K comes from `A` alone. `pad` puts values in memory after `B`'s last element.
    """
    given, (A, B) = (A, B), (as_float32(A, "A"), as_float32(B, "B"))
    if A.ndim != 2 or B.ndim != 2:
        raise ShapeError(f"a kernel multiplies two matrices, but these have shapes {A.shape} and {B.shape}")
    (M, K), (rows, N) = A.shape, B.shape
    if check_shapes:
        require_inner(A.shape, B.shape, K, rows)
    a, b = _operand(given[0], A, ()), _operand(given[1], B, as_float32(pad, "pad").ravel())
    return a, b, np.zeros((M, N), np.float32), M, N, K


def _operand(given: object, array: np.ndarray, pad: Sequence[float] | np.ndarray) -> np.ndarray:
    rounded = first_rounded(given)
    if rounded is None and not len(pad):
        return array.copy()
    operand = array.copy().view(Operand)
    operand.pad, operand.rounded = pad, rounded
    return operand


def require_inner(left: tuple[int, ...], right: tuple[int, ...], columns: int, rows: int) -> None:
    if columns != rows:
        raise ShapeError(
            f"cannot multiply shapes {left} and {right}: each row of the first has {columns} elements, "
            f"but each column of the second has {rows}",
            shapes=(left, right),
        )


def _batch(left: tuple[int, ...], right: tuple[int, ...]) -> tuple[int, ...]:
    for x, y in zip(left[-3::-1], right[-3::-1], strict=False):
        if x != y and 1 not in (x, y):
            raise ShapeError(f"cannot multiply shapes {left} and {right}: batch sizes {x} and {y} disagree")
    return np.broadcast_shapes(left[:-2], right[:-2])


def _is_stack(array: np.ndarray, batch: tuple[int, ...]) -> bool:
    """Whether it holds one matrix for the whole batch, or one for each item and none of them repeated."""
    count = math.prod(array.shape[:-2])
    return count == 1 or (count == math.prod(batch) and 0 not in array.strides[:-2])


def _items(stack: np.ndarray, batch: tuple[int, ...]) -> list[np.ndarray]:
    """A contiguous matrix for each item of the batch. One that is repeated is the same object each time."""
    if not batch:
        return [flat(stack).reshape(stack.shape)]
    stack = np.broadcast_to(stack, batch + stack.shape[-2:])
    distinct = stack[tuple(slice(None if stride else 1) for stride in stack.strides[:-2])]
    matrices = list(flat(distinct).reshape(-1, *stack.shape[-2:]))
    numbers = np.broadcast_to(np.arange(len(matrices)).reshape(distinct.shape[:-2]), batch)
    return [matrices[n] for n in numbers.ravel().tolist()]


def _summed_axes(axes: Any, left: tuple[int, ...], right: tuple[int, ...]) -> tuple[list[int], list[int]]:
    if isinstance(axes, Integral):
        count = whole_number(axes, "axes", 0)
        axes = (range(-count, 0), range(count))
    if not isinstance(axes, Sequence | np.ndarray) or isinstance(axes, str) or len(axes) != 2:
        raise TypeError(f"axes must be a count, or a pair (A's axes, B's axes), not {axes!r}")
    summed = []
    for name, shape, chosen in zip("AB", (left, right), axes, strict=True):
        chosen = np.atleast_1d(chosen).tolist()
        for axis in chosen:
            if not isinstance(axis, int) or not -len(shape) <= axis < len(shape):
                raise ShapeError(f"{name} has shape {shape}, so it has no axis {axis!r}")
        summed.append([axis % len(shape) for axis in chosen])
        if len(set(summed[-1])) < len(chosen):
            raise ShapeError(f"the axes {chosen} name an axis of {name} twice")
    if len(summed[0]) != len(summed[1]):
        raise ShapeError(
            f"axes are summed in pairs, but {len(summed[0])} of A's meet {len(summed[1])} of B's"
        )
    for x, y in zip(*summed, strict=True):
        if left[x] != right[y]:
            raise ShapeError(
                f"cannot contract shapes {left} and {right}: "
                f"axis {x} of A has size {left[x]}, but axis {y} of B has size {right[y]}"
            )
    return summed[0], summed[1]


class Operand(np.ndarray):
    """A matrix that remembers more than its values."""

    pad: Sequence[float] | np.ndarray = ()  # what lies in memory after its last element
    rounded: int | None = None  # a whole number among those it was made from, which float32 changed


def first_rounded(given: object) -> int | None:
    """The first whole number in an array of them that float32 cannot hold exactly."""
    if isinstance(given, Operand):
        return given.rounded
    array = np.asarray(given)
    large = array[(array > 2**24) | (array < -(2**24))].tolist() if array.dtype.kind in "iuO" else []
    return next((x for x in large if isinstance(x, int) and int(np.float32(x)) != x), None)
