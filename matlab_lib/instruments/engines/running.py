"""Carries out a plan: hands a run to the engine that the plan names, and falls back where it allows that."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from io import StringIO
from time import monotonic

from ...errors import CompileError, CompilerFault, LimitError, NoCompiler, OutOfTime, TooManySteps
from ...machine import HAS_COMPILER, require_compiler
from ..analysis import limits
from ..analysis.arguments import Arguments
from ..analysis.program import Program
from . import native
from .outcome import Outcome
from .plans import Compiled, CompiledOrPython, InPython, Plan
from .probe import Probe
from .python.interpreter import interpret


def run(program: Program, arguments: Arguments, plan: Plan, probe: Probe | None = None) -> Outcome:
    """Run `program` on copies of `arguments`, with every access checked. `probe` is told what it does."""
    return run_each(program, [arguments], plan, probe)[0]


def run_each(
    program: Program, cases: Sequence[Arguments], plan: Plan, probe: Probe | None = None
) -> list[Outcome]:
    """The same for a batch of like cases, which share the plan's time. A probe is told of the last."""
    if isinstance(plan, InPython):
        return _in_python(program, cases, plan, probe)
    if isinstance(plan, Compiled):
        require_compiler("A run of this size")
        return native.run_each(program, cases, plan, probe)
    return _compiled_or_python(program, cases, plan, probe)


def run_or_explain(program: Program, arguments: Arguments, plan: Compiled) -> Outcome:
    """Run as machine code. If it does not compile, raise any mistake that Python finds, or else that."""
    try:
        return run(program, arguments, plan)
    except CompileError:
        raise_dry_run_error(program, arguments)
        raise


def raise_dry_run_error(program: Program, arguments: Arguments) -> None:
    """For a kernel that does not compile. A mistake that stops the compiler is much clearer in Python."""
    if error := dry_run_error(program, arguments):
        raise error from None


def dry_run_error(program: Program, arguments: Arguments) -> Exception | None:
    """What the kernel raises in its first moments in Python, if anything."""
    try:
        interpret(program, arguments, InPython(1, limits.QUICK_LINES, output=StringIO()), None)
    except (TooManySteps, OutOfTime):
        return None
    except Exception as error:  # a reader's kernel can raise anything
        return error
    return None


def _in_python(
    program: Program, cases: Sequence[Arguments], plan: InPython, probe: Probe | None
) -> list[Outcome]:
    deadline = monotonic() + plan.seconds
    outcomes = []
    for case in cases:
        if monotonic() > deadline:
            raise OutOfTime.of(program.name, plan.seconds)
        outcomes.append(interpret(program, case, plan, probe))
    return outcomes


def _compiled_or_python(
    program: Program, cases: Sequence[Arguments], plan: CompiledOrPython, probe: Probe | None
) -> list[Outcome]:
    # A term or an element takes a line at least, so only a case with few of both could finish quickly.
    if max(cases[0].elements, cases[0].terms) < plan.quick_lines:
        # This try stands in for machine code, and so has its time limit.
        briefly = replace(plan.python, seconds=plan.compiled.seconds, max_lines=plan.quick_lines)
        with suppress(TooManySteps):
            return _in_python(program, cases, briefly, probe)

    try:
        return run_each(program, cases, plan.compiled, probe)
    except CompileError as error:
        _require_small_enough(program, cases, plan.max_python_terms, error)
        if isinstance(error, CompilerFault):
            warnings.warn(f"{error}\nIt runs as Python instead.", RuntimeWarning, stacklevel=2)
        fallback_note = f"It ran as Python, which is far slower:\n  {error}" if HAS_COMPILER else ""

    try:
        outcomes = _in_python(program, cases, plan.python, probe)
    except (TooManySteps, OutOfTime) as error:  # machine code might have finished
        why = fallback_note or NoCompiler.of("If so, a run of this size")
        error.args = (f"{error.args[0]}\n{why}",)
        raise
    return [replace(outcome, fallback_note=fallback_note) for outcome in outcomes]


def _require_small_enough(
    program: Program, cases: Sequence[Arguments], max_terms: int, reason: CompileError
) -> None:
    """Refuse a batch that is too large for Python. `reason` is why it cannot be compiled."""
    terms = sum(case.terms for case in cases)
    if terms <= max_terms:
        return
    raise_dry_run_error(program, cases[0])
    limit = f"Uncompiled, M * N * K can be at most {max_terms:,}, not {terms:,}"
    raise LimitError(f"{reason}\n{limit}", limit=max_terms, given=terms) from reason.__cause__
