"""Reads the innermost loops out of LLVM's assembly, for x86 and for Arm."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from ....errors import Place

_COMMENT = re.compile(r"\s*(?:^|\s)(?:#+ |//|;)(.*)")
_LABEL = re.compile(r"\.?L(BB\w+):")
# Work on whole vectors: x86 names it "packed" or uses a wide register, and Arm names its lanes.
_VECTOR = re.compile(r"^\w+p[sd]\s|%[yz]mm|\bv\d+\.(?:[24]s|2d)|\.(?:4s|2d)\s|\bq\d+")
_ONE_LANE_COPY = re.compile(r"^v?(?:mova|xor|and|or)p[sd]\s+(?:%xmm\d+(?:, |$))+$")
_ARITHMETIC = re.compile(
    r"v?(?:add|sub|mul|div|min|max|sqrt)[ps][sd]|vfn?m(?:add|sub)|f(?:n?m(?:ul|l[as]|add|sub)|add|sub|div|min|max|sqrt)"
)
_REGISTER = re.compile(r"%[xyz]mm(\d+)|\b[vqsd](\d+)\b")
_MEMORY = re.compile(r"[\w.+-]*\([^)]*\)|\[[xs][^\]]*\]")
_WHOLE_REGISTER = re.compile(r"%[re]\w+|\b[xw]\d+")


@dataclass(frozen=True)
class Site:
    file: str
    file_line: int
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
        """How many floats it works on, which is 0 for an instruction on indices."""
        if not self.is_vector:
            return int(bool(_REGISTER.search(self.text)))
        return 16 if "%zmm" in self.text else 8 if "%ymm" in self.text else 4

    @property
    def flow(self) -> tuple[list[str], list[str]]:
        """The float registers and the places in memory that it reads, and those that it writes."""
        name, _, operands = self.text.partition(" ")
        found = re.finditer(f"{_MEMORY.pattern}|{_REGISTER.pattern}", operands)
        places = [match[1] or match[2] or match[0] for match in found]
        if not self.lanes or "comis" in name or name.startswith("fcmp"):
            return places, []
        if "%" not in operands:  # Arm has its result first, except in a store
            places = places if name.startswith("st") else [*places[1:], *places[:1]]
        is_updated = name.startswith(("vfm", "vfnm", "fml")) or (
            self.is_arithmetic and "%" in operands and name[0] != "v"
        )
        return places if is_updated else places[:-1], places[-1:]


@dataclass(frozen=True)
class MachineLoop:
    instructions: list[Instruction]
    turns: int

    @cached_property
    def work(self) -> int:
        """Instructions run."""
        return sum(instruction.runs for instruction in self.instructions)

    @property
    def arithmetic(self) -> list[Instruction]:
        return [instruction for instruction in self.instructions if instruction.is_arithmetic]

    @cached_property
    def widths(self) -> list[int]:
        """The lanes of each step of its arithmetic, or else of its other work."""
        return sorted(instruction.lanes for instruction in self.arithmetic or self.instructions)

    @cached_property
    def site(self) -> Site | None:
        """The line of most of its arithmetic, or else of its other work."""
        floats = [instruction for instruction in self.instructions if instruction.lanes]
        sites = [[x.site for x in each if x.site] for each in (self.arithmetic, floats, self.instructions)]
        return next((max(each, key=each.count) for each in sites if each), None)

    def share_of(self, loops: Sequence["MachineLoop"]) -> float:
        """Of all their work. Unrolling the loop around this one makes twins of it, which count as one."""
        twins = [loop for loop in loops if (loop.site, loop.widths) == (self.site, self.widths)]
        return sum(loop.work for loop in twins) / (sum(loop.work for loop in loops) or 1)

    def fixed_places(self) -> set[str]:
        """The places in memory that are the same on every turn."""
        changed = set()
        for instruction in self.instructions:
            name, _, operands = instruction.text.partition(" ")
            if "%" in operands and not name.startswith(("cmp", "test")):
                changed.add(operands.split()[-1])
            elif (
                not instruction.lanes or operands.endswith("!") or "], " in operands
            ):  # Arm can step as it loads
                changed.update(_WHOLE_REGISTER.findall(operands)[: not name.startswith(("cmp", "tst", "st"))])
        places = {place for instruction in self.instructions for place in _MEMORY.findall(instruction.text)}
        return {place for place in places if not changed & set(_WHOLE_REGISTER.findall(place))}

    def chains(self) -> tuple[int, int]:
        """How much of its arithmetic waits for the turn before, and how much of that must go one by one."""
        ready: dict[str, int] = defaultdict(int)  # in operations, from the start of the loop
        fixed, finished = self.fixed_places(), []
        for _ in range(12):
            finished.append(times := list[int]())
            for instruction in self.instructions:
                reads, writes = instruction.flow
                time = max([0, *(ready[place] for place in reads)]) + instruction.is_arithmetic
                ready.update({place: time for place in writes if place.isdigit() or place in fixed})
                times += [time] * instruction.is_arithmetic
        delays = [late - early for early, late in zip(*finished[-2:], strict=True)]
        return sum(map(bool, delays)), max(delays, default=0)

    def spills(self) -> list[Instruction]:
        """The stores of a running sum that a later turn loads again."""
        loaded = self.fixed_places() & {place for each in self.instructions for place in each.flow[0]}
        stores = [each for each in self.instructions if each.flow[1] and not each.flow[1][0].isdigit()]
        return [
            each for each in stores if each.flow[1][0] in loaded or (each.site and each.site.stores_in_list)
        ]


def inner_loops(
    assembly: str, runs: Mapping[tuple[str, str], int], sites: Sequence[Site]
) -> list[MachineLoop]:
    """Those with no loop inside them, the busiest first. If none ran, the widest is first."""
    bodies: dict[str, list[Instruction]] = defaultdict(list)  # by the label of the innermost loop around them
    turns: dict[str, int] = {}  # of the loops that have none inside
    function = label = loop = ""
    site, count = None, 0
    for line in assembly.splitlines():
        code, comment = (_COMMENT.split(line, 1) + [""])[:2]
        code = code.strip()
        if found := re.search(r"Begin function (\S+)", comment):
            function = found[1]
        elif (found := _LABEL.match(code)) or "%bb." in comment:
            label, loop = found[1] if found else "", ""
            name = re.findall(r'%"?([^\s"]+)', comment.replace("%bb.", ""))
            count = runs.get((function, name[-1]), 0) if name else 0
        elif code.startswith(".loc"):
            site = sites[number - 1] if (number := int(code.split()[2])) else site
        elif loop and code and not code.startswith(".") and not code.endswith(":"):
            mnemonic, *operands = code.split(None, 1)
            bodies[loop].append(Instruction(f"{mnemonic:<13} {''.join(operands)}".rstrip(), site, count))
        if "Inner Loop Header" in comment:
            loop, turns[label] = label, count
        elif found := re.search(r"in Loop: Header=(\w+)", comment):
            loop = found[1]
    loops = [MachineLoop(bodies[label], count) for label, count in turns.items()]
    own = [loop for loop in loops if loop.site or not sites]  # and not Numba's, for taking arguments apart
    return sorted(
        own, key=lambda loop: (-loop.share_of(own), -loop.work, -sum(each.lanes for each in loop.arithmetic))
    )
