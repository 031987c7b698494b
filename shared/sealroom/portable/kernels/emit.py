"""Functions that emit LLVM IR, and the decorator that makes one of them callable from a kernel."""

from functools import wraps

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

FLOAT, INT32, INT64 = ir.FloatType(), ir.IntType(32), ir.IntType(64)


def operand(context, builder, kind, value):
    """An array as the address of its first element, an integer as 64 bits, and anything else as it is."""
    if isinstance(kind, types.Array):
        return context.make_array(kind)(context, builder, value).data
    return context.cast(builder, value, kind, types.int64) if isinstance(kind, types.Integer) else value


def generator(function, convert):
    """Numba's code generator for `function(builder, *operands)`, where `convert` makes each argument an operand."""

    def generate(context, builder, signature, arguments):
        return function(builder, *(convert(context, builder, *x) for x in zip(signature.args, arguments, strict=True)))

    return generate


def instruction(result=types.void, convert=operand):
    """Makes `function(builder, *operands)` into `function(*arguments)` for kernels, which emits its code in place."""

    def declare(function):
        return intrinsic(wraps(function)(lambda _, *kinds: (result(*kinds), generator(function, convert))))

    return declare


def shuffle(builder, first, second, picks):
    picks = list(picks)
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(picks))(picks))


def splat(builder, scalar, width):
    vector = builder.insert_element(ir.VectorType(scalar.type, width)(ir.Undefined), scalar, INT32(0))
    return shuffle(builder, vector, vector, [0] * width)


def _call(builder, name, result, *arguments):
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def math(builder, name, *vectors):
    return _call(builder, f"llvm.{name}.v{vectors[0].type.count}f32", vectors[0].type, *vectors)


def smaller(builder, first, second):
    return builder.select(builder.icmp_signed("<", first, second), first, second)


def row_numbers(builder, count, present):
    """The numbers of `count` rows. Those past the `present` ones repeat the last."""
    return [smaller(builder, INT64(i), builder.sub(present, INT64(1))) for i in range(count)]


def rows(builder, corner, step, numbers):
    """The addresses of some rows of a matrix whose rows are `step` elements apart."""
    return [builder.gep(corner, [builder.mul(INT64(i) if isinstance(i, int) else i, step)]) for i in numbers]


def mask(builder, count, width):
    limit = splat(builder, builder.trunc(smaller(builder, count, INT64(width)), INT32), width)
    return builder.icmp_signed("<", limit.type(list(range(width))), limit)


def load(builder, pointer, width, count=None):
    """`width` floats, or only the first `count` of them and then zeros."""
    vector = ir.VectorType(FLOAT, width)
    pointer = builder.bitcast(pointer, vector.as_pointer())
    if count is None:
        return builder.load(pointer, align=4)
    used = mask(builder, count, width)
    return _call(builder, f"llvm.masked.load.v{width}f32.p0", vector, pointer, INT32(4), used, vector(None))


def store(builder, pointer, vector, count=None):
    pointer, width = builder.bitcast(pointer, vector.type.as_pointer()), vector.type.count
    if count is None:
        builder.store(vector, pointer, align=4)
    else:
        used = mask(builder, count, width)
        _call(builder, f"llvm.masked.store.v{width}f32.p0", ir.VoidType(), vector, pointer, INT32(4), used)


def whole_or_part(builder, count, width, body):
    """Calls `body(None)` for a whole vector and `body(count)` for part of one: masks are slow on most CPUs."""
    with builder.if_else(builder.icmp_signed(">=", count, INT64(width)), likely=True) as branches:
        for branch, limit in zip(branches, (None, count), strict=True):
            with branch:
                body(limit)


def prefetch(builder, pointer, offset):
    """A hint that the cache line `offset` elements on will soon be needed. Any address is allowed."""
    address = builder.bitcast(builder.gep(pointer, [offset]), cgutils.voidptr_t)
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), address, INT32(0), INT32(3), INT32(1))
