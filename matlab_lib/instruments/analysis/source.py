"""A kernel's source text: which code is the kernel's own, where a line is, and its syntax tree."""

import __future__

import ast
import builtins
import itertools
import linecache
import re
import sys
import traceback
from collections.abc import Iterable
from contextlib import suppress
from functools import cache, lru_cache
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any

from ...errors import Place

_MACHINERY = sys.stdlib_module_names | {
    "IPython",
    "ipykernel",
    "llvmlite",
    "matlab_lib",
    "numba",
    "numpy",
    "scipy",
}
IS_KERNEL = "__kernel__"  # among the globals of a kernel's copy, whatever its module is called


@cache
def is_machinery(module: str | None) -> bool:
    """True of the code that a kernel runs on.
    It goes by name, so it does not matter where that is installed."""
    package, _, rest = (module or "").partition(".")
    is_taught = package == "matlab_lib" and rest.partition(".")[0] == "kernels"
    is_generated = package.startswith(("_frozen_importlib", "namedtuple_"))
    return is_generated or (package in _MACHINERY and not is_taught)


def is_kernel_scope(names: dict[str, object]) -> bool:
    """Whether the code that has these globals is a kernel's own."""
    return IS_KERNEL in names or not is_machinery(str(names.get("__name__")))


def place(code: CodeType, line: int | None) -> Place:
    """Where `line` of its file lies, in `code` or in a function that is defined inside it."""
    line = line or code.co_firstlineno
    for inner in _codes(code):
        if inner.co_name.isidentifier() and line > inner.co_firstlineno and line in _lines(inner):
            return place(inner, line)
    text = linecache.getline(code.co_filename, line).strip()
    return Place(code.co_name, line - code.co_firstlineno + 1, text)


def _lines(code: CodeType) -> set[int | None]:
    return {line for *_, line in code.co_lines()}.union(*map(_lines, _codes(code)))


def running_line(frame: FrameType | None = None) -> tuple[CodeType, int]:
    """The innermost line of kernel code that is running now. A comprehension is part of its function."""
    frame = frame or sys._getframe()
    return _innermost(traceback.walk_stack(frame)) or (frame.f_code, frame.f_lineno)


def failing_place(error: BaseException) -> Place | None:
    """The innermost line of kernel code that an error passed through."""
    found = _innermost(list(traceback.walk_tb(error.__traceback__))[::-1])
    return place(*found) if found else None


def _innermost(frames: Iterable[tuple[FrameType, int]]) -> tuple[CodeType, int] | None:
    own = ((frame.f_code, line) for frame, line in frames if is_kernel_scope(frame.f_globals))
    if (first := next(own, None)) is None:
        return None
    is_comprehension = first[0].co_name.endswith(("comp>", "genexpr>"))
    around = (
        code
        for code, _ in own
        if first[1] in _lines(code) and not code.co_name.endswith(("comp>", "genexpr>"))
    )
    return (next(around, first[0]) if is_comprehension else first[0]), first[1]


def definition(code: CodeType) -> ast.FunctionDef | None:
    """The syntax tree of a function, numbered as in its file, or None if its source is not to be had."""
    node = _definitions(tuple(linecache.getlines(code.co_filename))).get(code.co_firstlineno)
    return node if node and node.name == code.co_name else None


def verified_definition(function: FunctionType) -> ast.FunctionDef | None:
    """Like `definition`, but only if it compiles to the very code that `function` runs: files get edited."""
    code, node = function.__code__, definition(function.__code__)
    if node is None:
        return None
    # `x.f()` compiles one way if the file imported `x` and another if not, so try each possibility.
    names = sorted({part.id for part in ast.walk(node) if isinstance(part, ast.Name)})
    used = [name for name in names if isinstance(function.__globals__.get(name), ModuleType)][:6]
    scope = "pass" if node.name in code.co_freevars else f"global {node.name}"
    for imports in itertools.product(*((f"import {name}\n", "") for name in used)):
        tree: Any = ast.parse(f"{''.join(imports)}def outer({', '.join(code.co_freevars)}): {scope}")
        tree.body[-1].body.append(node)
        with suppress(SyntaxError):
            compiled = compile(tree, "", "exec", code.co_flags & __future__.annotations.compiler_flag)
            inner = [c for outer in _codes(compiled) for c in _codes(outer)]
            if any(c.replace(co_flags=code.co_flags) == code for c in inner):
                return node
    return None


def _codes(code: CodeType) -> list[CodeType]:
    return [constant for constant in code.co_consts if isinstance(constant, CodeType)]


@lru_cache(maxsize=64)
def _definitions(lines: tuple[str, ...]) -> dict[int, ast.FunctionDef]:
    # A notebook cell may hold IPython's %magic and !shell lines.
    for text in ("".join(lines), re.sub(r"(?m)^(\s*)[%!].*", r"\1pass", "".join(lines))):
        try:
            nodes = [node for node in ast.walk(ast.parse(text)) if isinstance(node, ast.FunctionDef)]
        except SyntaxError:
            continue
        return {(node.decorator_list[0] if node.decorator_list else node).lineno: node for node in nodes}
    return {}


def called_name(call: ast.Call) -> str:
    """It is "load" for both `load(...)` and `simd.load(...)`."""
    return getattr(call.func, "attr", None) or getattr(call.func, "id", "")


def outer_value(function: FunctionType, name: str) -> object:
    """What a name that is not local means to `function` now. It raises KeyError if nothing."""
    cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
    if name not in cells:
        return (function.__globals__ if name in function.__globals__ else vars(builtins))[name]
    try:
        return cells[name].cell_contents
    except ValueError:
        raise KeyError(name) from None
