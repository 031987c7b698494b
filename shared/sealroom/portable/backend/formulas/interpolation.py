"""Resizing and sampling images. Along each axis, an output is a weighted sum of a few inputs, called its taps."""

import math
from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from itertools import product
from typing import Any

import numpy as np
import torch
from torch import Tensor

from sealroom.portable.backend.formulas.common import gradients, in_format_of
from sealroom.portable.backend.registry import ANY, replaces, replaces_any_float

Taps = list[tuple[Tensor, Tensor]]  # Each is the indices of inputs, and their weights.

_LINEAR, _CUBIC = 1, 2  # The reach of each filter.
_BILINEAR, _NEAREST, _BICUBIC = range(3)  # The modes of `grid_sample`.
_ZEROS, _BORDER, _REFLECTION = range(3)  # Its kinds of padding.


def _filter(reach: int, distance: Tensor, sharpness: float = -0.75) -> Tensor:
    """A triangle, or Keys' cubic."""
    if reach == _LINEAR:
        return (1 - distance).clamp(min=0)
    near = ((sharpness + 2) * distance - (sharpness + 3)) * distance * distance + 1
    far = (((distance - 5) * distance + 8) * distance - 4) * sharpness
    return torch.where(distance < 1, near, far).masked_fill(distance > 2, 0)


def _taps_around(places: Tensor, reach: int) -> Taps:
    below = places.detach().floor()
    past, steps = places - below, range(1 - reach, 1 + reach)
    return [(below + step, _filter(reach, step - past if step > 0 else past - step)) for step in steps]


@lru_cache(maxsize=256)
def _resizing_taps(reach: int, antialias: bool, inputs: int, outputs: int, corners: bool, scale: float | None) -> Taps:
    steps = torch.arange(outputs, dtype=torch.float64, device="cpu")
    if corners:
        stride = (inputs - 1) / (outputs - 1) if outputs > 1 else 0
    else:
        stride = 1 / scale if scale and scale > 0 else inputs / outputs
    if not antialias:
        places = steps * stride if corners else (steps + 0.5) * stride - 0.5
        taps = _taps_around(steps if inputs == outputs and reach == _LINEAR else places, reach)
        return [(indices.clamp(0, inputs - 1).long(), weights) for indices, weights in taps]
    centres, widening = (steps + 0.5) * stride, max(stride, 1)
    first = (centres - reach * widening + 0.5).long().clamp(min=0)
    indices = first + torch.arange(2 * math.ceil(reach * widening) + 1, device="cpu")[:, None]
    weights = _filter(reach, (indices - centres + 0.5).abs() / widening, -0.5).masked_fill(indices >= inputs, 0)
    return list(zip(indices.clamp(max=inputs - 1), weights / weights.sum(0), strict=True))


def _can_resize(x: Tensor, size: Sequence[int]) -> bool:
    is_image = x.is_floating_point() or x.dtype == torch.uint8
    return is_image and x.ndim == len(size) + 2 and min(*size, *x.shape[1:]) > 0


def _resize(reach: int, antialias: bool, x: Tensor, size: Sequence[int], corners: bool, *scales: float | None) -> Any:
    if not _can_resize(x, size):
        return NotImplemented
    out = x if x.dtype == torch.float64 else x.float()
    for axis in reversed(range(len(size))):
        taps = _resizing_taps(reach, antialias, x.shape[axis + 2], size[axis], corners, (*scales, *[None] * 3)[axis])
        rows = out.movedim(axis + 2, 0).contiguous()
        terms = (rows.flatten(1).index_select(0, i).mul_(w.to(rows.dtype)[:, None]) for i, w in taps)
        out = reduce(Tensor.add_, terms).view(size[axis], *rows.shape[1:]).movedim(0, axis + 2)
    return in_format_of((out.round().clamp(0, 255) if x.dtype == torch.uint8 else out).to(x.dtype), x)


def _resize_backward(
    reach: int, antialias: bool, grad: Tensor, size: Sequence[int], shape: Sequence[int], corners: bool, *scales: Any
) -> Tensor:
    out = grad
    for axis in range(len(size)):
        rows = out.movedim(axis + 2, 0).contiguous()
        out = rows.new_zeros((shape[axis + 2], *rows.shape[1:]))
        for i, w in _resizing_taps(reach, antialias, len(out), size[axis], corners, (*scales, *[None] * 3)[axis]):
            out.flatten(1).index_add_(0, i, rows.flatten(1) * w.to(rows.dtype)[:, None])
        out = out.movedim(0, axis + 2)
    return in_format_of(out, grad)


for _name, _reach in {
    "upsample_linear1d": _LINEAR,
    "upsample_bilinear2d": _LINEAR,
    "upsample_trilinear3d": _LINEAR,
    "upsample_bicubic2d": _CUBIC,
    "_upsample_bilinear2d_aa": _LINEAR,
    "_upsample_bicubic2d_aa": _CUBIC,
}.items():
    replaces(_name, dtypes=ANY)(partial(_resize, _reach, _name.endswith("_aa")))
    replaces_any_float(f"{_name}_backward")(partial(_resize_backward, _reach, _name.endswith("_aa")))


def _nearest_exact(x: Tensor, size: Sequence[int], *scales: float | None) -> Any:
    """Finds pixels as stock's backward pass does. Its forward pass fuses a multiply-add, which moves some ties."""
    if not _can_resize(x, size):
        return NotImplemented
    out = x
    for axis, (inputs, outputs, scale) in enumerate(zip(x.shape[2:], size, (*scales, *[None] * 3), strict=False)):
        stride = np.float32(1 / scale if scale and scale > 0 else inputs / outputs)
        places = ((np.arange(outputs) + 0.5) * stride).astype(np.float32).astype(np.int64)
        out = out.index_select(axis + 2, torch.from_numpy(places.clip(max=inputs - 1)))
    return in_format_of(out, x)


replaces(*(f"_upsample_nearest_exact{axes}d" for axes in (1, 2, 3)), dtypes=ANY)(_nearest_exact)


def _padded(places: Tensor, size: int, padding: int, corners: bool) -> Tensor:
    """Where in an image the places outside it read from."""
    if padding == _REFLECTION:
        low, span = (0, size - 1) if corners else (-0.5, size)
        folded = (places - low).abs().fmod(2 * span) if span else places * 0
        places = torch.where(folded < span, folded, 2 * span - folded) + low
    if padding == _ZEROS:
        return places
    return torch.where((places > 0) & (places < size - 1), places, places.detach().clamp(0, size - 1))


def _sampling_taps(coordinates: Tensor, size: int, mode: int, padding: int, corners: bool) -> Taps:
    places = (coordinates + 1) / 2 * (size - 1) if corners else ((coordinates + 1) * size - 1) / 2
    if mode == _BICUBIC:
        taps = [(_padded(i, size, padding, corners), w) for i, w in _taps_around(places, _CUBIC)]
    elif mode == _BILINEAR:
        taps = _taps_around(_padded(places, size, padding, corners), _LINEAR)
    else:
        taps = [(_padded(places.detach(), size, padding, corners).round(), torch.ones_like(places))]
    return [(i.nan_to_num().clamp(0, size - 1).long(), w.masked_fill(~((i >= 0) & (i < size)), 0)) for i, w in taps]


@replaces_any_float("grid_sampler_2d", "grid_sampler_3d")
def sample(x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool) -> Any:
    sizes = x.shape[2:]
    if grid.ndim != x.ndim or (len(grid), grid.shape[-1]) != (len(x), len(sizes)) or not x.numel():
        return NotImplemented
    if mode == _BICUBIC and len(sizes) == 3:
        return NotImplemented
    points = grid.flatten(1, -2)[:, None].unbind(-1)[::-1]  # A grid lists the last axis first.
    out = x.new_zeros((*x.shape[:2], points[0].shape[-1]))
    for taps in product(*(_sampling_taps(*axis, mode, padding, corners) for axis in zip(points, sizes, strict=True))):
        places = sum(i * math.prod(sizes[axis + 1 :]) for axis, (i, _) in enumerate(taps))
        out = out + x.flatten(2).take_along_dim(torch.as_tensor(places), 2) * math.prod(w for _, w in taps)
    return out.view(*x.shape[:2], *grid.shape[1:-1])


@replaces_any_float("grid_sampler_2d_backward", "grid_sampler_3d_backward")
def sample_backward(grad: Tensor, x: Tensor, grid: Tensor, mode: int, padding: int, corners: bool, _: Any) -> Any:
    return tuple(gradients(partial(sample, mode=mode, padding=padding, corners=corners), grad, x, grid))
