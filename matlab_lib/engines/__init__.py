"""One way to run any kernel. Only this chooses between Python and machine code, and falls back."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from io import StringIO
from time import monotonic

import numpy as np

from ..core import limits
from ..core.arguments import Arguments, arrange, fit
from ..core.program import Program, understand
from ..errors import BoundsError, CompileError, LimitError, NoCompiler, OutOfTime, TooManySteps
from ..kernels.naming import Kernel
from ..machine import HAS_COMPILER, require_compiler
from . import native
from .data import Run
from .guard import guarded
from .interpreter import interpret
from .native.snapshot import Kinds
from .outcome import Budget, Outcome
from .probe import Probe

__all__ = ["Budget", "Outcome", "admit", "explain", "run", "run_each", "trusted"]


def run(program: Program, arguments: Arguments, probe: Probe | None, budget: Budget) -> Outcome:
    """Run `program` on copies of `arguments`, with every access checked."""
    return run_each(program, [arguments], probe, budget)[0]


def run_each(
    program: Program, cases: Sequence[Arguments], probe: Probe | None, budget: Budget
) -> list[Outcome]:
    """The same for a batch of like cases, which share the budget's time. A probe hears the last."""
    if budget.turns and (not probe or probe.caches):
        if max(cases[0].elements, cases[0].terms) < budget.quick_lines:
            with suppress(TooManySteps):
                return [
                    interpret(program, case, probe, replace(budget, lines=budget.quick_lines))
                    for case in cases
                ]
        try:
            require_compiler("A run of this size")
            return native.run_each(program, cases, probe, budget)
        except CompileError as error:
            terms, most = sum(case.terms for case in cases), budget.python_terms
            if not budget.lines:
                raise
            if most is not None and terms > most:
                explain(program, cases[0])
                limit = f"Uncompiled, M * N * K can be at most {most:,}, not {terms:,}"
                raise LimitError(f"{error}\n{limit}", limit=most, given=terms) from None
            budget = replace(budget, seconds=budget.python_seconds or budget.seconds)
    outcomes, deadline = [], monotonic() + budget.seconds
    for case in cases:
        if monotonic() > deadline:
            raise OutOfTime.of(program.name, budget.seconds)
        try:
            outcomes.append(interpret(program, case, probe, budget))
        except (TooManySteps, OutOfTime) as error:
            if budget.turns and not HAS_COMPILER:  # machine code might have finished
                error.args = (f"{error.args[0]}\n{NoCompiler.of('If so, a run of this size')}",)
            raise
    return outcomes


def trusted(kernel: Kernel, kinds: Kinds) -> Callable:
    """A kernel of the library's, unchecked and in this process. The caller must check the shapes."""
    return native.trusted(kernel, kinds) if HAS_COMPILER else partial(_uncompiled, kernel)


@np.errstate(all="ignore")
def _uncompiled(kernel: Kernel, *args: object) -> None:
    try:
        guarded(lambda: kernel(*args), "", 2**62, limits.OWN_KERNEL_SECONDS, Run(None, [], None))
    except OutOfTime:
        raise NoCompiler.of("A product of this size") from None


def explain(program: Program, arguments: Arguments) -> None:
    """Raise what a short run in Python raises. A slip that stops the compiler is much clearer there."""
    if (error := _slip(program, arguments)) is not None:
        raise error from None


def _slip(program: Program, arguments: Arguments) -> Exception | None:
    try:
        interpret(program, arguments, None, Budget(1, limits.QUICK_LINES, output=StringIO()))
    except (TooManySteps, OutOfTime):
        pass
    except Exception as error:
        return error
    return None


def admit(kernel: Kernel, args: Sequence[object]) -> Program:
    """Understand `kernel`. If Python has not kept its source, a short run shows whether it needs matrices."""
    program = understand(kernel)
    if program.is_shaped or program.uses.is_complete:
        return program
    shaped = replace(program, is_shaped=True)
    with suppress(TypeError):
        form, args, _ = fit(program, args)
        small = [_corner(arg) for arg in args]
        if not form.is_shaped and _is_misuse(_slip(program, arrange(form, small))):
            as_matrices = arrange(replace(form, is_shaped=True), small)
            return program if _is_misuse(_slip(shaped, as_matrices)) else shaped
    return program


def _corner(arg: object) -> object:
    return arg[:64, :64] if isinstance(arg, np.ndarray) and arg.ndim > 1 else arg


def _is_misuse(error: Exception | None) -> bool:
    return isinstance(error, TypeError | IndexError | ValueError) and not isinstance(error, BoundsError)
