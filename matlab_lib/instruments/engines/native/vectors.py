"""What a vector is in compiled code, and the code that takes one apart, puts one together or converts one."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir as llvm
from llvmlite.ir import IRBuilder, Value
from numba import types
from numba.core import cgutils
from numba.extending import models, overload_attribute, register_model

from .emitting import INT32, Values

LaneType = Any  # one of Numba's Float or Integer types
_FLOATS = {32: llvm.FloatType(), 64: llvm.DoubleType()}


class VectorType(types.Type):
    """LLVM splits a wide vector into registers only if its width is a power of two, and otherwise into
    single numbers. So a vector is a struct of parts whose widths are: 24 lanes are held as 16 and 8."""

    def __init__(self, width: int, dtype: LaneType) -> None:
        self.width = width
        self.dtype = dtype
        self.is_float = isinstance(dtype, types.Float)
        self.is_signed = not self.is_float and dtype.signed
        self.lane = _FLOATS[dtype.bitwidth] if self.is_float else llvm.IntType(dtype.bitwidth)
        self.parts = _part_types(self.lane, width)
        super().__init__(name=f"vector of {width} {dtype}")


def _part_types(lane: llvm.Type, width: int) -> list[llvm.VectorType]:
    powers = [2**bit for bit in reversed(range(width.bit_length()))]
    return [llvm.VectorType(lane, power) for power in powers if width & power]


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    """A vector in registers, but an array in a list, whose memory is not aligned for vectors."""

    def __init__(self, manager: object, vector: VectorType) -> None:
        super().__init__(manager, vector, llvm.LiteralStructType(vector.parts))

    def get_data_type(self) -> llvm.ArrayType:
        return llvm.ArrayType(self.fe_type.lane, self.fe_type.width)

    def as_data(self, builder: IRBuilder, value: Value) -> Value:
        return cgutils.pack_array(builder, lanes_of(builder, value))

    def from_data(self, builder: IRBuilder, value: Value) -> Value:
        return from_lanes(builder, cgutils.unpack_tuple(builder, value))


@overload_attribute(VectorType, "dtype")
def _dtype(vector):  # type: ignore[no-untyped-def]  # Numba wants the two signatures alike
    dtype = np.dtype(vector.dtype.name)
    return lambda vector: dtype


def parts_of(builder: IRBuilder, vector: Value) -> list[Value]:
    return cgutils.unpack_tuple(builder, vector)


def lanes_of(builder: IRBuilder, vector: Value) -> list[Value]:
    parts = parts_of(builder, vector)
    return [builder.extract_element(part, INT32(lane)) for part in parts for lane in range(part.type.count)]


def from_lanes(builder: IRBuilder, lanes: Values) -> Value:
    remaining = iter(lanes)
    parts = []
    for kind in _part_types(lanes[0].type, len(lanes)):
        part = llvm.Constant(kind, llvm.Undefined)
        for lane in range(kind.count):
            part = builder.insert_element(part, next(remaining), INT32(lane))
        parts.append(part)
    return cgutils.make_anonymous_struct(builder, parts)


def part_by_part(builder: IRBuilder, emit: Callable[..., Value], vectors: Values) -> Value:
    """The vector whose first part is `emit` of the first parts of these, and so on."""
    operands = zip(*(parts_of(builder, vector) for vector in vectors), strict=True)
    return cgutils.make_anonymous_struct(builder, [emit(*parts) for parts in operands])


def broadcast(builder: IRBuilder, value: Value, vector: VectorType) -> Value:
    """A number in every lane. A value that is a vector already is left as it is."""
    if value.type != vector.lane:
        return value
    (one,) = parts_of(builder, from_lanes(builder, [value]))
    zeros = [llvm.Constant(llvm.VectorType(INT32, kind.count), None) for kind in vector.parts]
    return cgutils.make_anonymous_struct(builder, [builder.shuffle_vector(one, one, mask) for mask in zeros])


def name_in_llvm(part: llvm.VectorType) -> str:
    """As in the names of LLVM's own functions: "v8f32" is 8 lanes of float32."""
    return f"v{part.count}{part.element.intrinsic_name}"


def call_intrinsic(builder: IRBuilder, name: str, *parts: Value) -> Value:
    """One of LLVM's own functions, whose operands and result all have one type."""
    kind = parts[0].type
    prototype = llvm.FunctionType(kind, [kind] * len(parts))
    function = cgutils.get_or_insert_function(builder.module, prototype, f"llvm.{name}.{name_in_llvm(kind)}")
    return builder.call(function, parts)


def halves(builder: IRBuilder, part: Value) -> list[Value]:
    half = part.type.count // 2
    masks = [llvm.Constant(llvm.VectorType(INT32, half), [*range(at, at + half)]) for at in (0, half)]
    return [builder.shuffle_vector(part, part, mask) for mask in masks]


def converted(builder: IRBuilder, vector: Value, old: VectorType, dtype: LaneType) -> Value:
    """The same lanes in another type, as `simd.convert` gives them."""
    new = VectorType(old.width, dtype)
    is_wider = dtype.bitwidth > old.dtype.bitwidth

    def emit(part: Value) -> Value:
        kind = llvm.VectorType(new.lane, part.type.count)
        if kind == part.type:
            return part
        if old.is_float and new.is_float:
            return builder.fpext(part, kind) if is_wider else builder.fptrunc(part, kind)
        if new.is_float:
            return builder.sitofp(part, kind) if old.is_signed else builder.uitofp(part, kind)
        if old.is_float:  # the plain instruction is undefined for a float that is out of range
            instruction = "fptosi" if new.is_signed else "fptoui"
            name = f"llvm.{instruction}.sat.{name_in_llvm(kind)}.{name_in_llvm(part.type)}"
            prototype = llvm.FunctionType(kind, [part.type])
            return builder.call(cgutils.get_or_insert_function(builder.module, prototype, name), [part])
        if not is_wider:
            return builder.trunc(part, kind)
        return builder.sext(part, kind) if old.is_signed else builder.zext(part, kind)

    return part_by_part(builder, emit, [vector])
