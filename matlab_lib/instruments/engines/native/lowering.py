"""Numba's code generator, except that it indexes buffers our way and adds what the build watches.

Numba calls `pre_lower` for each function, `pre_block` for each block, `lower_inst` for each statement and
`lower_expr` for each expression. Each of ours takes the cases that concern it, and leaves the rest to Numba.
"""

import operator
from collections.abc import Mapping
from typing import NoReturn

from llvmlite.ir import Value
from numba import types
from numba.core import analysis, callconv, cgutils, ir
from numba.core.lowering import Lower

from ....errors import CompileError, KernelError
from .allocation import as_kind, copy
from .buffers import BufferType, Elements
from .build import Build
from .definitions import BUILD, attribute_name, index_of, is_expr, known_value
from .emitting import attach
from .faults import may_give_verdict
from .forking import fork
from .in_place import safe_operands
from .iteration_marks import IterationMarker
from .meter import Meter, add_line_table, label_instructions
from .pranges import ParallelLoop, parallel_loops
from .reporting import count_iteration
from .vectors import VectorType

Store = ir.SetItem | ir.StaticSetItem  # `x[i] = ...`

_MIXED_LIST = "it stores fractions in a list or dict of whole numbers. Start from 0.0, not 0"
_NOT_BY_ROWS = "an array that is not row-major. Use np.ascontiguousarray first"
_COPIES = ("astype", "copy")
_COPIES_IF_NEEDED = ("asarray", "ascontiguousarray", "asfortranarray")
_CHANGE_IN_PLACE = ("fill", "sort")
_DIVISIONS = {
    getattr(operator, name) for name in ("truediv", "itruediv", "floordiv", "ifloordiv", "mod", "imod")
}


class KernelLowering(Lower):
    is_lifted = False  # it is lowering the body of a parallel loop, for forking.py
    stand_ins: Mapping[str, Value] = {}  # what Numba is to read in place of these variables, for now

    def pre_lower(self) -> None:
        super().pre_lower()
        function = self.func_ir.func_id.func
        self.build: Build = function.__globals__[BUILD]
        self.instrumentation = self.build.instrumentation
        # A call counts as an iteration too, so that endless recursion is stopped.
        self.counted_labels = [self.firstblk, *analysis.compute_cfg_from_blocks(self.blocks).loops()]
        self.marker = IterationMarker(self.context, self.builder)
        if self.instrumentation.counts_blocks:
            self.line_table = add_line_table(self.builder)
            if function is self.build.functions[0]:  # the helpers are linked into the kernel's library
                self.build.meter = Meter(self.library)
        self.move_to_line(self.func_ir.loc.line)
        self.parallel_loops = [] if self.is_lifted else self.find_parallel_loops()
        if self.parallel_loops:
            self.build.is_parallel = True

    def find_parallel_loops(self) -> list[ParallelLoop]:
        loops, strays = parallel_loops(self.func_ir, self.fndesc.typemap)
        if strays:  # their iterations would be neither shared nor searched for races
            self.move_to_line(strays[0].loc.line)
            self.refuse("does not compile, because a prange must come straight after the `in` of a `for`")
        return loops

    def move_to_line(self, line: int) -> None:
        """What is emitted from now on comes from this source line."""
        self.site = self.build.site(self.func_ir.func_id.code, line)
        attach(self.builder, self.build, self.site)
        if self.instrumentation.counts_blocks:
            label_instructions(self.builder, self.line_table, self.site)

    def refuse(self, message: str) -> NoReturn:
        self.build.refusal = CompileError(f"{self.build.name} {message}")
        self.build.refusal.place = self.build.places[self.site]
        raise self.build.refusal

    def pre_block(self, block: ir.Block) -> None:
        super().pre_block(block)
        label = next(label for label, each in self.blocks.items() if each is block)
        if self.instrumentation.counts_iterations and label in self.counted_labels:
            self.move_to_line(block.terminator.loc.line)
            count_iteration(self.context, self.builder)
        if self.instrumentation.marks_iterations:
            for loop in self.parallel_loops:
                if label == loop.header:
                    self.marker.begin_iteration(loop.header)
                elif label in loop.exits:
                    self.marker.leave(loop.header)

    def lower_inst(self, inst: ir.Stmt) -> None:
        self.move_to_line(inst.loc.line)  # type: ignore[attr-defined]  # every kind of statement has one
        for loop in self.parallel_loops:
            if any(inst is self.blocks[label].terminator for label in loop.entries):
                self.enter_parallel_loop(loop)
        if isinstance(inst, Store):
            self.lower_store(inst)
        else:
            self.statement_by_numba(inst)

    def enter_parallel_loop(self, loop: ParallelLoop) -> None:
        self.build.race_warning = self.build.race_warning or loop.race_warning
        if loop.obstacle:
            self.build.obstacle = KernelError(f"Threads cannot share this loop, because {loop.obstacle}.")
            self.build.obstacle.place = self.build.places[self.site]
        if self.instrumentation.marks_iterations:
            kind, value = self.typeof(loop.iterator), self.loadvar(loop.iterator)
            iterator = self.context.make_helper(self.builder, kind, value)
            self.marker.enter(loop.header, count=self.builder.load(iterator.count))
        elif self.instrumentation.shares_loops and not loop.obstacle:
            inner = type(self)(self.context, self.library, self.fndesc, self.func_ir, metadata=self.metadata)
            inner.is_lifted = True
            fork(self, inner, loop)

    def lower_store(self, store: Store) -> None:
        target, given = self.typeof(store.target.name), self.typeof(store.value.name)
        if isinstance(given, types.Float) and isinstance(_item_type(target), types.Integer):
            self.build.wants_float_lists = True  # Numba would cut the fractions off in silence
            self.refuse(f"does not compile, because {_MIXED_LIST}")
        if isinstance(target, types.List) and isinstance(given, types.Float | VectorType):
            self.build.list_stores.add(self.site)

        elements = self.elements(store.target)
        index = self.checked_index(elements, store, is_write=True) if elements else []
        if elements and len(index) == target.ndim and isinstance(given, types.Number | types.Boolean):
            elements.report(index, is_write=True)
            value = self.context.cast(self.builder, self.loadvar(store.value.name), given, target.dtype)
            self.builder.store(value, elements.pointer(index))
        else:
            self.store_by_numba(store)

    def lower_expr(self, result: types.Type, expr: ir.Expr) -> Value:
        value = None
        if expr.op == "call" and self.builtin_name(expr) in _CHANGE_IN_PLACE:
            changed = self.elements(expr.func)
            if changed and not changed.kind.mutable:  # which Numba lets by
                self.refuse("does not compile, because it changes a read-only array")
        if expr.op in ("getitem", "static_getitem"):
            value = self.lower_load(result, expr)
        elif expr.op == "call" and isinstance(result, BufferType):
            value = self.lower_copy(result, expr)
        elif expr.op in ("binop", "inplace_binop") and expr.fn in _DIVISIONS and self.is_data(expr, set()):
            value = self.divide_as_numpy(result, expr)
        return self.expr_by_numba(result, expr) if value is None else value

    def lower_load(self, result: types.Type, expr: ir.Expr) -> Value | None:
        """An element or a row of a buffer, or None for any other kind of indexing."""
        elements = self.elements(expr.value)
        index = self.checked_index(elements, expr, is_write=False) if elements else []
        if not (elements and index):
            return None
        value = elements.get(index)
        is_row = len(index) < elements.kind.ndim
        return value if is_row else self.context.cast(self.builder, value, elements.kind.dtype, result)

    def lower_copy(self, result: BufferType, call: ir.Expr) -> Value | None:
        """What may be a copy of a buffer, or None for any other call. Numba's would have no header."""
        name = self.builtin_name(call)
        if name not in (*_COPIES, *_COPIES_IF_NEEDED, "ravel", "reshape"):
            return None
        source = self.operand_of(call)
        if source is None or (name == "asarray" and source.kind.dtype == result.dtype):
            return None
        if name in ("ravel", "reshape"):
            if not source.is_row_major and source.kind.ndim > 1:
                self.refuse(
                    f"does not compile, because Numba's {name}() differs from NumPy's on {_NOT_BY_ROWS}"
                )
            return None
        return copy(source, result) if name in _COPIES else as_kind(source, result)

    def operand_of(self, call: ir.Expr) -> Elements | None:
        """The buffer `x` in `x.copy()` or in `np.copy(x)`."""
        return self.elements(call.func) or (self.elements(call.args[0]) if call.args else None)

    def divide_as_numpy(self, result: types.Type, expr: ir.Expr) -> Value:
        """Data divided by zero gives an infinity or a NaN. An index divided by zero still raises."""
        strict = self.context.error_model
        self.context.error_model = callconv.create_error_model("numpy", self.context)
        value = self.expr_by_numba(result, expr)
        self.context.error_model = strict
        return value

    @may_give_verdict
    def statement_by_numba(self, inst: ir.Stmt) -> None:
        super().lower_inst(inst)

    def store_by_numba(self, store: Store) -> None:
        """Any store but that of one number into a buffer. watching.py extends this, and the next."""
        self.statement_by_numba(store)

    def expr_by_numba(self, result: types.Type, expr: ir.Expr) -> Value:
        self.stand_ins = safe_operands(self, expr)
        value = self.hand_to_numba(result, expr)
        for name, stand_in in self.stand_ins.items():
            self.decref(self.typeof(name), stand_in)
        self.stand_ins = {}
        return value

    @may_give_verdict
    def hand_to_numba(self, result: types.Type, expr: ir.Expr) -> Value:
        return super().lower_expr(result, expr)

    def loadvar(self, name: str) -> Value:
        return self.stand_ins[name] if name in self.stand_ins else super().loadvar(name)

    def elements(self, variable: ir.Var) -> Elements | None:
        """Those of a buffer, or of the buffer that a method belongs to. None for any other variable."""
        kind = self.typeof(variable.name)
        if isinstance(kind, types.BoundFunction):
            kind = kind.this
        if isinstance(kind, BufferType):
            return Elements(self.context, self.builder, kind, self.loadvar(variable.name))
        return None

    def builtin_name(self, call: ir.Expr) -> str:
        """The name of the function or method that is called: "" for the kernel's own, and "?" if unknown."""
        kind = self.typeof(call.func.name)
        if isinstance(kind, types.BoundFunction):
            return attribute_name(self.func_ir, call.func) or "?"
        # A lambda that the kernel passes on is a Dispatcher too, but Numba lowers it, so it reports nothing.
        is_helper = isinstance(kind, types.Dispatcher) and kind.dispatcher.py_func in self.build.functions
        if is_helper or isinstance(kind, types.RecursiveCall):
            return ""
        return getattr(known_value(self.func_ir, call.func), "__name__", "?")

    def checked_index(self, elements: Elements, access: ir.Expr | Store, *, is_write: bool) -> list[Value]:
        """Check the whole numbers in an index. It gives them back if the index has nothing else, or []."""
        name = index_of(access).name
        kind, value = self.typeof(name), self.loadvar(name)
        kinds, values = [kind], [value]
        if isinstance(kind, types.BaseTuple):
            kinds = [*kind.types]  # type: ignore[attr-defined]
            values = cgutils.unpack_tuple(self.builder, value)
        if not all(isinstance(each, types.Integer | types.SliceType) for each in kinds):
            return []
        index = [
            self.context.cast(self.builder, part, each, types.int64)
            if isinstance(each, types.Integer)
            else None
            for each, part in zip(kinds, values, strict=True)
        ]
        numbered_axes = [axis for axis, at in enumerate(index) if at is not None]
        if numbered_axes:
            elements.check(index[: numbered_axes[-1] + 1], is_write=is_write)
        return index if len(numbered_axes) == len(index) else []

    def is_data(self, value: object, seen: set[str]) -> bool:
        """Whether Python would hold this in one of NumPy's numbers, as it does whatever comes from an array.

        A float64 counts if it may come from one. A 64-bit integer is most often an index, so only if it does.
        """
        if is_expr(value, "binop", "inplace_binop", "unary"):
            return any(self.is_data(operand, seen) for operand in value.list_vars())
        if not isinstance(value, ir.Var) or value.name in seen:
            return False
        seen.add(value.name)
        kind = self.typeof(value.name)
        if not isinstance(kind, types.Float | types.Integer):
            return isinstance(kind, types.Array)
        if kind.bitwidth < 64:  # type: ignore[union-attr]  # which both kinds have
            return True
        for source in self.func_ir._definitions[value.name]:
            if isinstance(source, ir.Var) or is_expr(source, "binop", "inplace_binop", "unary"):
                comes_from_array = self.is_data(source, seen)
            elif isinstance(kind, types.Float):
                comes_from_array = not isinstance(source, ir.Const | ir.Global | ir.FreeVar)
            else:
                is_item = is_expr(source, "getitem", "static_getitem")
                comes_from_array = is_item and isinstance(self.typeof(source.value.name), types.Array)
            if comes_from_array:
                return True
        return False


def _item_type(container: types.Type) -> types.Type | None:
    """What a list or a dict holds."""
    if isinstance(container, types.List):
        return container.dtype
    return container.value_type if isinstance(container, types.DictType) else None
