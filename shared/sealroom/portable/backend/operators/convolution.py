"""Convolution over one, two or three axes, plain or transposed, and its gradients."""

from functools import lru_cache
from math import gcd, prod
from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.operators import depthwise, winograd
from sealroom.portable.backend.operators.products import multiply
from sealroom.portable.backend.operators.sums import total
from sealroom.portable.backend.operators.windows import Index, Options, Windows, plan_windows
from sealroom.portable.backend.registry import replaces
from sealroom.portable.backend.tensors import Result, Sizes, empty, empty_in, fits, memory_format, optional
from sealroom.portable.kernels.aten import convolution
from sealroom.portable.kernels.aten.panels import panel_size
from sealroom.portable.kernels.aten.products import DEPTH, HEIGHT, WIDTH
from sealroom.portable.kernels.aten.threads import ABSENT, thread_count
from sealroom.portable.kernels.blocks import ROWS
from sealroom.portable.kernels.lanes import LANES


def _as_planes(x: Tensor, plan: Windows) -> Tensor:
    """The source with its padding, as a plane for each channel."""
    batch, channels, *sizes = x.shape
    if plan.pitch == prod(sizes):
        return x.contiguous()
    out, shape, steps = empty(batch * channels, plan.pitch), (1, 1, *sizes)[-3:], (0, 0, *plan.steps)[-3:-1]
    convolution.pad(len(out), out.numel(), x.contiguous(), out, plan.pitch, plan.corner, *shape, *steps)
    return out


def _multiply(
    source: Tensor,
    source_step: int,
    rows: Index,
    ks: Index,
    right: tuple[Tensor, Index, int, int],
    result: tuple[Tensor, Index, int, int],
    bias: Tensor,
    groups: int,
    width: int,
) -> None:
    """Fills `result` with source[rows + ks] @ `right` + `bias`, for each group of `width` channels.

    `right` and `result` are each a tensor, the index of its rows, and its strides between groups and channels.
    """
    height, depth = rows.size, ks.size
    panels, items = empty(groups, panel_size(depth, width)), groups * -(-width // LANES) * -(-depth // DEPTH)
    convolution.pack_indexed(
        items, 2 * depth * groups * width, right[0], panels, right[1].table, depth, width, *right[2:]
    )
    work, blocks = height * (depth + LANES) * groups * (width + LANES) // LANES, groups * -(-width // WIDTH)
    threads = thread_count(work)
    multiple = threads // gcd(threads, blocks)
    parts = -(-height // (HEIGHT * multiple)) * multiple
    part_height = -(-height // (parts * ROWS)) * ROWS
    tensors = source, panels, bias, result[0], rows.table, ks.table, result[1].table
    numbers = height, depth, width, part_height, source_step, *result[2:]
    convolution.multiply_indexed(blocks * -(-height // part_height), work, *tensors, *numbers)


def _result(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    options: Options,
    backward: bool,
    shape: Sizes,
    layout: torch.memory_format,
) -> Tensor:
    """The convolution of `x`, or if `backward` its transpose, by the fastest method for its shape."""
    is_pointwise = {*weight.shape[2:], *options.stride, options.groups} == {1} and not any(options.padding)
    if is_pointwise and x.shape[2:] == shape[2:] and prod(shape[2:]) >= 40 and layout is torch.contiguous_format:
        matrix = weight.flatten(1).T if backward else weight.flatten(1)
        out: Tensor = multiply(3, matrix.expand(len(x), -1, -1), x.flatten(2), shape=shape)
        return out if bias is ABSENT else out.add_(bias.view(-1, *[1] * (x.ndim - 2)))
    if _suits_winograd(weight, shape, options):
        return winograd.convolve(x, weight, bias, shape, options.padding, backward).contiguous(memory_format=layout)
    out = empty_in(layout, *shape)
    if depthwise.suits(shape, options.groups):
        depthwise.convolve(x, weight, bias, out, options, backward)
    else:
        _convolve(x, weight, out, options, bias, backward=backward)
    return out


def _weight_gradient(x: Tensor, weight: Tensor, grad: Tensor, options: Options, layout: torch.memory_format) -> Tensor:
    if _suits_winograd(weight, grad.shape, options):
        return winograd.weight_gradient(x, grad, options.padding).contiguous(memory_format=layout)
    out = empty_in(layout, *weight.shape)
    if depthwise.suits(grad.shape, options.groups):
        return out.copy_(depthwise.weight_gradient(x, grad, weight.shape, options))
    _convolve(x, out, grad, options, for_weight=True)
    return out


def _suits_winograd(weight: Tensor, shape: Sizes, options: Options) -> bool:
    """It needs enough channels to pay for transforming the images, and enough tiles to pay for the weight."""
    if (weight.shape[2:], options.stride, options.dilation, options.groups) != ((3, 3), (1, 1), (1, 1), 1):
        return False
    return min(weight.shape[:2]) >= 32 and min(shape[2:]) >= 4 and prod(shape) >= 256 * shape[1]


def _convolve(
    x: Tensor,
    weight: Tensor,
    out: Tensor,
    options: Options,
    bias: Tensor = ABSENT,
    *,
    backward: bool = False,
    for_weight: bool = False,
) -> None:
    """Fills `out` with the convolution of `x`, or if `backward` with its transpose.

    With `for_weight`, `out` is a gradient that is read, and `weight` is filled with its gradient.
    """
    windows = plan_windows(x.shape, weight.shape, weight.stride(), out.shape, out.stride(), options, backward)
    inputs, outputs = x.shape[1] // options.groups, out.shape[1] // options.groups
    weight_steps = (inputs if backward else outputs) * weight.stride(0), weight.stride(int(backward))
    if for_weight and windows.phases[0].weight_taps.size < prod(weight.shape[1:]):
        weight.zero_()
    source = _as_planes(x, windows)
    for phase in windows.phases:
        weights = weight, phase.weight_taps, *weight_steps
        results = out, phase.output_positions, outputs * out.stride(1), out.stride(1)
        if for_weight:
            operands = phase.source_taps, phase.source_positions, results, weights
        else:
            operands = phase.source_positions, phase.source_taps, weights, results
        if operands[0].size:
            _multiply(source, inputs * windows.pitch, *operands, bias, options.groups, outputs)


@lru_cache(1024)
def _output_shape(x: Sizes, weight: Sizes, options: Options, transposed: bool, extra: Sizes) -> Sizes | None:
    """None if PyTorch would refuse the arguments, or if a tensor is empty."""
    stride, padding, dilation, groups = options
    if not 3 <= len(x) == len(weight) <= 5 or {len(x) - 2} != set(map(len, (stride, padding, dilation, extra))):
        return None
    if min(*x, *weight, *stride, *dilation, groups) < 1 or min(*padding, *extra) < 0 or weight[0] % groups:
        return None
    inputs, outputs = (weight[1] * groups, weight[0])[:: -1 if transposed else 1]
    shape = [x[0], outputs]
    for size, taps, step, pad, gap, more in zip(x[2:], weight[2:], stride, padding, dilation, extra, strict=True):
        reach = gap * (taps - 1) + 1
        if transposed and more >= max(step, gap):
            return None
        shape.append((size - 1) * step + reach + more - 2 * pad if transposed else (size + 2 * pad - reach) // step + 1)
    return tuple(shape) if x[1] == inputs and min(shape) > 0 else None


def _parse(x: Tensor, weight: Tensor, *arguments: Any) -> tuple[Options, bool, Sizes | None]:
    """The options, whether the convolution is transposed, and the shape of its result."""
    stride, padding, dilation, transposed, extra, groups = arguments
    *sizes, extra = (
        tuple(each * (x.ndim - 2) if len(each) == 1 else each) for each in (stride, padding, dilation, extra)
    )
    options = Options._make([*sizes, groups])
    shape = _output_shape(x.shape, weight.shape, options, transposed, extra)
    return options, transposed, shape if x.dtype is weight.dtype is torch.float32 else None


@replaces("convolution", "_convolution")
def convolve(x: Tensor, weight: Tensor, bias: Tensor | None, *arguments: Any) -> Result:
    options, transposed, shape = _parse(x, weight, *arguments[:6])
    if shape is None or not fits(shape[1:2], bias):
        return NotImplemented
    return _result(x, weight, optional(bias), options, transposed, shape, memory_format(x, weight))


@replaces("convolution_backward")
def convolve_backward(grad: Tensor, x: Tensor, weight: Tensor, _bias_shape: Any, *arguments: Any) -> Result:
    (options, transposed, shape), wanted = _parse(x, weight, *arguments[:6]), arguments[6]
    if shape is None or not fits(shape, grad):
        return NotImplemented
    layout, (source, read) = memory_format(x, weight), (grad, x) if transposed else (x, grad)
    return (
        _result(grad, weight, ABSENT, options, not transposed, x.shape, layout) if wanted[0] else None,
        _weight_gradient(source, weight, read, options, layout) if wanted[1] else None,
        total(grad, [0, *range(2, grad.ndim)]) if wanted[2] else None,
    )
