"""Replays a run of kernel calls without coming back to Python between them.

A call is encoded as int64 values: the kernel's number and address, then its arguments. An array is its address, its
shape and its strides, so whoever keeps the encoded calls must keep the arrays alive.
"""

from collections.abc import Sequence
from ctypes import addressof, c_char
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, is_jitted
from numba.np.arrayobj import populate_array
from numpy.typing import NDArray

from sealroom.portable.kernels import attention, elementwise, indexing, products, rowwise, units
from sealroom.portable.kernels.emit import INT64
from sealroom.portable.kernels.jit import Float, Function, RowNumbers, kernel

_DEFINED = [x for module in (attention, elementwise, indexing, products, rowwise, units) for x in vars(module).values()]
_KERNELS = dict.fromkeys(x for x in _DEFINED if is_jitted(x) and "no_cpython_wrapper" not in x.targetoptions)
KERNEL_NUMBERS = {function: number for number, function in enumerate(_KERNELS)}
_RESULTS = [function.overloads[function.signatures[0]] for function in KERNEL_NUMBERS]
_ADDRESSES = [result.library.get_pointer_to_function(result.fndesc.llvm_func_name) for result in _RESULTS]
_KINDS = [result.signature.args for result in _RESULTS]


def _address(array: NDArray[Any]) -> int:
    """Where an array starts. The first way is three times as quick, but needs plain writable memory."""
    try:
        return addressof(c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return array.ctypes.data


def encode(function: Function, arguments: Sequence[Any]) -> list[int]:
    """A call as integers. Nothing is checked, so numba must have accepted this very call before."""
    number = KERNEL_NUMBERS[function]
    encoded = [number, _ADDRESSES[number]]
    for kind, argument in zip(_KINDS[number], arguments, strict=True):
        if isinstance(argument, np.ndarray):
            encoded += _address(argument), *argument.shape, *argument.strides
        else:
            encoded.append(np.float64(argument).view(np.int64) if kind is Float else argument)
    return encoded


def _emit_argument(context, builder, kind, read):
    if kind is Float:
        return context.cast(builder, builder.bitcast(read(), ir.DoubleType()), types.float64, kind)
    if not isinstance(kind, types.Array):
        return context.cast(builder, read(), types.int64, kind)
    array = context.make_array(kind)(context, builder)
    data = builder.inttoptr(read(), array.data.type)
    shape, strides = ([read() for _ in range(kind.ndim)] for _ in range(2))
    return populate_array(array, data, shape, strides, kind.dtype.bitwidth // 8, meminfo=None)._getvalue()


@intrinsic
def _call(_, encoded, start):
    """Makes the call that is encoded from `start` on, and returns where the next one starts."""

    def generate(context, builder, _, arguments):
        data = context.make_array(encoded)(context, builder, arguments[0]).data
        place = cgutils.alloca_once_value(builder, arguments[1])

        def read():
            at = builder.load(place)
            builder.store(builder.add(at, INT64(1)), place)
            return builder.load(builder.gep(data, [at]))

        number, address, done = read(), read(), builder.append_basic_block()
        switch, convention = builder.switch(number, done), context.call_conv
        for case, result in enumerate(_RESULTS):
            builder.position_at_end(builder.append_basic_block())
            switch.add_case(INT64(case), builder.block)
            returns, kinds = result.signature.return_type, result.signature.args
            callee = builder.inttoptr(address, convention.get_function_type(returns, kinds).as_pointer())
            values = [_emit_argument(context, builder, kind, read) for kind in kinds]
            status, _ = convention.call_function(builder, callee, returns, kinds, values)
            with cgutils.if_unlikely(builder, status.is_error):
                convention.return_status_propagate(builder, status)
            builder.branch(done)
        builder.position_at_end(done)
        return builder.load(place)

    return types.int64(encoded, types.int64), generate


@kernel(RowNumbers)
def _run(encoded):
    at = 0
    while at < len(encoded):
        at = _call(encoded, at)


run = _run.get_overload((RowNumbers,))  # type: ignore[attr-defined]  # `_run`, without numba's check of its argument's type.
