"""Gives a reader their kernel as machine code, to call from programs of their own."""

from collections.abc import Callable
from inspect import Parameter
from typing import Any

from ...inputs import whole_number
from ...kernels.naming import Kernel
from ...machine import require_compiler
from ...parallel import MAX_THREADS
from .. import engines
from ..analysis.program import analyse


def compile(kernel: Kernel, *, check_bounds: bool = True, threads: int = 1) -> Callable[..., Any]:
    """The kernel as machine code, with its own parameters, to run in this process on your own arrays.

    It compiles on the first call with each set of types. Unlike the other verbs, it cannot stop a loop that
    never ends, nor endless recursion, which crashes Python. Without `check_bounds`, so can a wrong index.
    So `check` the kernel first.
    """
    require_compiler("ml.compile")
    program = analyse(kernel)
    threads = whole_number(threads, "threads", most=MAX_THREADS)
    if not isinstance(check_bounds, bool):
        raise TypeError(f"check_bounds must be True or False, not {check_bounds!r}")
    if program.is_factory:
        raise TypeError(f"{program.name} makes kernels, so call it first: {program.name}(...)")
    for parameter in program.signature.parameters.values():
        if parameter.kind in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD):
            raise TypeError(f"{program.name} takes {parameter}. To be compiled, it must name each parameter")
    if threads > 1 and not program.is_parallel:
        raise ValueError(
            f"{program.name} has no ml.prange, so there is nothing for {threads} threads to share"
        )
    return engines.compile_in_process(program, check_bounds, threads)
