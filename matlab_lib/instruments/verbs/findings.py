"""Why a kernel is slow: each cause, the evidence that it needs, and its weight.

The weights only put the findings in order. docs/api.md has the rules in a table.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ...errors import Place, counted
from ...parallel import MODELLED_THREADS
from ..engines import LineCounts, MachineLoop

MISS_WEIGHTS = (4, 12, 40, 40)  # at each level
TLB_WEIGHT, SCALAR_WEIGHT, WAIT_WEIGHT, SPILL_WEIGHT, SHARING_WEIGHT = 2, 1, 3, 6, 40
LEAST_WEIGHT = 0.02  # for each access of the run, below which a finding about memory is left out
BUSY_SHARE = 0.25  # of the instructions run in innermost loops

_TRIES = {
    "stride": "Put innermost the loop that walks along memory (notebook 8).",
    "capacity": "Work in tiles that fit, and finish with each before the next (notebook 9).",
    "conflict": "Pad the rows by one line, or pack each tile into scratch (notebook 10).",
    "tlb": "Finish with a few rows at a time, or pack them together (notebook 13).",
    "sharing": "Give each thread lines of its own, or sum in a variable and store it once (notebook 14).",
    "scalar": "Put innermost a loop whose turns are independent, or write lanes (notebook 2).",
    "dependency": "Keep several sums going at once (notebook 11).",
    "spill": "Give each sum a name of its own, and keep fewer than the registers (notebook 11).",
}


@dataclass(frozen=True)
class Finding:
    kind: str
    place: Place
    evidence: str
    weight: float

    @property
    def source(self) -> str:
        return self.place.text

    @property
    def advice(self) -> str:
        return _TRIES[self.kind]

    @property
    def text(self) -> str:
        return f"{self.evidence} {self.advice}"

    @property
    def is_about_memory(self) -> bool:
        """Such a finding depends on the caches alone, and the others on the processor."""
        return self.kind in ("stride", "capacity", "conflict", "tlb", "sharing")

    def __str__(self) -> str:
        return f"{self.kind}, {self.place}\n   {self.evidence}\n   Try: {self.advice}"


def findings(entries: Sequence[LineCounts], loops: Sequence[MachineLoop]) -> list[Finding]:
    """The weightiest first, with one of each kind for a line at most."""
    least = LEAST_WEIGHT * sum(entry.accesses for entry in entries)
    lines: Counter[str] = Counter()
    for entry in entries:
        lines[entry.buffer] += entry.first_touches
    found = [
        each for entry in entries for each in _of_memory(entry, lines[entry.buffer]) if each.weight >= least
    ]
    found += [
        each
        for loop in loops
        if loop.work and loop.share_of(loops) >= BUSY_SHARE
        for each in _of_loop(loop, loops)
    ]
    firsts: dict[tuple, Finding] = {}
    for finding in sorted(found, key=lambda finding: -finding.weight):
        firsts.setdefault((finding.kind, finding.place), finding)
    return list(firsts.values())


def _of_memory(entry: LineCounts, lines: int) -> Iterator[Finding]:
    """`lines` is how many of the buffer's were ever touched."""
    name, place, misses = entry.buffer, entry.place, entry.misses
    levels = list(zip(MISS_WEIGHTS, misses, entry.any_slot_misses, strict=False))
    if entry.used < 0.5 and entry.jumps > misses[0] / 2:
        evidence = (
            f"It jumps {entry.stride:,} elements through {name}, "
            f"and uses {entry.used:.0%} of the {misses[0]:,} lines it fetches."
        )
        yield Finding(
            "stride", place, evidence, (1 - entry.used) * sum(weight * n for weight, n, _ in levels)
        )
    conflicts = [weight * (n - twin) if n > 2 * twin else 0 for weight, n, twin in levels]
    if any(conflicts):
        level = conflicts.index(max(conflicts))
        _, n, twin = levels[level]
        evidence = (
            f"{name} misses L{level + 1} {counted(n, 'time')}. "
            f"With any slot to choose from, it would miss {twin:,}."
        )
        yield Finding("conflict", place, evidence, sum(conflicts))
    again = [
        weight * (min(n, twin) - entry.first_touches) if min(n, twin) >= 3 * lines else 0
        for weight, n, twin in levels
    ]
    if entry.used >= 0.5 and any(again) and lines:
        level = again.index(max(again))
        evidence = (
            f"The {lines:,} lines of {name} are well used, "
            f"but L{level + 1} fetches them {misses[level] / lines:,.0f} times over."
        )
        yield Finding("capacity", place, evidence, sum(again))
    if entry.shared_writes > entry.accesses / 20:
        evidence = (
            f"On {MODELLED_THREADS} threads, {entry.shared_writes:,} writes to "
            f"{name} are to a line that another thread wrote first."
        )
        yield Finding("sharing", place, evidence, SHARING_WEIGHT * entry.shared_writes)
    if entry.tlb_misses > entry.accesses / 20:
        evidence = (
            f"{entry.tlb_misses:,} of its {entry.accesses:,} accesses "
            f"to {name} are to a page that has left the TLB."
        )
        yield Finding("tlb", place, evidence, TLB_WEIGHT * entry.tlb_misses)


def _of_loop(loop: MachineLoop, loops: Sequence[MachineLoop]) -> Iterator[Finding]:
    if not (loop.site and loop.arithmetic):
        return
    place = loop.site.place
    copies = [each for each in loops if each.site == loop.site]  # the compiler adds some, for remainders
    if not any(each.is_vector for each in loop.arithmetic):
        runs = Counter[bool]()
        for each in (instruction for copy in copies for instruction in copy.arithmetic):
            runs[each.is_vector] += each.runs
        evidence = (
            f"Its loop does {runs[False]:,} operations on single floats, and {runs[True]:,} on vectors."
        )
        yield Finding("scalar", place, evidence, SCALAR_WEIGHT * runs[False])
    waiting, in_a_row = loop.chains()
    if waiting < 4 * in_a_row and len(loop.instructions) <= 16 * in_a_row:  # with more, there is other work
        waits = sum(copy.turns * copy.chains()[1] for copy in copies)
        under_way = counted(waiting // in_a_row, "sum")
        evidence = f"{waits:,} operations each wait for the one before, with {under_way} under way."
        yield Finding("dependency", place, evidence, WAIT_WEIGHT * waits)
    if loop.spills():
        stores = sum(each.runs for copy in copies for each in copy.spills())
        evidence = f"Its loop stores a sum {stores:,} times, only to load it again."
        yield Finding("spill", place, evidence, SPILL_WEIGHT * stores)
