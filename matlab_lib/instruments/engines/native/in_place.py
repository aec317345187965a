"""Gives arithmetic into an existing array, as in `c[i:j] += x` or `np.add(x, y, c)`, NumPy's meaning.

Numba checks no shapes there, so it reads past the end of an operand that is too short. It also reads an
operand while it writes the target, which gives other values if the two overlap. NumPy copies that one first.
"""

import numpy as np
from llvmlite.ir import Value
from numba import types
from numba.core import cgutils, ir
from numba.core.lowering import Lower
from numba.np.arrayobj import extents_may_overlap, get_array_memory_extents

from .definitions import known_value
from .emitting import INT, build_and_site, instrumentation_of

_MISFIT = "an operand could not be broadcast to the shape of the array that takes the result"


class _ArrayValue:
    """An array of any type, as the code runs."""

    def __init__(self, lowering: Lower, variable: ir.Var) -> None:
        context, builder = lowering.context, lowering.builder
        self.kind = lowering.typeof(variable.name)
        self.value = lowering.loadvar(variable.name)
        array = context.make_array(self.kind)(context, builder, self.value)
        self.start = builder.ptrtoint(array.data, INT)
        self.shape = cgutils.unpack_tuple(builder, array.shape)
        self.strides = cgutils.unpack_tuple(builder, array.strides)
        self.extent = get_array_memory_extents(
            context, builder, self.kind, array, self.shape, self.strides, array.data
        )


def safe_operands(lowering: Lower, expr: ir.Expr) -> dict[str, Value]:
    """For each array that `expr` reads as it writes into another, a new reference to read in its place."""
    variables = _target_and_operands(lowering, expr)
    if not variables or not isinstance(lowering.typeof(variables[0].name), types.Array):
        return {}
    target = _ArrayValue(lowering, variables[0])
    safe = {}
    for variable in dict.fromkeys(variables[1:]):
        if variable.name != variables[0].name and isinstance(lowering.typeof(variable.name), types.Array):
            operand = _ArrayValue(lowering, variable)
            if instrumentation_of(lowering.builder).checks_bounds:
                _require_fit(lowering, operand, target)
            safe[variable.name] = _unshared(lowering, operand, target)
    return safe


def _target_and_operands(lowering: Lower, expr: ir.Expr) -> list[ir.Var]:
    if expr.op == "inplace_binop":
        return [expr.lhs, expr.rhs]
    function = known_value(lowering.func_ir, expr.func) if expr.op == "call" else None
    if isinstance(function, np.ufunc) and len(expr.args) > function.nin:
        return [expr.args[function.nin], *expr.args[: function.nin]]
    return []


def _require_fit(lowering: Lower, operand: _ArrayValue, target: _ArrayValue) -> None:
    """Counting from the last axis, each of the operand's lengths must be the target's, or 1."""
    builder = lowering.builder
    is_misfit = cgutils.true_bit if operand.kind.ndim > target.kind.ndim else cgutils.false_bit
    for own, wanted in zip(reversed(operand.shape), reversed(target.shape), strict=False):
        fits = builder.or_(builder.icmp_signed("==", own, wanted), builder.icmp_signed("==", own, INT(1)))
        is_misfit = builder.or_(is_misfit, builder.not_(fits))
    build, site = build_and_site(builder)
    with builder.if_then(is_misfit, likely=False):
        message = f"{_MISFIT}\n  {build.places[site]}"
        lowering.context.call_conv.return_user_exc(builder, ValueError, (message,))


def _unshared(lowering: Lower, operand: _ArrayValue, target: _ArrayValue) -> Value:
    """The operand itself or, if writing the target could change an element before it is read, a copy."""
    context, builder = lowering.context, lowering.builder
    must_copy = extents_may_overlap(context, builder, *operand.extent, *target.extent)
    if operand.kind.ndim == target.kind.ndim:  # in one and the same view, each element is read just in time
        differs = cgutils.false_bit
        ours, theirs = ([each.start, *each.shape, *each.strides] for each in (operand, target))
        for x, y in zip(ours, theirs, strict=True):
            differs = builder.or_(differs, builder.icmp_signed("!=", x, y))
        must_copy = builder.and_(must_copy, differs)

    plain = types.Array(operand.kind.dtype, operand.kind.ndim, operand.kind.layout)
    result = cgutils.alloca_once_value(builder, operand.value)
    with builder.if_else(must_copy, likely=False) as (when_overlapping, when_apart):
        with when_overlapping:
            builder.store(context.compile_internal(builder, _copy, plain(plain), [operand.value]), result)
        with when_apart:
            lowering.incref(operand.kind, operand.value)
    return builder.load(result)


def _copy(array: np.ndarray) -> np.ndarray:
    return np.copy(array)
