"""Rewrites a GPU function as a generator, in which each access and call says where it is.

A warp's accesses are one request if they come from the same *site*, which is a place in the source, by the
same *path*: the calls that led there, and the number of the iteration of every loop around it. So the
function takes its path as a first parameter, and each loop extends it:

    for k in range(K):          for path 1, k in iterations(range(K), site, path 0):
        total += A[i, k]            total += load(A, (i, k), site, path 1)
        C[i] = total                storing(C, site, path 1)[i] = total
        cuda.syncthreads()          yield from call(cuda.syncthreads, site, path 1)

device.py supplies those four functions, and arithmetic.py those that a divisor or an exponent goes through.
The names that we add have a space, so no reader's can clash.
"""

import ast
import copy
from dataclasses import dataclass
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any, NoReturn

from ....errors import NotModelled, Place
from ...analysis import source

_REFUSED = {
    (ast.List, ast.ListComp): "A list in a kernel, in place of cuda.local.array,",
    (ast.Dict, ast.DictComp, ast.Set, ast.SetComp): "A dict or a set in a kernel",
    (ast.GeneratorExp, ast.Yield, ast.YieldFrom): "A generator in a kernel",
    (ast.Lambda, ast.FunctionDef, ast.ClassDef): "A definition inside a kernel",
    (ast.Try, ast.With, ast.Global, ast.Nonlocal, ast.Import, ast.ImportFrom): "This statement, in a kernel,",
}


@dataclass(frozen=True, eq=False)
class SourceSite:
    code: CodeType
    line: int  # in its file
    place: Place
    target: str  # the variable that a call's result is given to, by which a new array is known
    has_constant_shape: bool  # if it is a call that makes an array


def rewritten(function: FunctionType) -> tuple[CodeType, list[SourceSite]]:
    """The code of the generator, and its sites, which it finds in the global "all sites"."""
    return _rewritten(function.__code__, _definition(function))


def _definition(function: FunctionType) -> ast.FunctionDef:
    definition = source.verified_definition(function)
    if definition is None:
        what = f"{function.__name__} has no source to read, or its file has changed. Such a kernel"
        raise NotModelled.of(what)
    return definition


@lru_cache(maxsize=256)
def _rewritten(code: CodeType, original: ast.FunctionDef) -> tuple[CodeType, list[SourceSite]]:
    definition = copy.deepcopy(original)
    rewriter = _Rewriter(code, _varying_names(definition))
    definition.body = [*map(rewriter.visit, definition.body), *ast.parse("return; yield").body]
    definition.args.posonlyargs.insert(0, ast.arg("path 0"))
    module = ast.fix_missing_locations(ast.Module([definition], []))
    *_, generator = source.inner_codes(compile(module, code.co_filename, "exec", dont_inherit=True))
    return generator, rewriter.sites


def _varying_names(definition: ast.FunctionDef) -> set[str]:
    """The parameters and the variables, apart from those that are set just once, to a constant."""
    nodes = list(ast.walk(definition))
    bound = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    bound += [node.arg for node in nodes if isinstance(node, ast.arg)]
    varying = set(bound)
    for node in nodes:
        if isinstance(node, ast.Assign) and _is_constant(node.value, varying):
            names = [part.id for part in ast.walk(node.targets[0]) if isinstance(part, ast.Name)]
            if not isinstance(node.targets[0], ast.Subscript):
                varying -= {name for name in names if bound.count(name) == 1}
    return varying


def _is_constant(expression: ast.expr, varying_names: set[str]) -> bool:
    for node in ast.walk(expression):
        is_variable = isinstance(node, ast.Name) and node.id in varying_names
        is_position = isinstance(node, ast.Attribute) and node.attr in ("x", "y", "z")  # as in blockDim.x
        if is_variable or is_position or isinstance(node, ast.Call):
            return False
    return True


def _name(name: str) -> ast.Name:
    return ast.Name(name, ast.Load())


class _Rewriter(ast.NodeTransformer):
    def __init__(self, code: CodeType, varying_names: set[str]) -> None:
        self.sites: list[SourceSite] = []
        self._code = code
        self._varying_names = varying_names
        self._depth = 0  # of loops
        self._targets: dict[ast.AST, str] = {}

    def visit(self, node: ast.AST) -> Any:
        for kinds, what in _REFUSED.items():
            if isinstance(node, kinds):
                self._refuse(what, node.lineno)
        return super().visit(node)

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        self.generic_visit(node)
        if isinstance(node.ctx, ast.Store):  # as the target of +=, it is loaded first
            node.value = self._call("model storing", node, node.value, *self._where(node))
            return node
        return self._call("model load", node, node.value, node.slice, *self._where(node))

    def visit_Slice(self, node: ast.Slice) -> ast.AST:
        ends = [self.visit(end) if end else ast.Constant(None) for end in (node.lower, node.upper, node.step)]
        return self._call("model slice", node, *ends)

    def visit_Assign(self, node: ast.Assign) -> ast.AST:
        target, value = node.targets[0], node.value
        self._targets[value] = ast.unparse(target)
        if isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple):
            self._targets.update(zip(value.elts, map(ast.unparse, target.elts), strict=False))
        return self.generic_visit(node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.AST:
        plain = ast.Assign([node.target], node.value) if node.value else ast.Pass()
        return self.visit(ast.copy_location(plain, node))

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        self.generic_visit(node)
        node.right = self._right_operand(node.op, node.right)
        return node

    def visit_AugAssign(self, node: ast.AugAssign) -> ast.AST:
        self.generic_visit(node)
        node.value = self._right_operand(node.op, node.value)
        return node

    def _right_operand(self, operator: ast.operator, operand: ast.expr) -> ast.expr:
        if isinstance(operator, ast.Div | ast.FloorDiv | ast.Mod):
            return self._call("model divisor", operand, operand)
        if isinstance(operator, ast.Pow):
            return self._call("model exponent", operand, operand)
        return operand

    def visit_Call(self, node: ast.Call) -> ast.AST:
        where = self._where(node)
        self.generic_visit(node)
        call = self._call("model call", node, node.func, *where, *node.args)
        call.keywords = node.keywords
        return ast.copy_location(ast.YieldFrom(call), node)

    def visit_For(self, node: ast.For) -> ast.AST:
        items = self.visit(node.iter)
        return self._loop(node, node.target, items, [])

    def visit_While(self, node: ast.While) -> ast.AST:
        if node.orelse:
            self._refuse("A while with an else", node.lineno)
        leave_unless_true = ast.If(node.test, [ast.Pass()], [ast.Break()])
        unused = ast.Name("no item", ast.Store())
        return self._loop(node, unused, _name("model for ever"), [ast.copy_location(leave_unless_true, node)])

    def _loop(
        self, node: ast.For | ast.While, item: ast.expr, items: ast.expr, first: list[ast.If]
    ) -> ast.AST:
        iterations = self._call("model iterations", node, items, *self._where(node))
        self._depth += 1
        target = ast.Tuple([ast.Name(f"path {self._depth}", ast.Store()), self.visit(item)], ast.Store())
        body = [self.visit(statement) for statement in [*first, *node.body]]
        self._depth -= 1
        otherwise = [self.visit(statement) for statement in node.orelse]
        return ast.copy_location(ast.For(target, iterations, body, otherwise), node)

    def _call(self, function: str, node: ast.AST, *args: ast.expr) -> ast.Call:
        return ast.copy_location(ast.Call(_name(function), list(args), []), node)

    def _where(self, node: ast.expr | ast.stmt) -> list[ast.expr]:
        """The expressions for a new site, and for the path to it."""
        place = source.place(self._code, node.lineno)
        is_constant = isinstance(node, ast.Call) and self._has_constant_shape(node)
        self.sites.append(
            SourceSite(self._code, node.lineno, place, self._targets.get(node, ""), is_constant)
        )
        site = ast.Subscript(_name("all sites"), ast.Constant(len(self.sites) - 1), ast.Load())
        return [site, _name(f"path {self._depth}")]

    def _has_constant_shape(self, call: ast.Call) -> bool:
        shapes = [*call.args[:1], *(keyword.value for keyword in call.keywords if keyword.arg == "shape")]
        return all(_is_constant(shape, self._varying_names) for shape in shapes)

    def _refuse(self, what: str, line: int) -> NoReturn:
        error = NotModelled.of(what)
        error.place = source.place(self._code, line)
        raise error
