"""Addresses of tensors as numba types. `pointer + n` is the address `n` elements on, and `pointer[n]` is there."""

import operator
from typing import Any

from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, type_callable

from sealroom.portable.kernels.emit import INT64, instruction
from sealroom.portable.kernels.jit import helper
from sealroom.portable.kernels.lanes import CACHE_LINE, load, splat

Floats: Any = types.CPointer(types.float32)
Doubles: Any = types.CPointer(types.float64)
Ints: Any = types.CPointer(types.int64)


@type_callable(operator.add)
def _type_sum(_):
    return lambda a, b: a if isinstance(a, types.CPointer) and isinstance(b, types.Integer) else None


@lower_builtin(operator.add, types.CPointer, types.Integer)
def _emit_sum(context, builder, signature, arguments):
    """An absent tensor has the null address, and keeps it."""
    pointer, offset = arguments[0], context.cast(builder, arguments[1], signature.args[1], types.int64)
    return builder.select(cgutils.is_null(builder, pointer), pointer, builder.gep(pointer, [offset]))


@instruction(types.boolean)
def given(builder, pointer):
    """Whether an optional tensor is there."""
    return cgutils.is_not_null(builder, pointer)


@helper
def load_optional(x, at, count, default):
    return load(x, at, count) if given(x) else splat(default)


def _allocator(kind):
    @intrinsic(prefer_literal=True)
    def allocate(_, size):
        def generate(context, builder, *_):
            if not size.literal_value:
                return context.get_constant_null(kind)
            memory = cgutils.alloca_once(builder, context.get_value_type(kind.dtype), size.literal_value)
            memory.align = CACHE_LINE
            return memory

        return kind(size), generate

    return allocate


# Uninitialized memory on the stack, of a constant size. Size 0 gives an absent tensor.
stack_floats, stack_ints = _allocator(Floats), _allocator(Ints)


@instruction()
def clear(builder, pointer, count):
    """Sets some floats to zero."""
    cgutils.memset(builder, builder.bitcast(pointer, cgutils.voidptr_t), builder.shl(count, INT64(2)), 0)
