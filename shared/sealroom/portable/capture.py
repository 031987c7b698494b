"""Captures the kernel calls that a function makes, and replays them without the Python that chose them.

In a small model, checking shapes, allocating and taping cost as much as the kernels, and are the same at every update.
So ops get their arrays from `empty`, and fill them only through `call`. A `Capture` notes those calls once, and
then replays them on the same arrays.
"""

from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from itertools import count, groupby, starmap
from math import prod
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from sealroom.portable.kernels import elementwise, replay
from sealroom.portable.kernels.elementwise import Operation
from sealroom.portable.kernels.lanes import CACHE_LINE

Array = NDArray[Any]
Call = tuple[Callable[..., Any], tuple[Any, ...]]
R = TypeVar("R")
FLOAT, INDEX = np.dtype(np.float32), np.dtype(np.int64)

# glibc hands large freed blocks back to the kernel, so each update would fault them in again. Freeing one
# block of nearly its 32 MB limit makes it keep them from then on.
np.empty(31 << 20, np.uint8)


def _copy(source: Array, target: Array) -> None:
    target[...] = source


_OPERATIONS = {
    _copy: Operation.COPY,
    np.add: Operation.ADD,
    np.subtract: Operation.SUBTRACT,
    np.multiply: Operation.MULTIPLY,
    np.divide: Operation.DIVIDE,
}


def aligned(size: int) -> Array:
    """Uninitialized bytes that start on a cache line."""
    padded = np.empty(size + CACHE_LINE, np.uint8)
    return padded[-padded.ctypes.data % CACHE_LINE :][:size]


class Buffers:
    """Memory for the arrays of one capture, or of several that are never needed at the same time."""

    def __init__(self) -> None:
        self._buffers: dict[int, Array] = {}

    def array(self, number: int, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """An array in the buffer of this number. A new buffer has twice the size, as the next capture may need more."""
        size = prod(shape) * dtype.itemsize
        if number not in self._buffers or len(self._buffers[number]) < size:
            self._buffers[number] = aligned(2 * size)
        return np.ndarray(shape, dtype, self._buffers[number])


_capturing: "ContextVar[Capture[Any] | None]" = ContextVar("capturing", default=None)


def _run_under(capturing: "Capture[Any] | None", function: Callable[..., R], *args: Any) -> R:
    token = _capturing.set(capturing)
    try:
        return function(*args)
    finally:
        _capturing.reset(token)


class Capture(Generic[R]):
    """Runs a function the first time, and after that only replays its calls and returns the same `result`."""

    def __init__(self, buffers: Buffers | None = None) -> None:
        self._buffers, self._numbers = buffers or Buffers(), count()
        self.noted: list[Call] = []  # It also keeps the arrays, of which encoded calls hold only the addresses.
        self._calls: list[Call] | None = None
        self._encoded: Array | None = None  # All the calls, if each is a kernel's.

    def allocate(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        return self._buffers.array(next(self._numbers), shape, dtype)

    def __call__(self, function: Callable[..., R], *args: Any) -> R:
        if self._calls is None:
            self.noted, self._numbers = [], count()  # An earlier try may have raised.
            self.result = _run_under(self, function, *args)
            self._calls = list(_joined(self.noted))
            if len(self._calls) == 1 and self._calls[0][0] is replay.run:
                (self._encoded,) = self._calls[0][1]
        else:
            for step, arguments in self._calls:
                step(*arguments)
        return self.result

    @staticmethod
    def replay_together(captures: Sequence[Callable[..., Any]]) -> bool:
        """Replay kernel-only captures in one call, or return False. Python is slow once kernels evict its code."""
        encoded = [each._encoded for each in captures if type(each) is Capture and each._encoded is not None]
        if possible := 0 < len(encoded) == len(captures):
            replay.run(np.concatenate(encoded))
        return possible


def _joined(calls: list[Call]) -> Iterator[Call]:
    """The same work, with each run of kernels as one call."""
    for are_kernels, run in groupby(starmap(_as_kernel, calls), lambda call: call[0] in replay.KERNEL_NUMBERS):
        if are_kernels:
            yield replay.run, (np.array([integer for call in run for integer in replay.encode(*call)], INDEX),)
        else:
            yield from run


def _as_kernel(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Call:
    """Turns a copy or a NumPy + - * / into a kernel's call, and leaves any other call as it is.

    The arrays must have one shape, and no gaps but between rows. A second operand may also be a single number.
    """
    if function not in _OPERATIONS or any(
        type(x) is not np.ndarray or x.dtype != FLOAT or (x.shape != arguments[-1].shape and (x.ndim or place != 1))
        for place, x in enumerate(arguments)
    ):
        return function, arguments
    if all(x.flags.c_contiguous for x in arguments):
        rows = [x.reshape(1, x.size) for x in arguments]
    elif all(x.ndim == 2 and x.strides[1] == FLOAT.itemsize for x in arguments):
        rows = list(arguments)
    else:
        return function, arguments
    return elementwise.combine, (_OPERATIONS[function], rows[0], rows[-2], rows[-1])


def is_capturing() -> bool:
    return _capturing.get() is not None


def call(function: Callable[..., R], *args: Any) -> R:
    """`function(*args)`, for a function that works in place. A capture replays it as a whole."""
    if (capturing := _capturing.get()) is None:
        return function(*args)
    result = _run_under(None, function, *args)
    capturing.noted.append((function, args))
    return result


def compute(function: Callable[..., Any], *args: Any) -> Array:
    """`function(*args)`, for a NumPy function of a batch's arrays. A replay computes it afresh for each batch."""
    if (capturing := _capturing.get()) is None:
        return np.asarray(function(*args), order="C")
    result = np.asarray(_run_under(None, function, *args))
    out = capturing.allocate(result.shape, result.dtype)
    out[...] = result
    in_place = isinstance(function, np.ufunc)
    capturing.noted.append((function, (*args, out)) if in_place else (_compute_again, (function, args, out)))
    return out


def _compute_again(function: Callable[..., Any], args: tuple[Any, ...], out: Array) -> None:
    result = np.asarray(function(*args))
    if result.shape != out.shape or result.dtype != out.dtype:  # Assigning it would broadcast or round it.
        raise ValueError(
            f"this loss cannot be scripted: `compute` gave {out.dtype}{out.shape} at first, and now "
            f"{result.dtype}{result.shape}. Use `minimize`"
        )
    out[...] = result


def assign(target: Array, source: Array) -> None:
    call(_copy, source, target)


def empty(shape: tuple[int, ...], dtype: np.dtype[Any] = FLOAT) -> Array:
    return np.empty(shape, dtype) if (capturing := _capturing.get()) is None else capturing.allocate(shape, dtype)


def zeros(shape: tuple[int, ...]) -> Array:
    out = empty(shape)
    call(elementwise.clear, out.reshape(-1))
    return out


def copy(x: Array) -> Array:
    out = empty(x.shape, x.dtype)
    assign(out, x)
    return out


def contiguous(x: Array) -> Array:
    return x if x.flags.c_contiguous else copy(x)
