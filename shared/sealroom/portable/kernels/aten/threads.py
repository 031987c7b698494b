"""How the back end's kernels are declared, and run on PyTorch's own OpenMP threads.

A kernel works on the items from `start` to `stop`, and each thread gets a range of its own. An item's result never
depends on the range that it falls in, so the number of threads cannot change any bit. No thread starts before a large
operator runs, as in stock PyTorch.
"""

import ctypes
import inspect
import struct
from collections.abc import Callable
from copy import copy
from functools import cache
from operator import attrgetter
from typing import Any

import numpy as np
import torch
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc

from sealroom.portable.kernels.emit import INT64, instruction
from sealroom.portable.kernels.jit import Function, caching

ABSENT = torch.empty(0, dtype=torch.float32, device="cpu")  # For an optional tensor. Its address is null.

_WORK_PER_THREAD = 32768  # Less is done sooner than a thread is woken.
_TYPES = {int: types.int64, float: types.float64, bool: types.int64, None: types.void}
_COMPILED: list[Any] = []  # Keeps the code alive.

_openmp = ctypes.CDLL(torch._C.__file__)  # Finds the symbols of the libraries that torch is linked to.
_openmp.GOMP_parallel.argtypes = ctypes.c_void_p, ctypes.c_char_p, ctypes.c_uint, ctypes.c_uint
_openmp.GOMP_parallel.restype = None


def _link(name: str, address: int | None, signature: Any) -> Any:
    binding.add_symbol(name, address)
    return types.ExternalFunction(name, signature)


thread_number, _team_size = (
    _link(f"sealroom_{name}", ctypes.cast(getattr(_openmp, name), ctypes.c_void_p).value, types.int32())
    for name in ("omp_get_thread_num", "omp_get_num_threads")
)


class _Cache(FunctionCache):  # type: ignore[misc]
    def load_overload(self, sig, target_context):
        """Numba would first import its whole compiler, at a cost of 0.5 s and 60 MB. C functions do not need it."""
        unrefreshed = copy(target_context)
        unrefreshed.refresh = lambda: None
        return super().load_overload(sig, unrefreshed)


def _compile(function: Function, signature: Any) -> int:
    """Compiles or loads a C function, and gives its address."""
    options = {"error_model": "numpy", "_nrt": False}
    compiled: Any = CFunc(function, (signature.args, signature.return_type), {}, options)
    with caching(function):
        compiled._cache = _Cache(function)
    compiled.compile()
    _COMPILED.append(compiled)
    return compiled.address


def _signature(function: Function) -> Any:
    kinds: list[Any] = [_TYPES.get(kind, kind) for kind in inspect.get_annotations(function).values()]
    return kinds[-1](*kinds[:-1])


def routine(function: Function) -> Any:
    """A function that only kernels call. Unlike a `helper` it is compiled once, and called by its address."""
    signature = _signature(function)
    return _link(f"{function.__module__}.{function.__name__}", _compile(function, signature), signature)


def thread_count(work: int) -> int:
    """How many threads are worth waking. The unit of work is about the time that adding two floats in memory takes."""
    return 1 if work < 2 * _WORK_PER_THREAD else min(torch.get_num_threads(), work // _WORK_PER_THREAD)


def threaded(function: Function) -> Callable[..., Any]:
    """Makes `function(start, stop, *addresses, *numbers)` into `kernel(items, work, *tensors, *numbers)`.

    `work` is for `thread_count`. A function may return a flag, if it is given no work and so has one thread.
    """
    signature = _signature(function)
    address, kinds = _compile(function, signature), signature.args[2:]
    dtypes = [getattr(torch, kind.dtype.name) for kind in kinds if isinstance(kind, types.CPointer)]
    count = len(dtypes)
    pack = struct.Struct("qqq" + "".join("d" if kind == types.float64 else "q" for kind in kinds)).pack
    address_of, dtype_of, parallel = torch.Tensor.data_ptr, attrgetter("dtype"), _openmp.GOMP_parallel
    entry = _entry(tuple(kind if kind == types.float64 else types.int64 for kind in kinds))

    def kernel(items: int, work: int, *args: Any) -> Any:
        tensors = args[:count]
        if (found := [*map(dtype_of, tensors)]) != dtypes:  # It would read and write past their ends.
            raise TypeError(f"the kernel {function.__name__} takes {dtypes}, and was given {found}")
        threads = 1 if work < 2 * _WORK_PER_THREAD else min(thread_count(work), items)
        packed = pack(address, items, threads, *map(address_of, tensors), *args[count:])
        return parallel(entry, packed, threads, 0) if threads > 1 else entry(packed)

    return kernel


@instruction(types.int64)
def _call(builder, address, start, stop, arguments):
    values = [start, stop, *cgutils.unpack_tuple(builder, arguments)]
    callee = ir.FunctionType(INT64, [value.type for value in values])
    return builder.call(builder.inttoptr(address, callee.as_pointer()), values)


def _run_share(packed):
    address, items, threads, arguments = packed[0]
    number, count = (thread_number(), _team_size()) if threads > 1 else (np.int32(0), np.int32(1))
    return _call(address, items * number // count, items * (number + 1) // count, arguments)


@cache
def _entry(kinds: tuple[Any, ...]) -> Any:
    """A C function that unpacks a kernel's address, items, threads and arguments, and runs this thread's share."""
    packed = types.CPointer(types.Tuple([*[types.int64] * 3, types.Tuple(kinds)]))
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_char_p)(_compile(_run_share, types.int64(packed)))
