"""Changes a kernel before Numba works out its types, so that it means what it means in the Python engine.

What np.zeros and its like make becomes a buffer, calls of print are taken out, and on a second try the zeros
that a list starts with become floats.
"""

import numpy as np
from numba.core import ir, ir_utils
from numba.core.compiler import StateDict
from numba.core.compiler_machinery import FunctionPass, register_pass

from ...analysis.memory import ARRAY_MAKERS
from .allocation import adopt_array
from .build import Build
from .definitions import BUILD, attribute_name, definition, is_expr, known_value

Constants = dict[int, object]  # the constant that is to replace each expression, by the expression's id


def silent_print(*_: object, **__: object) -> None:
    """Stands for print. The worker has no screen, so each call is taken out, and the making of its text."""


@register_pass(mutates_CFG=False, analysis_only=False)
class Rewriting(FunctionPass):
    _name = "matlab_lib_rewriting"

    def __init__(self) -> None:  # which is abstract in Numba's passes
        super().__init__()

    def run_pass(self, state: StateDict) -> bool:
        func_ir = state.func_ir
        func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
        constants: Constants = {}
        for block in func_ir.blocks.values():
            block.body = [new for old in block.body for new in _rewritten(func_ir, old, constants)]
        for block in func_ir.blocks.values():
            for assignment in block.find_insts(ir.Assign):
                if id(assignment.value) in constants:
                    assignment.value = ir.Const(constants[id(assignment.value)], assignment.loc)
        func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
        return True  # the function may have changed


def _rewritten(func_ir: ir.FunctionIR, statement: ir.Stmt, constants: Constants) -> list[ir.Stmt]:
    """The statements to put in its place. It may add to `constants` as well."""
    if not isinstance(statement, ir.Assign):
        return [statement]
    build: Build = func_ir.func_id.func.__globals__[BUILD]
    value = statement.value
    function = known_value(func_ir, value.func) if is_expr(value, "call") else None
    for maker in ARRAY_MAKERS:
        if function is maker:
            _shape_as_tuple(func_ir, value, maker.__name__)
            return _adopted(statement, maker.__name__, build.rules.makes_float32)

    if isinstance(value, ir.Global | ir.FreeVar) and value.value is silent_print:
        constants[id(value)] = None
    elif function is silent_print:
        constants[id(value)] = None
        for arg in value.args:
            _blank_text(func_ir, arg, constants)
    elif build.has_float_lists:
        for item in _new_list_items(func_ir, value):
            found = definition(func_ir, item)
            if isinstance(found, ir.Const) and type(found.value) is int and found.value == 0:
                constants[id(found)] = 0.0
    return [statement]


def _new_list_items(func_ir: ir.FunctionIR, value: object) -> list[ir.Var]:
    if is_expr(value, "build_list"):
        return value.items
    if is_expr(value, "call") and attribute_name(func_ir, value.func) == "append":
        return value.args
    return []


def _blank_text(func_ir: ir.FunctionIR, variable: ir.Var, constants: Constants) -> bool:
    """Empty the pieces of an f-string, and say whether the variable holds text.

    Numba turns f"at {a[i]}" into `"at " + str(a[i])`, with each step in a temporary. a[i] is still read.
    """
    expr = definition(func_ir, variable)
    if isinstance(expr, ir.Const):
        return isinstance(expr.value, str)
    if not (isinstance(expr, ir.Expr) and variable.is_temp and expr in func_ir._definitions[variable.name]):
        return False  # the kernel may use it for something else too
    if expr.op == "binop":
        is_left_text = _blank_text(func_ir, expr.lhs, constants)
        is_right_text = _blank_text(func_ir, expr.rhs, constants)
        is_text = is_left_text and is_right_text
    else:
        is_text = expr.op == "call" and known_value(func_ir, expr.func) is str
    if is_text:
        constants[id(expr)] = ""
    return is_text


def _shape_as_tuple(func_ir: ir.FunctionIR, call: ir.Expr, maker: str) -> None:
    """`np.zeros([M, N])` becomes `np.zeros((M, N))`. A list that has a name may be wanted as one."""
    shape = call.args[0] if call.args else dict(call.kws).get("shape")
    if maker.endswith("_like") or shape is None or not shape.is_temp:
        return
    for found in func_ir._definitions[shape.name]:
        if is_expr(found, "build_list"):
            found.op = "build_tuple"


def _adopted(statement: ir.Assign, maker: str, makes_float32: bool) -> list[ir.Stmt]:
    """`x = np.zeros(n)` becomes `x = adopt_array(np.zeros(n, dtype=np.float32), True, False)`."""
    call, loc = statement.value, statement.loc
    statements: list[ir.Stmt] = []

    def temporary(value: ir.Expr | ir.Global | ir.Const) -> ir.Var:
        variable = statement.target.scope.make_temp(loc)
        statements.append(ir.Assign(value, variable, loc))
        return variable

    args_before_dtype = 2 if maker.startswith("full") else 1
    has_dtype = "dtype" in dict(call.kws) or len(call.args) > args_before_dtype
    is_narrowed = makes_float32 and not has_dtype and not maker.endswith("_like")
    if is_narrowed and maker != "full":  # whose value gives its type
        call.kws = [*call.kws, ("dtype", temporary(ir.Global("float32", np.float32, loc)))]
    is_blank = maker.startswith("empty")
    args = [temporary(call), temporary(ir.Const(is_narrowed, loc)), temporary(ir.Const(is_blank, loc))]
    statement.value = ir.Expr.call(temporary(ir.Global("adopt_array", adopt_array, loc)), args, (), loc)
    return [*statements, statement]
