"""Convolution whose groups have few channels, as a depthwise one's do."""

from functools import lru_cache, reduce
from math import prod
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from sealroom.portable.backend.operators.windows import Index, Options, index, plan_windows, strides_of
from sealroom.portable.backend.tensors import Sizes, empty, for_each_thread
from sealroom.portable.kernels.aten import depthwise
from sealroom.portable.kernels.aten.threads import ABSENT
from sealroom.portable.kernels.lanes import LANES


class _Plan(NamedTuple):
    rows: Tensor
    table: Tensor
    phases: int
    padded: int  # The entries of a strip.
    sizes: Sizes


def suits(shape: Sizes, groups: int) -> bool:
    """Whether a result of this shape has many groups, each of which would leave most lanes idle."""
    return shape[1] // groups <= min(4, groups // 2)


def _offsets(of: Index) -> np.ndarray:
    first, *axes = of.table.tolist()
    steps = [np.arange(size) * stride for size, stride in zip(axes[::2], axes[1::2], strict=True)]
    return reduce(np.add.outer, steps[::-1], np.array(first)).ravel()


@lru_cache(128)
def _plan(source: Sizes, kernel: Sizes, out: Sizes, options: Options, backward: bool) -> _Plan:
    """The shapes are those of one image."""
    (inputs, outputs), sizes = (shape[0] // options.groups for shape in (source, out)), source[1:]
    weight, result = (1, 1, *kernel), (1, *out)
    phases, pitch, corner, steps = plan_windows(
        (1, *source), weight, strides_of(weight), result, strides_of(result), options, backward
    )
    table: list[np.ndarray] = []
    for phase in phases:
        table += np.array([phase.source_positions.size, phase.source_taps.size]), *map(_offsets, phase)
    rows = _offsets(index(corner, (inputs, pitch), [*map(range, sizes[:-1])], steps[:-1]))
    numbers = options.groups, inputs, outputs, inputs * prod(kernel), prod(sizes[:-1]), sizes[-1], prod(out[1:])
    return _Plan(torch.from_numpy(rows), torch.from_numpy(np.concatenate(table)), len(phases), inputs * pitch, numbers)


def convolve(x: Tensor, weight: Tensor, bias: Tensor, out: Tensor, options: Options, backward: bool) -> None:
    """Fills `out`, which has no gaps, with the convolution of `x`, or if `backward` with its transpose."""
    plan, groups = _plan(x.shape[1:], weight.shape[2:], out.shape[1:], options, backward), options.groups
    weight = weight.reshape(groups, -1, weight.shape[1], prod(weight.shape[2:]))
    weight = weight.permute((2, 1, 3, 0) if backward else (1, 2, 3, 0)).contiguous()
    bias = bias if bias is ABSENT else bias.view(groups, -1).T.contiguous()
    x, out = x.flatten(2), out.view(*out.shape[:2], -1)
    items, work = len(x) * -(-groups // LANES), x.numel() + out.numel() * (2 + weight[0, ..., 0].numel() // 8)
    scratch = for_each_thread(items, work, (plan.padded + out.shape[2]) * LANES)
    numbers = scratch.shape[1], plan.padded, plan.phases, *plan.sizes, *x.stride(), *out.stride()
    depthwise.convolve(items, work, x, weight, bias, out, plan.rows, plan.table, scratch, *numbers)


def weight_gradient(x: Tensor, grad: Tensor, shape: Sizes, options: Options) -> Tensor:
    """It has this shape, with any strides."""
    plan, groups = _plan(x.shape[1:], shape[2:], grad.shape[1:], options, False), options.groups
    x, grad, outputs, taps = x.flatten(2), grad.flatten(2), shape[0] // groups, prod(shape[1:])
    items, work = -(-groups // LANES), x.numel() + grad.numel() * (2 + taps // 8)
    out = empty(outputs * taps, groups).zero_()
    scratch = for_each_thread(items, work, (plan.padded + outputs * (taps + depthwise.CHAINS)) * LANES)
    numbers = scratch.shape[1], plan.padded, len(x), *plan.sizes, *x.stride(), *grad.stride()
    depthwise.weight_gradient(items, work, x, out, grad, plan.rows, plan.table, scratch, *numbers)
    return out.T.reshape(shape)
