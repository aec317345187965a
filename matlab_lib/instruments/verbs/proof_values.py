"""What the prover knows about a value, and how that carries through arithmetic."""

import ast
import builtins
import math
import operator
from dataclasses import dataclass
from functools import partial
from numbers import Integral, Real
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...errors import Shape
from ...inputs import as_float32
from ...parallel import is_prange
from ...products import Operand
from ...view import row_major
from ..analysis.copies import undecorated
from ..analysis.memory import MAKERS
from .intervals import Interval


class CannotFollow(Exception):
    """Its message completes the sentence "The proof cannot follow ..."."""


# A value is one of these six, an Interval, a tuple of values, a module or a function.


@dataclass(frozen=True)
class Number:
    origin: str = "depends on data or on float arithmetic"


@dataclass(frozen=True)
class Vector:
    width: int


@dataclass(frozen=True)
class Buffer:
    """A view of a memory, which is known by its name and size."""

    memory: tuple[str, int]
    shape: Shape
    strides: Shape
    start: Interval

    @classmethod
    def whole(cls, name: str, shape: Shape, size: int) -> "Buffer":
        return cls((name, size), shape, row_major(shape), Interval(0))


@dataclass(frozen=True)
class Method:
    buffer: Buffer
    name: str


@dataclass(frozen=True)
class Range:
    start: Interval
    stop: Interval
    step: int


@dataclass(frozen=True)
class Opaque:
    """Could be anything, so nothing may be done with it."""

    what: str


ONE = Interval(1)
CARRIED = Number("is carried round a loop")
UNSET = Opaque("has no single value here")
_BUILT_IN: tuple = (
    range,
    reversed,
    len,
    min,
    max,
    sum,
    divmod,
    abs,
    int,
    float,
    np.float32,
    np.float64,
    print,
)
# Functions from numbers to a float. Whatever they give, no index may be made of it.
OF_DATA = [f for name, f in vars(math).items() if callable(f) and name not in ("frexp", "modf")]
OF_DATA += [f for f in vars(np).values() if isinstance(f, np.ufunc) and f.nout == 1 and not f.signature]
_BUILT_IN += (np.asarray, np.result_type, np.shape, *MAKERS, *OF_DATA)
_RING = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_DIVISIONS = {ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod}


def from_argument(name: str, value: Any, is_shaped: bool) -> Any:
    if isinstance(value, Real):
        return known(int(value) if isinstance(value, Integral) else float(value))
    array = value if isinstance(value, np.ndarray) else as_float32(value, name)
    size = array.size + (len(value.pad) if isinstance(value, Operand) else 0)
    return Buffer.whole(name, array.shape if is_shaped and array.ndim > 1 else (size,), size)


def known(value: Any) -> Any:
    """A real object as a value. Types must match exactly, since a subclass can redefine arithmetic."""
    value = range if is_prange(value) else undecorated(value)
    if type(value) in (int, bool, np.int64):
        return in_64_bits(Interval(int(value)))
    if type(value) in (float, np.float32, np.float64):
        return Number()
    if type(value) is tuple:
        return tuple(map(known, value))
    if type(value) in (FunctionType, ModuleType, partial) or any(value is each for each in _BUILT_IN):
        return value
    is_class = isinstance(value, type) and not hasattr(builtins, value.__name__)  # such as `enumerate`
    if callable(value) and not is_class:
        return Opaque("is a function that it does not know")
    return Opaque(f"is of type {type(value).__name__}")


def attribute_of(owner: Any, name: str) -> Any:
    """None if it is not one that the proof knows."""
    if isinstance(owner, ModuleType):
        return known(vars(owner)[name]) if name in vars(owner) else Opaque("is not defined")
    if not isinstance(owner, Buffer):
        return None
    if name in ("copy", "ravel", "reshape"):
        return Method(owner, name)
    if name == "T":
        return Buffer(owner.memory, owner.shape[::-1], owner.strides[::-1], owner.start)
    facts = {
        "shape": owner.shape,
        "size": math.prod(owner.shape),
        "ndim": len(owner.shape),
        "dtype": np.float32,
    }
    return known(facts[name]) if name in facts else None


def in_64_bits(value: Interval) -> Interval | Number:
    """Past that, compiled code wraps round and Python does not."""
    return value if max(-value.low, value.high) < 2**63 else Number("may not fit in 64 bits")


def as_number(value: Any) -> Number:
    if not isinstance(value, Interval | Number):
        raise CannotFollow("this use of something that is not a single number")
    return value if isinstance(value, Number) else Number()


def as_whole(value: Any, role: str) -> Interval:
    if not isinstance(value, Interval):
        raise CannotFollow(f"{role} that {as_number(value).origin}")
    return value


def as_exact(value: Any, role: str) -> int:
    if not as_whole(value, role).is_exact:
        raise CannotFollow(f"{role} that depends on a loop's index")
    return int(value.low)


def arithmetic(op: type, x: Any, y: Any) -> Any:
    if isinstance(x, Interval) and isinstance(y, Interval):
        if op in _RING:
            return in_64_bits(_RING[op](x, y))
        if op in _DIVISIONS and y.is_exact and y.low:
            return _DIVISIONS[op](x, y.low)
        return Number("is not made with +, -, *, or with // or % by a constant other than 0")
    numbers = [
        as_number(value) for value in (x, y) if not (isinstance(value, Vector) and op in (*_RING, ast.Div))
    ]
    if len(numbers) < 2:
        return x if isinstance(x, Vector) else y
    return x if isinstance(x, Number) else y


def on_any_turn(value: Any) -> Any:
    """All that is assumed about a variable that a loop assigns: what kind of thing it is."""
    return CARRIED if isinstance(value, Interval | Number) else value if type(value) is Vector else UNSET
