"""A function's text as the player shows it, and the loops that lie around each line."""

import ast
import copy
import linecache
import textwrap
from dataclasses import dataclass
from types import CodeType

from .source import called_name, definition

_VECTOR_WORDS = {"load", "gather", "store", "scatter", "fma"}


@dataclass(frozen=True)
class SourceLoop:
    line: int
    variables: tuple[str, ...]
    is_outer: bool  # it has loops inside it, or hands its work to a helper
    is_tile: bool  # an outer loop that advances in steps
    is_remainder: bool  # it finishes, element by element, what a vector loop before it left

    @property
    def name(self) -> str:
        return self.variables[0] if self.variables else "loop"


@dataclass(frozen=True)
class Listing:
    """One function's text, by line number in its file."""

    text: dict[int, str]  # to display: no docstring and no annotations
    statement: dict[int, int]  # the line on which each line's statement begins
    loops: dict[int, tuple[SourceLoop, ...]]  # the loops around each line, outermost first
    accumulators: set[str]  # the variables that are updated from their own value


def listing(code: CodeType) -> Listing:
    result, function = Listing({}, {}, {}, set()), definition(code)
    if function is None:
        return result
    last = function.end_lineno or function.lineno
    lines = textwrap.dedent("".join(linecache.getlines(code.co_filename)[function.lineno - 1 : last]))
    first = function.body[0].lineno
    start = (function.body[0].end_lineno or first) + 1 if ast.get_docstring(function) else first
    parameters = copy.deepcopy(function.args)
    for node in ast.walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    result.text[function.lineno] = f"def {function.name}({ast.unparse(parameters)}):"
    for number, line in enumerate(lines.split("\n"), function.lineno):
        if start <= number <= last or (number < first and line.lstrip().startswith("#")):
            result.text[number] = line
    _outline(function.body, (), result)
    return result


def _outline(body: list[ast.stmt], loops: tuple[SourceLoop, ...], result: Listing) -> None:
    after_vectors = False
    for node in body:
        inside = loops
        result.accumulators.update(_accumulated(node))
        if isinstance(node, ast.For | ast.While):
            calls = {called_name(part) for part in ast.walk(node) if isinstance(part, ast.Call)}
            in_lanes = bool(calls & _VECTOR_WORDS)
            inside = (*loops, _loop(node, in_lanes, after_vectors))
            after_vectors |= in_lanes
        for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
            result.statement[line], result.loops[line] = node.lineno, inside
        _outline(getattr(node, "body", []), inside, result)
        _outline(getattr(node, "orelse", []) + getattr(node, "finalbody", []), loops, result)


def _names(*trees: ast.expr) -> tuple[str, ...]:
    return tuple(part.id for tree in trees for part in ast.walk(tree) if isinstance(part, ast.Name))


def _accumulated(node: ast.stmt) -> set[str]:
    if isinstance(node, ast.AugAssign):
        return set(_names(node.target))
    return set(_names(*node.targets)) & set(_names(node.value)) if isinstance(node, ast.Assign) else set()


def _loop(node: ast.For | ast.While, in_lanes: bool, after_vectors: bool) -> SourceLoop:
    is_outer = any(
        isinstance(part, ast.For | ast.While) or (isinstance(part, ast.Expr) and not in_lanes)
        for statement in node.body
        for part in ast.walk(statement)
    )
    if isinstance(node, ast.While):
        return SourceLoop(node.lineno, _names(node.test)[:1], is_outer, False, after_vectors and not in_lanes)
    bounds = (
        node.iter.args
        if isinstance(node.iter, ast.Call) and called_name(node.iter) in ("range", "prange")
        else []
    )
    is_tile = is_outer and len(bounds) == 3 and ast.unparse(bounds[2]) not in ("1", "-1")
    is_remainder = after_vectors and not in_lanes and len(bounds) == 2 and ast.unparse(bounds[0]) != "0"
    return SourceLoop(node.lineno, _names(node.target), is_outer, is_tile, is_remainder)
