"""Is a kernel right? If it is not: where does it first go wrong, and why? No other verb decides that."""

import dis
import io
import textwrap
from contextlib import suppress
from dataclasses import dataclass, replace
from types import CodeType

import numpy as np

from ... import lazy
from ...errors import BoundsError, KernelError, NoCompiler, OutOfTime, TooManySteps
from ...kernels.naming import Kernel
from .. import engines
from ..analysis import limits, source
from ..analysis.limits import PRINTED_LINES
from ..analysis.program import analyse
from ..engines import LeftOut, in_brief
from ..probes.cache import CacheModel
from ..probes.trace import Recorder, Trace
from ..probes.write_tracker import WriteTracker
from . import count, tasks
from .checker import FRACTIONS, Checker, Trial, case_of, is_small
from .diagnosis import ROUNDING, UNWRITTEN, likely_cause
from .tasks import Budget, Sizes, Task


@dataclass(frozen=True)
class Count:
    """What a kernel spent of one budget."""

    what: str  # one of the keywords of `Task.within`
    sizes: Sizes
    count: int | None  # None if it could not be counted
    most: int
    left_out: tuple[LeftOut, ...] = ()

    @property
    def is_over(self) -> bool:
        return self.count is not None and self.count > self.most

    @property
    def is_met(self) -> bool:
        return self.count is not None and not self.is_over and not self.left_out


@dataclass(frozen=True, repr=False)
class Report:
    """True only if the kernel is right, and within any budget."""

    passed: bool
    text: str
    sizes: Sizes | None = None  # the smallest shape that failed
    cause: str = ""
    shapes: int = 0  # how many it was right on
    counts: tuple[Count, ...] = ()  # one for each budget, if it is right

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self.text


def check(kernel: Kernel, *, task: Task | None = None) -> Report:
    """Try `kernel` on many shapes, smallest first. The task is the plain product unless another is given."""
    return judge(kernel, task)[0]


@np.errstate(all="ignore")
def judge(kernel: Kernel, task: Task | None) -> tuple[Report, Checker | None]:
    is_assumed, task = task is None, tasks.checked_task(task)
    try:
        checker = checker_for(kernel, task)
    except (TypeError, ValueError) as error:
        lines = [f"The kernel must take ({', '.join(task.parameters)}): {error}."]
        if is_assumed and callable(kernel) and "call it first" not in lines[0]:
            lines += _other_task(kernel) or [
                "If it is not a product, say what it is with task=, from ml.tasks or ml.Task."
            ]
        return Report(False, "\n".join(lines)), None
    if trial := checker.first_failure():
        report = _failure(checker, trial)
        others = _other_task(kernel) if is_assumed and not isinstance(trial.error, TooManySteps) else []
        return replace(report, text="\n".join([report.text, *others])), checker
    program = checker.program
    if not program.is_parallel and any(_imports_prange(code) for code in program.codes):
        checker.doubt = "It imports prange inside a function, where it cannot be followed. Import it outside."
    if checker.doubt:
        heading = f"There is no verdict on {program.name}: its parallel loop may have a data race."
        return Report(False, "\n".join([heading, *textwrap.wrap(checker.doubt, 90)])), checker
    return _success(checker), checker


def _imports_prange(code: CodeType) -> bool:
    return "prange" in code.co_names and any(
        step.opname == "IMPORT_NAME" for step in dis.get_instructions(code)
    )


def checker_for(kernel: Kernel, task: Task) -> Checker:
    return Checker(analyse(kernel), task)


def traced_at(kernel: Kernel, task: Task, sizes: Sizes) -> Trace:
    """Its trace on the task's own inputs. What it prints is dropped."""
    checker = checker_for(kernel, task)
    arguments = checker.arguments(case_of(task, sizes, FRACTIONS))
    return count.traced(checker.program, arguments, replace(count.IN_PYTHON, output=io.StringIO()))


def _other_task(kernel: Kernel) -> list[str]:
    """A sentence, if the kernel is right on the small shapes of some other task."""
    for name, task in vars(tasks).items():
        if isinstance(task, Task) and task is not tasks.product:
            with suppress(TypeError, ValueError):
                small = replace(task, shapes=[sizes for sizes in task.shapes if is_small(task, sizes)])
                if not checker_for(kernel, small).first_failure():
                    return [f"It does fit another task. If that is its job, write task=ml.tasks.{name}."]
    return []


def sizes_in_words(task: Task, sizes: Sizes) -> str:
    return ", ".join(f"{name} = {size}" for name, size in task.named(sizes).items())


def _success(checker: Checker) -> Report:
    spending = [_spending(checker, budget) for budget in checker.task.budgets]
    counts, tried, total = (
        tuple(spent for spent, _ in spending),
        len(checker.passed),
        len(checker.task.shapes),
    )
    if tried < total:
        shapes = f"{tried} of {total} shapes"
    else:
        shapes = f"all {total} shapes" if total > 1 else "the one shape"
    if any(spent.is_over for spent in counts):
        ending = ", but over budget."
    elif not all(spent.is_met for spent in counts):
        ending = ", but its count is incomplete, so the budget is not met."
    else:
        ending = ", and within budget." if counts else "."
    lines = [f"{checker.program.name} is right on {shapes}{ending}", *(line for _, line in spending)]
    lines += in_brief([gap for spent in counts for gap in spent.left_out])
    if isinstance(checker.uncompiled, NoCompiler):
        lines += _out_of_reach(checker)
    elif checker.uncompiled:
        rest = f", where a fixed budget of lines did not reach the other {total - tried}" * (tried < total)
        lines += [f"It ran as Python{rest}:", f"  {checker.uncompiled}"]
    return Report(all(spent.is_met for spent in counts), "\n".join(lines), shapes=tried, counts=counts)


def _out_of_reach(checker: Checker) -> list[str]:
    missed = ["x".join(map(str, sizes)) for sizes in checker.task.shapes if sizes not in checker.passed]
    if not missed:
        return []
    text = (
        "There is no compiler here, and plain Python is too slow for the largest shapes. "
        f"It was not tried at {'x'.join(checker.task.sizes.split())} = {', '.join(missed)}. "
        "To try those, install the course on your computer."
    )
    return textwrap.wrap(text, 90)


def _failure(checker: Checker, trial: Trial) -> Report:
    name, sizes = checker.program.name, trial.case.sizes
    at, error = sizes_in_words(checker.task, sizes), trial.error
    # Machine code is allowed as many turns as Python is lines, so it might have finished.
    is_unreached = isinstance(error, TooManySteps | OutOfTime) and isinstance(checker.uncompiled, NoCompiler)
    if is_unreached or isinstance(error, OutOfTime):
        lines = [f"There is no verdict on {name}. At {at}, {error}"]
        lines += [str(NoCompiler.of("If so, that shape"))] * is_unreached
        return Report(False, "\n".join(lines), sizes, shapes=len(checker.passed))
    if not trial.witness and not error and checker.can_explain(sizes):
        again = checker.in_python(trial.case, WriteTracker())
        trial = again if again.failed else trial
    cause = likely_cause(checker, trial)
    if cause == UNWRITTEN or isinstance(error, NotImplementedError):
        does = "returns nothing" if checker.returns else f"writes nothing to {trial.buffers[-1].name}"
        return Report(False, f"{name} {does} yet. Fill it in and run it again.", sizes)
    verdict = "rounds more than check allows" if cause == ROUNDING else "is wrong"
    lines = [f"{name} {verdict}. The smallest failing shape tried is {at}."]
    if isinstance(error, BoundsError):
        lines.append(f"Out of bounds: {error}")
    elif isinstance(error, KernelError):
        lines.append(str(error))
    elif error is not None:
        lines.append(f"It raises {type(error).__name__}: {error}")
        if not hasattr(error, "place") and (place := source.failing_place(error)):
            lines.append(f"  {place}")
    else:
        lines += _wrong_values(trial)
    if printed := trial.printed.splitlines():
        lines += ["It printed:", *(f"  {line[:200]}" for line in printed[:PRINTED_LINES])]
        lines += ["  ..."] * (len(printed) > PRINTED_LINES)
    if cause:
        # A notebook would wrap a longer line in the middle of a word.
        lines.append("Likely cause: " + (cause if len(cause) <= 82 else cause.replace(". ", ".\n  ")))
    return Report(False, "\n".join(lines), sizes, cause, len(checker.passed))


def _wrong_values(trial: Trial) -> list[str]:
    case, witness = trial.case, trial.witness
    if trial.changed:
        memory, offset = trial.changed
        lines = [f"It changes {memory.element(offset)}, and {memory.name} is an input."]
    else:
        memory, offset = trial.buffers[-1], int(trial.wrong.argmax())
        actual, expected, allowed = (x.flat[offset] for x in (trial.actual, case.expected, case.allowed))
        inputs = {buffer.name: x for buffer, x in zip(trial.buffers, case.inputs, strict=False)}
        fact = f"{memory.element(offset)} should be {expected:.8g} but is {actual:.8g}."
        if allowed and abs(actual - expected) < 0.01 * abs(expected):
            fact += f" Rounding explains a difference of {allowed:.1e} at most."
        lines = [
            "",
            *lazy.display.comparison(inputs, memory.name, case.expected, trial.actual, trial.wrong),
            "",
            fact,
        ]
    if witness and witness.has_followed(memory):
        writer = witness.writer(memory, offset)
        lines.append(f"  last written by {writer}" if writer else "  no line writes to it")
    return lines


def _spending(checker: Checker, budget: Budget) -> tuple[Count, str]:
    arguments = checker.arguments(case_of(checker.task, budget.sizes, FRACTIONS))
    label = f"{budget.what.replace('_', ' ').capitalize()} at {sizes_in_words(checker.task, budget.sizes)}"
    in_python, detail = replace(count.IN_PYTHON, output=io.StringIO()), ""
    try:
        if budget.cache and budget.what == "misses":
            model, in_python = CacheModel(budget.cache), replace(in_python, max_lines=limits.SIMULATED_LINES)
            outcome = engines.run(checker.program, arguments, in_python, model)
            result = model.result(arguments.memories)
            spent, left_out = result.misses, result.left_out
            detail = f" ({', '.join(f'{name} {n:,}' for name, n in result.misses_by_buffer.items())})"
        else:
            outcome = engines.run(checker.program, arguments, in_python, recorder := Recorder())
            run = recorder.trace(checker.program.name)
            spent, left_out = getattr(run, budget.what), run.left_out
            if budget.what == "loads" and (lanes := run.elements["gather"]):
                spent, detail = spent + lanes, f" ({lanes:,} in gathers, which load each lane apart)"
    except Exception as error:
        return Count(budget.what, budget.sizes, None, budget.most), f"{label} could not be counted: {error}"
    is_of_memory = not budget.what.endswith("multiplies")
    if is_of_memory and checker.returns and not left_out and _returns_a_view(outcome):
        left_out = (LeftOut("view", None),)
    said = f"{label}: {'at least ' * bool(left_out)}{spent:,}{detail}.", f"The budget is {budget.most:,}."
    line = " ".join(said) if len(" ".join(said)) <= 94 else "\n  ".join(said)  # or a number would wrap
    return Count(budget.what, budget.sizes, spent, budget.most, left_out), line


def _returns_a_view(outcome: engines.Outcome) -> bool:
    """`return A.T` is a right transpose that moves nothing, and would meet any budget for moving it."""
    memory = outcome.returned_memory
    return bool(memory and not (memory.is_scratch and outcome.returned.flags.c_contiguous))
