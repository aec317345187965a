"""The mistakes that the model finds in a launch, and the words for each."""

from dataclasses import dataclass
from typing import NamedTuple

from ....cuda import Dim3
from ....errors import Place, Shape


class ThreadName(NamedTuple):
    block: Dim3
    thread: Dim3

    def __str__(self) -> str:
        return f"thread {_short(self.thread)} of block {_short(self.block)}"


def _short(at: Dim3) -> str:
    return f"({at.x}, {at.y}, {at.z})" if at.z else f"({at.x}, {at.y})"


class Event(NamedTuple):
    """What one thread did, and where."""

    thread: ThreadName
    verb: str
    place: Place | None


@dataclass(frozen=True, repr=False)
class Fault:
    kind: str  # race, barrier, unwritten or bounds
    element: str  # such as "tile[0, 3]", or "" for a barrier
    heading: str
    events: tuple[Event, ...]
    advice: str

    @property
    def threads(self) -> list[ThreadName]:
        return [event.thread for event in self.events]

    @property
    def places(self) -> list[Place]:
        return [event.place for event in self.events if event.place]

    @property
    def text(self) -> str:
        lines = [self.heading]
        for thread, verb, place in self.events:
            lines.append(f"  {thread} {verb}" + (f" on\n    {place}" if place else ""))
        return "\n".join([*lines, self.advice])

    def __repr__(self) -> str:
        return self.text


def race(element: str, space: str, first: Event, second: Event) -> Fault:
    if first.thread.block == second.thread.block:
        advice = "No barrier lies between them, so either may come first."
    else:
        advice = "They are in different blocks, and nothing puts two blocks in order."
    return Fault("race", element, f"Race on {element}, in {space} memory.", (first, second), advice)


def split_barrier(first: Event, second: Event) -> Fault:
    heading = "The threads of a block wait at different barriers, or in different iterations."
    advice = "CUDA does not define what happens then. All must come to the same cuda.syncthreads()."
    return Fault("barrier", "", heading, (first, second), advice)


def missed_barrier(waiting: Event, finished: ThreadName) -> Fault:
    events = waiting, Event(finished, "has finished without coming there", None)
    advice = (
        "CUDA does not define a barrier under a condition that differs between threads, and one that\n"
        "returns early fills no slot that the others may read. Guard the loads and stores instead."
    )
    return Fault("barrier", "", "Only part of a block reaches a barrier.", events, advice)


def unwritten(element: str, space: str, reading: Event, use: Event) -> Fault:
    heading = f"{element}, in {space} memory, is read before anything is written to it."
    advice = "It holds whatever was there before. Fill every slot that is read, with 0 if need be."
    return Fault("unwritten", element, heading, (reading, use), advice)


def out_of_bounds(name: str, index: tuple[int | slice, ...], shape: Shape, access: Event) -> Fault:
    element = f"{name}[{', '.join(':' if isinstance(at, slice) else str(at) for at in index)}]"
    advice = "A GPU checks no index. Is a guard missing, or is the block larger than the kernel expects?"
    if any(isinstance(at, int) and at < 0 for at in index):
        advice = "As in C, a negative index lies before the start. (Numba would count it from the end.)"
    return Fault(
        "bounds", element, f"Out of bounds: {element}, but {name} has shape {shape}.", (access,), advice
    )
