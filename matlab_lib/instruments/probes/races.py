"""Finds data races without luck: the turns run in order, and each element remembers who touched it."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType

from ...errors import DataRace
from ..analysis import source
from ..analysis.memory import Memory
from ..engines import CHANGES, WRITES, Iteration, Stop
from .shared_containers import SharedContainers
from .write_tracker import Element, WriteTracker


@dataclass(frozen=True)
class _Touch:
    turn: Iteration
    verb: str
    line: tuple[CodeType, int]

    def __str__(self) -> str:
        return f"turn {self.turn.value} {self.verb} it on {source.place(*self.line)}"


class RaceFinder(WriteTracker):
    def begin(self) -> None:
        super().begin()
        self._turn: Iteration | None = None
        self._unwatched = SharedContainers()
        self.shared(None)

    @property
    def doubt(self) -> str:
        return self._unwatched.changed and CHANGES.format(self._unwatched.changed)

    def shared(self, turn: Iteration | None) -> None:
        self._unwatched.look()
        if turn and not self._turn:
            self._unwatched.remember()
        self._turn = turn
        if turn is None:
            self._unwatched.forget()
            self._first: dict[str, dict[Element, _Touch]] = {"reads": {}, "writes": {}}

    def accessed(self, kind: str, memory: Memory, offsets: Sequence[int]) -> None:
        super().accessed(kind, memory, offsets)
        if not self._turn:
            return
        self._unwatched.look()
        touch = _Touch(self._turn, "writes" if kind in WRITES else "reads", source.running_line())
        for offset in offsets:
            self._first[touch.verb].setdefault((memory, offset), touch)
            for verb in ("writes", "reads") if kind in WRITES else ("writes",):
                if (other := self._first[verb].get((memory, offset), touch)).turn is not touch.turn:
                    loop, element = self._turn.loop, memory.element(offset)
                    turns = f"turns {other.turn.value} and {touch.turn.value} of the parallel loop"
                    race = DataRace(
                        f"Data race: {turns} both touch {element}.\n  {other}\n  {touch}\n"
                        "They may run at the same time, as part of the loop on"
                    )
                    race.place = loop
                    raise Stop(race)
