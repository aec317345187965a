"""Why is this kernel slow, and where? Its source, with counts beside each line, and the causes they show.

It takes three runs in machine code. The first, with bounds checks, shows that the kernel is safe and how long
it is. The second counts the instructions of the code that would be timed. The third sends each access through
the cache models. `findings.py` then looks for causes in the last two.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from ... import lazy
from ...cache import Cache
from ...inputs import require_within
from ...kernels.naming import Kernel
from ...machine import require_compiler, this_machine
from .. import engines
from ..analysis import limits
from ..analysis.conversion import checked_dtype
from ..analysis.listing import listing
from ..analysis.program import Program, analyse
from ..engines import LeftOut, LineCounts, MachineLoop, Probe
from ..probes.cache import checked_levels
from .cases import product_arguments
from .findings import Finding, Run, findings
from .simulate import seconds_to_simulate

DEFAULT_SIZES = (256, 256, 256)
_BAR_STEPS = 50
_MODELS = 10  # about how many caches, their fully associative twins and others each access goes through
_NEVER_REACHED = 2**62  # iterations are counted only against a limit

FileLine = tuple[str, int]  # a source line's file, and its number there


@dataclass(frozen=True)
class Line:
    """One source line of a profile."""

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
    descriptions: dict[str, str]  # of its arrays: the shape, and any type or layout that is not the usual one

    def __repr__(self) -> str:
        return lazy.display.profile_as_text(self)

    def _repr_html_(self) -> str:
        return lazy.display.profile_as_html(self)


class _LineProfiler(Probe):
    """Keeps the counts for each source line, and moves a progress bar while a run of `iterations` goes on."""

    counts_by_source_line = True

    def __init__(self, caches: tuple[Cache, ...], iterations: int, advance_bar: Callable[[], object]) -> None:
        self.caches = caches
        self.line_counts: list[LineCounts] = []
        self._iterations = iterations
        self._advance_bar = advance_bar
        self._steps = 0

    def progressed(self, iterations: int) -> None:
        while self._steps < min(_BAR_STEPS, _BAR_STEPS * iterations // self._iterations):
            self._steps += 1
            self._advance_bar()

    def receive_counts(self, counts: list[LineCounts]) -> None:
        self.line_counts = counts


@engines.called_by_reader
def profile(
    kernel: Kernel,
    *args: object,
    cache: Cache | Sequence[Cache] | None = None,
    dtype: DTypeLike | None = np.float32,
) -> Profile:
    """Run `kernel` through a model of these caches, by default this machine's. A product needs no `args`."""
    require_compiler("ml.profile")
    caches = checked_levels(this_machine().caches if cache is None else cache)
    dtype = checked_dtype(dtype)
    args = args or product_arguments(DEFAULT_SIZES, dtype)
    program = analyse(kernel)
    binding = engines.bind_arguments(program, args, dtype)
    require_within(binding.job.terms, limits.PROFILED_TERMS, "profile takes M * N * K", "That is 1024 cubed.")
    arguments = binding.arguments()

    with lazy.display.progress_bar(_BAR_STEPS, "profiling") as bar:
        plan = engines.Compiled(seconds_to_simulate(arguments, 1), max_iterations=_NEVER_REACHED)
        iterations = engines.run_or_explain(program, arguments, plan).iterations
        code = engines.machine_code(program, arguments, plan.seconds)
        profiler = _LineProfiler(caches, iterations, bar.update)
        seconds = seconds_to_simulate(arguments, _MODELS) + 1e-6 * iterations
        engines.run(program, arguments, replace(plan, seconds=seconds), profiler)

    notes = [*program.notes, *binding.notes, *code.notes]
    if cache is None:
        notes += this_machine().cache_notes
    shapes = {memory.name: memory.shape for memory in arguments.memories}
    return Profile(
        name=program.name,
        shapes=shapes,
        caches=caches,
        lines=list(_lines(program, profiler.line_counts, _on_vectors(code.loops), len(caches))),
        findings=findings(Run(profiler.line_counts, code, caches, set(shapes), profiler.left_out)),
        left_out=tuple(profiler.left_out),
        notes=tuple(notes),
        descriptions={memory.name: memory.description(times="x") for memory in arguments.memories},
    )


def _on_vectors(loops: list[MachineLoop]) -> dict[FileLine, bool]:
    """For each source line, whether most of its arithmetic (with none, of its moves) was on vectors."""
    # These count the floats worked on, by source line, and then by whether they were in vectors.
    arithmetic: dict[FileLine, Counter[bool]] = defaultdict(Counter)
    moves: dict[FileLine, Counter[bool]] = defaultdict(Counter)
    for loop in loops:
        for instruction in loop.instructions:
            floats = instruction.runs * instruction.lanes
            if instruction.site and floats:
                work = arithmetic if instruction.is_arithmetic else moves
                file_line = instruction.site.file, instruction.site.line_in_file
                work[file_line][instruction.is_vector] += floats
    return {line: max(work, key=work.__getitem__) for line, work in (moves | arithmetic).items()}


def _lines(
    program: Program, line_counts: list[LineCounts], on_vectors: dict[FileLine, bool], levels: int
) -> Iterator[Line]:
    """All of the kernel, and of each helper that touches memory."""
    unlisted: dict[FileLine, list[LineCounts]] = defaultdict(list)  # each has an item for each buffer
    for counts in line_counts:
        unlisted[counts.file_line].append(counts)
    for code in dict.fromkeys(program.codes):
        texts = listing(code).text
        if not texts:
            numbers = sorted({number for _start, _end, number in code.co_lines() if number})
            texts = dict.fromkeys(numbers, "(Python has not kept the source)")
        touches_memory = any((code.co_filename, number) in unlisted for number in texts)
        if code is not program.codes[0] and not touches_memory:
            continue
        for number, text in texts.items():
            by_buffer = unlisted.pop((code.co_filename, number), [])
            yield Line(
                function=code.co_name,
                number=number - code.co_firstlineno + 1,
                text=text,
                accesses=sum(counts.accesses for counts in by_buffer),
                misses=tuple(sum(counts.misses[level] for counts in by_buffer) for level in range(levels)),
                tlb_misses=sum(counts.tlb_misses for counts in by_buffer),
                is_vector=on_vectors.get((code.co_filename, number)),
            )
