"""Tells Numba the types of a simd word: what its arguments may be, and what it gives.

Each argument has a role. A call has one width and one type of lane, on which all its arguments must agree.

    buffer  a flat array, which is loaded from or stored to     width   a constant number of lanes
    array   any array                                           dtype   a type of lane, such as np.float32
    index   a whole number                                      vector  a vector
    number  a single number, which takes the lanes' type        either  a vector or a number
"""

import inspect
from collections.abc import Callable, Sequence

from numba import types
from numba.core.errors import TypingError
from numba.core.typing.npydecl import parse_dtype
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global, signature
from numba.extending import lower_builtin

from .... import simd
from .buffers import is_modelled
from .emitting import Emitter
from .faults import may_give_verdict
from .vectors import LaneType, VectorType

WIDTH_RULE = "a vector's width must be a constant, such as 8 or a name that is set outside the kernel"
TYPE_RULE = "it mixes lanes of two types. Change one with simd.convert(v, dtype)"

# The type of a word's result, from the types of its arguments. None refuses the call.
Result = Callable[[Sequence[types.Type]], types.Type | None]


def lane_type(array: types.Array) -> LaneType:
    """Of a vector that is loaded from this array."""
    return array.dtype if simd.lanes_keep_type.get() else types.float32


def declare(function: Callable[..., object], roles: str, result: Result) -> Callable[[Emitter], Emitter]:
    """A simd word is lowered by the decorated function whatever its types. Python's own, such as `len` and
    the operators, have other meanings too, so they also need a `lower_builtin` that names the types.
    """
    parameters = inspect.signature(function) if inspect.isfunction(function) else None

    class SimdTemplate(AbstractTemplate):
        prefer_literal = True  # so that a constant width arrives with its value

        def generic(self, args: tuple[types.Type, ...], kws: dict[str, types.Type]) -> Signature | None:
            if parameters:
                args = _in_order(parameters, args, kws)
            elif not any(isinstance(kind, VectorType) for kind in args):
                return None
            kinds = _passed_as(list(zip(roles.split(), args, strict=False)))
            returns = result(kinds) if kinds else None
            return None if returns is None else signature(returns, *kinds).replace(pysig=parameters)

    def register(emit: Emitter) -> Emitter:
        infer_global(function)(SimdTemplate)
        if parameters:
            lower_builtin(function, types.VarArg(types.Any))(emit)
        return emit

    return register


@may_give_verdict  # on a call with the wrong arguments
def _in_order(
    parameters: inspect.Signature, args: tuple[types.Type, ...], keywords: dict[str, types.Type]
) -> tuple[types.Type, ...]:
    given = parameters.bind(*args, **keywords).arguments
    default_dtype = types.NumberClass(types.float32)  # no other parameter has a default
    return tuple(given.get(name, default_dtype) for name in parameters.parameters)


def _passed_as(arguments: list[tuple[str, types.Type]]) -> list[types.Type]:
    """The type in which each argument is passed, or [] if one does not fit its role."""
    if not all(_fits(role, kind) for role, kind in arguments):
        return []
    vectors = [kind for _, kind in arguments if isinstance(kind, VectorType)]
    if len({vector.width for vector in vectors}) > 1:
        return []
    if not vectors and any(role == "either" for role, _ in arguments):
        return []
    lane_types = {vector.dtype for vector in vectors}
    if simd.lanes_keep_type.get():
        lane_types |= {kind.dtype for role, kind in arguments if role == "buffer"}  # type: ignore[attr-defined]
    if len(lane_types) > 1:
        raise TypingError(TYPE_RULE)
    if not lane_types:  # as in a splat
        lane_types = {parse_dtype(kind) for role, kind in arguments if role == "dtype"}

    kinds: list[types.Type] = []
    for role, kind in arguments:
        if role == "index":
            kind = types.int64
        elif role in ("number", "either") and not isinstance(kind, VectorType):
            (lane,) = lane_types
            if isinstance(kind, types.Float) and isinstance(lane, types.Integer):
                raise TypingError(TYPE_RULE)
            kind = lane
        kinds.append(kind)
    return kinds


def _fits(role: str, kind: types.Type) -> bool:
    match role, kind:
        case "width", types.IntegerLiteral() if 0 < kind.literal_value <= simd.MAX_WIDTH:
            return True
        case "width", _:
            raise TypingError(WIDTH_RULE)
        case "dtype", _:
            return is_modelled(parse_dtype(kind))
        case "buffer", types.Array():
            return kind.ndim == 1 and is_modelled(kind.dtype)
        case "array", types.Array():
            return is_modelled(lane_type(kind))
        case ("index", types.Integer()) | ("number" | "either", types.Integer() | types.Float()):
            return True
    return role in ("vector", "either") and isinstance(kind, VectorType)
