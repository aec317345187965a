"""The forms that a kernel can take, and the choice of one for a given job.

A verb has a job for a kernel: input arrays, an output, and sizes. Kernels differ in which of those they take,
in what order, and whether they want arrays flat or with their axes. FORMS lists every way that is understood,
and a kernel is called in the first one that fits its parameters and what its source does with them.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from numbers import Integral, Real

import numpy as np

from ...elements import FLOAT32
from ...errors import Shape
from ...inputs import as_real_array
from .arguments import Arguments, TypeRules
from .conversion import conversion_notes, converted
from .memory import Memory
from .program import Program


class Role(Enum):
    OPERANDS = auto()  # the inputs and the output, in the job's own order
    INPUTS = auto()  # a kernel that takes these alone returns its answer
    SIZES = auto()


OPERANDS, INPUTS, SIZES = Role


@dataclass(frozen=True)
class Form:
    takes: tuple[Role, ...]
    is_shaped: bool  # its arrays come with their axes, and not flat


FORMS = (
    Form((OPERANDS, SIZES), is_shaped=False),  # f(a, b, c, M, N, K), as in the course
    Form((OPERANDS, SIZES), is_shaped=True),  # f(A, B, C, M, N, K)
    Form((SIZES, OPERANDS), is_shaped=False),  # f(M, N, K, a, b, c)
    Form((SIZES, OPERANDS), is_shaped=True),  # f(M, N, K, A, B, C)
    Form((OPERANDS,), is_shaped=True),  # f(A, B, C)
    Form((INPUTS, SIZES), is_shaped=False),  # c = f(a, b, M, N, K)
    Form((INPUTS, SIZES), is_shaped=True),  # C = f(A, B, M, N, K)
    Form((SIZES, INPUTS), is_shaped=False),  # c = f(M, N, K, a, b)
    Form((SIZES, INPUTS), is_shaped=True),  # C = f(M, N, K, A, B)
    Form((INPUTS,), is_shaped=True),  # C = f(A, B)
)
# A kernel that fits no form, but has a parameter for every value, is given them all in the usual order.
_LAST_RESORT = FORMS[:2]


@dataclass(frozen=True)
class Job:
    """What a verb has to offer a kernel. `values` are the operands, and then the sizes."""

    values: Sequence[object]
    size_names: Sequence[str] = ()
    output: int | None = None  # the position of an output that is not an input too
    is_verbatim: bool = False  # the reader chose the values for this very kernel, so their roles are unknown
    terms: int = 0  # M * N * K, if it is known to be a plain product. Limits go by this
    dtype: np.dtype | None = FLOAT32  # what each array becomes. None keeps its own
    rules: TypeRules = TypeRules()

    def positions(self, role: Role) -> Sequence[int]:
        """Where the values with this role are."""
        operands = range(len(self.values) - len(self.size_names))
        if role is OPERANDS:
            return operands
        if role is INPUTS:
            return [at for at in operands if at != self.output]
        return range(len(operands), len(self.values))


@dataclass(frozen=True)
class Binding:
    """A job, matched to one kernel's parameters."""

    job: Job
    order: tuple[int, ...]  # for each parameter, the position of its value in the job
    names: list[str]  # of those parameters
    is_shaped: bool
    flattened: frozenset[str] = frozenset()  # the parameters that it ravels or reshapes

    @property
    def given(self) -> dict[str, object]:
        """The value for each parameter, as the verb was given it."""
        return {name: self.job.values[at] for name, at in zip(self.names, self.order, strict=True)}

    @property
    def flat_names(self) -> set[str]:
        """The parameters whose arrays the kernel indexes flat, and which must therefore be row-major."""
        return set(self.flattened if self.is_shaped else self.names)

    @property
    def notes(self) -> list[str]:
        """What `arguments` changes in the job's arrays."""
        return conversion_notes(self.given, self.job.dtype, self.flat_names)

    def arguments(self, values: Sequence[object] | None = None, output: int | None = None) -> Arguments:
        """The job's values, or others like them, converted for a run.

        If the caller wants the kernel's answer, `output` is the position of the array that it goes in.
        """
        values = self.job.values if values is None else values
        arguments = []
        output_buffer, buffers = None, 0
        for name, at in zip(self.names, self.order, strict=True):
            value = converted(name, values[at], self.job.dtype)
            if isinstance(value, Memory):
                if name in self.flat_names:
                    value = value.in_row_major()
                value = replace(value, name=name, is_shaped=self.is_shaped)
                if at == output:
                    output_buffer = buffers
                buffers += 1
            arguments.append(value)
        return Arguments(tuple(arguments), self.order, self.job.terms, output_buffer, self.job.rules)


def fitting_forms(program: Program, job: Job) -> list[Binding]:
    """A binding for each form that fits, in the order of FORMS. It raises TypeError if there is none."""
    if not program.is_factory or job.is_verbatim:
        bindings = _bindings(program, job, FORMS)
        fitting = [binding for binding in bindings if _suits_parameters(program, binding)]
        if fitting := fitting or _bindings(program, job, _LAST_RESORT):
            return fitting
    raise _mismatch(program, len(job.values))


def _bindings(program: Program, job: Job, forms: Sequence[Form]) -> list[Binding]:
    """For each form that has as many values as the kernel takes, and gives it axes if it needs them."""
    needs_axes = _needs_axes(program, job)
    bindings = []
    for form in forms:
        order = tuple(at for role in form.takes for at in job.positions(role))
        names = program.parameter_names(len(order))
        if names is not None and (form.is_shaped or not needs_axes):
            bindings.append(Binding(job, order, names, form.is_shaped, frozenset(program.uses.flattened)))
    return bindings


def _needs_axes(program: Program, job: Job) -> bool:
    uses = program.uses
    if uses.shaped_by:
        return True
    if not job.is_verbatim or any(isinstance(value, Real) for value in job.values):
        return False
    # NumPy on whole arrays or rows, as in `return A.T` or `A[i] * x`, would mean nothing on flat arrays.
    is_on_whole_arrays = uses.is_complete and uses.returns and not uses.picks_elements
    is_on_rows = uses.seems_to_want_rows or bool(uses.with_items - program.number_defaults)
    return is_on_whole_arrays or (is_on_rows and not uses.flat_index)


def _suits_parameters(program: Program, binding: Binding) -> bool:
    """Whether no array would go to a parameter that looks like a size, nor a size to an array or setting."""
    if binding.job.is_verbatim:
        return True
    size_names = {name.lower() for name in binding.job.size_names}
    for name, at in zip(binding.names, binding.order, strict=True):
        is_array = name in program.uses.arrays
        is_named_as_size = name.lower() in size_names
        has_number_default = name in program.number_defaults
        if at in binding.job.positions(SIZES):
            # In f(A, B, C, TM=4, TN=4, TK=4), the last three are settings of its own, and not the sizes.
            is_setting = binding.is_shaped and has_number_default and not is_named_as_size
            if is_array or is_setting:
                return False
        elif isinstance(binding.job.values[at], Real):  # one of a task's scalars
            if is_array:
                return False
        elif not is_array and (name in program.uses.sizes or is_named_as_size or has_number_default):
            return False
    return True


def _mismatch(program: Program, count: int) -> TypeError:
    parameters = ", ".join(program.signature.parameters)
    message = f"{program.name} takes ({parameters}), but is given {count} arguments"
    if program.is_factory:
        message += f". It makes kernels, so call it first: {program.name}(...)"
    return TypeError(message)


def product_job(A: object, B: object, C: object, M: int, N: int, K: int) -> Job:
    return Job((A, B, C, M, N, K), ["M", "N", "K"], output=2, terms=M * N * K)


def job_in(program: Program, args: Sequence[object], dtype: np.dtype | None = FLOAT32) -> Job:
    """The job that a reader means by these arguments to a verb such as `trace`. Nothing large is copied."""
    return replace(_job_in(program, args, dtype), dtype=dtype, rules=TypeRules.for_dtype(dtype))


def _job_in(program: Program, args: Sequence[object], dtype: np.dtype | None) -> Job:
    names = program.parameter_names(len(args))
    shapes = _array_shapes(args, names)
    sizes = [int(arg) for arg in args[len(shapes) :] if isinstance(arg, Integral)]
    terms = _product_terms(program, names, shapes, sizes)

    # Arrays and then their sizes, as from `ml.operands`, can be passed on in any form.
    lengths = {length for shape in shapes for length in shape}
    is_arrays_then_sizes = bool(sizes) and len(shapes) + len(sizes) == len(args) and set(sizes) <= lengths
    takes_fewer_or_more = not names
    takes_sizes_first = bool(names and names[0] in program.uses.sizes)
    is_whole_product = len(args) == 6  # three arrays and three sizes, whose order only the forms can settle
    if is_arrays_then_sizes and (takes_fewer_or_more or takes_sizes_first or is_whole_product):
        size_names = ["M", "N", "K"] if len(sizes) == 3 else ["?"] * len(sizes)  # "?" is no parameter's name
        return Job(args, size_names, output=len(shapes) - 1, terms=terms)

    if names is not None:
        return Job(args, is_verbatim=True, terms=terms)

    # The matrices of a product are enough, because the output and the sizes follow from them.
    if len(shapes) == len(args) and (product := _product_sizes(shapes)):
        M, N, K = product
        C = args[2] if len(args) == 3 else np.zeros((M, N), _output_type(args, dtype))
        job = product_job(args[0], args[1], C, M, N, K)
        try:
            fitting_forms(program, job)
        except TypeError:
            raise _mismatch(program, len(args)) from None
        return job
    raise _mismatch(program, len(args))


def _output_type(inputs: Sequence[object], dtype: np.dtype | None) -> np.dtype:
    """Where each array keeps its own type, it is that of NumPy's `A @ B`."""
    if dtype is not None:
        return dtype
    return np.result_type(*(x.dtype if isinstance(x, Memory) else np.asarray(x).dtype for x in inputs))


def _product_terms(program: Program, names: list[str] | None, shapes: list[Shape], sizes: list[int]) -> int:
    """M * N * K if arrays of these shapes, and these sizes, look like a plain product's. Otherwise 0."""
    if names and len(shapes) == len(sizes) == 3:
        M, N, K = sizes
        has_room = [math.prod(shape) for shape in shapes] == [M * K, K * N, M * N]
        return M * N * K if has_room or names[3:] == ["M", "N", "K"] else 0
    product = _product_sizes(shapes)
    if not product:
        return 0
    is_rearranged = names is None and len(sizes) == 3
    has_answer = len(shapes) == 3 or program.uses.returns
    may_need_axes = program.uses.shaped_by or not program.uses.is_complete
    looks_like_product = may_need_axes and program.uses.loop_depth >= 3 and has_answer
    return math.prod(product) if is_rearranged or looks_like_product else 0


def _array_shapes(args: Sequence[object], names: list[str] | None) -> list[Shape]:
    shapes = []
    for at, arg in enumerate(args):
        if isinstance(arg, np.ndarray | Memory):
            shapes.append(arg.shape)
        elif not isinstance(arg, Real):
            shapes.append(as_real_array(arg, names[at] if names else "an argument").shape)
    return shapes


def _product_sizes(shapes: list[Shape]) -> tuple[int, int, int] | None:
    """M, N and K if these are the shapes of A and B, or of A, B and C."""
    match shapes:
        case [(M, K), (rows, N), *rest] if rows == K and rest in ([], [(M, N)]):
            return M, N, K
    return None
