"""What a run may spend, and what it comes back with."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...errors import KernelError, Shape
from ...inputs import as_float32
from ..analysis.arguments import Arguments
from ..analysis.memory import Memory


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
