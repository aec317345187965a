"""Why is this kernel slow, and where? Its source, with counts beside each line, and the causes they show."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from ... import lazy
from ...cache import Cache
from ...inputs import require_within
from ...kernels.naming import Kernel
from ...machine import require_compiler, this_machine
from .. import engines
from ..analysis import limits
from ..analysis.listing import listing
from ..analysis.program import Program, analyse
from ..engines import LeftOut, LineCounts, MachineLoop, Probe
from ..probes.cache import checked_levels
from . import tasks
from .checker import FRACTIONS, case_of
from .count import counting_budget
from .findings import Finding, findings
from .timing import progress

SIDE = 256
_STEPS = 50  # of the progress bar
FileLine = tuple[str, int]


@dataclass(frozen=True)
class Line:
    function: str
    number: int  # from the function's `def`
    text: str
    accesses: int
    misses: tuple[int, ...]  # at each level
    tlb_misses: int
    is_vector: bool | None  # None if none of its work on floats was in an innermost loop


@dataclass(frozen=True, repr=False)
class Profile:
    name: str
    shapes: dict[str, tuple[int, ...]]  # of its arrays
    caches: tuple[Cache, ...]
    lines: list[Line]
    findings: list[Finding]  # the weightiest first
    left_out: tuple[LeftOut, ...]
    notes: tuple[str, ...]

    def __repr__(self) -> str:
        return lazy.display.profile_as_text(self)

    def _repr_html_(self) -> str:
        return lazy.display.profile_as_html(self)


class _LineProfiler(Probe):
    is_by_line = True

    def __init__(self, caches: tuple[Cache, ...], turns: int, step: Callable[[], object]) -> None:
        self.caches, self._turns, self._step, self._steps = caches, turns, step, 0

    def turned(self, turns: int) -> None:
        while self._steps < min(_STEPS, _STEPS * turns // self._turns):
            self._steps += 1
            self._step()

    def tallied(self, counts: list[LineCounts]) -> None:
        self.entries = counts


def profile(kernel: Kernel, *args: object, cache: Cache | Sequence[Cache] | None = None) -> Profile:
    """Run `kernel` through a model of these caches, by default this machine's. A product needs no `args`."""
    require_compiler("ml.profile")
    caches = checked_levels(this_machine().caches if cache is None else cache)
    args = args or tuple(case_of(tasks.product, (SIDE,) * 3, FRACTIONS).args)
    program = analyse(kernel)
    binding = engines.bind_arguments(program, args)
    require_within(binding.terms, limits.PROFILED_TERMS, "profile takes M * N * K", "That is 1024 cubed.")
    arguments = binding.arguments()
    quick, slow = (
        engines.Compiled(counting_budget(arguments, None, cost).compiled.seconds, 2**62) for cost in (1, 10)
    )
    with progress(_STEPS, "profiling") as bar:
        turns = engines.run_or_explain(program, arguments, quick).turns
        loops = engines.innermost_loops(program, arguments, quick.seconds)
        books = _LineProfiler(caches, turns, bar.update)
        engines.run(program, arguments, replace(slow, seconds=slow.seconds + 1e-6 * turns), books)
    return Profile(
        program.name,
        {memory.name: memory.shape for memory in arguments.memories},
        caches,
        list(_lines(program, books.entries, _on_vectors(loops), len(caches))),
        findings(books.entries, loops),
        tuple(books.left_out),
        (*program.notes, *(this_machine().cache_notes if cache is None else ())),
    )


def _on_vectors(loops: list[MachineLoop]) -> dict[FileLine, bool]:
    """For each line, whether most of its arithmetic was on vectors or, if it has none, most of its moves."""
    lanes: dict[FileLine, Counter[tuple[bool, bool]]] = defaultdict(Counter)
    for each in (instruction for loop in loops for instruction in loop.instructions):
        if each.site and each.lanes and each.runs:
            lanes[each.site.file, each.site.file_line][each.is_arithmetic, each.is_vector] += (
                each.runs * each.lanes
            )
    return {line: max(work, key=lambda kind: (kind[0], work[kind]))[1] for line, work in lanes.items()}


def _lines(
    program: Program, entries: list[LineCounts], on_vectors: dict[FileLine, bool], levels: int
) -> Iterator[Line]:
    """All of the kernel, and of each helper that touches memory."""
    by_line: dict[FileLine, list[LineCounts]] = defaultdict(list)
    for entry in entries:
        by_line[entry.file_line].append(entry)
    for code in dict.fromkeys(program.codes):
        own = {line for *_, line in code.co_lines() if line}
        texts = listing(code).text or dict.fromkeys(sorted(own), "(Python has not kept the source)")
        if code is program.codes[0] or any((code.co_filename, line) in by_line for line in texts):
            for line, text in texts.items():
                found = by_line.pop((code.co_filename, line), [])
                yield Line(
                    code.co_name,
                    line - code.co_firstlineno + 1,
                    text,
                    sum(entry.accesses for entry in found),
                    tuple(sum(entry.misses[level] for entry in found) for level in range(levels)),
                    sum(entry.tlb_misses for entry in found),
                    on_vectors.get((code.co_filename, line)),
                )
