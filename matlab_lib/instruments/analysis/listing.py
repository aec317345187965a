"""A function's text as the player shows it, and the loops that lie around each of its source lines."""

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
    """One function's text, by line number in its file. It is empty if Python has not kept the source."""

    text: dict[int, str]  # to display: no docstring and no annotations
    statement: dict[int, int]  # the line on which each line's statement begins
    loops: dict[int, tuple[SourceLoop, ...]]  # the loops around each line, outermost first
    accumulators: set[str]  # the variables that are updated from their own value


def listing(code: CodeType) -> Listing:
    result = Listing(text={}, statement={}, loops={}, accumulators=set())
    if function := definition(code):
        result.text.update(_displayed_text(function, code.co_filename))
        _outline(function.body, (), result)
    return result


def _displayed_text(function: ast.FunctionDef, filename: str) -> dict[int, str]:
    parameters = copy.deepcopy(function.args)
    for node in ast.walk(parameters):
        if isinstance(node, ast.arg):
            node.annotation = None
    text = {function.lineno: f"def {function.name}({ast.unparse(parameters)}):"}

    first = function.body[0]
    start = _last_line(first) + 1 if ast.get_docstring(function) else first.lineno
    whole = "".join(linecache.getlines(filename)[function.lineno - 1 : _last_line(function)])
    for number, line in enumerate(textwrap.dedent(whole).split("\n"), function.lineno):
        is_opening_comment = number < first.lineno and line.lstrip().startswith("#")
        if start <= number <= _last_line(function) or is_opening_comment:
            text[number] = line
    return text


def _last_line(node: ast.stmt) -> int:
    return node.end_lineno or node.lineno


def _outline(body: list[ast.stmt], loops: tuple[SourceLoop, ...], result: Listing) -> None:
    """Enter in `result` a block of statements that lies inside `loops`."""
    follows_vector_loop = False
    for node in body:
        inside = loops
        result.accumulators.update(_accumulated(node))
        if isinstance(node, ast.For | ast.While):
            inside = (*loops, _describe_loop(node, follows_vector_loop))
            follows_vector_loop |= _uses_vectors(node)
        for line in range(node.lineno, _last_line(node) + 1):
            result.statement[line] = node.lineno
            result.loops[line] = inside
        _outline(getattr(node, "body", []), inside, result)
        _outline(getattr(node, "orelse", []) + getattr(node, "finalbody", []), loops, result)


def _names_in(*trees: ast.expr) -> tuple[str, ...]:
    return tuple(part.id for tree in trees for part in ast.walk(tree) if isinstance(part, ast.Name))


def _accumulated(node: ast.stmt) -> set[str]:
    """The variables that a statement updates from their own value, as `x += 1` and `x = x + 1` do."""
    if isinstance(node, ast.AugAssign):
        return set(_names_in(node.target))
    if isinstance(node, ast.Assign):
        return set(_names_in(*node.targets)) & set(_names_in(node.value))
    return set()


def _uses_vectors(loop: ast.stmt) -> bool:
    return any(isinstance(part, ast.Call) and called_name(part) in _VECTOR_WORDS for part in ast.walk(loop))


def _describe_loop(node: ast.For | ast.While, follows_vector_loop: bool) -> SourceLoop:
    uses_vectors = _uses_vectors(node)
    parts = [part for statement in node.body for part in ast.walk(statement)]
    has_inner_loop = any(isinstance(part, ast.For | ast.While) for part in parts)
    calls_helper = not uses_vectors and any(isinstance(part, ast.Expr) for part in parts)
    is_outer = has_inner_loop or calls_helper
    is_scalar_after_vector = follows_vector_loop and not uses_vectors
    if isinstance(node, ast.While):
        variables = _names_in(node.test)[:1]
        return SourceLoop(
            node.lineno, variables, is_outer, is_tile=False, is_remainder=is_scalar_after_vector
        )

    bounds = []
    if isinstance(node.iter, ast.Call) and called_name(node.iter) in ("range", "prange"):
        bounds = [ast.unparse(bound) for bound in node.iter.args]
    has_step = len(bounds) == 3 and bounds[2] not in ("1", "-1")
    has_start = len(bounds) == 2 and bounds[0] != "0"
    return SourceLoop(
        node.lineno,
        _names_in(node.target),
        is_outer,
        is_tile=is_outer and has_step,
        is_remainder=is_scalar_after_vector and has_start,
    )
