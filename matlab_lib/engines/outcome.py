"""What a run may spend, and what it comes back with."""

from dataclasses import dataclass
from io import StringIO
from typing import Any

import numpy as np

from ..core.arguments import Arguments
from ..core.memory import Memory
from ..errors import KernelError, Shape, as_float32


@dataclass(frozen=True)
class Budget:
    """It also decides the engine. With no `lines` a run is in machine code, and with no `turns` in Python."""

    seconds: float
    lines: int = 0  # of Python
    turns: int = -1  # of loops in machine code. -1 is any number
    threads: int = 1  # of machine code
    finds_races: bool = False  # machine code then takes a parallel loop's turns in order, and looks for one
    quick_lines: int = 0  # a small case tries this many in Python first, to save compiling
    python_terms: int | None = None  # the largest product to run in Python if it does not compile
    python_seconds: float | None = None  # and the time for that, if it is not `seconds`
    output: StringIO | None = None  # takes what Python prints. Machine code prints nothing


@dataclass(frozen=True)
class Outcome:
    memories: list[Memory]  # the arguments, as the kernel left them
    returned: Any
    returned_memory: Memory | None = None  # the buffer that `returned` is a view of, if that is known
    lines: int = 0  # of Python, with work on whole arrays counted as several
    turns: int = 0  # of loops in machine code, if the budget limits them
    doubt: str = ""  # what the compiler saw in a parallel loop that may be a race

    def answer(self, arguments: Arguments, shape: Shape) -> np.ndarray:
        """What the kernel stored in its output or, if it was given none, returned."""
        if arguments.output is not None:
            return self.memories[arguments.output].array
        if self.returned is None:
            raise KernelError("It has no output among its parameters, and it returns nothing.")
        if callable(self.returned):
            raise KernelError("It returns a function. If it makes kernels, call it first.")
        try:
            array = as_float32(self.returned, "its result")
        except (TypeError, ValueError) as error:
            raise KernelError(f"It does not return an array of numbers: {error}.") from None
        if array.shape != shape and not (array.size == np.prod(shape) and min(array.ndim, len(shape)) <= 1):
            raise KernelError(f"It returns shape {array.shape}, but the result has shape {shape}.")
        return array.reshape(shape)
