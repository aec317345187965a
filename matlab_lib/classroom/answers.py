"""Takes an answer out of the text of its cell.

Only the function and what it needs are ever run, and those only if they are made of the words listed here.
So an answer cannot reach the library's kernels, NumPy's products or the marking itself, and it keeps nothing
from one run to the next. This makes marks mean something. It is no sandbox.
"""

import ast
import builtins
import dis
import hashlib
import linecache
import math
import re
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType

import numpy as np

import matlab_lib

from .. import simd
from ..course.judging import NotYet
from ..kernels.naming import Kernel

_GIVEN = {"math": math, "ml": matlab_lib, "np": np, "simd": simd}
_MODULES = {"math", "matlab_lib", "matlab_lib.simd", "numpy"}
_ATTRIBUTES = {
    *(set(simd.__all__) - {"Vector"}),
    *("simd", "prange"),
    *("zeros", "empty", "full", "float32", "float64", "dtype", "ndindex", "append"),
    *("shape", "size", "reshape"),
    *("inf", "ceil", "floor", "sqrt", "isqrt"),
}
_BUILTINS = {
    *("range", "len", "min", "max", "abs", "sum", "pow", "divmod", "round", "any", "all", "print"),
    *("int", "float", "bool", "list", "tuple", "enumerate", "zip", "reversed", "sorted"),
    *("NotImplementedError", "ValueError"),
}
_CONSTRUCTS = {
    ast.Global: "global",
    ast.ClassDef: "a class",
    ast.Match: "match",
    ast.Try: "try",
    ast.TryStar: "try",
}
_CONSTANT = (
    *(ast.Constant, ast.Name, ast.Attribute, ast.Tuple, ast.UnaryOp, ast.BinOp),
    *(ast.expr_context, ast.unaryop, ast.operator),
)
_RULE = "Homework is for your own loops, on single elements or with the simd words."


def marked_name(test: str) -> str | None:
    """The function that a cell marks, if its last line is like `problem.mark(function)`."""
    with suppress(SyntaxError):
        match ast.parse(test).body:
            case [*_, ast.Expr(ast.Call(ast.Attribute(_, "mark"), [ast.Name(name)], []))]:
                return name
    return None


def defines(cell: str, name: str) -> bool:
    """It goes by the text, so that it finds an answer with a syntax error too."""
    return bool(re.search(rf"(?m)^def\s+{re.escape(name)}\b", cell))


def kernel_in(cell: str, name: str) -> tuple[Kernel, int]:
    """The function, and a number that changes whenever its code does. It raises NotYet."""
    needed = _needed(_parsed(cell).body, name)
    for statement in needed:
        for node, what in _refused(statement):
            raise NotYet(
                f"{name} uses {what}, which homework does not allow, on\n  {_line(cell, node)}\n{_RULE}"
            )
        if early := next(_run_at_once(statement), None):
            raise NotYet(
                f"{name} depends on this line:\n  {_line(cell, early)}\nOutside its functions and in their "
                "defaults, an answer may have only imports and plain constants, such as W = 8."
            )
    known = {*_GIVEN, *_BUILTINS}.union(*(_names(each, "STORE_NAME") for each in needed))
    if unknown := sorted(set().union(*map(_read_by, needed)) - known):
        if hasattr(builtins, unknown[0]) or unknown[0].startswith("__"):
            raise NotYet(f"{name} uses {unknown[0]}, which homework does not allow.\n{_RULE}")
        raise NotYet(f"{name} uses {unknown[0]}, which its cell does not define. Keep an answer in one cell.")
    tree, file = ast.Module(needed, []), f"<answer {_digest(cell):x}>"
    linecache.cache[file] = (len(cell), None, (cell + "\n").splitlines(keepends=True), file)
    names = {"__name__": "answer", **_GIVEN}
    try:
        exec(compile(tree, file, "exec", dont_inherit=True), names)
    except Exception as error:
        raise NotYet(f"The cell of {name} raises {type(error).__name__}: {error}") from error
    if not callable(kernel := names.get(name)):
        raise NotYet(f"Its cell does not define a function called {name}.")
    return kernel, _digest(ast.dump(tree))


def _digest(text: str) -> int:
    return int.from_bytes(hashlib.sha256(text.encode(errors="replace")).digest()[:8])


def _parsed(cell: str) -> ast.Module:
    try:
        try:
            tree = ast.parse(cell)
        except SyntaxError:  # it may hold IPython's %magic and !shell lines
            tree = ast.parse(re.sub(r"(?m)^[%!].*", "", cell))
        compile(tree, "", "exec", dont_inherit=True)  # which finds more, such as a stray `break`
    except SyntaxError as error:
        raise NotYet(f"Its cell has a syntax error on line {error.lineno}: {error.msg}.") from None
    except (ValueError, RecursionError, MemoryError) as error:
        raise NotYet(f"Python cannot read its cell: {error}") from None
    return tree


def _line(cell: str, node: ast.AST) -> str:
    number = getattr(node, "lineno", 1)
    text = re.split(r"\r\n|\r|\n", cell)[number - 1]
    return f"line {number} of its cell: {text.strip()}"


def _needed(statements: list[ast.stmt], name: str) -> list[ast.stmt]:
    """Those that define the function, the names that it reads, and so on. The rest is a student's trials."""
    wanted = {name}
    while True:
        needed = [each for each in statements if _is_star(each) or _names(each, "STORE_NAME") & wanted]
        if (more := wanted.union(*map(_read_by, needed))) == wanted:
            return needed
        wanted = more


def _is_star(statement: ast.stmt) -> bool:
    return isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*"


def _read_by(statement: ast.stmt) -> set[str]:
    return _names(statement, "LOAD_GLOBAL", "LOAD_NAME") - {"__annotations__"}


def _names(statement: ast.stmt, *opnames: str) -> set[str]:
    def inside(code: CodeType) -> Iterator[str]:
        for step in dis.get_instructions(code):
            if step.opname in opnames:
                yield step.argval
            elif isinstance(step.argval, CodeType):
                yield from inside(step.argval)

    return set(inside(compile(ast.Module([statement], []), "", "exec", dont_inherit=True)))


def _refused(statement: ast.stmt) -> Iterator[tuple[ast.AST, str]]:
    for node in ast.walk(statement):
        match node:
            case ast.BinOp(op=ast.MatMult()) | ast.AugAssign(op=ast.MatMult()):
                yield node, "@"
            case ast.Attribute(attr=attribute) if attribute not in _ATTRIBUTES:
                yield node, ast.unparse(node)
            case ast.Attribute(ctx=ast.Store() | ast.Del()):
                yield node, f"an assignment to {ast.unparse(node)}"
            case ast.Name(name) if name.startswith("__") and name.endswith("__"):
                yield node, name
            case ast.Import(aliases):
                yield from ((node, alias.name) for alias in aliases if alias.name not in _MODULES)
            case ast.ImportFrom(module, aliases, level):
                is_open = module in _MODULES and not level
                words = [alias.name for alias in aliases if not is_open or alias.name not in _ATTRIBUTES]
                yield from ((node, f"{module}.{word}") for word in words)
            case _ if type(node) in _CONSTRUCTS:
                yield node, _CONSTRUCTS[type(node)]


def _run_at_once(statement: ast.stmt) -> Iterator[ast.AST]:
    """What would run with no limit on its steps, or make something that outlasts a call."""
    match statement:
        case ast.FunctionDef(args=arguments, decorator_list=decorators, returns=returns):
            yield from decorators
            notes = [node.annotation for node in ast.walk(arguments) if isinstance(node, ast.arg)]
            values = [*arguments.defaults, *arguments.kw_defaults, *notes, returns]
        case ast.Assign(targets, value):
            values = [*targets, value]
        case ast.Import() | ast.ImportFrom():
            values = []
        case _:
            values = []
            yield statement
    for value in filter(None, values):
        if not all(isinstance(node, _CONSTANT) for node in ast.walk(value)):
            yield value
