"""Copies a kernel with its helpers, so that an engine can change what the names in the copy mean.

In a copy, `np.zeros` can make counted memory and `print` can be silent, while the reader's own function stays
as it was. A copy has the original's code, with globals and a closure of its own. The copier reads from the
bytecode which names a function uses, offers each to a `substitute`, and copies any that is a helper in turn.
"""

import builtins
import dis
import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .source import IS_KERNEL, inner_codes, is_kernel_scope, is_machinery

# From a name and what it means, to what it shall mean. A name found in a module starts with a dot.
Substitute = Callable[[str, object], object]

_MODULE_DEPTH = 3  # modules inside modules are followed this far, as in np.linalg.solve


class CompiledFunction:
    """What `ml.compile` returns. Given one, as a kernel or as a helper, a verb takes the function inside."""

    py_func: Callable[..., object]


def is_jitted(value: object) -> bool:
    # By its type, since functools.wraps copies `py_func` on to a function that is no such thing.
    return type(value).__module__.startswith("numba.") and hasattr(value, "py_func")


def undecorated(value: Any) -> Any:
    """The Python function under `@numba.njit` or `ml.compile`, and anything else as it is."""
    if isinstance(value, CompiledFunction):
        return undecorated(value.py_func)
    return value.py_func if is_jitted(value) else value


def _numba_options(value: Any) -> dict[str, object]:
    """What a Numba decorator asked for, beyond being compiled as every kernel is."""
    if not is_jitted(value):
        return {}
    asked = value.targetoptions | {
        "locals": value.locals,
        "signature": not getattr(value, "_can_compile", True),
        "cache": type(value._cache).__name__ != "NullCache",
    }
    return {name: choice for name, choice in asked.items() if choice and name not in ("nopython", "nogil")}


class Copier:
    """Makes the copies for one run of one kernel.

    A `detached` copy is for compiling. It holds only what it uses, so it can be sent to another process, and
    it keeps its decorator's options as its attribute `options`. Any other copy is for running here, and
    shares the reader's variables as far as a copy can. `wrap` is applied to each copied function.
    """

    def __init__(
        self, substitute: Substitute, *, detached: bool, wrap: Callable[[FunctionType], object] | None = None
    ) -> None:
        self._substitute = substitute
        self._is_detached = detached
        self._wrap = wrap
        self._functions: dict[object, object] = {}  # the copy of each that has been met
        self._modules: dict[ModuleType, ModuleType] = {}
        self._globals: dict[int, dict[str, object]] = {}  # of the copies, by the id of the original's
        self.originals: dict[FunctionType, FunctionType] = {}  # by their copies, the kernel's first

    def kernel(self, kernel: Any) -> Any:
        """A copy of `kernel`, which may be any callable."""
        function = undecorated(getattr(kernel, "func", kernel))
        call = inspect.getattr_static(type(kernel), "__call__", None)
        if isinstance(function, FunctionType) and not function.__globals__.get("__package__"):
            # Claim its module as the reader's, even if the file is called trace.py, as one of Python's is.
            self._globals_for(function)
        elif isinstance(call, FunctionType) and not self._is_detached and not is_jitted(kernel):
            kernel = MethodType(call, kernel)  # an object that can be called
        return self._copy("", kernel, frozenset())

    def write_back(self) -> None:
        """Let the reader see what the copies did with their `global` statements."""
        for copied, original in self.originals.items():
            for name in _names_used(original.__code__, "STORE_GLOBAL") & copied.__globals__.keys():
                original.__globals__[name] = copied.__globals__[name]

    def _copy(self, name: str, value: Any, attributes: frozenset[str], depth: int = 0) -> Any:
        """What a copied function should see in place of `value`. It uses these `attributes` of modules."""
        substituted = self._substitute(name, value)
        if substituted is not value:
            return substituted
        if isinstance(value, CompiledFunction):
            return self._copy(name, value.py_func, attributes)
        if isinstance(value, ModuleType):
            return self._copy_module(value, attributes, depth) if depth < _MODULE_DEPTH else value
        if type(value) is tuple and any(map(callable, value)):
            return tuple(self._copy("", item, attributes) for item in value)
        if isinstance(value, MethodType) and not self._is_detached:
            return MethodType(self._copy("", value.__func__, attributes), value.__self__)
        if isinstance(value, partial) and not self._is_detached:
            return partial(self._copy("", value.func, attributes), *value.args, **value.keywords)

        decorated, keywords = value, {}
        if isinstance(value, partial) and not value.args:  # Numba takes no partial, so it becomes defaults
            decorated, keywords = value.func, value.keywords
        function = undecorated(decorated)
        if not (isinstance(function, FunctionType) and self._is_kernel_code(function)):
            return value
        if value not in self._functions:
            copied = self._bare_copy(function, keywords, _numba_options(decorated))
            self._functions[value] = copied
            copied.__defaults__ = self._copy("", copied.__defaults__, _attributes_used(function))
            if self._wrap:
                self._functions[value] = self._wrap(copied)
            self._fill_in_names(function, copied)  # last, since its helpers may call it in turn
        return self._functions[value]

    def _is_kernel_code(self, function: FunctionType) -> bool:
        return is_kernel_scope(function.__globals__) or id(function.__globals__) in self._globals

    def _globals_for(self, function: FunctionType) -> dict[str, object]:
        """The copies of one module's functions share their globals, as the originals do."""
        key = id(function.__globals__)
        if key not in self._globals:
            if self._is_detached:
                self._globals[key] = {"__name__": "kernel", "__builtins__": vars(builtins), IS_KERNEL: True}
            else:
                self._globals[key] = {**function.__globals__, IS_KERNEL: True}
        return self._globals[key]

    def _bare_copy(
        self, function: FunctionType, keywords: Mapping[str, object], options: dict[str, object]
    ) -> FunctionType:
        """A copy whose names are yet to be filled in. It shares only closure cells that hold plain data."""
        cells = function.__closure__ or ()
        closure = tuple(CellType() if self._is_detached or _holds_code(cell) else cell for cell in cells)
        copied = FunctionType(
            function.__code__, self._globals_for(function), function.__name__, None, closure
        )
        copied.__defaults__ = function.__defaults__
        copied.__kwdefaults__ = function.__kwdefaults__
        if self._is_detached:
            _make_positional(copied, keywords)
            vars(copied)["options"] = options or vars(function).get("options", {})
        else:
            copied.__dict__ = function.__dict__
        self.originals[copied] = function
        return copied

    def _fill_in_names(self, original: FunctionType, copied: FunctionType) -> None:
        """Give the copy its own version of each global, built-in and closure variable that it reads."""
        code = original.__code__
        attributes = _attributes_used(original)
        for name in sorted(_names_used(code, "LOAD_GLOBAL")):
            if name in original.__globals__:
                copied.__globals__[name] = self._copy(name, original.__globals__[name], attributes)
                continue
            built_in = vars(builtins).get(name)
            substituted = self._substitute(name, built_in)
            if substituted is not built_in:
                copied.__globals__[name] = substituted
        cells = zip(code.co_freevars, original.__closure__ or (), copied.__closure__ or (), strict=True)
        for name, old, new in cells:
            if new is not old and _is_filled(old):
                new.cell_contents = self._copy(name, old.cell_contents, attributes)

    def _copy_module(self, module: ModuleType, attributes: frozenset[str], depth: int) -> ModuleType:
        """A module in which these attributes are copies, or the module itself if that would do."""
        names = sorted({*attributes, "__getattr__"} & vars(module).keys())
        originals = {name: vars(module)[name] for name in names}
        copies = {name: self._copy(f".{name}", originals[name], attributes, depth + 1) for name in names}
        # A detached copy may not lean on a reader's module. Another process could import that module, but
        # would not notice when it was reloaded here.
        may_use_original = is_machinery(module.__name__) or not self._is_detached
        if module not in self._modules:
            if may_use_original and all(copies[name] is originals[name] for name in names):
                return module
            self._modules[module] = ModuleType(f"{module.__name__} (copy)")
        copied = self._modules[module]
        vars(copied).update(copies)
        if may_use_original:
            vars(copied)["__getattr__"] = partial(getattr, module)
        return copied


def _is_filled(cell: CellType) -> bool:
    """False for a closure variable that has no value yet."""
    with suppress(ValueError):
        cell.cell_contents  # noqa: B018
        return True
    return False


def _holds_code(cell: CellType) -> bool:
    return _is_filled(cell) and (callable(cell.cell_contents) or isinstance(cell.cell_contents, ModuleType))


def _attributes_used(function: FunctionType) -> frozenset[str]:
    return _names_used(function.__code__, "LOAD_ATTR", "LOAD_METHOD")


@lru_cache(maxsize=1024)
def _names_used(code: CodeType, *opnames: str) -> frozenset[str]:
    """The names that these kinds of instruction use, in `code` and in the code nested in it."""
    own = frozenset(step.argval for step in dis.get_instructions(code) if step.opname in opnames)
    return own.union(*(_names_used(inner, *opnames) for inner in inner_codes(code)))


def _make_positional(function: FunctionType, keywords: Mapping[str, object]) -> None:
    """Numba mixes up keyword-only parameters, so they and a partial's keywords become plain defaults."""
    code = function.__code__
    if code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS):
        return
    defaults: list[object] = []
    for name, parameter in inspect.signature(function).parameters.items():
        default = keywords.get(name, parameter.default)
        if default is not parameter.empty:
            defaults.append(default)
        elif defaults:  # once one parameter has a default, Python needs one for each that follows
            defaults.append(None)
    count = code.co_argcount + code.co_kwonlyargcount
    function.__code__ = code.replace(co_argcount=count, co_kwonlyargcount=0)
    function.__defaults__ = tuple(defaults) or None
    function.__kwdefaults__ = None
