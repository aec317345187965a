"""The tasks `softmax` and `attention`, whose inputs include the scores on which real kernels go wrong.

Most of those mistakes give NaN, so the result cannot tell one from another. Each is known by its symptom
instead: a kind of input on which the kernel is right, and a slightly different kind on which it is not.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

from .reference import allowed_roundoff
from .task import Symptom, Task

_HIGH = 300.0  # exp of this overflows float32
_HIGHER = 800.0  # and of this, float64
_VERY_LOW = -100_000.0
_SMALLEST_WEIGHT = 1e-30  # a kernel may take any less for 0, or the other way round

Scores = Callable[[np.ndarray], np.ndarray]  # from a matrix of small random numbers to one of scores


def _softmax(x: np.ndarray) -> np.ndarray:
    weights = np.exp(x - x.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


def _attention(q: np.ndarray, k: np.ndarray, v: np.ndarray, scale: float | None = None) -> np.ndarray:
    return _softmax(_products(q, k) * (scale or q.shape[1] ** -0.5)) @ v


def _products(q: np.ndarray, k: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore"):  # BLAS multiplies a masked key by its own padding, and discards that
        return q @ k.T


def _weight_error(size: np.ndarray, D: int, dtype: DTypeLike) -> np.ndarray:
    """The share by which a weight may be off. `size` has each score's terms, added without their signs.

    An error in a score becomes a relative error in its weight, and the sum may be rescaled once for each.
    """
    largest = np.max(size, axis=1, keepdims=True, where=np.isfinite(size), initial=0)
    roundings = 2 * (D + 4) * largest + 4 * size.shape[1] + 32
    return np.expm1(roundings * allowed_roundoff(dtype))


def _softmax_tolerance(x: np.ndarray, dtype: DTypeLike = np.float32) -> np.ndarray:
    return _weight_error(abs(x), 1, dtype) * _softmax(x) + _SMALLEST_WEIGHT


def _attention_tolerance(
    q: np.ndarray, k: np.ndarray, v: np.ndarray, dtype: DTypeLike = np.float32
) -> np.ndarray:
    D = q.shape[1]
    size = _products(abs(q), abs(k)) / D**0.5
    return _weight_error(size, D, dtype) * _attention(q, k, abs(v)) + _SMALLEST_WEIGHT * abs(v).sum(axis=0)


def _first_masked(x: np.ndarray) -> np.ndarray:
    """All but the last of each row, so that however large a kernel's first block is, it is all masked."""
    return np.where(np.arange(x.shape[1]) < x.shape[1] - 1, -np.inf, x)


def _some_masked(x: np.ndarray) -> np.ndarray:
    return np.where(np.arange(x.shape[1]) % 3 == 1, -np.inf, x)


def _mixed_rows(x: np.ndarray) -> tuple[np.ndarray]:
    """The first row stays plain, so that a plain mistake is shown on plain numbers."""
    x[1::7] += _HIGH
    x[2::7] = _first_masked(x[2::7])
    x[3::7] -= _HIGHER
    x[4::7] += _VERY_LOW
    x[5::7] = _some_masked(x[5::7])
    x[6::7] *= _HIGH
    return (x,)


def _mixed_queries(q: np.ndarray, k: np.ndarray, v: np.ndarray) -> tuple[np.ndarray, ...]:
    """Every key's first column is near 1, so a query's first column shifts all its scores."""
    (M, D), N = q.shape, len(k)
    if M == 1:
        return q, k, v
    k[:, 0] = 1 + np.tanh(k[:, 0]) / 50
    for first_row, shift in (1, _HIGH), (3, -_HIGHER), (4, _VERY_LOW):
        q[first_row::7, 0] = shift * D**0.5
    q[6::7] *= _HIGH
    if D > 1 and M % 3 != 2:  # a mask hides a key from every query, so only some shapes have one
        is_masked = np.arange(N) < 2 * N // 3 if M % 3 == 0 else np.arange(N) % 3 == 1
        q[:, -1] = abs(q[:, -1]) + 1
        k[is_masked, -1] = -np.inf
    return q, k, v


def _as_softmax_input(scores: Scores, x: np.ndarray) -> tuple[np.ndarray]:
    return (scores(x),)


def _as_attention_inputs(
    scores: Scores, q: np.ndarray, k: np.ndarray, v: np.ndarray
) -> tuple[np.ndarray, ...]:
    """Every query gets the same scores, from the last column alone."""
    (row,) = scores(k[None, :, -1])
    q[:] = 0
    q[:, -1] = q.shape[1] ** 0.5
    k[:, -1] = row
    return q, k, v


_FAR_APART = (
    "It is right on scores that lie close together, and wrong when they are hundreds apart.\n"
    "  Is the number that is subtracted the maximum of all the scores, the last ones too?"
)
# Each sentence, the scores on which the kernel is right, and those on which it is wrong. The first that fits
# is given, so each may take it that those above it did not.
_SYMPTOMS: list[tuple[str, Scores, Scores]] = [
    (
        "It is right while each row's largest score comes first, and wrong when that comes last.\n"
        "  When the maximum grows, rescale all that was added up under the old one: the output\n"
        "  so far as well as the sum.",
        lambda x: -np.sort(x),
        np.sort,
    ),
    (
        "It is right on small scores, and wrong on scores in the hundreds. There exp overflows,\n"
        "  or gives 0 if they are negative. Subtract the row's maximum from each score first.",
        lambda x: x,
        lambda x: x + _HIGHER,
    ),
    (_FAR_APART, lambda x: x + _HIGHER, lambda x: x * _HIGHER),
    (_FAR_APART, lambda x: x + _HIGHER, lambda x: x + _HIGHER * np.isfinite(_first_masked(x))),  # the last
    (
        f"It is right on scores near {_HIGHER:g}, and wrong on scores near {-_HIGHER:g}.\n"
        "  Does the running maximum start at 0? Start it at -np.inf.",
        lambda x: x + _HIGHER,
        lambda x: x - _HIGHER,
    ),
    (
        f"It is right on scores near {-_HIGHER:g}, and wrong on scores near {_VERY_LOW:,.0f}.\n"
        "  Does the running maximum start at a large finite number? Start it at -np.inf.",
        lambda x: x - _HIGHER,
        lambda x: x + _VERY_LOW,
    ),
    (
        "It is right with no mask, and wrong when a row begins with masked scores of -inf.\n"
        "  Does it go on past those? Their maximum is -inf too, and -inf - (-inf) is NaN.",
        lambda x: x,
        _first_masked,
    ),
]


def _symptoms(as_inputs: Callable[..., tuple[np.ndarray, ...]]) -> tuple[Symptom, ...]:
    return tuple(
        Symptom(sentence, partial(as_inputs, right_on), partial(as_inputs, wrong_on))
        for sentence, right_on, wrong_on in _SYMPTOMS
    )


_LONG_ROWS = [(67, 71), (7, 293), (7, 1100)]
softmax = Task(
    {"x": "M N", "y": "M N"},
    "M N",
    _softmax,
    [(1, 1), (1, 2), (1, 3), (2, 1), (2, 3), (3, 2), (3, 5), (5, 3), (7, 4), (7, 8), (7, 17), (8, 32)]
    + [(7, 37), (14, 64), *_LONG_ROWS],
    tolerance=_softmax_tolerance,
    prepare=_mixed_rows,
    mistakes={
        "The weights are not divided by their sum.": lambda x: np.exp(x - x.max(axis=1, keepdims=True)),
    },
    _optional_shapes=frozenset(_LONG_ROWS),
    _symptoms=_symptoms(_as_softmax_input),
)

_LARGE_ATTENTION = [(96, 256, 64), (131, 293, 71), (6, 1100, 5), (8, 1100, 16), (280, 70, 4), (7, 5, 131)]
attention = Task(
    {"q": "M D", "k": "N D", "v": "N D", "out": "M D"},
    "M N D",
    _attention,
    [(1, 1, 1), (1, 2, 1), (1, 1, 2), (1, 2, 2), (1, 3, 4), (2, 3, 2), (3, 2, 2), (3, 5, 2), (5, 3, 2)]
    + [(7, 5, 3), (6, 9, 4), (1, 37, 5), (8, 16, 8), (6, 37, 3), (7, 33, 17), (12, 64, 16), (2, 293, 3)]
    + _LARGE_ATTENTION,
    tolerance=_attention_tolerance,
    prepare=_mixed_queries,
    mistakes={
        "The scores are not divided by sqrt(D).": partial(_attention, scale=1),
        "The scores are divided by D, and not by sqrt(D).": (
            lambda q, k, v: _attention(q, k, v, scale=1 / q.shape[1])
        ),
        "The output is not divided by the sum of the weights.": (
            lambda q, k, v: (
                _attention(q, k, v) / _softmax(_products(q, k) / q.shape[1] ** 0.5).max(axis=1, keepdims=True)
            )
        ),
    },
    _optional_shapes=frozenset(_LARGE_ATTENTION),
    _symptoms=_symptoms(_as_attention_inputs),
)
