"""Average and max pooling over two axes, which PyTorch also uses for one."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import chain
from math import prod
from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.registry import FLOATS, replaces
from sealroom.portable.backend.stock import native
from sealroom.portable.backend.tensors import Result, empty, for_each_thread, integers, memory_format
from sealroom.portable.kernels.aten import pooling
from sealroom.portable.kernels.lanes import LANES

Pair = Sequence[int]
Windows = list[Tensor] | None  # A table for each axis, or None if the arguments are bad.

_stock_max_pool = native("max_pool2d_with_indices")


@lru_cache(256)
def _sliding(
    size: int, kernel: int, stride: int, padding: int, ceil: bool, padded: bool, divisor: int | None
) -> Tensor | None:
    if min(kernel, stride) < 1 or not 0 <= 2 * padding <= kernel or divisor == 0:
        return None
    count = (size + 2 * padding - kernel + (stride - 1 if ceil else 0)) // stride + 1
    windows = []
    for first in range(-padding, min(count * stride - padding, size), stride):
        start, stop = max(first, 0), min(first + kernel, size)
        windows.append((start, stop, divisor or (min(kernel, size + padding - first) if padded else stop - start)))
    return integers(list(chain(*windows))).view(-1, 3) if windows else None


@lru_cache(256)
def _adaptive(size: int, count: int) -> Tensor:
    ends = [(i * size // count, -(-(i + 1) * size // count)) for i in range(count)]
    return integers([n for start, stop in ends for n in (start, stop, stop - start)]).view(-1, 3)


def _is_planes(x: Tensor) -> bool:
    return x.ndim in (3, 4) and x.numel() > 0


def _sliding_windows(
    x: Tensor,
    kernel: Pair,
    stride: Pair = (),
    padding: Pair = (0,),
    ceil: bool = False,
    padded: bool = True,
    divisor: int | None = None,
) -> Windows:
    options = kernel, stride or kernel, padding
    if not _is_planes(x) or any(len(option) not in (1, 2) for option in options):
        return None
    down = _sliding(x.shape[-2], *(option[0] for option in options), ceil, padded, divisor)
    across = _sliding(x.shape[-1], *(option[-1] for option in options), ceil, padded, divisor and 1)
    return None if down is None or across is None else [down, across]


def _adaptive_windows(x: Tensor, shape: Pair) -> Windows:
    return list(map(_adaptive, x.shape[-2:], shape)) if _is_planes(x) and len(shape) == 2 and min(shape) > 0 else None


def _average(x: Tensor, windows: Windows, grad: Tensor | None = None) -> Result:
    """The pooled tensor, or with `grad` the gradient of `x`."""
    if windows is None:
        return NotImplemented
    shape, size = (*x.shape[:-2], *map(len, windows)), x.shape[-2] * x.shape[-1]
    if grad is not None and (grad.shape != shape or grad.dtype is not torch.float32):
        return NotImplemented
    planes, pooled = (x.contiguous(), empty(*shape)) if grad is None else (empty(*x.shape), grad.contiguous())
    pooling.average(
        x.numel() // size, 8 * x.numel(), planes, pooled, *windows, size, x.shape[-1], *shape[-2:], grad is not None
    )
    return (pooled if grad is None else planes).contiguous(memory_format=memory_format(x))


@replaces("avg_pool2d")
def average_pool(x: Tensor, *options: Any) -> Result:
    return _average(x, _sliding_windows(x, *options))


@replaces("avg_pool2d_backward")
def average_pool_backward(grad: Tensor, x: Tensor, *options: Any) -> Result:
    return _average(x, _sliding_windows(x, *options), grad)


@replaces("_adaptive_avg_pool2d")
def adaptive_pool(x: Tensor, shape: Pair) -> Result:
    return _average(x, _adaptive_windows(x, shape))


@replaces("_adaptive_avg_pool2d_backward")
def adaptive_pool_backward(grad: Tensor, x: Tensor) -> Result:
    return _average(x, _adaptive_windows(x, grad.shape[-2:]), grad)


@replaces("max_pool2d_with_indices", dtypes=FLOATS)
def max_pool(
    x: Tensor, kernel: Pair, stride: Pair = (), padding: Pair = (0,), dilation: Pair = (1,), ceil: bool = False
) -> Result:
    """The stock kernel is exact too, but slower where there are many planes."""
    windows = _sliding_windows(x, kernel, stride, padding, ceil)
    size = prod(x.shape[-2:])
    is_plain = x.dtype is torch.float32 and x.is_contiguous() and memory_format(x) is torch.contiguous_format
    if not (windows and is_plain and set(dilation) == {1} and size <= min(1 << 24, x.numel() // LANES)):
        return _stock_max_pool(x, kernel, stride, padding, dilation, ceil)
    (rows, columns), planes, work = map(len, windows), x.numel() // size, 2 * x.numel()
    out, items = empty(*x.shape[:-2], rows, columns), -(-planes // LANES)
    indices = torch.empty_like(out, dtype=torch.int64)
    scratch = for_each_thread(items, work, size + 2 * rows * columns, LANES)
    pooling.largest(items, work, x, out, indices, *windows, scratch, planes, size, x.shape[-1], rows, columns)
    return out, indices
