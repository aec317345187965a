"""The reader's function, understood once for every verb."""

import inspect
import linecache
from dataclasses import dataclass
from types import CodeType, FunctionType

from ..kernels.naming import Kernel, name_of
from ..parallel import is_prange
from .copies import Copier, undecorated
from .uses import Uses, uses_of


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    kernel: Kernel  # as it was given
    function: Kernel  # under any Numba decorator
    codes: tuple[CodeType, ...]  # its own and its helpers'
    signature: inspect.Signature
    uses: Uses
    is_shaped: bool  # it needs its arrays with their axes, even when it is given their sizes too
    is_parallel: bool  # it, or a helper, uses prange
    is_fastmath: bool
    ignored: tuple[str, ...]  # the options of Numba's decorators that no engine follows

    @property
    def is_factory(self) -> bool:
        return self.signature.return_annotation == Kernel

    @property
    def notes(self) -> list[str]:
        """What a reader must know to make sense of its machine code, or of its time."""
        notes = [f"{self.name} is compiled with fastmath, as its decorator asks."] * self.is_fastmath
        if self.ignored:
            notes.append(f"{self.name} is compiled without its decorator's {', '.join(self.ignored)}.")
        return notes

    def names(self, count: int) -> list[str] | None:
        """The names under which it would receive `count` arguments, or None if it does not take so many."""
        try:
            bound = self.signature.bind(*range(count)).arguments
        except TypeError:
            return None
        names = []
        for name, value in bound.items():
            names += [f"{name}{n}" for n in range(len(value))] if isinstance(value, tuple) else [name]
        return names


def understand(kernel: Kernel) -> Program:
    if not callable(kernel):
        raise TypeError(f"a kernel is a function, but this is a {type(kernel).__name__}")
    used: list[object] = []

    def note(_: str, value: object) -> object:
        used.append(value)
        return value

    copier = Copier(note, detached=True)
    copier.kernel(kernel)
    options: dict[str, object] = {}
    for copied in copier.originals:
        linecache.checkcache(copied.__code__.co_filename)  # its module may have been edited and reloaded
        options |= vars(copied)["options"]
    function = undecorated(kernel)
    described = inspect.unwrap(function, stop=_names_its_parameters)  # a decorator's wrapper takes *args
    signature = inspect.signature(undecorated(described), follow_wrapped=False)
    body = undecorated(getattr(described, "func", getattr(described, "__func__", described)))
    uses = uses_of(body, signature.parameters)
    if is_parallel := any(map(is_prange, used)):
        options.pop("parallel", None)
    is_fastmath = bool(options.pop("fastmath", False))
    return Program(
        name_of(kernel),
        kernel,
        function,
        tuple(f.__code__ for f in copier.originals.values()),
        signature,
        uses,
        bool(uses.shaped_by),
        is_parallel,
        is_fastmath,
        tuple(options),
    )


def _names_its_parameters(function: Kernel) -> bool:
    return isinstance(function, FunctionType) and not function.__code__.co_flags & inspect.CO_VARARGS
