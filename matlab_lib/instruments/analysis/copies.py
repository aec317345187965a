"""Copies a kernel with its helpers, so that an engine can change what the names in the copy mean."""

import builtins
import dis
import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .source import IS_KERNEL, is_kernel_scope, is_machinery

Substitute = Callable[[str, object], object]  # from a name and what it means, to what it shall mean


def is_jitted(value: object) -> bool:
    # By its type, since functools.wraps copies `py_func` on to a function that is no such thing.
    return type(value).__module__.startswith("numba.") and hasattr(value, "py_func")


def undecorated(value: Any) -> Any:
    """The Python function under `@numba.njit`, and anything else as it is."""
    return value.py_func if is_jitted(value) else value


def options_of(value: Any) -> dict[str, object]:
    """What a Numba decorator asked for, beyond being compiled as every kernel is."""
    if not is_jitted(value):
        return {}
    asked = value.targetoptions | {
        "locals": value.locals,
        "signature": not getattr(value, "_can_compile", True),
    }
    asked["cache"] = type(value._cache).__name__ != "NullCache"
    return {name: choice for name, choice in asked.items() if choice and name not in ("nopython", "nogil")}


class Copier:
    """A copy that is `detached` holds only what it uses, and has only the plain defaults that Numba wants.
    Any other shares the reader's variables, as far as a copy can."""

    def __init__(
        self, substitute: Substitute, *, detached: bool, wrap: Callable[[FunctionType], object] | None = None
    ) -> None:
        self._substitute, self._is_detached, self._wrap = substitute, detached, wrap
        self._done: dict[object, Any] = {}
        self._scopes: dict[int, dict[str, object]] = {}
        self.originals: dict[FunctionType, FunctionType] = {}  # by their copies, the kernel's first

    def kernel(self, kernel: Any) -> Any:
        function = undecorated(getattr(kernel, "func", kernel))
        if isinstance(function, FunctionType) and not function.__globals__.get("__package__"):
            self._scope(function)  # a reader's file may be called trace.py or code.py, as Python's own are
        elif isinstance(call := inspect.getattr_static(type(kernel), "__call__", None), FunctionType):
            kernel = kernel if self._is_detached or is_jitted(kernel) else MethodType(call, kernel)
        return self._visit("", kernel, frozenset())

    def write_back(self) -> None:
        """Let the reader see what the copies did with their `global` statements."""
        for copied, original in self.originals.items():
            for name in _names(original.__code__, "STORE_GLOBAL") & copied.__globals__.keys():
                original.__globals__[name] = copied.__globals__[name]

    def _visit(self, name: str, value: Any, attributes: frozenset[str], depth: int = 0) -> Any:
        if (substituted := self._substitute(name, value)) is not value:
            return substituted
        if isinstance(value, ModuleType):
            return self._module(value, attributes, depth) if depth < 3 else value
        if type(value) is tuple and any(map(callable, value)):
            return tuple(self._visit("", item, attributes) for item in value)
        if isinstance(value, MethodType) and not self._is_detached:
            return MethodType(self._visit("", value.__func__, attributes), value.__self__)
        if isinstance(value, partial) and not self._is_detached:
            return partial(self._visit("", value.func, attributes), *value.args, **value.keywords)
        decorated, keywords = value, {}
        if isinstance(value, partial) and not value.args:
            decorated, keywords = value.func, value.keywords
        function = undecorated(decorated)
        if not isinstance(function, FunctionType):
            return value
        if not (is_kernel_scope(function.__globals__) or id(function.__globals__) in self._scopes):
            return value
        if value not in self._done:
            self._function(value, function, keywords, options_of(decorated))
        return self._done[value]

    def _scope(self, function: FunctionType) -> dict[str, object]:
        """The copies of one module's functions share their globals, as the originals do."""
        own = function.__globals__
        if id(own) not in self._scopes:
            start = {"__name__": "kernel", "__builtins__": vars(builtins)} if self._is_detached else own
            self._scopes[id(own)] = {**start, IS_KERNEL: True}
        return self._scopes[id(own)]

    def _function(self, key: object, function: FunctionType, keywords: dict, options: dict) -> None:
        code, scope, cells = function.__code__, self._scope(function), function.__closure__ or ()
        closure = tuple(CellType() if self._is_detached or _holds_code(cell) else cell for cell in cells)
        copied = FunctionType(code, scope, function.__name__, None, closure)
        attributes = _names(code, "LOAD_ATTR", "LOAD_METHOD")
        self._done[key], self.originals[copied] = copied, function
        copied.__defaults__, copied.__kwdefaults__ = function.__defaults__, function.__kwdefaults__
        if self._is_detached:
            _make_positional(copied, keywords)
            vars(copied)["options"] = options or vars(function).get("options", {})
        else:
            copied.__dict__ = function.__dict__
        copied.__defaults__ = self._visit("", copied.__defaults__, attributes)
        if self._wrap:
            self._done[key] = self._wrap(copied)  # before its helpers, which may call it in turn
        for name in sorted(_names(code, "LOAD_GLOBAL")):
            if name in function.__globals__:
                scope[name] = self._visit(name, function.__globals__[name], attributes)
            elif (built_in := vars(builtins).get(name)) is not (
                substituted := self._substitute(name, built_in)
            ):
                scope[name] = substituted
        for name, old, new in zip(code.co_freevars, cells, closure, strict=True):
            if new is not old:
                with suppress(ValueError):  # a variable that has no value yet
                    new.cell_contents = self._visit(name, old.cell_contents, attributes)

    def _module(self, module: ModuleType, attributes: frozenset[str], depth: int) -> ModuleType:
        used = {
            name: vars(module)[name] for name in sorted({*attributes, "__getattr__"} & vars(module).keys())
        }
        copies = {name: self._visit(f".{name}", value, attributes, depth + 1) for name, value in used.items()}
        # The worker could import a reader's module, but would not notice when it was reloaded.
        is_shared = is_machinery(module.__name__) or not self._is_detached
        if module not in self._done:
            if is_shared and all(copies[name] is used[name] for name in used):
                return module
            self._done[module] = ModuleType(f"{module.__name__} (copy)")
        vars(self._done[module]).update(
            copies | ({"__getattr__": partial(getattr, module)} if is_shared else {})
        )
        return self._done[module]


def _holds_code(cell: CellType) -> bool:
    with suppress(ValueError):
        return callable(cell.cell_contents) or isinstance(cell.cell_contents, ModuleType)
    return False


@lru_cache(maxsize=1024)
def _names(code: CodeType, *opnames: str) -> frozenset[str]:
    """The names that these instructions use, in `code` and in the code nested in it."""
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname in opnames)
    return own.union(*(_names(inner, *opnames) for inner in code.co_consts if isinstance(inner, CodeType)))


def _make_positional(function: FunctionType, keywords: dict[str, object]) -> None:
    """Numba mixes up keyword-only parameters, so they and a partial's keywords become plain defaults."""
    code = function.__code__
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        return
    defaults: list[object] = []
    for name, parameter in inspect.signature(function).parameters.items():
        default = keywords.get(name, parameter.default)
        if defaults or default is not parameter.empty:  # defaults count from the end, so they can have no gap
            defaults.append(None if default is parameter.empty else default)
    function.__code__ = code.replace(
        co_argcount=code.co_argcount + code.co_kwonlyargcount, co_kwonlyargcount=0
    )
    function.__defaults__, function.__kwdefaults__ = tuple(defaults) or None, None
