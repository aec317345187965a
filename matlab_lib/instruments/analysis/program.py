"""What is known about a reader's function before it runs. Every verb starts with `analyse`."""

import inspect
import linecache
from dataclasses import dataclass
from functools import partial
from numbers import Real
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from ...kernels.naming import Kernel, name_of
from ...parallel import is_prange
from .copies import Copier, is_jitted, undecorated
from .memory import SHAPED_MAKERS
from .uses import Uses, uses_of


@dataclass(frozen=True, eq=False)
class Program:
    name: str
    kernel: Kernel  # as it was given
    function: Kernel  # the same, without any Numba decorator
    codes: tuple[CodeType, ...]  # its own code, and then its helpers'
    signature: inspect.Signature
    uses: Uses
    is_parallel: bool  # it, or a helper, uses prange
    is_fastmath: bool
    ignored_options: tuple[str, ...]  # what its Numba decorators ask for that no engine does
    jitted: dict[str, bool]  # each function under a Numba decorator, and whether that says parallel=True
    named_values: tuple[object, ...]  # what the names in it and in its helpers mean

    @property
    def is_factory(self) -> bool:
        """Whether it makes kernels, as `kernels.tiled` does, and is not one itself."""
        return self.signature.return_annotation == Kernel

    @property
    def is_gufunc(self) -> bool:
        """Whether it is a generalised ufunc, such as `numba.guvectorize` makes."""
        return isinstance(self.kernel, np.ufunc) or type(self.kernel).__name__ == "GUFunc"

    @property
    def uses_thread_id(self) -> bool:
        names = (getattr(value, "__name__", "") for value in self.named_values if callable(value))
        return any(name in ("get_thread_id", "_get_thread_id") for name in names)

    @property
    def number_defaults(self) -> set[str]:
        """The parameters whose defaults are numbers."""
        parameters = self.signature.parameters.values()
        return {parameter.name for parameter in parameters if isinstance(parameter.default, Real)}

    @property
    def notes(self) -> list[str]:
        """What a reader must know to make sense of its machine code, or of its time."""
        notes = []
        if self.is_fastmath:
            notes.append(f"{self.name} is compiled with fastmath, as its decorator asks.")
        if self.ignored_options:
            options = ", ".join(self.ignored_options)
            notes.append(f"{self.name} is compiled without its decorator's {options}.")
        if self.jitted:
            notes.append(
                f"{self.name} is compiled without Numba's test for negative indices, and may be faster for "
                'that.\n  To do the same there, see "In plain Numba" in the guide to your own kernel.'
            )
            if any(value is maker for value in self.named_values for maker in SHAPED_MAKERS):
                notes.append("An array that it makes with no type is float32, unless dtype= says otherwise.")
            if self.is_parallel and not any(self.jitted.values()):
                notes.append("Threads may share its prange here. In Numba that needs parallel=True.")
        if self.uses_thread_id:
            notes.append("get_thread_id() is always 0 here, so all the threads share whatever it picks.")
        return notes

    def parameter_names(self, count: int) -> list[str] | None:
        """The names under which it would receive `count` arguments, or None if it does not take so many."""
        try:
            bound = self.signature.bind(*range(count)).arguments
        except TypeError:
            return None
        names = []
        for name, value in bound.items():
            if isinstance(value, tuple):  # *args takes several, which are called args0, args1 and so on
                names += [self._unused(f"{name}{n}") for n in range(len(value))]
            else:
                names.append(name)
        return names

    def _unused(self, name: str) -> str:
        """Counts and proofs tell buffers apart by name, so one that we make up must not be a parameter's."""
        while name in self.signature.parameters:
            name += "_"
        return name


def analyse(kernel: Kernel) -> Program:
    if not callable(kernel):
        raise TypeError(f"a kernel is a function, but this is a {type(kernel).__name__}")

    # Copying a kernel visits each helper, and each value that they name. Only the visit is wanted here.
    named_values: list[object] = []

    def remember(_name: str, value: object) -> object:
        named_values.append(value)
        return value

    copier = Copier(remember, detached=True)
    copier.kernel(kernel)
    is_parallel = any(is_prange(value) for value in named_values)

    options: dict[str, object] = {}
    for copied in copier.originals:
        linecache.checkcache(copied.__code__.co_filename)  # its module may have been edited and reloaded
        options |= vars(copied)["options"]
    is_fastmath = bool(options.pop("fastmath", False))
    if is_parallel:
        options.pop("parallel", None)

    callees: list[Any] = [value.func if isinstance(value, partial) else value for value in named_values]
    dispatchers = filter(is_jitted, callees)

    function = undecorated(kernel)
    unwrapped = inspect.unwrap(function, stop=_names_its_parameters)  # a decorator's wrapper takes *args
    signature = inspect.signature(undecorated(unwrapped), follow_wrapped=False)
    return Program(
        name=name_of(kernel),
        kernel=kernel,
        function=function,
        codes=tuple(original.__code__ for original in copier.originals.values()),
        signature=signature,
        uses=uses_of(_plain_function(unwrapped), signature.parameters),
        is_parallel=is_parallel,
        is_fastmath=is_fastmath,
        ignored_options=tuple(options),
        jitted={each.__name__: bool(each.targetoptions.get("parallel")) for each in dispatchers},
        named_values=tuple(named_values),
    )


def _names_its_parameters(function: Kernel) -> bool:
    return isinstance(function, FunctionType) and not function.__code__.co_flags & inspect.CO_VARARGS


def _plain_function(kernel: Kernel) -> object:
    """The function inside a `functools.partial` or a bound method."""
    if hasattr(kernel, "func"):
        return undecorated(kernel.func)
    return undecorated(getattr(kernel, "__func__", kernel))
