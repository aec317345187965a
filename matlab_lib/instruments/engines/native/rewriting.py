"""Changes to a kernel before Numba works out its types, so that it means what it means in Python."""

from typing import Any

import numpy as np
from numba.core import ir, ir_utils
from numba.core.compiler_machinery import FunctionPass, register_pass

from ...analysis.memory import MAKERS
from .allocation import adopt

BUILD = "__build__"  # among the globals of each function that is being compiled


def silent(*_: object, **__: object) -> None:
    """Stands for print. The worker has no screen, so each call is taken out, and the making of its text."""


def definition(func_ir: Any, value: Any) -> Any:
    return ir_utils.guard(ir_utils.get_definition, func_ir, value)


def callee(func_ir: Any, variable: Any) -> object:
    """The Python object that a variable is known to hold, such as np.zeros."""
    found = definition(func_ir, variable)
    if isinstance(found, ir.Expr) and found.op == "getattr":
        return getattr(callee(func_ir, found.value), found.attr, None)
    return found.value if isinstance(found, ir.Global | ir.FreeVar) else None


@register_pass(mutates_CFG=False, analysis_only=False)
class Rewriting(FunctionPass):
    _name = "matlab_lib_rewriting"

    def __init__(self) -> None:  # which is abstract in Numba's passes
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        func_ir, constants = state.func_ir, dict[int, object]()
        func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
        for block in func_ir.blocks.values():
            block.body = [new for old in block.body for new in _rewritten(func_ir, old, constants)]
        for block in func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                if id(assignment.value) in constants:
                    assignment.value = ir.Const(constants[id(assignment.value)], assignment.loc)
        func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
        return True


def _rewritten(func_ir: Any, statement: Any, constants: dict[int, object]) -> list:
    """`constants` collects, by id, the expressions that are to be replaced by one."""
    expr = statement.value if isinstance(statement, ir.Assign) else None
    if isinstance(expr, ir.Global | ir.FreeVar) and expr.value is silent:
        constants[id(expr)] = None
    if not isinstance(expr, ir.Expr):
        return [statement]
    function = callee(func_ir, expr.func) if expr.op == "call" else None
    if function is silent:
        constants[id(expr)] = None
        for arg in expr.args:
            _blank(func_ir, arg, constants)
    elif any(function is maker for maker in MAKERS):
        return _adopted(statement, function.__name__)  # type: ignore[attr-defined]
    elif func_ir.func_id.func.__globals__[BUILD].has_float_lists:
        is_append = (
            expr.op == "call" and getattr(definition(func_ir, expr.func), "_kws", {}).get("attr") == "append"
        )
        for item in expr.items if expr.op == "build_list" else expr.args if is_append else ():
            if isinstance(zero := definition(func_ir, item), ir.Const) and repr(zero.value) == "0":
                constants[id(zero)] = 0.0
    return [statement]


def _blank(func_ir: Any, variable: Any, constants: dict[int, object]) -> bool:
    """Empty the pieces of an f-string. What they quote is still read."""
    expr = definition(func_ir, variable)
    is_text = isinstance(expr, ir.Const) and isinstance(expr.value, str)
    if isinstance(expr, ir.Expr) and variable.is_temp and expr in func_ir._definitions[variable.name]:
        if expr.op == "binop":
            is_text = all([_blank(func_ir, side, constants) for side in (expr.lhs, expr.rhs)])  # noqa: C419
        is_text |= expr.op == "call" and callee(func_ir, expr.func) is str
        if is_text:
            constants[id(expr)] = ""
    return is_text


def _adopted(statement: Any, maker: str) -> list:
    """`x = np.zeros(n)` becomes `x = adopt(np.zeros(n, dtype=np.float32), True, False)`."""
    call, loc, statements = statement.value, statement.loc, []

    def temporary(value: Any) -> Any:
        statements.append(ir.Assign(value, statement.target.scope.make_temp(loc), loc))
        return statements[-1].target

    has_dtype = "dtype" in dict(call.kws) or len(call.args) > (2 if maker.startswith("full") else 1)
    if not has_dtype and maker in ("zeros", "ones", "empty"):
        call.kws = [*call.kws, ("dtype", temporary(ir.Global("float32", np.float32, loc)))]
    flags = [not (has_dtype or maker.endswith("_like")), maker.startswith("empty")]
    args = [temporary(call), *(temporary(ir.Const(flag, loc)) for flag in flags)]
    statement.value = ir.Expr.call(temporary(ir.Global("adopt", adopt, loc)), args, (), loc)
    return [*statements, statement]
