"""Reads the innermost loops out of LLVM's assembly, for x86 and for Arm.

x86 is in AT&T's syntax, where a register begins with % and the result comes last: `vaddps (%rax), %ymm1,
%ymm0`. Arm has no %, and its result comes first, except in a store: `fadd v0.4s, v1.4s, v2.4s`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from ....errors import Place

Block = tuple[str, str]  # the names of its function and of itself

_COMMENT = re.compile(r"\s*(?:^|\s)(?:#+ |//|;)(.*)")
_LABEL = re.compile(r"\.?L(BB\w+):")
_BLOCK_NAME = re.compile(r'%"?([^\s"]+)')
# Work on whole vectors: x86 names it "packed" or uses a wide register, and Arm names its lanes.
_VECTOR = re.compile(
    r"^\w+p[sd]\s|^v?p(?:add|sub|mul|madd|min|max|mov[sz]x)|%[yz]mm"  # x86
    r"|\bv\d+\.(?:[48]h|[24]s|2d)|\.(?:8h|4s|2d)\s|\bq\d+"  # Arm
)
# x86 copies or clears a single float with a "packed" instruction too.
_ONE_LANE_COPY = re.compile(r"^v?(?:mova|xor|and|or)p[sd]\s+(?:%xmm\d+(?:, |$))+$")
_ARITHMETIC = re.compile(
    r"v?(?:add|sub|mul|div|min|max|sqrt)[ps][sd]|vfn?m(?:add|sub)"  # x86
    r"|f(?:n?m(?:ul|l[as]|add|sub)|add|sub|div|min|max|sqrt)"  # Arm
)
_FLOAT_REGISTER = re.compile(r"%[xyz]mm(\d+)|\b[vqsd](\d+)\b")
_INTEGER_REGISTER = re.compile(r"%[re]\w+|\b[xw]\d+")
_MEMORY = re.compile(r"[\w.+-]*\([^)]*\)|\[[xs][^\]]*\]")
_LOCATION = re.compile(f"{_MEMORY.pattern}|{_FLOAT_REGISTER.pattern}")
_ON_FLOAT64 = re.compile(r"^\w+pd\s|\.2d\b")
_SETTLING_ITERATIONS = 12  # after this many, each iteration of a loop delays the next by the same time


@dataclass(frozen=True)
class Site:
    """The source line that an instruction comes from."""

    file: str
    line_in_file: int
    place: Place
    stores_in_list: bool


@dataclass(frozen=True)
class Instruction:
    text: str
    site: Site | None = None
    runs: int = 0

    @property
    def is_vector(self) -> bool:
        return bool(_VECTOR.search(self.text)) and not _ONE_LANE_COPY.match(self.text)

    @property
    def is_arithmetic(self) -> bool:
        return bool(_ARITHMETIC.match(self.text))

    @property
    def lanes(self) -> int:
        """How many float32s it has room for, which is 0 for an instruction on single integers."""
        if not self.is_vector:
            return 1 if _FLOAT_REGISTER.search(self.text) else 0
        if "%zmm" in self.text:
            return 16
        return 8 if "%ymm" in self.text else 4

    @property
    def is_call(self) -> bool:
        return self.text.split()[0] in ("call", "callq", "bl", "blr")

    @property
    def is_fma(self) -> bool:
        return self.text.startswith(("vfm", "vfnm", "fml", "fmadd", "fmsub", "fnmadd", "fnmsub"))

    @property
    def flops(self) -> int:
        """The operations on floats that it does each time that it runs. A multiply-add is two."""
        if not self.is_arithmetic:
            return 0
        is_half_as_wide = _ON_FLOAT64.search(self.text) or ".2s" in self.text
        floats = self.lanes // 2 if is_half_as_wide else self.lanes
        return 2 * floats if self.is_fma else floats

    def reads_and_writes(self) -> tuple[list[str], list[str]]:
        """Two lists of locations: a float register by its bare number, or memory by its operand's text."""
        name, _, operands = self.text.partition(" ")
        locations = [match[1] or match[2] or match[0] for match in _LOCATION.finditer(operands)]
        is_comparison = "comis" in name or name.startswith("fcmp")
        if not self.lanes or is_comparison:
            return locations, []
        is_x86 = "%" in operands
        if not is_x86 and not name.startswith("st"):
            locations = locations[1:] + locations[:1]  # put Arm's result last too
        # A multiply-add reads its result as well, and so does all x86 arithmetic from before AVX.
        accumulates = name.startswith(("vfm", "vfnm", "fml"))
        is_sse = is_x86 and self.is_arithmetic and not name.startswith("v")
        reads = locations if accumulates or is_sse else locations[:-1]
        return reads, locations[-1:]

    def changed_register(self) -> str | None:
        """The operand that it writes, if that could be a register that an address is made from."""
        name, _, operands = self.text.partition(" ")
        if "%" in operands and not name.startswith(("cmp", "test")):
            return operands.split()[-1]
        steps_address = operands.endswith("!") or "], " in operands  # Arm can do that as it loads
        if (self.lanes and not steps_address) or name.startswith(("cmp", "tst", "st")):
            return None
        first = _INTEGER_REGISTER.search(operands)
        return first[0] if first else None


@dataclass(frozen=True)
class MachineLoop:
    instructions: list[Instruction]
    iterations: int  # how many iterations ran
    math_calls: Counter[str] = field(default_factory=Counter)  # how often it called exp, log and so on

    @cached_property
    def work(self) -> int:
        """Instructions run."""
        return sum(instruction.runs for instruction in self.instructions)

    @property
    def flops(self) -> int:
        return sum(instruction.flops * instruction.runs for instruction in self.instructions)

    @property
    def arithmetic(self) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.is_arithmetic]

    @cached_property
    def widths(self) -> list[int]:
        """The lanes of each step of its arithmetic, or else of its other work."""
        return sorted(instruction.lanes for instruction in self.arithmetic or self.instructions)

    @cached_property
    def site(self) -> Site | None:
        """The source line of most of its arithmetic, or else of its other work."""
        on_floats = [instruction for instruction in self.instructions if instruction.lanes]
        for instructions in self.arithmetic, on_floats, self.instructions:
            sites = [instruction.site for instruction in instructions if instruction.site]
            if sites:
                return max(sites, key=sites.count)
        return None

    def share_of(self, loops: Sequence["MachineLoop"]) -> float:
        """Of all their work. Unrolling the loop around this one makes copies of it, which count as one."""
        copies = [loop for loop in loops if (loop.site, loop.widths) == (self.site, self.widths)]
        return sum(loop.work for loop in copies) / (sum(loop.work for loop in loops) or 1)

    def fixed_operands(self) -> set[str]:
        """The memory operands that mean the same address on every iteration."""
        changed = {instruction.changed_register() for instruction in self.instructions}
        operands = {operand for each in self.instructions for operand in _MEMORY.findall(each.text)}
        return {operand for operand in operands if changed.isdisjoint(_INTEGER_REGISTER.findall(operand))}

    def chains(self) -> tuple[int, int]:
        """How many of its arithmetic instructions wait for the iteration before, and the longest such chain.

        It plays the loop on an ideal processor, where arithmetic takes one tick from when its operands are
        ready and all else is free. An instruction that finishes later on each iteration is in a chain.
        """
        fixed = self.fixed_operands()
        ready_at: dict[str, int] = defaultdict(int)
        finished_at: list[list[int]] = []  # for each iteration, for each arithmetic instruction
        for _ in range(_SETTLING_ITERATIONS):
            finished_at.append([])
            for instruction in self.instructions:
                reads, writes = instruction.reads_and_writes()
                tick = max((ready_at[location] for location in reads), default=0)
                if instruction.is_arithmetic:
                    tick += 1
                    finished_at[-1].append(tick)
                for location in writes:
                    if _is_register(location) or location in fixed:
                        ready_at[location] = tick
        delays = [late - early for early, late in zip(finished_at[-2], finished_at[-1], strict=True)]
        return sum(1 for delay in delays if delay), max(delays, default=0)

    def spills(self) -> list[Instruction]:
        """The stores of a running sum that a later iteration loads again."""
        read = {location for each in self.instructions for location in each.reads_and_writes()[0]}
        reloaded = self.fixed_operands() & read
        if any(each.is_call and 2 * each.runs >= self.iterations for each in self.instructions):
            reloaded = set()  # every float is stored before a call, whether or not it is a sum
        spills = []
        for instruction in self.instructions:
            is_to_list = instruction.site and instruction.site.stores_in_list
            for location in instruction.reads_and_writes()[1]:
                if not _is_register(location) and (location in reloaded or is_to_list):
                    spills.append(instruction)
        return spills


def _is_register(location: str) -> bool:
    return location.isdigit()


def inner_loops(
    assembly: str,
    runs: Mapping[Block, int],
    sites: Sequence[Site],
    math_calls: Mapping[Block, Counter[str]] | None = None,
) -> list[MachineLoop]:
    """Those with no loop inside them, the busiest first. If none ran, the widest is first.

    `runs` says how often each block ran, and `math_calls` what it calls each time.
    """
    loops = _read_loops(assembly, runs, sites, math_calls or {})
    if sites:  # a loop with no source line is Numba's, for taking the arguments apart
        loops = [loop for loop in loops if loop.site]

    def importance(loop: MachineLoop) -> tuple[float, int, int]:
        return loop.share_of(loops), loop.work, sum(instruction.lanes for instruction in loop.arithmetic)

    return sorted(loops, key=importance, reverse=True)


def _read_loops(
    assembly: str, runs: Mapping[Block, int], sites: Sequence[Site], math_calls: Mapping[Block, Counter[str]]
) -> list[MachineLoop]:
    """LLVM's comments name each block, and say which loop it heads or is in."""
    bodies: dict[str, list[Instruction]] = defaultdict(list)  # by the label of the innermost loop around them
    iterations: dict[str, int] = {}  # by label, of the loops that have none inside
    blocks: dict[str, set[Block]] = defaultdict(set)  # of each loop
    function = block_name = block_label = loop_label = ""
    block_runs = 0
    site = None
    for line in assembly.splitlines():
        code, comment = _code_and_comment(line)
        label = _LABEL.match(code)
        if begun := re.search(r"Begin function (\S+)", comment):
            function = begun[1]
        elif label or "%bb." in comment:  # a block that nothing jumps to has a comment, but no label
            block_label = label[1] if label else ""
            loop_label = ""
            names = _BLOCK_NAME.findall(comment.replace("%bb.", ""))
            block_name = names[-1] if names else ""
            block_runs = runs.get((function, block_name), 0)
        elif code.startswith(".loc"):  # as in `.loc FILE LINE`. Our lines are sites, counted from 1
            number = int(code.split()[2])
            site = sites[number - 1] if number else site
        elif loop_label and code and not code.startswith(".") and not code.endswith(":"):
            mnemonic, *operands = code.split(maxsplit=1)
            text = f"{mnemonic:<13} {''.join(operands)}".rstrip()
            bodies[loop_label].append(Instruction(text, site, block_runs))
            blocks[loop_label].add((function, block_name))

        if "Inner Loop Header" in comment:
            loop_label = block_label
            iterations[loop_label] = block_runs
        elif header := re.search(r"in Loop: Header=(\w+)", comment):
            loop_label = header[1]

    loops = []
    for head, count in iterations.items():
        calls: Counter[str] = Counter()
        for block in blocks[head] & math_calls.keys():
            calls += Counter({name: each * runs[block] for name, each in math_calls[block].items()})
        loops.append(MachineLoop(bodies[head], count, calls))
    return loops


def _code_and_comment(line: str) -> tuple[str, str]:
    comment = _COMMENT.search(line)
    if comment:
        return line[: comment.start()].strip(), comment[1]
    return line.strip(), ""
