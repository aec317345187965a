"""Counts what a right kernel spends of each of its task's budgets."""

import functools
import io
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from ....cache import Cache
from ... import engines
from ...analysis import limits
from ...analysis.memory import Memory
from ...engines import LeftOut
from ...probes.cache import CacheModel
from ...probes.recorder import Recorder
from ...probes.write_tracker import WriteTracker
from ..cases import case_of
from ..launch import launch_of
from ..task import Budget, Sizes, sizes_in_words
from .checker import Checker

_PANE_COLUMNS = 94  # a notebook would wrap a longer line, perhaps in the middle of a number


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


@dataclass(frozen=True)
class _CountedRun:
    """All that one run tells, for every budget that it serves."""

    spent: dict[str, int]  # by the keywords of `Task.within`
    details: dict[str, str]  # a breakdown of some of those, in words
    left_out: tuple[LeftOut, ...]
    returns_a_view: bool


def count_budgets(checker: Checker) -> list[tuple[Count, str]]:
    """A count and a sentence for each budget. Those that can share a run do."""
    counted_run = functools.cache(functools.partial(_counted_run, checker))
    counted_launches = functools.cache(functools.partial(_counted_launches, checker))
    results = []
    for budget in checker.task.budgets:
        if budget.what in ("sectors", "bank_conflicts"):
            run = counted_launches(budget.sizes)
        else:
            run = counted_run(budget.sizes, budget.cache if budget.what == "misses" else None)
        results.append(_spending(checker, budget, run))
    return results


def _counted_launches(checker: Checker, sizes: Sizes) -> _CountedRun | Exception:
    """The count is incomplete if the function launches nothing, or reads the inputs itself."""
    host = WriteTracker()
    with engines.watching_launches() as records:
        trial = checker.in_python(case_of(checker.task, sizes), host)
    if trial.error:
        return trial.error
    launches = list(map(launch_of, records))
    loaded = sum(launch.load_sectors for launch in launches)
    stored = sum(launch.store_sectors for launch in launches)
    spent = {"sectors": loaded + stored, "bank_conflicts": sum(each.bank_conflicts for each in launches)}
    left_out = [gap for launch in launches for gap in launch.left_out]
    if host.has_read or not launches:
        left_out.append(LeftOut("host", None))
    return _CountedRun(spent, {"sectors": f"{loaded:,} loaded, {stored:,} stored"}, tuple(left_out), False)


def _counted_run(checker: Checker, sizes: Sizes, cache: Cache | None) -> _CountedRun | Exception:
    """A simulation in `cache`, or with none a trace, or else the error that stopped it."""
    arguments = checker.arguments(case_of(checker.task, sizes))
    probe = CacheModel(cache) if cache else Recorder()
    max_lines = limits.SIMULATED_LINES if cache else limits.TRACED_LINES
    plan = engines.InPython(limits.TRACE_SECONDS, max_lines, output=io.StringIO())
    try:
        outcome = engines.run(checker.program, arguments, plan, probe)
    except Exception as error:  # a limit, or whatever the reader's kernel raises. The report quotes it
        return error
    is_view = checker.returns and _returns_a_view(outcome)

    if isinstance(probe, CacheModel):
        result = probe.result(arguments.memories)
        by_buffer = ", ".join(f"{name} {misses:,}" for name, misses in result.misses_by_buffer.items())
        return _CountedRun({"misses": result.misses}, {"misses": by_buffer}, result.left_out, is_view)
    trace = probe.trace(checker.program.name)
    gathered = trace.elements["gather"]
    spent = {
        "multiplies": trace.multiplies,
        "scalar_multiplies": trace.scalar_multiplies,
        "gathers": trace.gathers,
        "loads": trace.loads + gathered,
    }
    details = {"loads": f"{gathered:,} in gathers, which load each lane apart"} if gathered else {}
    spent["scratch"], details["scratch"] = _scratch(trace.initial, outcome if checker.returns else None)
    return _CountedRun(spent, details, trace.left_out, is_view)


def _scratch(memories: Iterable[Memory], outcome: engines.Outcome | None) -> tuple[int, str]:
    """The bytes of the arrays that a run made, in all and in words, less the result of any `outcome`."""
    size: Counter[str] = Counter()
    times: Counter[str] = Counter()
    for memory in memories:
        if memory.is_scratch:
            size[memory.name] += memory.values.nbytes
            times[memory.name] += 1
    if outcome and outcome.returned_memory and outcome.returned_memory.is_scratch:
        size[outcome.returned_memory.name] -= outcome.returned.nbytes
    parts = []
    for name in +size:  # which drops a result
        parts.append(f"{name} {size[name]:,}" + (f" in {times[name]:,} arrays" if times[name] > 1 else ""))
    return size.total(), ", ".join(parts)


def _returns_a_view(outcome: engines.Outcome) -> bool:
    """`return A.T` is a right transpose that moves nothing, and would meet any budget for moving it."""
    memory = outcome.returned_memory
    return bool(memory and not (memory.is_scratch and outcome.returned.flags.c_contiguous))


def _spending(checker: Checker, budget: Budget, run: _CountedRun | Exception) -> tuple[Count, str]:
    what = "Bytes of scratch" if budget.what == "scratch" else budget.what.replace("_", " ").capitalize()
    label = f"{what} at {sizes_in_words(checker.task, budget.sizes)}"
    if isinstance(run, Exception):
        return Count(budget.what, budget.sizes, None, budget.most), f"{label} could not be counted: {run}"

    left_out = tuple(gap for gap in run.left_out if gap.kind != "wide" or budget.what == "bank_conflicts")
    is_about_memory = not budget.what.endswith("multiplies")
    if is_about_memory and run.returns_a_view and not left_out:
        left_out = (LeftOut("view", None),)
    count = Count(budget.what, budget.sizes, run.spent[budget.what], budget.most, left_out)

    amount = f"at least {count.count:,}" if left_out else f"{count.count:,}"
    if run.details.get(budget.what):
        amount += f" ({run.details[budget.what]})"
    sentences = [f"{label}: {amount}.", f"The budget is {budget.most:,}."]
    one_line = " ".join(sentences)
    return count, one_line if len(one_line) <= _PANE_COLUMNS else "\n  ".join(sentences)
