"""Square matrices whose zeros are known in advance. Each kind chooses a kernel that skips them."""

import math

import numpy as np
from numpy.typing import ArrayLike

from . import lazy
from .errors import LimitError, Shape, ShapeError
from .fast_paths import flat
from .inputs import REAL_KINDS, as_float32, whole_number
from .kernels import structured as kernels
from .kernels.naming import Kernel
from .products import require_inner_sizes_match

MAX_DENSE = 2**14

KernelCall = tuple[Kernel, *tuple[np.ndarray | int, ...]]  # a kernel, and then its arguments


class Structured:
    """What the kinds share. Each keeps a read-only float32 copy of its entries."""

    __array_ufunc__ = None  # so that `array @ structured` comes here
    _on_left: Kernel  # the kernel for self @ array
    _on_right: Kernel  # and for array @ self

    def __init__(self, n: int, *parts: np.ndarray) -> None:
        self._n = n
        self._parts = [part.copy() for part in parts]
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

    def __matmul__(self, other: ArrayLike) -> np.ndarray:
        return _product(self, other)

    def __rmatmul__(self, other: ArrayLike) -> np.ndarray:
        return _product(other, self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._n} x {self._n})"


class Identity(Structured):
    """Its product with a NumPy array is that very array, whatever its dtype: an alias, not a copy."""

    def __init__(self, n: int) -> None:
        super().__init__(whole_number(n, "n", least=0))

    def _dense(self) -> np.ndarray:
        return np.eye(self._n, dtype=np.float32)


class Diagonal(Structured):
    _on_left = staticmethod(kernels.scale_rows)
    _on_right = staticmethod(kernels.scale_columns)

    def __init__(self, d: ArrayLike) -> None:
        d = _diagonal(d, "d")
        super().__init__(len(d), d)

    def _dense(self) -> np.ndarray:
        return np.diag(self._parts[0])


class Tridiagonal(Structured):
    """`below[i]` is entry (i + 1, i), `main[i]` is (i, i), and `above[i]` is (i, i + 1)."""

    _on_left = staticmethod(kernels.tridiagonal_times)
    _on_right = staticmethod(kernels.times_tridiagonal)

    def __init__(self, below: ArrayLike, main: ArrayLike, above: ArrayLike) -> None:
        below = _diagonal(below, "below")
        main = _diagonal(main, "main")
        above = _diagonal(above, "above")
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

    def __init__(self, matrix: ArrayLike, name: str, side: str) -> None:
        """`side` is where the zeros must be: "above" the diagonal or "below" it."""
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

    def solve(self, b: ArrayLike) -> np.ndarray:
        """The x for which `self @ x` is `b`: a vector, or a matrix with a right-hand side in each column."""
        return _run(self.dispatch_solve(b))

    def dispatch_solve(self, b: ArrayLike) -> KernelCall:
        """`(kernel, *arguments)` as `solve(b)` runs them. Pass it on as `ml.trace(*...)`."""
        b = as_float32(b, "b")
        (entries,) = self._parts
        if b.ndim not in (1, 2) or len(b) != self._n:
            wanted = f"({self._n},) or ({self._n}, N)"
            raise ShapeError(f"to solve with shape {self.shape}, b needs shape {wanted}, not {b.shape}")
        zeros = np.flatnonzero(entries.diagonal() == 0)
        if len(zeros):
            raise np.linalg.LinAlgError(
                f"row {zeros[0]} has a zero on the diagonal (in float32), so there is no single solution"
            )
        x = np.zeros(b.shape, np.float32)
        return self._substitute, entries, b, x, self._n, math.prod(b.shape[1:])


class LowerTriangular(Triangular):
    _on_left = staticmethod(kernels.lower_times)
    _on_right = staticmethod(kernels.times_lower)
    _substitute = staticmethod(kernels.forward_substitution)

    def __init__(self, L: ArrayLike) -> None:
        super().__init__(L, "L", "above")


class UpperTriangular(Triangular):
    _on_left = staticmethod(kernels.upper_times)
    _on_right = staticmethod(kernels.times_upper)
    _substitute = staticmethod(kernels.back_substitution)

    def __init__(self, U: ArrayLike) -> None:
        super().__init__(U, "U", "below")


def dispatch(left: Structured | ArrayLike, right: Structured | ArrayLike) -> KernelCall:
    """`(kernel, *arguments)` as `left @ right` runs them. Pass it on as `ml.trace(*...)`.

    One operand is a structured matrix, and the other is an array.
    """
    if isinstance(left, Structured) and not isinstance(right, Structured):
        return _structured_times_array(left, _array_beside(left, right))
    if isinstance(right, Structured) and not isinstance(left, Structured):
        return _array_times_structured(_array_beside(right, left), right)
    given = f"{type(left).__name__} and {type(right).__name__}"
    advice = "; .to_numpy() makes an array" if isinstance(left, Structured) else ""
    raise TypeError(f"one operand must be a structured matrix and one an array, not {given}{advice}")


def _array_beside(matrix: Structured, operand: ArrayLike) -> np.ndarray:
    if isinstance(matrix, Identity) and type(operand) is np.ndarray and operand.dtype.kind in REAL_KINDS:
        return operand  # converting it would take longer than the identity's whole product does
    return as_float32(operand, "the array")


def _structured_times_array(matrix: Structured, b: np.ndarray) -> KernelCall:
    _require_product(matrix.shape, b.shape)
    if isinstance(matrix, Identity):
        return kernels.leave_alone, b
    if b.ndim > 2:
        b = np.moveaxis(b, -2, 0)  # with the rows first, a batch is just more columns
    c = np.zeros(b.shape, np.float32)
    arguments: list[np.ndarray | int] = [*matrix._parts, b, c, len(b), math.prod(b.shape[1:])]
    return matrix._on_left, *arguments


def _array_times_structured(a: np.ndarray, matrix: Structured) -> KernelCall:
    _require_product(a.shape, matrix.shape)
    if isinstance(matrix, Identity):
        return kernels.leave_alone, a
    c = np.zeros(a.shape, np.float32)
    arguments: list[np.ndarray | int] = [a, *matrix._parts, c, math.prod(a.shape[:-1]), a.shape[-1]]
    return matrix._on_right, *arguments


def _require_product(left: Shape, right: Shape) -> None:
    if () in (left, right):
        raise ShapeError(f"cannot multiply shapes {left} and {right}: a single number has no axis")
    require_inner_sizes_match(left, right)


def _product(left: Structured | ArrayLike, right: Structured | ArrayLike) -> np.ndarray:
    c = _run(dispatch(left, right))
    if isinstance(left, Structured) and not isinstance(left, Identity) and c.ndim > 2:
        return np.moveaxis(c, 0, -2)  # put the rows back after the batch's axes
    return c


def _run(call: KernelCall) -> np.ndarray:
    """Make a call, and return the last of its arrays, which is the output."""
    kernel, arguments = call[0], call[1:]
    *inputs, output = [argument for argument in arguments if isinstance(argument, np.ndarray)]
    if kernel is not kernels.leave_alone and output.size:
        M, N = arguments[-2:]
        run = lazy.engines.compile_unchecked(kernel, buffers=len(inputs) + 1, sizes=2)
        run(*map(flat, inputs), output.ravel(), M, N)
    return output


def _diagonal(values: ArrayLike, name: str) -> np.ndarray:
    array = as_float32(values, name)
    if array.ndim != 1:
        raise ShapeError(f"{name} lists one diagonal, so it must be flat, but it has shape {array.shape}")
    return array
