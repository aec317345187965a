"""Lowers the builds that report each access, where the work is left to Numba's own routines.

Those report nothing. So before one runs, this reports what the Python engine would count for it, which is a
"sweep": one access to each element of each buffer, in order. It names the same gaps in the count, too.
"""

import math
import operator

import numpy as np
from llvmlite.ir import Value
from numba import types
from numba.core import cgutils, ir
from numba.cpython.listobj import ListInstance

from .... import simd
from ...analysis.limits import REGISTER_LANES, REGISTERS
from ...analysis.memory import ARRAY_MAKERS
from .allocation import adopt_array
from .buffers import BufferType, Elements
from .build import CopyByColumns
from .definitions import index_of, known_value
from .emitting import INT
from .instrumentation import AccessModel
from .lowering import KernelLowering, Store
from .reporting import leave_out
from .vectors import VectorType

_LIMIT = "compiles, but the simulator cannot follow it in machine code. That is a limit of the simulator"
# Calls that touch no element, or that report their own accesses, as the kernel's helpers ("") do.
_NEED_NO_SWEEP = {"", adopt_array.__name__, *simd.__all__, *(maker.__name__ for maker in ARRAY_MAKERS)}
_NEED_NO_SWEEP |= {"append", "enumerate", "len", "zip"}
_NEED_NO_SWEEP |= {"ravel", "reshape", "result_type", "shape", "transpose"}
_SWEPT = {"dot", "fill", "max", "mean", "min", "outer", "prod", "sum"}  # as ufuncs are: each operand once


class WatchingLowering(KernelLowering):
    def lower_expr(self, result: types.Type, expr: ir.Expr) -> Value:
        if expr.op == "call" and self.instrumentation.reports_to is AccessModel.CACHES:
            self.stop_if_copied_by_columns(expr)
        return super().lower_expr(result, expr)

    def stop_if_copied_by_columns(self, call: ir.Expr) -> None:
        """Numba does not know how a slice lies, and copies it by rows. A simulation follows NumPy."""
        name = self.builtin_name(call)
        keeps_order = name == "astype" or name.endswith("_like") or (name == "copy" and call.args)
        source = self.operand_of(call) if keeps_order else None
        if source and source.kind.layout == "A":
            builder = self.builder
            with builder.if_then(builder.and_(source.is_dense("F"), builder.not_(source.is_dense("C")))):
                self.context.call_conv.return_user_exc(builder, CopyByColumns, ())

    def expr_by_numba(self, result: types.Type, expr: ir.Expr) -> Value:
        if expr.op in ("getitem", "static_getitem"):
            self.flag_large_container(expr.value)
            if self.elements(expr.value) and self.index_makes_copy(expr):
                self.cannot_follow()
        elif expr.op == "getiter":
            self.flag_large_container(expr.value)
        elif expr.op in ("binop", "inplace_binop", "unary"):
            self.watch_operator(expr)
        elif expr.op == "call":
            self.watch_call(result, expr)
        elif expr.op == "getattr" and expr.attr in ("flat", "ctypes") and self.elements(expr.value):
            self.cannot_follow()
        return super().expr_by_numba(result, expr)

    def watch_operator(self, expr: ir.Expr) -> None:
        operands = [expr.value] if expr.op == "unary" else [expr.lhs, expr.rhs]
        has_buffers = self.sweep(operands, is_write=False)
        if has_buffers:
            if expr.op == "inplace_binop":
                self.sweep([expr.lhs], is_write=True)
            leave_out(self.builder, "whole arrays")

    def watch_call(self, result: types.Type, call: ir.Expr) -> None:
        name = self.builtin_name(call)
        function = known_value(self.func_ir, call.func)
        operands = [call.func, *call.args, *(value for _, value in call.kws)]  # a method holds its array
        if call.vararg:
            operands.append(call.vararg)
        kinds = [self.typeof(operand.name) for operand in operands]
        is_same_buffer = name == "asarray" and isinstance(result, BufferType)
        if name in _NEED_NO_SWEEP or is_same_buffer:
            return
        if not any("buffer(" in str(kind) for kind in kinds):  # a type's name shows one in a tuple too
            if self.is_array_of_data(result) and any(isinstance(kind, types.List) for kind in kinds):
                leave_out(self.builder, "unfollowed")
            return
        has_buffers = self.sweep(operands, is_write=name == "fill")
        if not (has_buffers and (name in _SWEPT or isinstance(function, np.ufunc))):
            self.cannot_follow()
        is_sweep_exact = name == "fill" or function in (sum, min, max)  # Python's own go element by element
        if not is_sweep_exact:
            leave_out(self.builder, "whole arrays")

    def store_by_numba(self, store: Store) -> None:
        target = self.typeof(store.target.name)
        if isinstance(target, BufferType):
            if self.index_makes_copy(store):
                self.cannot_follow()
            else:
                self.watch_store_to_view(store)
        elif self.is_array_of_data(target) or (
            isinstance(target, types.Array) and self.elements(store.value)
        ):
            self.sweep([store.value], is_write=False)
            leave_out(self.builder, "unfollowed")
        super().store_by_numba(store)

    def watch_store_to_view(self, store: Store) -> None:
        """For `c[i:j] = x`: make the view `c[i:j]`, to sweep it."""
        context, builder = self.context, self.builder
        target, index = store.target.name, index_of(store).name
        kinds = (self.typeof(target), self.typeof(index))
        sig = context.typing_context.resolve_function_type(operator.getitem, kinds, {})
        if not isinstance(sig.return_type, types.Array):  # one element, given a 0-d array or perhaps None
            self.cannot_follow()
            return
        at = context.cast(builder, self.loadvar(index), self.typeof(index), sig.args[1])
        view = context.get_function(operator.getitem, sig)(builder, [self.loadvar(target), at])
        destination = Elements(context, builder, sig.return_type, view)
        # The last act of `c[i:j] += x` stores a view into itself, which has been counted already.
        with builder.if_then(self.are_different(self.elements(store.value), destination)):
            self.sweep([store.value], is_write=False)
            _sweep(destination, is_write=True)
            if not _is_numbers(self.typeof(store.value.name)):
                leave_out(builder, "whole arrays")
        self.decref(sig.return_type, view)

    def are_different(self, source: Elements | None, destination: Elements) -> Value:
        if not source or source.kind.ndim != destination.kind.ndim:
            return cgutils.true_bit
        ours, theirs = ([view.array.data, *view.shape, *view.strides] for view in (source, destination))
        differ = cgutils.false_bit
        for x, y in zip(ours, theirs, strict=True):
            differ = self.builder.or_(differ, self.builder.icmp_unsigned("!=", x, y))
        return differ

    def cannot_follow(self) -> None:
        """A simulation is refused, since Python can do it exactly. The others go on, and name the gap."""
        if self.instrumentation.reports_to is AccessModel.CACHES:
            self.refuse(_LIMIT)
        leave_out(self.builder, "unfollowed")

    def index_makes_copy(self, access: ir.Expr | Store) -> bool:
        """An index does that if it has an array or a list anywhere in it, which its type's name shows."""
        type_name = str(self.typeof(index_of(access).name))
        return any(word in type_name for word in ("array", "buffer", "list"))

    def sweep(self, variables: list[ir.Var], *, is_write: bool) -> bool:
        """Sweep those that are buffers, and say whether any was."""
        buffers = [elements for elements in map(self.elements, variables) if elements]
        for elements in buffers:
            _sweep(elements, is_write=is_write)
        return bool(buffers)

    def flag_large_container(self, variable: ir.Var) -> None:
        """A small list or dict stands for registers. One that holds more than they could is a gap."""
        kind = self.typeof(variable.name)
        if not isinstance(kind, types.List | types.DictType):
            return
        size = self.registers_filled(kind, self.loadvar(variable.name))
        if size is not None:
            with self.builder.if_then(self.builder.icmp_signed(">", size, INT(REGISTERS)), likely=False):
                leave_out(self.builder, "held")

    def registers_filled(self, kind: types.Type, value: Value) -> Value | None:
        """None if the value holds no data. All the items of a list are taken to be as large as its first."""
        builder = self.builder
        if self.may_be_data(kind):
            return INT(1)
        if isinstance(kind, VectorType):
            return INT(math.ceil(kind.width / REGISTER_LANES))
        if isinstance(kind, types.DictType):
            if self.may_be_data(kind.value_type) or isinstance(kind.value_type, VectorType | types.List):
                return self.context.compile_internal(builder, _length, types.int64(kind), [value])
            return None
        if not isinstance(kind, types.List):
            return None
        items = ListInstance(self.context, builder, kind, value)
        total = cgutils.alloca_once_value(builder, INT(0))
        with builder.if_then(builder.icmp_signed(">", items.size, INT(0))):
            per_item = self.registers_filled(kind.dtype, items.getitem(INT(0)))
            if per_item is not None:
                builder.store(builder.mul(per_item, items.size), total)
        return None if per_item is None else builder.load(total)

    def may_be_data(self, kind: types.Type) -> bool:
        """A float may, and so may an integer in a function that has a buffer of them."""
        if isinstance(kind, types.Integer):
            buffers = [each for each in self.fndesc.typemap.values() if isinstance(each, BufferType)]
            return any(isinstance(buffer.dtype, types.Integer) for buffer in buffers)
        return isinstance(kind, types.Float)

    def is_array_of_data(self, kind: types.Type) -> bool:
        return isinstance(kind, types.Array) and self.may_be_data(kind.dtype)


def _is_numbers(kind: types.Type) -> bool:
    """A number, or a list or tuple of them, which the kernel has worked out one by one."""
    if isinstance(kind, types.BaseTuple):
        return all(map(_is_numbers, kind))  # type: ignore[call-overload]
    return _is_numbers(kind.dtype) if isinstance(kind, types.List) else isinstance(kind, types.Number)


def _length(container: dict[object, object]) -> int:
    return len(container)


def _sweep(elements: Elements, *, is_write: bool) -> None:
    with cgutils.loop_nest(elements.builder, elements.shape, INT) as index:
        elements.report(index, is_write=is_write)
