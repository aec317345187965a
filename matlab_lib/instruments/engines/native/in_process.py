"""A reader's kernel as machine code in their own process, on their own arrays. `ml.compile` returns one.

The first call with each kind of arguments checks them and compiles. Later calls only look the build up, which
is what keeps a call to a few microseconds.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, update_wrapper
from numbers import Integral, Real

import numpy as np

from ....elements import FLOAT32, FLOAT64, element_type
from ....errors import CompileError
from ...analysis.arguments import TypeRules
from ...analysis.copies import CompiledFunction
from ...analysis.forms import Binding
from ...analysis.program import Program
from .build import Build
from .compiling import compile_here
from .instrumentation import FAST, IN_PROCESS
from .kinds import ArrayKind, Kinds, kind_of_array
from .snapshot import frozen_copy
from .threads import on_threads


@dataclass(frozen=True)
class _Variant:
    """What serves one kind of arguments."""

    kinds: Kinds
    flat_positions: list[int]  # of the matrices that the kernel indexes flat
    idle_builds: list[Build]  # which variants with the same kinds share


class InProcessKernel(CompiledFunction):
    def __init__(
        self,
        program: Program,
        bind: Callable[[Sequence[object]], Binding],
        explain: Callable[[Binding], None],  # it raises any mistake that a short run in Python finds
        check_bounds: bool,
        threads: int,
    ) -> None:
        update_wrapper(self, program.kernel, updated=())
        self.py_func = program.kernel
        self._program = program
        self._kernel = frozen_copy(program)
        self._bind = bind
        self._explain = explain
        self._instrumentation = IN_PROCESS if check_bounds else FAST
        self._threads = threads
        self._variants: dict[tuple[object, ...], _Variant] = {}
        # A build has one set of status words, so a thread that finds every build busy compiles another.
        self._idle_builds: dict[Kinds, list[Build]] = {}

    def __repr__(self) -> str:
        return f"<compiled {self._program.name}{self._program.signature}>"

    def __call__(self, *args: object, **keywords: object) -> object:
        values = self._by_position(args, keywords) if keywords else list(args)
        key = (bool(keywords), *map(_description, values))
        if key not in self._variants:
            self._program.signature.bind(*args, **keywords)  # which raises TypeError if they do not fit
            self._variants[key] = self._new_variant(values)
        variant = self._variants[key]
        for position in variant.flat_positions:
            values[position] = np.asarray(values[position]).ravel()  # a view, since it is row-major

        try:
            build = variant.idle_builds.pop()
        except IndexError:
            build = self._compile(variant.kinds)
        try:
            return on_threads(self._threads, build.run, *values)
        except Exception:
            build.status.reset(max_iterations=None)
            raise
        finally:
            variant.idle_builds.append(build)

    def _by_position(self, args: Sequence[object], keywords: dict[str, object]) -> list[object]:
        """Defaults at the end are left out, so that they stay constants, as a vector's width must be."""
        bound = self._program.signature.bind(*args, **keywords)
        given = set(bound.arguments)
        bound.apply_defaults()
        names = list(bound.arguments)
        count = 1 + max(map(names.index, given))
        return list(bound.arguments.values())[:count]

    def _new_variant(self, values: Sequence[object]) -> _Variant:
        names = list(self._program.signature.parameters)[: len(values)]
        given = [_kind_of(name, value) for name, value in zip(names, values, strict=True)]
        binding = self._bind(values[: _positional_count(self._program)])

        flat_positions = []
        for position, (name, kind) in enumerate(zip(names, given, strict=True)):
            is_flat = not binding.is_shaped or name in binding.flattened
            if isinstance(kind, ArrayKind) and kind.ndim > 1 and is_flat:
                if kind.layout != "C":
                    raise ValueError(
                        f"{self._program.name} indexes {name} flat, but {name} is not row-major. "
                        f"Nothing is copied for you, so first set {name} = np.ascontiguousarray({name})"
                    )
                if not binding.is_shaped:
                    flat_positions.append(position)
                    given[position] = replace(kind, ndim=1)
        kinds = Kinds(tuple(given), _rules_for(given))
        if kinds not in self._idle_builds:
            try:
                self._idle_builds[kinds] = [self._compile_or_name_read_only(kinds, names)]
            except CompileError:
                self._explain(replace(binding, job=replace(binding.job, rules=kinds.rules)))
                raise
        return _Variant(kinds, flat_positions, self._idle_builds[kinds])

    def _compile(self, kinds: Kinds) -> Build:
        build = compile_here(self._kernel, kinds, self._instrumentation, self._program.name)
        if self._threads > 1 and build.obstacle:
            raise build.obstacle
        return build

    def _compile_or_name_read_only(self, kinds: Kinds, names: list[str]) -> Build:
        """A store into a read-only array does not compile, so see whether it would if they were writable."""
        try:
            return self._compile(kinds)
        except CompileError:
            pairs = zip(names, kinds.arguments, strict=True)
            read_only = [name for name, kind in pairs if isinstance(kind, ArrayKind) and kind.is_read_only]
            if not read_only:
                raise
        compile_with = partial(self._compile_with_read_only, kinds, names)
        compile_with([])  # if this fails too, its error is the one to show
        for name in read_only:
            try:
                compile_with([name])
            except CompileError:
                message = f"{self._program.name} may write to {name}, which is read-only"
                raise ValueError(message) from None
        return self._compile(kinds)

    def _compile_with_read_only(self, kinds: Kinds, names: list[str], read_only: list[str]) -> None:
        arguments = [
            replace(kind, is_read_only=name in read_only) if isinstance(kind, ArrayKind) else kind
            for name, kind in zip(names, kinds.arguments, strict=True)
        ]
        self._compile(replace(kinds, arguments=tuple(arguments)))


def _positional_count(program: Program) -> int:
    return sum(each.kind != each.KEYWORD_ONLY for each in program.signature.parameters.values())


def _description(value: object) -> object:
    """All that `_kind_of` looks at, found quickly."""
    if not isinstance(value, np.ndarray):
        return type(value)
    flags = value.flags  # whose number tells the layout, the alignment and whether it can be written
    return type(value), value.dtype, value.ndim, flags.num, flags.forc or value.strides


def _kind_of(name: str, value: object) -> ArrayKind | type[int] | type[float]:
    if isinstance(value, Integral):
        return int
    if isinstance(value, Real):
        return float
    if not isinstance(value, np.ndarray) or isinstance(value, np.ma.MaskedArray):
        given = type(value).__name__
        raise TypeError(
            f"{name} must be a NumPy array or a number, not a {given}. Nothing is converted for you"
        )
    element_type(value.dtype, f"the type of {name}")
    if value.ndim == 0:
        raise TypeError(f"{name} is an array with no axes. Pass {name}.item()")
    if not value.flags.aligned:
        raise ValueError(f"{name} does not start at a multiple of its elements' size")
    return replace(kind_of_array(value), is_read_only=not value.flags.writeable)


def _rules_for(kinds: Sequence[ArrayKind | type]) -> TypeRules:
    """As in a task with these types, so that the kernel means here what it meant to `check`."""
    dtypes = {kind.dtype for kind in kinds if isinstance(kind, ArrayKind)}
    return TypeRules(
        lanes_keep_type=dtypes != {FLOAT32}, makes_float32=FLOAT32 in dtypes and FLOAT64 not in dtypes
    )
