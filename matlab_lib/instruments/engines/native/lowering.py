"""Numba's code generator, except that it indexes our way, divides as Python does, and counts turns."""

import operator
from typing import Any, NoReturn

from numba import types
from numba.core import analysis, callconv, cgutils, ir, lowering

from ....errors import CompileError, KernelError
from .allocation import copy
from .buffers import BufferType, Elements
from .forking import fork, mark
from .meter import Meter, line_scope, mark_site
from .pranges import ParallelLoop, parallel_loops
from .reporting import spend_a_turn
from .rewriting import BUILD, callee, definition
from .simd_lowering import VectorType

MIXED_LIST = "it stores fractions in a list or dict of whole numbers. Start from 0.0, not 0"
_DIVISIONS = {getattr(operator, i + name) for name in ("truediv", "floordiv", "mod") for i in ("", "i")}


class Lower(lowering.Lower):
    is_lifted = False  # this is the body of a parallel loop

    def pre_lower(self) -> None:
        super().pre_lower()
        self.build = self.builder.build = self.func_ir.func_id.func.__globals__[BUILD]
        headers = [self.firstblk, *analysis.compute_cfg_from_blocks(self.func_ir.blocks).loops()]
        is_counted = self.build.mode in ("checked", "profiled", "raced")
        self.turning = [self.blocks[label] for label in headers] if is_counted else []
        self.scope = line_scope(self.builder) if self.build.mode == "metered" else None
        if self.scope and self.func_ir.func_id.func is self.build.root:
            self.build.meter = Meter(self.library)
        self.locate(self.func_ir.loc.line)
        self.loops, strays = ([], []) if self.is_lifted else parallel_loops(self.func_ir, self.fndesc.typemap)
        for stray in strays:  # its turns would be neither shared nor searched for races
            self.locate(stray.loc.line)
            self.refuse("does not compile, because a prange must come straight after the `in` of a `for`")
        self.build.is_parallel |= bool(self.loops)
        self.outermost: dict[int, Any] = {}  # by header: a word that is set while no other is around it

    def enter(self, loop: ParallelLoop) -> None:
        self.build.doubt = self.build.doubt or loop.doubt
        if loop.obstacle:
            self.build.obstacle = KernelError(f"Threads cannot share this loop, because {loop.obstacle}.")
            self.build.obstacle.place = self.build.sites[self.builder.site]
        if self.build.mode in ("profiled", "raced"):
            mark(self, loop, "enter")
        elif self.build.mode in ("fast", "checked") and not loop.obstacle:
            fork(self, loop)

    def locate(self, line: int) -> None:
        self.builder.site = self.build.site(self.func_ir.func_id.code, line)
        if self.scope:
            mark_site(self.builder, self.scope)

    def pre_block(self, block: Any) -> None:
        super().pre_block(block)
        if any(block is header for header in self.turning):
            self.locate(block.terminator.loc.line)
            spend_a_turn(self.context, self.builder)
        for loop in self.loops if self.build.mode in ("profiled", "raced") else ():
            if block is self.blocks[loop.header]:
                mark(self, loop, "turn")
            elif any(block is self.blocks[label] for label in loop.exits):
                mark(self, loop, "leave")

    def refuse(self, message: str) -> NoReturn:
        self.build.refusal = CompileError(f"{self.build.name} {message}")
        self.build.refusal.place = self.build.sites[self.builder.site]
        raise self.build.refusal

    def elements(self, variable: Any) -> Elements | None:
        """Those of a buffer, or of the buffer that a method belongs to."""
        kind = self.typeof(variable.name)
        kind = kind.this if isinstance(kind, types.BoundFunction) else kind
        if isinstance(kind, BufferType):
            return Elements(self.context, self.builder, kind, self.loadvar(variable.name))
        return None

    def lower_inst(self, inst: Any) -> Any:
        self.locate(inst.loc.line)
        for loop in self.loops:
            if any(inst is self.blocks[label].terminator for label in loop.entries):
                self.enter(loop)
        if not isinstance(inst, ir.SetItem | ir.StaticSetItem):
            return super().lower_inst(inst)
        target, given = self.typeof(inst.target.name), self.typeof(inst.value.name)
        if isinstance(target, types.List | types.DictType) and isinstance(given, types.Float):
            held = target.dtype if isinstance(target, types.List) else target.value_type
            if isinstance(held, types.Integer):  # Numba would cut the fractions off in silence
                self.build.wants_float_lists = True
                self.refuse(f"does not compile, because {MIXED_LIST}")
        if isinstance(target, types.List) and isinstance(given, types.Float | VectorType):
            self.build.list_stores.add(self.builder.site)
        elements = self.elements(inst.target)
        index = self.checked_index(elements, inst, True) if elements else []
        if not (elements and len(index) == target.ndim and isinstance(given, types.Number | types.Boolean)):
            return self.store_whole(inst)
        elements.count(index, True)
        value = self.context.cast(self.builder, self.loadvar(inst.value.name), given, target.dtype)
        return self.builder.store(value, elements.pointer(index))

    def lower_expr(self, result: Any, expr: Any) -> Any:
        if expr.op in ("getitem", "static_getitem") and (elements := self.elements(expr.value)):
            if index := self.checked_index(elements, expr, False):
                value = elements.get(index)
                if len(index) < elements.kind.ndim:  # a row
                    return value
                return self.context.cast(self.builder, value, elements.kind.dtype, result)
        elif (
            expr.op == "call"
            and (name := self.called(expr)) in ("copy", "ravel")
            and isinstance(result, BufferType)
        ):
            elements = self.elements(expr.args[0] if expr.args else expr.func)
            if elements and name == "copy":
                return copy(elements, elements.kind.copy(layout="C"))
            if elements and not elements.is_contiguous and elements.kind.ndim > 1:
                self.refuse("does not compile, because Numba's ravel() may copy where NumPy's does not")
        elif expr.op in ("binop", "inplace_binop") and expr.fn in _DIVISIONS and self.is_data(expr, set()):
            strict = self.context.error_model
            self.context.error_model = callconv.create_error_model("numpy", self.context)
            value = self.compute(result, expr)
            self.context.error_model = strict
            return value
        return self.compute(result, expr)

    def compute(self, result: Any, expr: Any) -> Any:
        """Leave an expression to Numba."""
        return super().lower_expr(result, expr)

    def store_whole(self, inst: Any) -> Any:
        """Leave an assignment to Numba."""
        return super().lower_inst(inst)

    def called(self, call: Any) -> str:
        """The name of the function or method of Python's or NumPy's that is called, or ""."""
        kind = self.typeof(call.func.name)
        if isinstance(kind, types.BoundFunction):
            return getattr(definition(self.func_ir, call.func), "_kws", {}).get("attr", "?")
        is_helper = isinstance(kind, types.Dispatcher) and hasattr(kind.dispatcher.py_func, "options")
        is_own = is_helper or isinstance(kind, types.RecursiveCall)
        return "" if is_own else getattr(callee(self.func_ir, call.func), "__name__", "?")

    def checked_index(self, elements: Elements, access: Any, is_write: bool) -> list:
        """Check the whole numbers in an index, and give them back if it has nothing else."""
        variable = index_of(access)
        kind, value = self.typeof(variable.name), self.loadvar(variable.name)
        is_tuple = isinstance(kind, types.BaseTuple)
        parts = (
            list(zip(kind, cgutils.unpack_tuple(self.builder, value), strict=True))
            if is_tuple
            else [(kind, value)]
        )
        if not all(isinstance(part, types.Integer | types.SliceType) for part, _ in parts):
            return []
        index = [
            self.context.cast(self.builder, at, part, types.int64)
            if isinstance(part, types.Integer)
            else None
            for part, at in parts
        ]
        if any(index):
            elements.check(index[: max(n for n, at in enumerate(index, 1) if at)], is_write)
        return index if all(index) else []

    def is_data(self, value: Any, seen: set[str]) -> bool:
        """Whether Python would hold this in a NumPy float, which may be divided by zero."""
        if isinstance(value, ir.Var):
            kind = self.typeof(value.name)
            if not isinstance(kind, types.Float) or kind == types.float32 or value.name in seen:
                return kind == types.float32 or isinstance(kind, types.Array)
            seen.add(value.name)
            return any(self.is_data(each, seen) for each in self.func_ir._definitions[value.name])
        if isinstance(value, ir.Expr) and value.op in ("binop", "inplace_binop", "unary"):
            return any(self.is_data(operand, seen) for operand in value.list_vars())
        return not isinstance(value, ir.Const | ir.Global | ir.FreeVar)


def index_of(access: Any) -> Any:
    return access.index if isinstance(access.index, ir.Var) else access.index_var
