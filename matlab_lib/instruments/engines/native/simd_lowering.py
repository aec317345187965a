"""The simd words as LLVM vector instructions. `_declare` gives Numba each one's types and its emitter."""

import inspect
import operator
from collections.abc import Callable, Iterator

from llvmlite import ir as llvm
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.core.cpu import CPUContext
from numba.core.errors import TypingError
from numba.core.typing.templates import AbstractTemplate, Signature, infer_global, signature
from numba.extending import lower_builtin, models, register_model

from .... import simd
from ....cache import FLOAT_BYTES
from .allocation import allocate
from .buffers import BufferType, Elements
from .emitting import INT, INT32, Emitter, Values
from .faults import may_give_verdict
from .reporting import stop_if_outside

FLOAT = llvm.FloatType()
WIDTH_RULE = "a vector's width must be a constant, such as 8 or a name that is set outside the kernel"


class VectorType(types.Type):
    """LLVM splits a wide vector into registers only if its width is a power of two, and otherwise into
    single floats. So a vector is a struct of parts whose widths are: 24 lanes are held as 16 and 8."""

    def __init__(self, width: int) -> None:
        self.width = width
        powers = [2**bit for bit in reversed(range(width.bit_length()))]
        self.parts = [llvm.VectorType(FLOAT, power) for power in powers if width & power]
        super().__init__(name=f"vector of {width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    """A vector in registers, but an array in a list, whose memory is not aligned for vectors."""

    def __init__(self, manager: object, vector: VectorType) -> None:
        super().__init__(manager, vector, llvm.LiteralStructType(vector.parts))

    def get_data_type(self) -> llvm.ArrayType:
        return llvm.ArrayType(FLOAT, self.fe_type.width)

    def as_data(self, builder: IRBuilder, value: Value) -> Value:
        return cgutils.pack_array(builder, _lanes(builder, value))

    def from_data(self, builder: IRBuilder, value: Value) -> Value:
        return _from_lanes(builder, cgutils.unpack_tuple(builder, value))


def _parts(builder: IRBuilder, vector: Value) -> list[Value]:
    return cgutils.unpack_tuple(builder, vector)


def _lanes(builder: IRBuilder, vector: Value) -> list[Value]:
    parts = _parts(builder, vector)
    return [builder.extract_element(part, INT32(lane)) for part in parts for lane in range(part.type.count)]


def _from_lanes(builder: IRBuilder, lanes: Values) -> Value:
    remaining = iter(lanes)
    parts = []
    for kind in VectorType(len(lanes)).parts:
        part = llvm.Constant(kind, llvm.Undefined)
        for lane in range(kind.count):
            part = builder.insert_element(part, next(remaining), INT32(lane))
        parts.append(part)
    return cgutils.make_anonymous_struct(builder, parts)


def _part_by_part(builder: IRBuilder, emit: Callable[..., Value], vectors: Values) -> Value:
    """The vector whose first part is `emit` of the first parts of these, and so on."""
    operands = zip(*(_parts(builder, vector) for vector in vectors), strict=True)
    return cgutils.make_anonymous_struct(builder, [emit(*parts) for parts in operands])


def _passed_as(role: str, kind: types.Type) -> types.Type | None:
    """The type in which an argument of this role is passed, or None if it does not fit the role."""
    match role, kind:
        case "width", types.IntegerLiteral() if 0 < kind.literal_value <= simd.MAX_WIDTH:
            return kind
        case "width", _:
            raise TypingError(WIDTH_RULE)
        case "index", types.Integer():
            return types.int64
        case "number" | "either", types.Integer() | types.Float():
            return types.float32
        case ("vector" | "either", VectorType()) | ("array", types.Array()):
            return kind
        case "buffer", types.Array() if kind.ndim == 1 and kind.dtype == types.float32:
            return kind
    return None


@may_give_verdict  # on a call with the wrong arguments
def _in_order(
    parameters: inspect.Signature, args: tuple[types.Type, ...], keywords: dict[str, types.Type]
) -> tuple[types.Type, ...]:
    return parameters.bind(*args, **keywords).args


def _declare(
    function: Callable[..., object], roles: str, returns: types.Type | None = None
) -> Callable[[Emitter], Emitter]:
    """Tell Numba the role of each argument. The result is a vector of their width, unless `returns` is given.

    A simd word is lowered by the decorated function whatever its types. Python's own, such as `len` and the
    operators, have other meanings too, so they also need a `lower_builtin` that names the types.
    """
    parameters = inspect.signature(function) if inspect.isfunction(function) else None

    class SimdTemplate(AbstractTemplate):
        prefer_literal = True  # so that a constant width arrives with its value

        def generic(self, args: tuple[types.Type, ...], kws: dict[str, types.Type]) -> Signature | None:
            if parameters:
                args = _in_order(parameters, args, kws)
            kinds = [_passed_as(role, kind) for role, kind in zip(roles.split(), args, strict=False)]
            widths = {kind.width for kind in kinds if isinstance(kind, VectorType)}
            widths |= {kind.literal_value for kind in kinds if isinstance(kind, types.IntegerLiteral)}
            if None in kinds or len(widths) > 1 or (returns is None and not widths):
                return None
            result = VectorType(widths.pop()) if returns is None else returns
            return signature(result, *kinds).replace(pysig=parameters)

    def register(emit: Emitter) -> Emitter:
        infer_global(function)(SimdTemplate)
        if parameters:
            lower_builtin(function, types.VarArg(types.Any))(emit)
        return emit

    return register


def _lane_pointers(elements: Elements, start: Value, stride: Value, width: int) -> list[Value]:
    builder = elements.builder
    return [elements.pointer([builder.add(start, builder.mul(stride, INT(lane)))]) for lane in range(width)]


def _part_pointers(elements: Elements, start: Value, width: int) -> Iterator[Value]:
    for kind in VectorType(width).parts:
        yield elements.builder.bitcast(elements.pointer([start]), kind.as_pointer())
        start = elements.builder.add(start, INT(kind.count))


@_declare(simd.load, "buffer index width")
@_declare(simd.gather, "buffer index index width")
def _load(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    elements = Elements(context, builder, sig.args[0], args[0])
    is_gather = len(args) == 4
    start, width = args[1], sig.return_type.width
    stride = args[2] if is_gather else INT(1)
    elements.check([start], is_write=False, stride=stride, width=width)
    elements.report([start], is_write=False, stride=stride, width=width)
    if is_gather or not elements.is_contiguous:
        lanes = [builder.load(pointer) for pointer in _lane_pointers(elements, start, stride, width)]
        return _from_lanes(builder, lanes)
    parts = [builder.load(pointer, align=FLOAT_BYTES) for pointer in _part_pointers(elements, start, width)]
    return cgutils.make_anonymous_struct(builder, parts)


@_declare(simd.store, "buffer index vector", types.none)
@_declare(simd.scatter, "buffer index index vector", types.none)
def _store(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    elements = Elements(context, builder, sig.args[0], args[0])
    is_scatter = len(args) == 4
    start, vector, width = args[1], args[-1], sig.args[-1].width
    stride = args[2] if is_scatter else INT(1)
    elements.check([start], is_write=True, stride=stride, width=width)
    elements.report([start], is_write=True, stride=stride, width=width)
    if is_scatter or not elements.is_contiguous:
        pairs = zip(_lanes(builder, vector), _lane_pointers(elements, start, stride, width), strict=True)
    else:
        pairs = zip(_parts(builder, vector), _part_pointers(elements, start, width), strict=True)
    for value, pointer in pairs:
        builder.store(value, pointer, align=FLOAT_BYTES)
    return context.get_dummy_value()


def _broadcast(builder: IRBuilder, value: Value, vector: VectorType) -> Value:
    """A float in every lane. A value that is a vector already is left as it is."""
    if value.type != FLOAT:
        return value
    (one,) = _parts(builder, _from_lanes(builder, [value]))
    zeros = [llvm.Constant(llvm.VectorType(INT32, kind.count), None) for kind in vector.parts]
    return cgutils.make_anonymous_struct(builder, [builder.shuffle_vector(one, one, mask) for mask in zeros])


@_declare(simd.splat, "number width")
def _splat(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    return _broadcast(builder, args[0], sig.return_type)


@_declare(simd.fma, "vector vector vector")
def _fma(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    def emit(*parts: Value) -> Value:
        # fmuladd fuses where the processor can. Plain fma would call a slow library routine where it cannot.
        kind = parts[0].type
        prototype = llvm.FunctionType(kind, [kind] * 3)
        function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.fmuladd.v{kind.count}f32")
        return builder.call(function, parts)

    return _part_by_part(builder, emit, args)


@_declare(simd.minimum, "vector vector")
def _minimum(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    return _part_by_part(builder, lambda x, y: builder.select(builder.fcmp_ordered("<", x, y), x, y), args)


@_declare(simd.maximum, "vector vector")
def _maximum(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    return _part_by_part(builder, lambda x, y: builder.select(builder.fcmp_ordered(">", x, y), x, y), args)


@_declare(operator.neg, "vector")
@lower_builtin(operator.neg, VectorType)
def _negate(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    return _part_by_part(builder, builder.fneg, args)


@_declare(simd.lane_sum, "vector", types.float32)
def _lane_sum(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    total, *rest = _lanes(builder, args[0])
    for lane in rest:
        total = builder.fadd(total, lane)
    return total


@_declare(simd.prefetch, "buffer index", types.none)
def _prefetch(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    data = Elements(context, builder, sig.args[0], args[0]).array.data
    pointer = builder.bitcast(builder.gep(data, [args[1]]), cgutils.voidptr_t)
    prototype = llvm.FunctionType(llvm.VoidType(), [cgutils.voidptr_t, INT32, INT32, INT32])
    function = cgutils.get_or_insert_function(builder.module, prototype, "llvm.prefetch.p0")
    for_reading, into_every_level, is_data = INT32(0), INT32(3), INT32(1)
    builder.call(function, [pointer, for_reading, into_every_level, is_data])
    return context.get_dummy_value()


@_declare(simd.scratch, "array index", BufferType())
def _scratch(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    size = args[1]
    buffer = allocate(context, builder, BufferType(), [size])
    data = Elements(context, builder, BufferType(), buffer).array.data
    cgutils.memset(builder, data, builder.mul(size, INT(FLOAT_BYTES)), 0)
    return buffer


def _declare_operator(function: Callable[..., object], instruction: Callable[..., Value]) -> None:
    @_declare(function, "either either")
    @lower_builtin(function, VectorType, VectorType)
    @lower_builtin(function, VectorType, types.float32)
    @lower_builtin(function, types.float32, VectorType)
    def emit(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
        vectors = [_broadcast(builder, operand, sig.return_type) for operand in args]
        return _part_by_part(builder, lambda x, y: instruction(builder, x, y), vectors)


for _plain, _in_place, _instruction in [
    (operator.add, operator.iadd, IRBuilder.fadd),
    (operator.sub, operator.isub, IRBuilder.fsub),
    (operator.mul, operator.imul, IRBuilder.fmul),
    (operator.truediv, operator.itruediv, IRBuilder.fdiv),
]:
    _declare_operator(_plain, _instruction)
    _declare_operator(_in_place, _instruction)


@_declare(operator.getitem, "vector index", types.float32)
@lower_builtin(operator.getitem, VectorType, types.Integer)
def _lane(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    """Checked in every build, which costs nothing where the index is a constant."""
    vector, index = args
    width = INT(sig.args[0].width)
    stop_if_outside(
        context,
        builder,
        builder.icmp_unsigned(">=", index, width),
        is_write=False,
        meminfo=INT(0),
        view_start=INT(0),
        itemsize=FLOAT_BYTES,
        lane_stride=INT(1),
        index=[index],
        shape=[width],
        strides=[INT(FLOAT_BYTES)],
    )
    lanes = cgutils.alloca_once_value(builder, cgutils.pack_array(builder, _lanes(builder, vector)))
    return builder.load(builder.gep(lanes, [INT(0), index]))


@_declare(len, "vector", types.int64)
@lower_builtin(len, VectorType)
def _width(context: CPUContext, builder: IRBuilder, sig: Signature, args: Values) -> Value:
    return INT(sig.args[0].width)
