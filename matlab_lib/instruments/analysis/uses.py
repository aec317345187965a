"""Reads from a kernel's source how it uses its parameters: as flat arrays, as matrices, or as sizes.

This is the evidence by which `forms.py` chooses a form. Only a use that makes no sense on a flat buffer, such
as `a[i, k]`, counts as a matrix's, so a flat kernel stays flat. Weaker signs count if it has no sizes.

The scanner walks the syntax tree once, following calls into helpers. In place of each real value it keeps
what little it knows of it: most often nothing, and otherwise which parameter the value is a part of.
"""

import ast
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from types import FunctionType, ModuleType
from typing import TypeGuard

import numpy as np

from ...errors import Place
from . import source
from .copies import undecorated

# Functions, methods and attributes, by what they do.
_KEEP_AXES = {"T", "array", "asarray", "ascontiguousarray", "asfortranarray", "astype", "copy", "tolist"}
_KEEP_AXES |= {"empty_like", "transpose", "zeros_like"}
_FLATTEN = {"ravel", "reshape"}
_GIVE_WHOLE_NUMBERS = {"abs", "divmod", "int", "len", "max", "min", "prange", "range", "round"}
_TAKE_SIZES = {"empty", "ndindex", "prange", "range", "reshape", "zeros"}
_TAKE_ARRAYS = {"gather", "len", "load", "scatter", "store", "sum"}
_COMBINE_ELEMENTS = {"all", "any", "argmax", "argmin", "cumsum", "dot", "inner", "max", "mean", "median"}
_COMBINE_ELEMENTS |= {"min", "norm", "outer", "prod", "sort", "std", "sum", "var", "vdot"}

_MOST_CALLS = 1000  # that are followed


@dataclass
class Uses:
    arrays: set[str] = field(default_factory=set)  # the parameters that are used as arrays
    sizes: set[str] = field(default_factory=set)  # and as sizes
    flattened: set[str] = field(default_factory=set)  # those that it ravels or reshapes as they came
    with_items: set[str] = field(default_factory=set)  # those that meet an item whole, as x does in a[i] * x
    shaped_by: Place | None = None  # the first source line that needs an argument's axes
    flat_index: Place | None = None  # the first that indexes an argument as `row * length + column`
    repeated_row: Place | None = None  # the first with `[[0] * n] * m`
    loop_depth: int = 0  # how deeply its loops nest
    picks_elements: bool = False  # it indexes, or loops over, an argument
    seems_to_want_rows: bool = False  # as in `np.sum(a[i])`, which would work on a flat array, but do nothing
    returns: bool = False  # the kernel itself gives back a value
    is_complete: bool = True  # false if some source was missing


@dataclass(frozen=True)
class _Part:
    """A parameter, after `depth` indices: `a` has a depth of 0, and `a[i]` of 1."""

    parameter: str
    depth: int = 0
    is_whole: bool = True  # and not a slice or a row of it
    is_as_given: bool = True  # and not a transpose or a copy of it


class _Fact(Enum):
    SHAPE = auto()  # it is a parameter's `.shape`
    PRODUCT = auto()  # it is the matrix product of two whole parameters
    OF_ITEM = auto()  # it is worked out from an item such as `a[i]`, and so may be a number or a row
    MANY = auto()  # it may hold several indices, so that `a[it]` may still be flat


# What the scanner can know of a value. A FunctionDef is a function defined inside the kernel.
_Known = _Part | _Fact | ast.FunctionDef | tuple["_Known", ...] | None


def uses_of(function: object, parameters: Iterable[str]) -> Uses:
    definition = source.definition(function.__code__) if isinstance(function, FunctionType) else None
    if not (isinstance(function, FunctionType) and definition):
        return Uses(is_complete=False)
    uses = Uses(returns=any(isinstance(node, ast.Return) and node.value for node in definition.body))
    scanner = _Scanner(uses, followed=set(), function=function, names={})
    scanner.enter(definition, [], {name: _Part(name) for name in parameters}, is_kernel=True)
    uses.sizes -= uses.arrays
    return uses


@dataclass
class _Scanner:
    """Scans one scope. A helper, a loop or a comprehension gets a copy, which shares `uses`."""

    uses: Uses
    followed: set[object]  # each call that has been entered, with what was known of its arguments
    function: FunctionType  # the one whose source is being read
    names: dict[str, _Known]  # the local variables
    loop_depth: int = 0
    is_kernel: bool = False  # and not one of its helpers

    def enter(
        self,
        definition: ast.FunctionDef,
        args: list[_Known],
        keywords: dict[str, _Known],
        is_kernel: bool = False,
    ) -> None:
        """Scan the body of a function that is called with these arguments."""
        call = (definition, *args, *keywords.items())
        if call in self.followed or len(self.followed) >= _MOST_CALLS:
            return
        self.followed.add(call)
        parameters = [node.arg for node in ast.walk(definition.args) if isinstance(node, ast.arg)]
        given = dict.fromkeys(parameters) | dict(zip(parameters, args, strict=False)) | keywords
        replace(self, names=self.names | given, is_kernel=is_kernel).scan_each(definition.body)

    def place(self, node: ast.AST) -> Place:
        return source.place(self.function.__code__, getattr(node, "lineno", None))

    def needs_axes(self, node: ast.AST) -> None:
        if self.uses.shaped_by:
            return
        if source.verified_definition(self.function):
            self.uses.shaped_by = self.place(node)
        else:
            self.uses.is_complete = False  # its file has been edited since, so this is not what runs

    def inside_loops(self, count: int, names: dict[str, _Known]) -> "_Scanner":
        self.uses.loop_depth = max(self.uses.loop_depth, self.loop_depth + count)
        return replace(self, loop_depth=self.loop_depth + count, names=names)

    def used_as_array(self, value: _Known, node: ast.AST) -> None:
        if isinstance(value, _Part):
            self.uses.arrays.add(value.parameter)
            if value.depth > 0:  # what one index gave is an array too, as in a[i][k]
                self.needs_axes(node)

    def used_as_size(self, node: ast.AST) -> None:
        if isinstance(node, ast.Name):
            value = self.names.get(node.id)
            if isinstance(value, _Part) and value.depth == 0:
                self.uses.sizes.add(value.parameter)
        elif isinstance(node, ast.BinOp | ast.Tuple | ast.Slice):
            for child in ast.iter_child_nodes(node):
                self.used_as_size(child)

    def arithmetic(self, operands: list[_Known]) -> _Known:
        """Note each whole parameter that meets an item such as `a[i]`, and say what the result is."""
        has_item = any(map(_is_item, operands))
        if has_item:
            self.uses.with_items |= {operand.parameter for operand in operands if _is_whole(operand)}
        if _Fact.MANY in operands:
            return _Fact.MANY
        return _Fact.OF_ITEM if has_item else None

    def scan_each(self, nodes: Iterable[ast.AST]) -> list[_Known]:
        return [self.scan(node) for node in nodes]

    def scan(self, node: ast.AST) -> _Known:
        """Note what a statement or an expression does with the parameters, and say what its value is."""
        match node:
            case ast.Name(name):
                return self.names.get(name)
            case ast.Tuple(parts):
                return tuple(self.scan_each(parts))
            case ast.Subscript():
                return self.subscript(node)
            case ast.Attribute(owner, name):
                return self.attribute(self.scan(owner), name)
            case ast.Call():
                return self.call(node)
            case ast.BinOp(ast.List([ast.BinOp(ast.List(), ast.Mult())]), ast.Mult()):  # [[0] * n] * m
                self.uses.repeated_row = self.uses.repeated_row or self.place(node)
                self.scan_each(ast.iter_child_nodes(node))
            case ast.BinOp(left, ast.MatMult(), right):
                operands = self.scan_each([left, right])
                self.used_as_array(operands[0], node)
                return _product_of(operands)
            case ast.BinOp(left, _, right):
                return self.arithmetic(self.scan_each([left, right]))
            case ast.ListComp(term, loops) | ast.GeneratorExp(term, loops) | ast.SetComp(term, loops):
                inner = self.inside_loops(len(loops) - 1, dict(self.names))
                inner.scan_each(loops)
                inner.inside_loops(1, inner.names).scan(term)
                return _Fact.MANY
            case ast.List() | ast.Compare() | ast.Slice():
                self.scan_each(ast.iter_child_nodes(node))
                return _Fact.MANY
            case _:
                self.scan_for_effects(node)
        return None

    def scan_for_effects(self, node: ast.AST) -> None:
        """For a statement, or an expression of whose value nothing is known."""
        match node:
            case ast.Assign(targets, value):
                known = self.scan(value)
                for target in targets:
                    self.assign(target, known)
            case ast.AnnAssign(target, _, ast.expr() as value) | ast.NamedExpr(target, value):
                self.assign(target, self.scan(value))
            case ast.AugAssign(target, _, value):
                before, change = self.scan_each([target, value])
                self.arithmetic([before, change])
                self.store(target, change)
            case ast.Return(ast.expr() as value):
                if self.scan(value) is _Fact.PRODUCT and self.is_kernel:
                    self.needs_axes(node)
            case ast.For(target, over, body) | ast.comprehension(target, over, body):
                self.assign(target, self.item_of(over))
                self.inside_loops(1, self.names).scan_each(body)
            case ast.Lambda(parameters, body):
                shadowed = dict.fromkeys(parameter.arg for parameter in parameters.args)
                replace(self, names=self.names | shadowed).scan(body)
            case ast.If(test) if ".ndim" in ast.unparse(test):  # it is ready for either kind of array
                self.uses.picks_elements |= any(isinstance(part, ast.Subscript) for part in ast.walk(node))
            case ast.FunctionDef(name):
                self.names[name] = node
            case _:
                self.scan_each(ast.iter_child_nodes(node))

    def assign(self, target: ast.expr, value: _Known) -> None:
        if isinstance(target, ast.Name):
            self.names[target.id] = value
        elif isinstance(target, ast.Tuple | ast.List):
            count = sum(not isinstance(part, ast.Starred) for part in target.elts)
            if value is _Fact.SHAPE and count > 1:  # M, K = a.shape
                self.needs_axes(target)
            items = value if isinstance(value, tuple) and len(value) == count else ()
            for n, part in enumerate(target.elts):
                self.assign(part, items[n] if n < len(items) else None)
        else:
            self.store(target, value)

    def store(self, target: ast.expr, value: _Known) -> None:
        destination = self.scan(target)
        if _is_whole(destination) and value is _Fact.PRODUCT:
            self.needs_axes(target)  # C[:] = A @ B

    def item_of(self, over: ast.expr) -> _Known:
        """What a loop over this is handed in each iteration."""
        match over:
            case ast.Call(ast.Name("zip"), parts) if not _has_star(parts):
                return tuple(map(self.item_of, parts))
            case ast.Call(ast.Name("enumerate"), [part, *_]):
                return None, self.item_of(part)
        value = self.scan(over)
        self.used_as_array(value, over)
        if isinstance(value, _Part):
            self.uses.picks_elements = True
            return _Part(value.parameter, value.depth + 1, is_whole=False)
        return _Fact.MANY if value is _Fact.MANY and not isinstance(over, ast.Call) else None

    def subscript(self, node: ast.Subscript) -> _Known:
        owner, index = self.scan(node.value), self.scan(node.slice)
        index_text = ast.unparse(node.slice)
        if owner is _Fact.SHAPE and index_text in ("1", "2", "-2"):  # a flat array has no such axis
            self.needs_axes(node)
        if not isinstance(owner, _Part):
            return _Fact.MANY if _Fact.MANY in (owner, index) else None

        self.uses.picks_elements = True
        self.used_as_size(node.slice)
        parts = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
        if any(isinstance(part, ast.Constant) and part.value in (None, ...) for part in parts):
            # a[:, None] and a[..., 0] work on a flat array too.
            return owner if len(parts) == 1 and ast.unparse(parts[0]) == "..." else None
        self.used_as_array(owner, node)
        if isinstance(index, tuple) and len(index) > 1:  # a[i, k]
            self.needs_axes(node)
            return None
        match node.slice:
            case ast.BinOp(ast.BinOp(_, ast.Mult()), ast.Add()) if owner.depth == 0:  # a[i * K + k]
                self.uses.flat_index = self.uses.flat_index or self.place(node)
        if index_text == ":":
            return owner
        depth = owner.depth if index is _Fact.MANY else owner.depth + 1
        return _Part(owner.parameter, depth, is_whole=False)

    def attribute(self, owner: _Known, name: str) -> _Known:
        if not isinstance(owner, _Part) or owner.depth > 0 or not hasattr(np.ndarray, name):
            return None
        self.uses.arrays.add(owner.parameter)
        if name == "shape":
            return _Fact.SHAPE
        if name in _FLATTEN and owner.is_whole and owner.is_as_given:
            self.uses.flattened.add(owner.parameter)
        return replace(owner, is_as_given=False) if name in _KEEP_AXES else None

    def call(self, node: ast.Call) -> _Known:
        callee = self.scan(node.func) or self.outer_value(node.func)
        args = self.scan_each(node.args)
        keywords = {str(keyword.arg): self.scan(keyword.value) for keyword in node.keywords}
        positional = [] if _has_star(node.args) else args
        if isinstance(callee, _Part):  # a method that keeps the axes
            return callee
        if isinstance(callee, ast.FunctionDef):
            self.enter(callee, positional, keywords)
        elif not (isinstance(callee, FunctionType) and source.is_kernel_scope(callee.__globals__)):
            return self.library_call(node, args, keywords)
        elif definition := source.definition(callee.__code__):
            replace(self, function=callee, names={}).enter(definition, positional, keywords)
        else:
            self.uses.is_complete = False
        return None

    def library_call(self, node: ast.Call, args: list[_Known], keywords: dict[str, _Known]) -> _Known:
        """A call to one of Python's, NumPy's or our functions, which are known by name."""
        name = source.called_name(node)
        if name in _COMBINE_ELEMENTS:
            self.note_combined(node, args, keywords)
        if isinstance(vars(np).get(name), np.ufunc) and name != "matmul" and any(map(_is_item, args)):
            return self.arithmetic(args)
        if name in ("dot", "matmul") and isinstance(node.func, ast.Attribute):
            operands = [self.scan(node.func.value), *args][-2:]  # for both a.dot(b) and np.dot(a, b)
            if any(map(_is_whole, operands)):
                self.used_as_array(operands[0], node)  # which may be a row, times a matrix
            product = _product_of(operands)
            if product and (len(args) > 2 or "out" in keywords):
                self.needs_axes(node)
            return product
        if name == "zip" and node.args and isinstance(node.args[0], ast.Starred):  # zip(*b) transposes
            self.used_as_array(self.item_of(node.args[0].value), node)
        if name in _TAKE_SIZES:
            for arg in node.args:
                self.used_as_size(arg)
        is_numpys_sum = name == "sum" and not isinstance(node.func, ast.Name)  # which takes a number too
        if args and name in _TAKE_ARRAYS and not is_numpys_sum:
            self.used_as_array(args[0], node)
        if args and name in _FLATTEN:
            self.attribute(args[0], name)
        if args and name == "asarray" and self.attribute(args[0], "copy"):  # which changes no layout
            return args[0]
        if args and (name == "shape" or name in _KEEP_AXES) and "ndmin" not in keywords:
            return self.attribute(args[0], "shape" if name == "shape" else "copy") or _Fact.MANY
        return None if name in _GIVE_WHOLE_NUMBERS else _Fact.MANY

    def note_combined(self, node: ast.Call, args: list[_Known], keywords: dict[str, _Known]) -> None:
        """To sum or sort an item, as in `a[i].sum()`, or to work along an axis, is a sign of rows."""
        if isinstance(node.func, ast.Attribute):
            args = [self.scan(node.func.value), *args]
        elif len(args) > 1:  # Python's max(a[i], 0) is on plain numbers
            return
        has_axis = "axis" in keywords and any(map(_is_whole, args))
        self.uses.seems_to_want_rows |= has_axis or any(map(_is_item, args))

    def outer_value(self, node: ast.expr) -> object:
        """What a name from outside the function, or `module.name`, means now."""
        if isinstance(node, ast.Attribute):
            module = self.outer_value(node.value)
            return undecorated(vars(module).get(node.attr)) if isinstance(module, ModuleType) else None
        if isinstance(node, ast.Name) and node.id not in self.names:
            with suppress(KeyError):
                return undecorated(source.outer_value(self.function, node.id))
        return None


def _is_whole(value: _Known) -> TypeGuard[_Part]:
    return isinstance(value, _Part) and value.is_whole


def _is_item(value: _Known) -> bool:
    return value is _Fact.OF_ITEM or (isinstance(value, _Part) and value.depth > 0)


def _product_of(operands: list[_Known]) -> _Known:
    return _Fact.PRODUCT if all(map(_is_whole, operands)) else None


def _has_star(args: list[ast.expr]) -> bool:
    return any(isinstance(arg, ast.Starred) for arg in args)
