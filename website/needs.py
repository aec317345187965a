"""Which statements of a notebook a player depends on, so that no race or exercise is run to collect it."""

import ast
import symtable
from collections.abc import Iterator, Sequence

_DEFINITIONS = ast.FunctionDef | ast.ClassDef


def _globals_in(scope: symtable.SymbolTable) -> Iterator[str]:
    for inner in scope.get_children():
        yield from (symbol.get_name() for symbol in inner.get_symbols() if symbol.is_global())
        yield from _globals_in(inner)


def _scope(statement: ast.stmt) -> symtable.SymbolTable:
    return symtable.symtable(ast.unparse(statement), "cell", "exec")


def _reads(statement: ast.stmt) -> set[str]:
    scope = _scope(statement)
    return {symbol.get_name() for symbol in scope.get_symbols() if symbol.is_referenced()} | {
        *_globals_in(scope)
    }


def _binds(statement: ast.stmt) -> set[str]:
    symbols = _scope(statement).get_symbols()
    return {symbol.get_name() for symbol in symbols if symbol.is_assigned() or symbol.is_imported()}


def _alters(statement: ast.stmt) -> set[str]:
    """As in `x[0] = 1`, `x.field = 1`, `x += 1` and `x.append(1)`."""
    if isinstance(statement, _DEFINITIONS):
        return set()
    names = set()
    for node in ast.walk(statement):
        match node:
            case (
                ast.Subscript(value=ast.Name(name), ctx=ast.Store())
                | ast.Attribute(value=ast.Name(name), ctx=ast.Store())
                | ast.AugAssign(target=ast.Name(name))
                | ast.Expr(ast.Call(ast.Attribute(ast.Name(name))))
            ):
                names.add(name)
    return names - {"ml", "np"}


def needed(statements: Sequence[ast.stmt]) -> set[int]:
    """The positions of the last statement and of all that it depends on."""
    last = len(statements) - 1
    kept: set[int] = set()
    waiting = [last]
    binds, alters = list(map(_binds, statements)), list(map(_alters, statements))
    while waiting:
        if (here := waiting.pop()) in kept:
            continue
        kept.add(here)
        # A function looks its names up when it is called, which can be at any later time.
        start = last if isinstance(statements[here], _DEFINITIONS) else here
        for name in _reads(statements[here]) | alters[here]:
            for earlier in reversed(range(start)):
                if name in binds[earlier] | alters[earlier]:
                    waiting.append(earlier)
                    is_certain = isinstance(statements[earlier], ast.Assign | _DEFINITIONS)
                    if earlier < here and is_certain and name in binds[earlier]:
                        break
    return kept
