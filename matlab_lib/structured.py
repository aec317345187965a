"""Square matrices whose zeros are known in advance. Each kind chooses a kernel that skips them."""

import math
from typing import Any

import numpy as np

from . import lazy
from .errors import LimitError, ShapeError
from .fast_paths import flat
from .inputs import as_float32, whole_number
from .kernels import structured as kernels
from .kernels.naming import Kernel
from .products import require_inner

MAX_DENSE = 2**14


class Structured:
    """What the kinds share. Each keeps a read-only float32 copy of its entries."""

    __array_ufunc__ = None  # so that `array @ structured` comes here
    _on_left: Kernel  # the kernel for self @ array
    _on_right: Kernel  # and for array @ self

    def __init__(self, n: int, *parts: np.ndarray) -> None:
        self._n, self._parts = n, [part.copy() for part in parts]
        for part in self._parts:
            part.flags.writeable = False

    @property
    def shape(self) -> tuple[int, int]:
        return self._n, self._n

    def to_numpy(self) -> np.ndarray:
        """The dense matrix, zeros and all."""
        if self._n > MAX_DENSE:
            raise LimitError(f"to_numpy builds up to {MAX_DENSE:,} rows, not {self._n:,}; @ does not need it")
        return self._dense()

    def _dense(self) -> np.ndarray:
        raise NotImplementedError

    def __matmul__(self, other: Any) -> Any:
        return _product(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return _product(other, self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._n} x {self._n})"


class Identity(Structured):
    """Its product with a NumPy array is that very array, whatever its dtype: an alias, not a copy."""

    def __init__(self, n: int) -> None:
        super().__init__(whole_number(n, "n", 0))

    def _dense(self) -> np.ndarray:
        return np.eye(self._n, dtype=np.float32)


class Diagonal(Structured):
    _on_left, _on_right = staticmethod(kernels.scale_rows), staticmethod(kernels.scale_columns)

    def __init__(self, d: Any) -> None:
        d = _diagonal(d, "d")
        super().__init__(len(d), d)

    def _dense(self) -> np.ndarray:
        return np.diag(self._parts[0])


class Tridiagonal(Structured):
    """`below[i]` is entry (i + 1, i), `main[i]` is (i, i), and `above[i]` is (i, i + 1)."""

    _on_left, _on_right = staticmethod(kernels.tridiagonal_times), staticmethod(kernels.times_tridiagonal)

    def __init__(self, below: Any, main: Any, above: Any) -> None:
        below, main, above = _diagonal(below, "below"), _diagonal(main, "main"), _diagonal(above, "above")
        if not len(below) == len(above) == max(len(main) - 1, 0):
            raise ShapeError(
                "below and above must each be one shorter than main, but "
                f"below has length {len(below)}, main {len(main)} and above {len(above)}"
            )
        super().__init__(len(main), below, main, above)

    def _dense(self) -> np.ndarray:
        below, main, above = self._parts
        dense = np.diag(main)
        np.fill_diagonal(dense[1:], below)
        np.fill_diagonal(dense[:, 1:], above)
        return dense


class Triangular(Structured):
    _substitute: Kernel

    def __init__(self, matrix: Any, name: str, side: str) -> None:
        entries = as_float32(matrix, name)
        if entries.ndim != 2 or entries.shape[0] != entries.shape[1]:
            raise ShapeError(f"a triangular matrix is square, but {name} has shape {entries.shape}")
        given = np.asarray(matrix)  # before rounding, which would turn a tiny entry into zero
        stray = np.triu(given != 0, 1) if side == "above" else np.tril(given != 0, -1)
        if stray.any():
            row, col = divmod(int(stray.argmax()), len(stray))
            raise ValueError(
                f"{name}[{row}, {col}] is {given[row, col]}, but every entry {side} the diagonal must be 0"
            )
        super().__init__(len(entries), entries)

    def _dense(self) -> np.ndarray:
        return self._parts[0].copy()

    def solve(self, b: Any) -> np.ndarray:
        """The x for which `self @ x` is `b`: a vector, or a matrix with a right-hand side in each column."""
        return _run(*self.dispatch_solve(b))

    def dispatch_solve(self, b: Any) -> tuple:
        """`(kernel, *arguments)` as `solve(b)` runs them. Pass it on as `ml.trace(*...)`."""
        b, (entries,) = as_float32(b, "b"), self._parts
        if b.ndim not in (1, 2) or len(b) != self._n:
            wanted = f"({self._n},) or ({self._n}, N)"
            raise ShapeError(f"to solve with shape {self.shape}, b needs shape {wanted}, not {b.shape}")
        if len(zeros := np.flatnonzero(entries.diagonal() == 0)):
            raise np.linalg.LinAlgError(
                f"row {zeros[0]} has a zero on the diagonal (in float32), so there is no single solution"
            )
        return self._substitute, entries, b, np.zeros(b.shape, np.float32), self._n, math.prod(b.shape[1:])


class LowerTriangular(Triangular):
    _on_left, _on_right = staticmethod(kernels.lower_times), staticmethod(kernels.times_lower)
    _substitute = staticmethod(kernels.forward_substitution)

    def __init__(self, L: Any) -> None:
        super().__init__(L, "L", "above")


class UpperTriangular(Triangular):
    _on_left, _on_right = staticmethod(kernels.upper_times), staticmethod(kernels.times_upper)
    _substitute = staticmethod(kernels.back_substitution)

    def __init__(self, U: Any) -> None:
        super().__init__(U, "U", "below")


def dispatch(left: Any, right: Any) -> tuple:
    """`(kernel, *arguments)` as `left @ right` runs them. Pass it on as `ml.trace(*...)`.

    One operand is a structured matrix, and the other is an array.
    """
    on_left = isinstance(left, Structured)
    if on_left == isinstance(right, Structured):
        raise TypeError(
            f"one operand must be a structured matrix and one an array, not {type(left).__name__} and "
            f"{type(right).__name__}" + ("; .to_numpy() makes an array" if on_left else "")
        )
    matrix, array = (left, right) if on_left else (right, left)
    # Converting an array would take the identity longer than its whole product does.
    if not (isinstance(matrix, Identity) and type(array) is np.ndarray and array.dtype.kind in "biuf"):
        array = as_float32(array, "the array")
    n, shapes = matrix.shape[0], (matrix.shape, array.shape) if on_left else (array.shape, matrix.shape)
    if array.ndim == 0:
        raise ShapeError(f"cannot multiply shapes {shapes[0]} and {shapes[1]}: a single number has no axis")
    require_inner(*shapes, shapes[0][-1], shapes[1][-2:][0])
    if isinstance(matrix, Identity):
        return kernels.leave_alone, array
    if on_left:
        b = np.moveaxis(array, -2, 0) if array.ndim > 2 else array  # a batch is just more columns
        return matrix._on_left, *matrix._parts, b, np.zeros(b.shape, np.float32), n, math.prod(b.shape[1:])
    c = np.zeros(array.shape, np.float32)
    return matrix._on_right, array, *matrix._parts, c, math.prod(array.shape[:-1]), n


def _product(left: Any, right: Any) -> np.ndarray:
    kernel, *arguments = dispatch(left, right)
    if kernel is kernels.leave_alone:
        return arguments[0]
    c = _run(kernel, *arguments)
    return np.moveaxis(c, 0, -2) if isinstance(left, Structured) and c.ndim > 2 else c


def _run(kernel: Kernel, *arguments: Any) -> np.ndarray:
    """The arguments of each kernel here end with its output and two sizes."""
    *inputs, output, M, N = arguments
    if output.size:
        run = lazy.engines.compile_unchecked(kernel, buffers=len(inputs) + 1, sizes=2)
        run(*map(flat, inputs), output.ravel(), M, N)
    return output


def _diagonal(values: Any, name: str) -> np.ndarray:
    array = as_float32(values, name)
    if array.ndim != 1:
        raise ShapeError(f"{name} lists one diagonal, so it must be flat, but it has shape {array.shape}")
    return array
