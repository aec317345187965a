"""Operations as rows of lanes, for the panel beside the source."""

from dataclasses import dataclass
from typing import NamedTuple

from ..instruments.probes.trace import Operation
from .drawing import ems, number

TYPE_SIZE, LINE_HEIGHT = 11, 20
_SIGNS = {"add": "+", "subtract": "−", "multiply": "×", "divide": "÷"}
_NOT_CALLS = ("splat", "set", "minimum", "maximum", "negate")


class Row(NamedTuple):
    label: str
    role: str
    values: list[str]  # one for each lane


@dataclass(frozen=True)
class Panel:
    """Sizes that suit every row of a run, so that nothing moves while it plays."""

    label_width: int
    lane_width: int
    per_line: int  # a longer vector continues on the next line
    row_height: int

    @property
    def width(self) -> int:
        return self.label_width + self.per_line * self.lane_width


def fit_panel(rows: list[Row], width: int) -> Panel:
    labels = {row.label for row in rows}
    values = {value for row in rows for value in row.values}
    lanes = max((len(row.values) for row in rows), default=1)
    bold = 1.14 * TYPE_SIZE  # as the latest label is
    label_width = min(round(bold * max(map(ems, labels), default=0)) + 8, width // 2)
    lane_width = max(24, round(TYPE_SIZE * max(map(ems, values), default=0)) + 8)
    per_line = lanes
    while per_line > 1 and label_width + per_line * lane_width > width:
        per_line = -(-per_line // 2)
    lines = -(-lanes // per_line)
    return Panel(label_width, lane_width, per_line, lines * LINE_HEIGHT + (3 if lines == 1 else 8))


def rows_of(op: Operation, role: str) -> list[Row]:
    kind = op.kind.removeprefix("vector ")
    values = [number(value) for value in op.values]
    if op.memory:
        return [Row(_access(kind, op.memory.name, list(op.offsets)), role, values)]
    if kind == "fma":
        products = [number(x * y) for x, y in zip(*op.operands[:2], strict=True)]
        return [Row("fma: multiply lanes", role, products), Row("and add to the sums", role, values)]
    if kind == "lane_sum":
        lanes = [number(value) for value in op.operands[0]]
        return [Row("lane sum: add up", role, lanes), Row("to one number", role, values)]
    if not values:
        return [Row(kind, role, ["…"])]
    operands = [number(operand[0]) for operand in op.operands]
    if op.kind in _SIGNS:
        label = f" {_SIGNS[kind]} ".join(operands)
    elif len(values) == 1 and op.kind == kind and kind not in _NOT_CALLS:
        label = f"{kind}({', '.join(operands)})"
    else:
        label = {"splat": "splat into every lane", "set": "start from"}.get(kind, f"{kind}, lane by lane")
    return [Row(label, role, values)]


def _access(kind: str, name: str, offsets: list[int]) -> str:
    if len(offsets) == 1:
        return f"{kind} {name}[{offsets[0]}]"
    if kind in ("load", "store"):
        return f"{kind} {name}[{offsets[0]}..{offsets[-1]}]"
    return f"{kind} {name}[{offsets[0]}], stride {offsets[1] - offsets[0]}"
