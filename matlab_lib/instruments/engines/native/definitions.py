"""Questions about Numba's IR, the form in which its passes see a function.

A function there is a dict of blocks, by label. A block is a list of statements, most of which assign one
`Expr` to one variable, and an Expr's `op` says what it does: "call", "getattr", "getitem", "binop" and so on.
"""

from typing import TypeGuard

from numba.core import ir, ir_utils

# Numba makes our passes itself, and can pass them nothing. So each function that is being compiled has its
# Build among its globals, under this name.
BUILD = "__build__"


def is_expr(value: object, *ops: str) -> TypeGuard[ir.Expr]:
    return isinstance(value, ir.Expr) and value.op in ops


def definition(func_ir: ir.FunctionIR, variable: ir.Var) -> object:
    """What is assigned to a variable, or None if it is assigned in more than one place."""
    return ir_utils.guard(ir_utils.get_definition, func_ir, variable)


def known_value(func_ir: ir.FunctionIR, variable: ir.Var) -> object:
    """The Python object that a variable is known to hold, such as np.zeros, or None."""
    found = definition(func_ir, variable)
    if is_expr(found, "getattr"):
        return getattr(known_value(func_ir, found.value), found.attr, None)
    return found.value if isinstance(found, ir.Global | ir.FreeVar) else None


def attribute_name(func_ir: ir.FunctionIR, variable: ir.Var) -> str | None:
    """Such as "append", for a variable that holds `items.append`."""
    found = definition(func_ir, variable)
    return found.attr if is_expr(found, "getattr") else None


def index_of(access: ir.Expr | ir.SetItem | ir.StaticSetItem) -> ir.Var:
    """The variable that holds the index. A "static" access has a constant in `index`, and this beside it."""
    return access.index if isinstance(access.index, ir.Var) else access.index_var  # type: ignore[union-attr]
