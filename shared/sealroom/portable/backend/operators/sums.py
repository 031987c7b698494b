"""Sums, means, variances and norms over any axes."""

from collections.abc import Callable
from functools import lru_cache, partial
from itertools import groupby
from math import prod
from typing import NamedTuple

import torch
from torch import Tensor

from sealroom.portable.backend.operators.activations import sqrt_
from sealroom.portable.backend.registry import replaces
from sealroom.portable.backend.stock import native
from sealroom.portable.backend.tensors import Axes, Result, Sizes, empty
from sealroom.portable.kernels.aten import sums
from sealroom.portable.kernels.aten.sums import COLUMN_SEGMENT, COLUMNS, ROW_SEGMENT, Term
from sealroom.portable.kernels.aten.threads import ABSENT

_subtract = native("sub.Tensor")
_NORM_TERMS: dict[float, Term] = {1: Term.MAGNITUDE, 2: Term.SQUARE}


class _Pass(NamedTuple):
    """One kernel call, which sums runs of `count` rows, or fixed segments of them."""

    kernel: Callable[..., None]
    items: int
    work: int
    sums: int
    outputs: int  # One for each segment of each sum.
    sizes: tuple[int, ...]


@lru_cache(4096)
def _plan(shape: Sizes, axes: Sizes, keepdim: bool) -> tuple[list[_Pass], _Pass, Sizes, int] | None:
    """The passes before the last, the last, the result's shape, and the number of terms in each sum."""
    rank = max(len(shape), 1)
    summed = {axis % rank for axis in axes} or set(range(rank))
    if 0 in shape or any(not -rank <= axis < rank for axis in axes) or len(summed) < len(axes):
        return None
    passes, outer, width = [], prod(shape), 1
    for is_summed, run in groupby((i for i in reversed(range(len(shape))) if shape[i] > 1), summed.__contains__):
        size = prod(shape[i] for i in run)
        outer //= size
        while is_summed and size > 1:
            passes.append(_pass(outer, size, width))
            size = passes[-1].outputs // (outer * width)
        width *= size
    *earlier, last = passes or [_pass(1, 1, width)]
    result = tuple(1 if i in summed else size for i, size in enumerate(shape) if keepdim or i not in summed)
    return earlier, last, result, prod(shape) // last.outputs


def _pass(outer: int, count: int, width: int) -> _Pass:
    rows, work = outer * -(-count // (ROW_SEGMENT if width == 1 else COLUMN_SEGMENT)), outer * count * width // 2
    if width == 1:
        return _Pass(sums.sum_rows, rows, work, outer, rows, (count,))
    return _Pass(sums.sum_columns, rows * -(-width // COLUMNS), work, outer * width, rows * width, (count, width))


def total(
    x: Tensor, axes: Axes = None, keepdim: bool = False, term: int = 0, average: bool = False, centers: Tensor = ABSENT
) -> Result:
    """The sum or mean of a `Term` of `x` over some axes, or over all if none is named.

    `centers` are subtracted first. They have the result's shape, with its axes kept.
    """
    if (plan := _plan(x.shape, tuple(axes or ()), keepdim)) is None:
        return NotImplemented
    earlier, last, shape, terms = plan
    out = empty(*shape)
    if centers is not ABSENT and not (x.is_contiguous() and (earlier or [last])[0].sums == last.sums):
        x, centers = _subtract(x, centers), ABSENT
    if not x.is_contiguous():
        order = sorted(range(x.ndim), key=x.stride, reverse=True)
        if (stored := x.permute(order)).is_contiguous():  # Sums it as it lies in memory.
            result = total(stored, [order.index(axis % x.ndim) for axis in axes or ()], True, term, average)
            return out.copy_(result.permute([order.index(axis) for axis in range(x.ndim)]).reshape(shape))
        x = x.contiguous()
    for kernel, items, work, _, outputs, sizes in earlier:
        kernel(items, work, x, centers, partial_sums := empty(outputs), *sizes, term, 1)
        x, term, centers = partial_sums, Term.PLAIN, ABSENT
    last.kernel(last.items, last.work, x, centers, out, *last.sizes, term, terms if average else 1)
    return out


replaces("sum", "sum.dim_IntList")(total)
replaces("mean", "mean.dim")(partial(total, average=True))


@replaces("var_mean.correction")
def var_mean(x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Result:
    if (center := total(x, axes, True, average=True)) is NotImplemented:
        return center
    if (freedom := x.numel() // center.numel() - (1 if correction is None else correction)) <= 0:
        return NotImplemented
    variance = total(x, axes, keepdim, Term.SQUARE, centers=center).div_(freedom)
    return variance, center.view(variance.shape)


@replaces("var.correction")
def var(x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Result:
    both = var_mean(x, axes, correction=correction, keepdim=keepdim)
    return both if both is NotImplemented else both[0]


@replaces("std.correction")
def std(x: Tensor, axes: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Result:
    both = var_mean(x, axes, correction=correction, keepdim=keepdim)
    return both if both is NotImplemented else sqrt_(both[0])


@replaces("linalg_vector_norm")
def vector_norm(x: Tensor, order: float = 2, axes: Axes = None, keepdim: bool = False) -> Result:
    if order == 2 and not (axes or keepdim) and 0 < (count := x.numel()) <= ROW_SEGMENT and x.is_contiguous():
        sums.norm(1, 0, x, out := x.new_empty(()), count)  # The same bits, in one call.
        return out
    if order not in _NORM_TERMS or (result := total(x, axes, keepdim, _NORM_TERMS[order])) is NotImplemented:
        return NotImplemented
    return result if order == 1 else sqrt_(result)


@replaces("_foreach_norm.Scalar")
def each_norm(tensors: list[Tensor], order: float = 2, dtype: torch.dtype | None = None) -> Result:
    if dtype or order not in _NORM_TERMS or not all(x.dtype is torch.float32 and x.numel() for x in tensors):
        return NotImplemented
    return [vector_norm(x, order) for x in tensors]


@replaces("embedding_dense_backward")
def embedding_backward(grad: Tensor, indices: Tensor, rows: int, padding: int, by_frequency: bool) -> Result:
    if not grad.ndim or grad.shape[:-1] != indices.shape or indices.dtype not in (torch.int32, torch.int64):
        return NotImplemented
    indices, width = indices.long().contiguous(), grad.shape[-1]
    out = empty(rows, width)
    sums.sum_by_index(
        rows, out.numel() + grad.numel(), grad.contiguous(), indices, out, indices.numel(), width, padding
    )
    return out.div_(indices.view(-1).bincount(minlength=rows).clamp_min_(1)[:, None]) if by_frequency else out


@replaces("mse_loss")
def squared_error(x: Tensor, target: Tensor, reduction: int = 1) -> Result:
    return total(_subtract(x, target), term=Term.SQUARE, average=reduction == 1) if reduction else NotImplemented
