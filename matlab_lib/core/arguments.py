"""How a verb's arguments reach a kernel: which of them it takes, in what order, and flat or shaped."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real

import numpy as np

from ..errors import Shape, as_float32
from .memory import Memory
from .program import Program

Argument = Memory | int | float


class Operand(np.ndarray):
    """A matrix that remembers more than its values."""

    pad: Sequence[float] | np.ndarray = ()  # what lies in memory after its last element
    rounded: int | None = None  # a whole number among those it was made from, which float32 changed


@dataclass(frozen=True)
class Arguments:
    """What a kernel is called with. A run works on copies, so these never change."""

    values: tuple[Argument, ...]
    order: tuple[int, ...]  # the position of each among the verb's own arguments
    terms: int = 0  # M * N * K if this is a plain product
    output: int | None = None  # which of the memories gets a task's answer. None if the kernel returns it

    @property
    def memories(self) -> list[Memory]:
        return [value for value in self.values if isinstance(value, Memory)]

    @property
    def views(self) -> list[np.ndarray | int | float]:
        return [value.view if isinstance(value, Memory) else value for value in self.values]

    @property
    def elements(self) -> int:
        return sum(len(memory.values) for memory in self.memories)

    def copy(self) -> "Arguments":
        return replace(self, values=tuple(x.copy() if isinstance(x, Memory) else x for x in self.values))


@dataclass(frozen=True)
class Form:
    """One way to call a kernel."""

    order: tuple[int, ...]  # for each parameter, its position among the verb's arguments
    names: list[str]
    is_shaped: bool


def form_of(program: Program, arrays: int, sizes: Sequence[str], *, is_in_place: bool = False) -> Form:
    """How `program` takes some arrays, of which the last is the output, and then these sizes.

    It may leave out the sizes, and the output if it returns that, and it may take the sizes first.
    """
    buffers, numbers = tuple(range(arrays)), tuple(range(arrays, arrays + len(sizes)))
    inputs = buffers if is_in_place else buffers[:-1]
    orders = [buffers + numbers, numbers + buffers, buffers, inputs + numbers, numbers + inputs, inputs]
    size_names = {name.lower() for name in sizes}
    knobs = {p.name for p in program.signature.parameters.values() if isinstance(p.default, Real)}

    def fits(at: int, name: str) -> bool:
        if at >= arrays:  # in f(A, B, C, TM=4, TN=4, TK=4), the last three are not the sizes
            is_knob = program.is_shaped and name in knobs and name.lower() not in size_names
            return name not in program.uses.arrays and not is_knob
        is_size = name in program.uses.sizes or name.lower() in size_names or name in knobs
        return name in program.uses.arrays or not is_size

    possible = [(order, names) for order in orders if (names := program.names(len(order))) is not None]
    if not program.is_factory:
        for order, names in possible:
            if all(map(fits, order, names)):
                return Form(order, names, program.is_shaped or not set(numbers) <= set(order))
        if possible and possible[0][0] == orders[0]:
            return Form(*possible[0], program.is_shaped)
    raise _mismatch(program, len(orders[0]))


def _mismatch(program: Program, count: int) -> TypeError:
    takes = f"{program.name} takes ({', '.join(program.signature.parameters)})"
    hint = f". It makes kernels, so call it first: {program.name}(...)" if program.is_factory else ""
    return TypeError(f"{takes}, but is given {count} arguments{hint}")


def product_form(program: Program) -> Form:
    return form_of(program, 3, "MNK")


def arrange(form: Form, args: Sequence[object], terms: int = 0, output: int | None = None) -> Arguments:
    """`output` is a position among `args`."""
    values = tuple(
        _argument(name, args[at], form.is_shaped) for name, at in zip(form.names, form.order, strict=True)
    )
    arrays = [at for at, value in zip(form.order, values, strict=True) if isinstance(value, Memory)]
    return Arguments(values, form.order, terms, arrays.index(output) if output in arrays else None)


def fit(program: Program, args: Sequence[object]) -> tuple[Form, Sequence[object], int]:
    """For any arguments: the form in which `program` takes them, those arguments in full, and their terms.

    Nothing large is copied here, so that a verb can refuse what is past its limit at once.
    """
    names = program.names(len(args))
    arrays = [arg for arg in args if not isinstance(arg, Real)]
    sizes = [int(arg) for arg in args[len(arrays) :] if isinstance(arg, Integral)]
    shapes = [
        _shape(arg, (names or [])[at : at + 1]) for at, arg in enumerate(args) if not isinstance(arg, Real)
    ]
    product = _product_sizes(shapes)
    is_product = program.is_shaped and program.uses.loops > 2 and (len(arrays) == 3 or program.uses.returns)
    terms = math.prod(product) if product and (is_product or (len(sizes) == 3 and not names)) else 0
    if len(arrays) == len(sizes) == 3 and names:
        (M, N, K), counts = sizes, list(map(math.prod, shapes))
        terms = M * N * K if names[3:] == ["M", "N", "K"] or counts == [M * K, K * N, M * N] else 0
    is_task_like = sizes and len(arrays) + len(sizes) == len(args) and set(sizes) <= set(sum(shapes, ()))
    if is_task_like and (not names or len(args) == 6 or names[0] in program.uses.sizes):
        return form_of(program, len(arrays), "MNK" if len(sizes) == 3 else "?" * len(sizes)), args, terms
    if names is not None:
        uses = program.uses  # NumPy on whole arrays, as in `return A.T`, means nothing if they come flat
        is_whole = uses.is_complete and uses.returns and not uses.picks and len(arrays) == len(args)
        return Form(tuple(range(len(args))), names, program.is_shaped or is_whole), args, terms
    if product and len(arrays) == len(args):  # f(A, B, C), or all six, given only A and B
        C = arrays[2:] or [np.zeros(product[:2], np.float32)]
        try:
            return product_form(program), [*arrays[:2], *C, *product], math.prod(product)
        except TypeError:
            pass
    raise _mismatch(program, len(args))


def _shape(array: object, names: list[str]) -> Shape:
    return (
        array.shape
        if isinstance(array, np.ndarray | Memory)
        else as_float32(array, "".join(names) or "an argument").shape
    )


def _product_sizes(shapes: list[Shape]) -> Shape:
    """M, N and K if these are the shapes of A and B, or of A, B and C."""
    match shapes:
        case [(M, K), (rows, N), *rest] if rows == K and rest in ([], [(M, N)]):
            return M, N, K
    return ()


def elements(args: Sequence[object]) -> int:
    """How many the arrays among `args` hold, found without copying them."""
    return sum(arg.size for arg in args if isinstance(arg, np.ndarray))


def first_rounded(given: object) -> int | None:
    """The first whole number in an array of them that float32 cannot hold exactly."""
    if isinstance(given, Operand):
        return given.rounded
    array = np.asarray(given)
    large = array[(array > 2**24) | (array < -(2**24))].tolist() if array.dtype.kind in "iuO" else []
    return next((x for x in large if isinstance(x, int) and int(np.float32(x)) != x), None)


def converted(name: str, value: object) -> Argument:
    if isinstance(value, Integral):
        return int(value)
    if isinstance(value, Real):
        return float(value)
    array = as_float32(value, name)
    pad = value.pad if isinstance(value, Operand) else ()
    return Memory(name, np.append(array, pad).astype(np.float32) if len(pad) else array.ravel(), array.shape)


def _argument(name: str, value: object, is_shaped: bool) -> Argument:
    value = value if isinstance(value, Memory) else converted(name, value)
    return replace(value, name=name, is_shaped=is_shaped) if isinstance(value, Memory) else value
