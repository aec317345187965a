"""Lowers the builds that hear each access. It counts whole arrays and names gaps as the interpreter does."""

import operator
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils
from numba.cpython.listobj import ListInstance

from .... import simd
from ...analysis.limits import REGISTER_LANES, REGISTERS
from ...analysis.memory import MAKERS
from .buffers import BufferType, Elements
from .lowering import Lower, index_of
from .reporting import INT, leave_out
from .rewriting import callee
from .simd_lowering import VectorType

_LIMIT = "compiles, but the simulator cannot follow it in machine code. That is a limit of the simulator"
_TOUCH_NOTHING = {
    "",
    "_adopt",
    "asarray",
    "enumerate",
    "len",
    "ravel",
    "result_type",
    "reshape",
    "shape",
    "transpose",
    "zip",
    "append",
}
_TOUCH_NOTHING |= {*simd.__all__, *(maker.__name__ for maker in MAKERS)}
_SWEPT = {"dot", "fill", "max", "mean", "min", "outer", "prod", "sum"}  # as ufuncs are: each operand once


class WatchingLower(Lower):
    def compute(self, result: Any, expr: Any) -> Any:
        if expr.op in ("getitem", "static_getitem", "getiter"):
            self.weigh(expr.value)
            if expr.op != "getiter" and self.elements(expr.value):
                self.require_view(expr)
        elif expr.op in ("binop", "inplace_binop", "unary"):
            operands = [expr.value] if expr.op == "unary" else [expr.lhs, expr.rhs]
            if self.sweep(*operands):
                self.sweep(*[expr.lhs] if expr.op == "inplace_binop" else [], is_write=True)
                leave_out(self.builder, "whole arrays")
        elif expr.op == "call":
            self.watch_call(result, expr)
        elif expr.op == "getattr" and expr.attr in ("flat", "ctypes") and self.elements(expr.value):
            self.lose_track()
        return super().compute(result, expr)

    def watch_call(self, result: Any, call: Any) -> None:
        name, function = self.called(call), callee(self.func_ir, call.func)
        operands = [
            call.func,
            *call.args,
            *(value for _, value in call.kws),
            *[call.vararg] * bool(call.vararg),
        ]
        kinds = [self.typeof(operand.name) for operand in operands]
        if name in _TOUCH_NOTHING or (name == "ascontiguousarray" and kinds[1].layout == "C"):
            return
        if not any("buffer(" in str(kind) for kind in kinds):
            if _is_float_array(result) and any(isinstance(kind, types.List) for kind in kinds):
                leave_out(self.builder, "unfollowed")
            return
        is_known = name in _SWEPT or isinstance(function, np.ufunc)
        if not (self.sweep(*operands, is_write=name == "fill") and is_known):
            self.lose_track()
        if name != "fill" and function not in (sum, min, max):  # Python's own go element by element
            leave_out(self.builder, "whole arrays")

    def store_whole(self, inst: Any) -> Any:
        target, given = self.typeof(inst.target.name), self.typeof(inst.value.name)
        if not isinstance(target, BufferType):
            if _is_float_array(target) or (isinstance(target, types.Array) and self.elements(inst.value)):
                self.sweep(inst.value)
                leave_out(self.builder, "unfollowed")
            return super().store_whole(inst)
        if not self.require_view(inst):
            return super().store_whole(inst)
        index = index_of(inst)
        sig = self.context.typing_context.resolve_function_type(
            operator.getitem, (target, self.typeof(index.name)), {}
        )
        at = self.context.cast(self.builder, self.loadvar(index.name), self.typeof(index.name), sig.args[1])
        view = self.context.get_function(operator.getitem, sig)(
            self.builder, [self.loadvar(inst.target.name), at]
        )
        part, is_new = Elements(self.context, self.builder, sig.return_type, view), cgutils.true_bit
        if (value := self.elements(inst.value)) and value.kind.ndim == part.kind.ndim:
            is_new = cgutils.false_bit  # the last act of `c[i:j] += x` stores a view into itself
            for x, y in zip(
                *([each.array.data, *each.shape, *each.strides] for each in (value, part)), strict=True
            ):
                is_new = self.builder.or_(is_new, self.builder.icmp_unsigned("!=", x, y))
        with self.builder.if_then(is_new):
            self.sweep(inst.value)
            _sweep(part, True)
            if not isinstance(given, types.Number):
                leave_out(self.builder, "whole arrays")
        self.decref(sig.return_type, view)
        return super().store_whole(inst)

    def lose_track(self) -> None:
        """Python can still simulate such a line exactly. The other builds go on, and name the gap."""
        if self.build.mode == "watched":
            self.refuse(_LIMIT)
        leave_out(self.builder, "unfollowed")

    def require_view(self, access: Any) -> bool:
        """Indices in an array or a list would make a copy."""
        is_copy = any(word in str(self.typeof(index_of(access).name)) for word in ("array", "buffer", "list"))
        if is_copy:
            self.lose_track()
        return not is_copy

    def sweep(self, *variables: Any, is_write: bool = False) -> bool:
        """Count one access to each element of those that are buffers, and say whether any was."""
        buffers = [elements for variable in variables if (elements := self.elements(variable))]
        for elements in buffers:
            _sweep(elements, is_write)
        return bool(buffers)

    def weigh(self, variable: Any) -> None:
        """Name a list or dict that holds more than registers could."""
        kind = self.typeof(variable.name)
        if isinstance(kind, types.List | types.DictType) and (
            size := self.registers(kind, self.loadvar(variable.name))
        ):
            with self.builder.if_then(self.builder.icmp_signed(">", size, INT(REGISTERS)), likely=False):
                leave_out(self.builder, "held")

    def registers(self, kind: Any, value: Any) -> Any:
        """How many a value would fill, or None if it holds no data. A list's items are taken to be alike."""
        builder = self.builder
        if isinstance(kind, types.Float | VectorType):
            return INT(-(-getattr(kind, "width", 1) // REGISTER_LANES))
        if isinstance(kind, types.DictType) and isinstance(
            kind.value_type, types.Float | VectorType | types.List
        ):
            return self.context.compile_internal(builder, _length, types.int64(kind), [value])
        if not isinstance(kind, types.List):
            return None
        items = ListInstance(self.context, builder, kind, value)
        total = cgutils.alloca_once_value(builder, INT(0))
        with builder.if_then(builder.icmp_signed(">", items.size, INT(0))):
            if each := self.registers(kind.dtype, items.getitem(INT(0))):
                builder.store(builder.mul(each, items.size), total)
        return builder.load(total) if each else None


def _is_float_array(kind: Any) -> bool:
    return isinstance(kind, types.Array) and kind.dtype in types.real_domain


def _length(container: Any) -> int:
    return len(container)


def _sweep(elements: Elements, is_write: bool) -> None:
    with cgutils.loop_nest(elements.builder, elements.shape, INT) as index:
        elements.count(list(index), is_write)
