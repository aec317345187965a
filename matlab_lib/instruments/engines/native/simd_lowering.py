"""The simd words as LLVM vector instructions."""

import inspect
import operator
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from .... import simd
from .allocation import allocate
from .buffers import BufferType, Elements
from .reporting import INT, fault_if

FLOAT, LANE = ir.FloatType(), ir.IntType(32)
WIDTH_RULE = "a vector's width must be a constant, such as 8 or a name that is set outside the kernel"


class VectorType(types.Type):
    def __init__(self, width: int) -> None:
        # LLVM splits a wide vector into registers only if its width is a power of two, and otherwise into
        # single floats. So a vector is held in parts that are: 24 lanes as 16 and 8.
        self.width = width
        self.parts = [
            ir.VectorType(FLOAT, 1 << bit) for bit in reversed(range(width.bit_length())) if width >> bit & 1
        ]
        super().__init__(name=f"vector of {width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    """A vector in registers, but an array in a list, whose memory is not aligned for vectors."""

    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, ir.LiteralStructType(vector.parts))

    def get_data_type(self) -> Any:
        return ir.ArrayType(FLOAT, self.fe_type.width)

    def as_data(self, builder: Any, value: Any) -> Any:
        return cgutils.pack_array(builder, _lanes(builder, value))

    def from_data(self, builder: Any, value: Any) -> Any:
        return _vector(builder, cgutils.unpack_tuple(builder, value))


def _parts(builder: Any, vector: Any) -> list:
    return cgutils.unpack_tuple(builder, vector)


def _lanes(builder: Any, vector: Any) -> list:
    parts = _parts(builder, vector)
    return [builder.extract_element(part, LANE(lane)) for part in parts for lane in range(part.type.count)]


def _vector(builder: Any, lanes: list) -> Any:
    parts, values = [], iter(lanes)
    for kind in VectorType(len(lanes)).parts:
        part = ir.Constant(kind, ir.Undefined)
        for lane in range(kind.count):
            part = builder.insert_element(part, next(values), LANE(lane))
        parts.append(part)
    return cgutils.make_anonymous_struct(builder, parts)


def _part_by_part(builder: Any, emit: Callable, *vectors: Any) -> Any:
    columns = zip(*(_parts(builder, vector) for vector in vectors), strict=True)
    return cgutils.make_anonymous_struct(builder, [emit(*column) for column in columns])


def _fit(role: str, kind: Any) -> Any:
    """The type in which an argument of this role is passed, or None if it does not fit the role."""
    if role == "width":
        if isinstance(kind, types.IntegerLiteral) and 0 < kind.literal_value <= simd.MAX_WIDTH:
            return kind
        raise TypingError(WIDTH_RULE)
    if role == "index":
        return types.int64 if isinstance(kind, types.Integer) else None
    if role in ("number", "either") and isinstance(kind, types.Integer | types.Float):
        return types.float32
    if role == "array":
        return kind if isinstance(kind, types.Array) else None
    if role == "buffer":
        is_flat = isinstance(kind, types.Array) and kind.ndim == 1
        return kind if is_flat and kind.dtype == types.float32 else None
    return kind if role != "number" and isinstance(kind, VectorType) else None


def _word(function: Callable, roles: str, result: Any = VectorType) -> Callable:
    """Declare a word's arguments and result to Numba. The decorated function emits its instructions."""
    pysig = inspect.signature(function) if inspect.isfunction(function) else None

    class Template(AbstractTemplate):
        prefer_literal = True

        def generic(self, args: tuple, kws: dict) -> Any:
            args = pysig.bind(*args, **kws).args if pysig else args
            kinds = [_fit(role, kind) for role, kind in zip(roles.split(), args, strict=False)]
            widths = {k.width for k in kinds if isinstance(k, VectorType)}
            widths |= {k.literal_value for k in kinds if isinstance(k, types.IntegerLiteral)}
            if None in kinds or len(widths) > 1 or (result is VectorType and not widths):
                return None
            made = VectorType(*widths) if result is VectorType else result
            return signature(made, *kinds).replace(pysig=pysig)

    def register(emit: Callable) -> Callable:
        infer_global(function)(Template)
        if pysig:
            lower_builtin(function, types.VarArg(types.Any))(emit)
        return emit

    return register


def _pointers(elements: Elements, start: Any, stride: Any, width: int) -> list:
    builder = elements.builder
    return [elements.pointer([builder.add(start, builder.mul(stride, INT(lane)))]) for lane in range(width)]


def _part_pointers(elements: Elements, start: Any, width: int) -> Iterator[Any]:
    for kind in VectorType(width).parts:
        yield elements.builder.bitcast(elements.pointer([start]), kind.as_pointer())
        start = elements.builder.add(start, INT(kind.count))


@_word(simd.load, "buffer index width")
@_word(simd.gather, "buffer index index width")
def _read(context: Any, builder: Any, sig: Any, args: list) -> Any:
    elements, width = Elements(context, builder, sig.args[0], args[0]), sig.return_type.width
    start, stride = args[1], args[2] if len(args) == 4 else INT(1)
    elements.access([start], False, stride, width)
    if len(args) == 3 and elements.is_contiguous:
        parts = [builder.load(pointer, align=4) for pointer in _part_pointers(elements, start, width)]
        return cgutils.make_anonymous_struct(builder, parts)
    return _vector(builder, [builder.load(pointer) for pointer in _pointers(elements, start, stride, width)])


@_word(simd.store, "buffer index vector", types.none)
@_word(simd.scatter, "buffer index index vector", types.none)
def _write(context: Any, builder: Any, sig: Any, args: list) -> Any:
    elements, vector, width = Elements(context, builder, sig.args[0], args[0]), args[-1], sig.args[-1].width
    start, stride = args[1], args[2] if len(args) == 4 else INT(1)
    elements.access([start], True, stride, width)
    if len(args) == 3 and elements.is_contiguous:
        pairs = zip(_parts(builder, vector), _part_pointers(elements, start, width), strict=True)
    else:
        pairs = zip(_lanes(builder, vector), _pointers(elements, start, stride, width), strict=True)
    for value, pointer in pairs:
        builder.store(value, pointer, align=4)
    return context.get_dummy_value()


def _broadcast(builder: Any, value: Any, vector: VectorType) -> Any:
    if value.type != FLOAT:
        return value
    (one,) = _parts(builder, _vector(builder, [value]))
    masks = [ir.Constant(ir.VectorType(LANE, kind.count), None) for kind in vector.parts]
    return cgutils.make_anonymous_struct(builder, [builder.shuffle_vector(one, one, mask) for mask in masks])


@_word(simd.splat, "number width")
def _splat(context: Any, builder: Any, sig: Any, args: list) -> Any:
    return _broadcast(builder, args[0], sig.return_type)


@_word(simd.fma, "vector vector vector")
def _fma(context: Any, builder: Any, sig: Any, args: list) -> Any:
    def emit(*parts: Any) -> Any:
        # fmuladd fuses where the processor can. Plain fma would call a slow library routine where it cannot.
        kind = parts[0].type
        name, prototype = f"llvm.fmuladd.v{kind.count}f32", ir.FunctionType(kind, [kind] * 3)
        return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), parts)

    return _part_by_part(builder, emit, *args)


@_word(simd.minimum, "vector vector")
def _minimum(context: Any, builder: Any, sig: Any, args: list) -> Any:
    return _part_by_part(builder, lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), *args)


@_word(simd.maximum, "vector vector")
def _maximum(context: Any, builder: Any, sig: Any, args: list) -> Any:
    return _part_by_part(builder, lambda x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), *args)


@_word(operator.neg, "vector")
@lower_builtin(operator.neg, VectorType)
def _negate(context: Any, builder: Any, sig: Any, args: list) -> Any:
    return _part_by_part(builder, builder.fneg, *args)


@_word(simd.lane_sum, "vector", types.float32)
def _lane_sum(context: Any, builder: Any, sig: Any, args: list) -> Any:
    total, *rest = _lanes(builder, args[0])
    for lane in rest:
        total = builder.fadd(total, lane)
    return total


@_word(simd.prefetch, "buffer index", types.none)
def _prefetch(context: Any, builder: Any, sig: Any, args: list) -> Any:
    data = Elements(context, builder, sig.args[0], args[0]).array.data
    pointer = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, LANE, LANE, LANE])
    for_reading, into_every_level, is_data = LANE(0), LANE(3), LANE(1)
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, for_reading, into_every_level, is_data])
    return context.get_dummy_value()


@_word(simd.scratch, "array index", BufferType())
def _scratch(context: Any, builder: Any, sig: Any, args: list) -> Any:
    array = allocate(context, builder, BufferType(), [args[1]])
    cgutils.memset(builder, array.data, builder.mul(args[1], INT(4)), 0)
    return array._getvalue()


def _operator(function: Callable, instruction: str) -> None:
    @_word(function, "either either")
    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.float32)
    @lower_builtin(function, types.float32, VectorType)
    def emit(context: Any, builder: Any, sig: Any, args: list) -> Any:
        vectors = [_broadcast(builder, x, sig.return_type) for x in args]
        return _part_by_part(builder, getattr(builder, instruction), *vectors)


for _name in ("add", "sub", "mul", "truediv"):
    _operator(getattr(operator, _name), f"f{_name[-3:]}")
    _operator(getattr(operator, f"i{_name}"), f"f{_name[-3:]}")


@_word(operator.getitem, "vector index", types.float32)
@lower_builtin(operator.getitem, VectorType, types.Integer)
def _lane(context: Any, builder: Any, sig: Any, args: list) -> Any:
    width = INT(sig.args[0].width)
    outside = builder.icmp_unsigned(">=", args[1], width)
    fault_if(context, builder, outside, False, [INT(0), INT(0), INT(4), INT(1)], [args[1]], [width], [INT(4)])
    lanes = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, _lanes(builder, args[0])))
    return builder.load(builder.gep(lanes, [INT(0), args[1]]))


@_word(len, "vector", types.int64)
@lower_builtin(len, VectorType)
def _width(context: Any, builder: Any, sig: Any, args: list) -> Any:
    return INT(sig.args[0].width)
