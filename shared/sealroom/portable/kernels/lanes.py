"""Sixteen float32 values as one numba scalar, with only the IEEE 754 operations that have one right answer.

Lanes hold independent outputs or fixed partial sums, so it cannot matter how LLVM splits them into registers.
"""

import operator
from functools import partial

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from sealroom.portable.kernels import emit
from sealroom.portable.kernels.emit import FLOAT, INT32, INT64, instruction
from sealroom.portable.kernels.jit import helper

LANES = 16
CACHE_LINE = 64
FLOATS, INTS = ir.VectorType(FLOAT, LANES), ir.VectorType(INT32, LANES)


class LanesType(types.Type):  # type: ignore[misc]
    pass


Lanes = LanesType("Lanes")
register_model(LanesType)(partial(models.PrimitiveModel, be_type=FLOATS))


def _as_lanes(context, builder, kind, value):
    """A plain number is rounded to float32 and fills every lane."""
    return value if kind == Lanes else emit.splat(builder, context.cast(builder, value, kind, types.float32), LANES)


_lanewise = instruction(Lanes, _as_lanes)

for _name, _emit in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    for _function in (getattr(operator, _name), getattr(operator, f"i{_name}")):
        type_callable(_function)(lambda _: lambda a, b: Lanes if Lanes in (a, b) else None)
        for _kinds in ((Lanes, Lanes), (Lanes, types.Number), (types.Number, Lanes)):
            lower_builtin(_function, *_kinds)(emit.generator(getattr(ir.IRBuilder, _emit), _as_lanes))


@_lanewise
def splat(builder, x):
    return x


@_lanewise
def fma(builder, a, b, c):
    """a * b + c, rounded once."""
    return emit.math(builder, "fma", a, b, c)


@_lanewise
def sqrt(builder, x):
    return emit.math(builder, "sqrt", x)


@_lanewise
def magnitude(builder, x):
    return emit.math(builder, "fabs", x)


@_lanewise
def if_less(builder, a, b, then, otherwise):
    return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)


@_lanewise
def if_nan(builder, x, then, otherwise):
    return builder.select(builder.fcmp_unordered("uno", x, x), then, otherwise)


@_lanewise
def as_exponent(builder, x):
    """The floats whose exponent fields are the low bits of `x`."""
    return builder.bitcast(builder.shl(builder.bitcast(x, INTS), INTS(23)), FLOATS)


@_lanewise
def exponent_field(builder, x):
    """The biased exponents of positive floats, as floats."""
    return builder.sitofp(builder.lshr(builder.bitcast(x, INTS), INTS(23)), FLOATS)


@instruction(types.int64)
def nonzero_bits(builder, x):
    """An integer whose bit i says whether lane i is not zero."""
    return builder.zext(builder.bitcast(builder.fcmp_unordered("!=", x, FLOATS(None)), ir.IntType(LANES)), INT64)


def _emit_halving(builder, vector, combine):
    while (half := vector.type.count // 2) > 0:
        vector = combine(*(emit.shuffle(builder, vector, vector, range(at, at + half)) for at in (0, half)))
    return builder.extract_element(vector, INT32(0))


@instruction(types.float32)
def sum_of_lanes(builder, x):
    """Adds the upper half of the lanes to the lower, until one is left."""
    return _emit_halving(builder, x, builder.fadd)


@instruction(types.float32)
def largest_lane(builder, x):
    return _emit_halving(builder, x, lambda a, b: builder.select(builder.fcmp_ordered("<", a, b), b, a))


@instruction(Lanes)
def _first_lanes(builder, count, x, rest):
    return builder.select(emit.mask(builder, count, LANES), x, rest)


@instruction(Lanes)
def load(builder, array, offset, count):
    """Up to 16 floats from a flat offset into a contiguous array. Lanes from `count` up are zero."""
    pointer, slot = builder.gep(array, [offset]), cgutils.alloca_once(builder, FLOATS)
    emit.whole_or_part(builder, count, LANES, lambda n: builder.store(emit.load(builder, pointer, LANES, n), slot))
    return builder.load(slot)


@instruction()
def store(builder, array, offset, count, x):
    """Writes the first `count` lanes, or all 16, at a flat offset."""
    emit.whole_or_part(builder, count, LANES, partial(emit.store, builder, builder.gep(array, [offset]), x))


@instruction()
def copy_bytes(builder, source, start, target, to, count):
    """Between flat offsets into two byte arrays."""
    cgutils.raw_memcpy(builder, builder.gep(target, [to]), builder.gep(source, [start]), count, 1)


prefetch = instruction()(emit.prefetch)


@helper
def load_or(array, offset, count, rest):
    """As `load`, with `rest` in the lanes from `count` up."""
    x = load(array, offset, count)
    return x if count >= LANES else _first_lanes(count, x, splat(rest))


@helper
def add_to(array, offset, count, x):
    store(array, offset, count, load(array, offset, count) + x)


@helper
def maximum(a, b):
    """The larger, or `a` if either is NaN."""
    return if_less(a, b, b, a)


@helper
def clamp(x, low, high):
    return if_less(high, x, high, if_less(x, low, low, x))


_NEGLIGIBLE = np.ldexp(1.0, -60)


@helper
def flush(x):
    """Zero in place of values so small that their products would be subnormal, which many CPUs handle slowly."""
    return if_less(magnitude(x), _NEGLIGIBLE, 0.0, x)
