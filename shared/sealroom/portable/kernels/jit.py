"""How kernels are declared: one signature each, compiled at import and cached on disk."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba import config, types

from sealroom._base import kernel_cache

Function = Callable[..., Any]

# Argument types. Kernels read the first group and write the second; only `Strided` ones and `Indices` have gaps.
Vector = types.Array(types.float32, 1, "C", readonly=True)
Matrix = types.Array(types.float32, 2, "C", readonly=True)
Stack = types.Array(types.float32, 3, "C", readonly=True)
StridedMatrix = types.Array(types.float32, 2, "A", readonly=True)
StridedStack = types.Array(types.float32, 3, "A", readonly=True)
Indices = types.Array(types.int64, 1, "A", readonly=True)
RowNumbers = types.Array(types.int64, 1, "C", readonly=True)
Bytes = types.Array(types.uint8, 2, "C", readonly=True)
OutBytes = types.uint8[:, ::1]
OutIndices = types.int64[::1]
OutStridedMatrix = types.float32[:, :]
OutVector = types.float32[::1]
OutMatrix = types.float32[:, ::1]
OutStack = types.float32[:, :, ::1]
Int, Float, Flag = types.int64, types.float32, types.boolean

# Most loops here make a few turns, and unrolling those whose count is unknown costs more than it saves.
binding.set_option("sealroom", "--unroll-runtime=false")


@contextmanager
def caching(function: Function) -> Iterator[None]:
    """Points numba's cache at the folder for the file that defines a function."""
    usual, config.CACHE_DIR = config.CACHE_DIR, str(kernel_cache.folder_of(Path(function.__code__.co_filename)))
    try:
        yield
    finally:
        config.CACHE_DIR = usual


def kernel(*arguments: Any) -> Callable[[Function], Function]:
    """Compiles a function for exactly these argument types. Never add `fastmath`: it reorders sums."""

    def compile_now(function: Function) -> Function:
        with caching(function):
            compiled: Function = numba.njit(arguments, cache=True, error_model="numpy", no_cfunc_wrapper=True)(function)
        return compiled

    return compile_now


# For functions that only kernels call. A helper is inlined into them, and a subroutine is too long for that.
_internal = partial(numba.njit, error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True)
helper: Callable[[Function], Function] = _internal(forceinline=True)
subroutine: Callable[[Function], Function] = _internal()
