"""What a buffer is in compiled code, and how one of its elements is found, checked and counted."""

from typing import Any

from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, lower_cast, models, overload_classmethod, register_model
from numba.np.arrayobj import intrin_alloc, populate_array

from . import line_counters, lru
from .build import MODEL, OWNER, PARALLEL, SELF, SHIFT
from .reporting import INT, call, fault_if, header_word, is_checked, is_heard, leave_out, start_of, word


class BufferType(types.Array):
    """An array that is indexed as in C. Numba's own arrays test each index for being negative, to count it
    from the end, and that test stops LLVM from vectorising a loop."""

    def __init__(self, ndim: int = 1, layout: Any = "C", dtype: Any = types.float32) -> None:
        super().__init__(dtype, ndim, layout, name=f"buffer({dtype}, {ndim}d, {layout})")

    def copy(self, dtype: Any = None, ndim: Any = None, layout: Any = None, readonly: Any = None) -> Any:
        plain = super().copy(dtype, ndim, layout, readonly)
        is_buffer = plain.dtype == self.dtype and plain.ndim > 0 and plain.mutable
        return BufferType(plain.ndim, plain.layout, plain.dtype) if is_buffer else plain

    def unify(self, context: Any, other: Any) -> Any:
        plain: Any = super().unify(context, other)
        return self.copy(layout=plain.layout) if plain and isinstance(other, BufferType) else plain

    @property
    def iterator_type(self) -> Any:
        return _IteratorType(self)


class _IteratorType(types.ArrayIterator):
    pass


register_model(BufferType)(models.ArrayModel)
register_model(_IteratorType)(models.ArrayIterator)


@overload_classmethod(BufferType, "_allocate")
def _allocate(cls, size, align):  # type: ignore[no-untyped-def]  # Numba wants the two signatures alike
    """For Numba's own routines, which make copies of the type that they are given."""
    return lambda cls, size, align: intrin_alloc(size, align)


@lower_cast(BufferType, types.Array)
def _as_array(context: Any, builder: Any, given: Any, wanted: Any, value: Any) -> Any:
    if not isinstance(wanted, BufferType):
        leave_out(builder, "unfollowed")
    return value


@lower_builtin("iternext", _IteratorType)
@iternext_impl(RefType.NEW)
def _next(context: Any, builder: Any, sig: Any, args: list, result: Any) -> None:
    iterator = context.make_helper(builder, sig.args[0], args[0])
    elements = Elements(context, builder, sig.args[0].array_type, iterator.array)
    index = builder.load(iterator.index)
    result.set_valid(has_more := builder.icmp_signed("<", index, elements.shape[0]))
    with builder.if_then(has_more):
        result.yield_(elements.get([index]))
        builder.store(builder.add(index, INT(1)), iterator.index)


class Elements:
    """Emits the code that reaches into one buffer."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self.context, self.builder, self.kind = context, builder, kind
        self.array = context.make_array(kind)(context, builder, value)
        self.shape = cgutils.unpack_tuple(builder, self.array.shape)
        self.is_contiguous, self.itemsize = kind.layout == "C", kind.dtype.bitwidth // 8

    @property
    def strides(self) -> list:
        return cgutils.unpack_tuple(self.builder, self.array.strides)

    def pointer(self, index: list) -> Any:
        """To the first element that begins with these indices."""
        builder = self.builder
        if not self.is_contiguous:
            data, shape, strides = self.array.data, self.shape[: len(index)], self.strides[: len(index)]
            return cgutils.get_item_pointer2(self.context, builder, data, shape, strides, "A", index)
        offset = index[0]
        for axis, size in enumerate(self.shape[1:], 1):
            offset = builder.mul(offset, size, flags=["nsw"])
            offset = builder.add(offset, index[axis], flags=["nsw"]) if axis < len(index) else offset
        return builder.gep(self.array.data, [offset], inbounds=True)

    def get(self, index: list) -> Any:
        """An element, or with fewer indices a new reference to a row. The index has been checked."""
        if len(index) == self.kind.ndim:
            self.count(index)
            return self.builder.load(self.pointer(index))
        kind, rest = self.kind.copy(ndim=self.kind.ndim - len(index)), slice(len(index), None)
        row = self.context.make_array(kind)(self.context, self.builder)
        data, itemsize = self.pointer(index), INT(self.itemsize)
        populate_array(row, data, self.shape[rest], self.strides[rest], itemsize, self.array.meminfo)
        self.context.nrt.incref(self.builder, kind, row._getvalue())
        return row._getvalue()

    def access(self, index: list, is_write: bool, stride: Any = None, width: int = 1) -> None:
        self.check(index, is_write, stride, width)
        self.count(index, is_write, stride, width)

    def check(self, index: list, is_write: bool, stride: Any = None, width: int = 1) -> None:
        """Each index against its own axis. None stands for a slice, and a vector runs along the only axis."""
        builder = self.builder
        if not is_checked(builder):
            return
        outside = cgutils.false_bit
        for at, size in zip(index, self.shape, strict=False):
            outside = outside if at is None else builder.or_(outside, builder.icmp_unsigned(">=", at, size))
        if width > 1:
            reach = builder.smul_with_overflow(stride, INT(width - 1))
            last = builder.add(index[0], builder.extract_value(reach, 0))
            outside = builder.or_(outside, builder.extract_value(reach, 1))
            outside = builder.or_(outside, builder.icmp_unsigned(">=", last, self.shape[0]))
        where = [builder.ptrtoint(self.array.meminfo, INT), builder.ptrtoint(self.array.data, INT)]
        where += [INT(self.itemsize), stride or INT(0)]
        index = [at or INT(0) for at in index]
        fault_if(self.context, builder, outside, is_write, where, index, self.shape, self.strides)

    def count(self, index: list, is_write: bool = False, stride: Any = None, width: int = 1) -> None:
        builder = self.builder
        if not is_heard(builder):
            return
        if not isinstance(self.kind, BufferType):
            leave_out(builder, "unfollowed")
            return
        start = builder.load(start_of(builder, self.array.meminfo))
        shift, owner, own = (builder.load(header_word(builder, start, n)) for n in (SHIFT, OWNER, SELF))
        real = builder.ptrtoint(self.pointer(index), INT)
        address = builder.add(as_modelled(builder, real, self.itemsize), shift)
        step = builder.mul(stride or INT(0), INT(4) if self.is_contiguous else self.strides[0])
        build = builder.build
        model = builder.load(word(builder, build.status, MODEL))
        if build.mode != "watched":
            loop = builder.ptrtoint(word(builder, build.status, PARALLEL), INT)
            with builder.if_then(builder.icmp_signed("==", own, start)):  # NumPy's own copies have no header
                if build.mode == "raced":
                    args = [model, loop, address, step, INT(width), INT(int(is_write))]
                    call(self.context, builder, line_counters.mark, args)
                else:
                    args = [model, INT(len(build.accounts)), owner, address, step, INT(width)]
                    call(self.context, builder, line_counters.observe, [*args, loop if is_write else INT(0)])
            build.accounts.append(builder.site)
        elif width == 1:
            call(self.context, builder, lru.touch, [model, owner, address])
        else:
            call(self.context, builder, lru.touch_lanes, [model, owner, address, step, INT(width)])


def as_modelled(builder: Any, address: Any, itemsize: int) -> Any:
    """Every element takes four bytes in the model."""
    return address if itemsize == 4 else builder.lshr(address, INT(1))
