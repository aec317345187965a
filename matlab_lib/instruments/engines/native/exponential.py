"""`simd.exp` as vector instructions. Processors have none for it, and the C library's takes one number.

Write x = n ln 2 + r, where n is a whole number and r is at most half of ln 2. Then exp(x) = 2**n * exp(r).
So small an r needs only a few terms of the Taylor series, and to multiply a float by 2**n is to add n to the
bits of its exponent.
"""

import math

import numpy as np
from llvmlite import ir as llvm
from llvmlite.ir import IRBuilder, Value

from ....simd import exp_range
from .emitting import INT32
from .vectors import call_intrinsic

_TAYLOR_DEGREE = {32: 6, 64: 12}  # even, by the bits of a float. The next term is about one rounding
# ln 2 in two parts. The first has so few bits that n times it is exact, and so r loses nothing.
_LN2_HIGH = 355 / 512
_LN2_LOW = -2.1219444005469058e-4


def exponential(builder: IRBuilder, x: Value, dtype: np.dtype) -> Value:
    """Of one part of a vector of floats."""
    facts = np.finfo(dtype)
    integers = llvm.VectorType(llvm.IntType(facts.bits), x.type.count)

    def constant(number: float) -> Value:
        return llvm.Constant(x.type, [x.type.element(number)] * x.type.count)

    n = call_intrinsic(builder, "rint", builder.fmul(x, constant(1 / math.log(2))))
    r = call_intrinsic(builder, "fmuladd", n, constant(-_LN2_HIGH), x)
    r = call_intrinsic(builder, "fmuladd", n, constant(-_LN2_LOW), r)

    # Horner's rule, two terms at a time. That halves the chain of multiply-adds that wait for each other.
    degree = _TAYLOR_DEGREE[facts.bits]
    coefficients = [constant(1 / math.factorial(power)) for power in range(degree + 1)]
    r_squared = builder.fmul(r, r)
    series = coefficients[degree]
    for power in reversed(range(0, degree, 2)):
        pair = call_intrinsic(builder, "fmuladd", coefficients[power + 1], r, coefficients[power])
        series = call_intrinsic(builder, "fmuladd", series, r_squared, pair)

    whole_n = builder.sext(builder.fptosi(n, llvm.VectorType(INT32, x.type.count)), integers)
    fraction_bits = llvm.Constant(integers, [integers.element(int(facts.nmant))] * x.type.count)
    bits = builder.add(builder.bitcast(series, integers), builder.shl(whole_n, fraction_bits))
    result = builder.bitcast(bits, x.type)

    # Outside this range the exponent has no room for n. Adding infinity to x keeps a NaN.
    lowest, highest = exp_range(dtype)
    result = builder.select(builder.fcmp_ordered("<", x, constant(lowest)), constant(0), result)
    is_high_or_nan = builder.fcmp_unordered(">", x, constant(highest))
    return builder.select(is_high_or_nan, builder.fadd(x, constant(math.inf)), result)
