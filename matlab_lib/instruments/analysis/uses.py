"""Reads from a kernel's source how it uses its parameters: as flat arrays, as matrices, or as sizes.

Only a use that makes no sense on a flat buffer counts as a matrix's, so a flat kernel stays flat.
"""

import ast
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from ...errors import Place
from . import source
from .copies import undecorated

_SAME_AXES = {"T", "array", "asarray", "ascontiguousarray", "astype", "copy", "tolist", "transpose"}
_SAME_AXES |= {"empty_like", "zeros_like"}
_WHOLE_NUMBERS = {"abs", "divmod", "int", "len", "max", "min", "prange", "range", "round"}
_TAKE_SIZES = {"empty", "ndindex", "prange", "range", "reshape", "zeros"}
_TAKE_ARRAYS = {"gather", "len", "load", "scatter", "store", "sum"}


@dataclass
class Uses:
    arrays: set[str] = field(default_factory=set)
    sizes: set[str] = field(default_factory=set)
    shaped_by: Place | None = None  # the first line that needs an argument's axes
    flat_index: Place | None = None  # the first that indexes an argument as `row * length + column`
    repeated_row: Place | None = None  # the first with `[[0] * n] * m`
    loops: int = 0  # how deeply they nest
    picks: bool = False  # it indexes, or loops over, an argument
    returns: bool = False  # the kernel itself gives back a value
    is_complete: bool = True  # false if some source was missing


@dataclass(frozen=True)
class _Part:
    """A parameter, after this many indices."""

    parameter: str
    depth: int = 0
    is_whole: bool = True  # and not a slice of it


# What else a value can be known as: a tuple of values, a nested function, or one of these.
_SHAPE, _PRODUCT, _MANY = "a parameter's shape", "the product of two parameters", "perhaps several indices"


def uses_of(function: object, parameters: Iterable[str]) -> Uses:
    uses = Uses()
    _Reader(uses, set()).call(function, [], {name: _Part(name) for name in parameters})
    uses.sizes -= uses.arrays
    return uses


@dataclass
class _Reader:
    uses: Uses
    seen: set[tuple]
    function: Any = None  # the one that the code being read is in
    names: dict[str, object] = field(default_factory=dict)
    loops: int = 0
    is_kernel: bool = False  # and not one of its helpers

    def call(self, callee: object, args: list, keywords: dict) -> None:
        function, names = self.function, self.names
        if isinstance(callee, FunctionType):
            function, names, callee = callee, {}, source.definition(callee.__code__)
        if not isinstance(callee, ast.FunctionDef):
            self.uses.is_complete = False
        elif (key := (callee, *args, *keywords.items())) not in self.seen and len(self.seen) < 1000:
            self.seen.add(key)
            parameters = [p.arg for p in ast.walk(callee.args) if isinstance(p, ast.arg)]
            given = dict.fromkeys(parameters) | dict(zip(parameters, args, strict=False)) | keywords
            if not self.function:
                self.uses.returns = any(isinstance(node, ast.Return) and node.value for node in callee.body)
            replace(self, function=function, names=names | given, is_kernel=not self.function).each(
                callee.body
            )

    def note(self, what: str, node: ast.AST) -> None:
        if not self.function or getattr(self.uses, what):
            return
        if what == "shaped_by" and not source.verified_definition(self.function):
            self.uses.is_complete = False  # its file has been edited since
            return
        setattr(self.uses, what, source.place(self.function.__code__, getattr(node, "lineno", None)))

    def inside(self, loops: int, names: dict[str, object]) -> "_Reader":
        self.uses.loops = max(self.uses.loops, self.loops + loops)
        return replace(self, loops=self.loops + loops, names=names)

    def as_array(self, value: object, node: ast.AST) -> None:
        if isinstance(value, _Part):
            self.uses.arrays.add(value.parameter)
            if value.depth:
                self.note("shaped_by", node)

    def as_size(self, node: ast.AST) -> None:
        if (
            isinstance(node, ast.Name)
            and isinstance(part := self.names.get(node.id), _Part)
            and not part.depth
        ):
            self.uses.sizes.add(part.parameter)
        elif isinstance(node, ast.BinOp | ast.Tuple | ast.Slice):
            for child in ast.iter_child_nodes(node):
                self.as_size(child)

    def each(self, nodes: Iterable[ast.AST]) -> list:
        return [self.read(node) for node in nodes]

    def read(self, node: ast.AST) -> object:
        match node:
            case ast.Name(name):
                return self.names.get(name)
            case ast.Tuple(parts):
                return tuple(self.each(parts))
            case ast.Subscript():
                return self.subscript(node)
            case ast.Attribute(owner, name):
                return self.attribute(self.read(owner), name)
            case ast.Call():
                return self.result(node)
            case ast.BinOp(ast.List([ast.BinOp(ast.List(), ast.Mult())]), ast.Mult()):
                self.note("repeated_row", node)
            case ast.BinOp(left, op, right):
                values = self.each([left, right])
                if isinstance(op, ast.MatMult):
                    self.as_array(values[0], node)
                    return self.product(values)
                return _MANY if _MANY in values else None
            case ast.Assign(targets, value):
                result = self.read(value)
                for target in targets:
                    self.assign(target, result)
                return None
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                self.assign(target, self.read(value))
                return None
            case ast.AugAssign(target, _, value):
                self.store(target, self.read(value))
                return None
            case ast.Return(ast.expr() as value):
                if self.read(value) is _PRODUCT and self.is_kernel:
                    self.note("shaped_by", node)
                return None
            case ast.For(target, over) | ast.comprehension(target, over):
                self.assign(target, self.item(over))
                self.inside(1, self.names).each(node.body if isinstance(node, ast.For) else node.ifs)
                return None
            case ast.ListComp(term, loops) | ast.GeneratorExp(term, loops) | ast.SetComp(term, loops):
                inner = self.inside(len(loops) - 1, dict(self.names))
                inner.each(loops)
                inner.inside(1, inner.names).read(term)
                return _MANY
            case ast.Lambda(parameters, body):
                replace(self, names=self.names | {p.arg: None for p in parameters.args}).read(body)
                return None
            case ast.If(test) if ".ndim" in ast.unparse(test):  # it is ready for either kind of array
                self.uses.picks |= any(isinstance(part, ast.Subscript) for part in ast.walk(node))
                return None
            case ast.FunctionDef(name):
                self.names[name] = node
                return None
        self.each(ast.iter_child_nodes(node))
        return _MANY if isinstance(node, ast.List | ast.Compare | ast.Slice) else None

    def assign(self, target: ast.expr, value: object) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            count = sum(not isinstance(part, ast.Starred) for part in target.elts)
            if value is _SHAPE and count > 1:
                self.note("shaped_by", target)
            items = value if isinstance(value, tuple) and len(value) == count else ()
            for n, part in enumerate(target.elts):
                self.assign(part, items[n] if n < len(items) else None)
        else:
            self.store(target, value)

    def store(self, target: ast.expr, value: object) -> None:
        if isinstance(part := self.read(target), _Part) and part.is_whole and value is _PRODUCT:
            self.note("shaped_by", target)  # C[:] = A @ B

    def item(self, over: ast.expr) -> object:
        """What a loop over this is handed on each turn."""
        match over:
            case ast.Call(ast.Name("zip"), parts) if not any(isinstance(p, ast.Starred) for p in parts):
                return tuple(map(self.item, parts))
            case ast.Call(ast.Name("enumerate"), [part, *_]):
                return None, self.item(part)
        self.as_array(value := self.read(over), over)
        if isinstance(value, _Part):
            self.uses.picks = True
            return _Part(value.parameter, value.depth + 1, False)
        return _MANY if value is _MANY and not isinstance(over, ast.Call) else None

    def subscript(self, node: ast.Subscript) -> object:
        owner, index = self.read(node.value), self.read(node.slice)
        if owner is _SHAPE and ast.unparse(node.slice) in ("1", "2", "-2"):
            self.note("shaped_by", node)
        if not isinstance(owner, _Part):
            return _MANY if index is _MANY or owner is _MANY else None
        self.uses.picks = True
        self.as_size(node.slice)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if any(isinstance(part, ast.Constant) and part.value in (None, ...) for part in parts):
            return owner if len(parts) == 1 and ast.unparse(parts[0]) == "..." else None
        self.as_array(owner, node)
        if isinstance(index, tuple) and len(index) > 1:
            self.note("shaped_by", node)
            return None
        match node.slice:
            case ast.BinOp(ast.BinOp(_, ast.Mult()), ast.Add()) if not owner.depth:
                self.note("flat_index", node)
        return (
            owner
            if ast.unparse(node.slice) == ":"
            else _Part(owner.parameter, owner.depth + (index is not _MANY), False)
        )

    def attribute(self, owner: object, name: str) -> object:
        if not isinstance(owner, _Part) or owner.depth or not hasattr(np.ndarray, name):
            return None
        self.uses.arrays.add(owner.parameter)
        return _SHAPE if name == "shape" else owner if name in _SAME_AXES else None

    def product(self, values: list) -> object:
        return _PRODUCT if all(isinstance(value, _Part) and value.is_whole for value in values) else None

    def result(self, node: ast.Call) -> object:
        name = source.called_name(node)
        callee = self.read(node.func) or self.lookup(node.func)
        args = self.each(node.args)
        keywords = {keyword.arg: self.read(keyword.value) for keyword in node.keywords}
        is_own = isinstance(callee, FunctionType) and source.is_kernel_scope(callee.__globals__)
        if is_own or isinstance(callee, ast.FunctionDef):
            self.call(callee, [] if any(isinstance(x, ast.Starred) for x in node.args) else args, keywords)
            return None
        if isinstance(callee, _Part):  # a method that keeps the axes
            return callee
        if name in ("dot", "matmul") and isinstance(node.func, ast.Attribute):
            product = self.product(pair := [self.read(node.func.value), *args][-2:])
            if any(isinstance(each, _Part) and each.is_whole for each in pair):
                self.as_array(pair[0], node)  # a row, times a matrix
            if product and (len(args) > 2 or "out" in keywords):
                self.note("shaped_by", node)
            return product
        if name == "zip" and node.args and isinstance(node.args[0], ast.Starred):
            self.as_array(self.item(node.args[0].value), node)
        for arg in node.args if name in _TAKE_SIZES else ():
            self.as_size(arg)
        if args and name in _TAKE_ARRAYS and (name != "sum" or isinstance(node.func, ast.Name)):
            self.as_array(args[0], node)
        if args and name in {"shape", *_SAME_AXES} and "ndmin" not in keywords:
            return self.attribute(args[0], name if name == "shape" else "copy") or _MANY
        return None if name in _WHOLE_NUMBERS else _MANY

    def lookup(self, node: ast.expr) -> object:
        """What a name from outside the function means now."""
        if isinstance(node, ast.Attribute) and isinstance(module := self.lookup(node.value), ModuleType):
            return undecorated(vars(module).get(node.attr))
        if not (isinstance(node, ast.Name) and self.function) or node.id in self.names:
            return None
        with suppress(KeyError):
            return undecorated(source.outer_value(self.function, node.id))
        return None
