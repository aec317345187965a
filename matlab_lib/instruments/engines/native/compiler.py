"""Turns a kernel and its helpers into machine code, and Numba's errors into one sentence."""

import inspect
import os
import re
import warnings
from types import CodeType, FunctionType
from typing import Any

import numba
from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.compiler_machinery import register_pass

from ....errors import CompileError
from ....kernels.naming import Kernel, name_of
from ....parallel import is_prange
from ...analysis import source
from ...analysis.copies import Copier
from .buffers import BufferType
from .build import Build
from .lowering import Lower
from .rewriting import BUILD, Rewriting, silent
from .simd_lowering import WIDTH_RULE
from .snapshot import Kinds, Mode
from .watching import WatchingLower

_NUMBERS = {"int": types.int64, "float": types.float64}


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "matlab_lib_lowering"
    lowering_class = Lower


@register_pass(mutates_CFG=True, analysis_only=False)
class _Watching(typed_passes.NativeLowering):
    _name = "matlab_lib_watching"
    lowering_class = WatchingLower


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list:
        is_watched = self.state.func_id.func.__globals__[BUILD].mode in ("watched", "profiled", "raced")
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        ours = {typed_passes.NativeLowering: _Watching if is_watched else _Lowering}
        # One pass fuses operations on whole arrays, which would change the order of their accesses.
        manager.passes = [
            (ours.get(step, step), words)
            for step, words in manager.passes
            if not (is_watched and step is typed_passes.NopythonRewrites)
        ]
        manager.add_pass_after(Rewriting, untyped_passes.InlineClosureLikes)
        manager.finalize()
        return [manager]


def compile_kernel(kernel: Kernel, kinds: Kinds, mode: Mode, name: str = "") -> Build:
    build = Build(name or name_of(kernel), mode, has_float_lists=False)
    try:
        return _compiled(kernel, kinds, build)
    except CompileError as error:
        if not build.wants_float_lists:
            raise
        try:
            return _compiled(kernel, kinds, Build(build.name, mode, has_float_lists=True))
        except CompileError:
            raise error from None


def _substitute(_: str, value: object) -> object:
    return silent if value is print else numba.prange if is_prange(value) else value


def _compiled(kernel: Kernel, kinds: Kinds, build: Build) -> Build:
    functions: list[CodeType] = []

    def jit(function: FunctionType) -> Any:
        function.__module__ = None  # type: ignore[assignment]  # or Numba cannot link a recursive call
        function.__globals__[BUILD] = build
        options: Any = {
            "boundscheck": build.mode not in ("fast", "metered"),
            "no_cpython_wrapper": bool(functions),
        }
        options |= {name: value for name, value in vars(function)["options"].items() if name == "fastmath"}
        build.root = build.root or function
        functions.append(function.__code__)
        options["no_cfunc_wrapper"] = True
        return numba.njit(function, nogil=True, pipeline_class=_Pipeline, **options)

    dispatcher = Copier(_substitute, detached=True, wrap=jit).kernel(kernel)
    if not functions:
        raise CompileError(f"{build.name} is not a plain Python function, so it cannot be compiled")
    parameters = inspect.signature(dispatcher.py_func).parameters
    build.names = list(parameters)
    build.defaults = tuple(parameter.default for parameter in parameters.values())[len(kinds) :]
    try:
        given = [BufferType(kind) if isinstance(kind, int) else _NUMBERS[kind] for kind in kinds]
        signature = (*given, *map(types.Omitted, build.defaults))
        with warnings.catch_warnings(action="ignore"):
            dispatcher.compile(signature)
    except Exception as error:
        raise build.refusal or _explain(build.name, error, functions) from None
    build.result = dispatcher.overloads[signature]
    build.reset()
    return build


def _explain(name: str, error: Exception, functions: list[CodeType]) -> CompileError:
    text = str(error)
    reason = "it is outside the part of Python that Numba compiles"
    if WIDTH_RULE in text:
        reason = WIDTH_RULE
    elif undefined := re.search(r"name '\w+' is not defined", text):
        reason = undefined[0]
    elif "yield in a closure" in text:
        reason = "a generator expression needs to be written as a loop"
    elif "scipy" in text.lower() and "required" in text:
        reason = "Numba needs SciPy for @ and np.dot (pip install scipy)"
    refusal = CompileError(f"{name} does not compile, because {reason}")
    for filename, line in re.findall(r'([^\s"/\\]+)(?:", line | \()(\d+)', text):
        for code in functions:
            lines = [number for *_, number in code.co_lines() if number]
            if os.path.basename(code.co_filename).endswith(filename) and min(lines) <= int(line) <= max(
                lines
            ):
                refusal.place = source.place(code, int(line))
                return refusal
    return refusal
