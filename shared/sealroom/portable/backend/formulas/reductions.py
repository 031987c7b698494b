"""Sums, products, moments and norms along axes."""

import math
from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.formulas.common import in_float64
from sealroom.portable.backend.registry import replaces_any_float
from sealroom.portable.backend.stock import Kernel
from sealroom.portable.backend.tensors import Axes


def _axes(x: Tensor, dim: Axes) -> list[int]:
    """Counted from the first. None at all means every axis."""
    for axis in dim or ():
        torch.atleast_1d(x).size(axis)  # type: ignore[no-untyped-call]  # This raises PyTorch's own error.
    axes = sorted(axis % max(x.ndim, 1) for axis in dim) if dim else list(range(x.ndim))
    if len(set(axes)) < len(axes):
        raise RuntimeError(f"a dim appears multiple times in the list of dims {dim}")
    return axes if x.ndim else []


def _count(x: Tensor, dim: Axes) -> int:
    return math.prod(x.shape[axis] for axis in _axes(x, dim))


def _accumulate(running: Kernel, identity: float, x: Tensor, dim: Axes, keepdim: bool) -> Tensor:
    """The last value of a running sum or product. Stock kernels take those term by term, in float64."""
    axes = _axes(x, dim)
    kept = [axis for axis in range(x.ndim) if axis not in axes]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdim or axis in kept]
    if not x.numel():
        return x.new_full(shape, identity)
    totals: Tensor = running(x.permute(kept + axes).reshape(math.prod(shape), -1), 1)[:, -1]
    return totals.clone(memory_format=torch.contiguous_format).view(shape)


@replaces_any_float("sum.dim_IntList")
def total(x: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    return _accumulate(torch.cumsum, 0, x, dim, keepdim)


@replaces_any_float("prod", "prod.dim_int")
def product(x: Tensor, dim: int | None = None, keepdim: bool = False) -> Tensor:
    return _accumulate(torch.cumprod, 1, x, None if dim is None else [dim], keepdim)


@replaces_any_float("nansum")
def total_of_numbers(x: Tensor, dim: Axes = None, keepdim: bool = False) -> Tensor:
    return x.masked_fill(x.isnan(), 0).sum(dim, keepdim)


@replaces_any_float("mean.dim")
def mean(x: Tensor, dim: Axes, keepdim: bool = False) -> Tensor:
    return x.sum(dim, keepdim) / _count(x, dim)


def _moments(x: Tensor, dim: Axes = None, *, correction: float | None = None, keepdim: bool = False) -> Any:
    centre = mean(x, dim, keepdim=True)
    freedom = max(0, _count(x, dim) - (1 if correction is None else correction))
    variance = (x - centre).square().sum(dim, keepdim) / freedom
    return variance, centre.view(variance.shape)


def _deviation_and_mean(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
    variance, centre = _moments(*args, **kwargs)
    return variance.sqrt(), centre


replaces_any_float("var_mean.correction")(in_float64(_moments))
replaces_any_float("std_mean.correction")(in_float64(_deviation_and_mean))
replaces_any_float("var.correction")(in_float64(lambda *args, **kwargs: _moments(*args, **kwargs)[0]))
replaces_any_float("std.correction")(in_float64(lambda *args, **kwargs: _deviation_and_mean(*args, **kwargs)[0]))


@replaces_any_float("linalg_vector_norm")
@in_float64
def vector_norm(x: Tensor, order: float = 2, dim: Axes = None, keepdim: bool = False) -> Any:
    if isinstance(order, complex) or not x.numel():
        return NotImplemented
    if math.isinf(order):
        return (torch.amax if order > 0 else torch.amin)(x.abs(), dim or (), keepdim)
    if order == 0:
        return (x != 0).sum(dim, keepdim)
    return x.abs().pow(order).sum(dim, keepdim).pow(1 / order)


@replaces_any_float("norm.ScalarOpt_dim", "norm.ScalarOpt_dim_dtype")
def norm(x: Tensor, order: float | None, dim: Axes, keepdim: bool = False) -> Any:
    return (
        torch.linalg.vector_norm(x, 2 if order is None else order, dim or None, keepdim)
        if x.numel()
        else NotImplemented
    )


@replaces_any_float("renorm")
def renorm(x: Tensor, order: float, dim: int, limit: float) -> Any:
    if x.ndim < 2 or isinstance(order, complex) or order <= 0 or limit < 0:
        return NotImplemented
    norms = norm(x, order, [axis for axis in range(x.ndim) if axis != _axes(x, [dim])[0]], keepdim=True)
    return norms if norms is NotImplemented else x * torch.where(norms > limit, limit / (norms + 1e-7), 1)


@replaces_any_float("_logcumsumexp")
@in_float64
def log_of_running_sum(x: Tensor, dim: int) -> Tensor:
    """Each pass doubles the number of terms that an entry holds."""
    sums = torch.atleast_1d(x).transpose(dim, 0).clone()  # type: ignore[no-untyped-call]
    for power in range(max(len(sums) - 1, 0).bit_length()):
        sums[1 << power :] = torch.logaddexp(sums[1 << power :], sums[: -(1 << power)])
    return sums.transpose(dim, 0).contiguous().view(x.shape)  # type: ignore[no-any-return]


@replaces_any_float("_weight_norm_interface", saves=True)
def weight_norm(v: Tensor, g: Tensor, dim: int = 0) -> tuple[Tensor, Tensor]:
    norms = torch.norm_except_dim(v, 2, dim)
    return v * (g / norms), norms


@replaces_any_float("_weight_norm_interface_backward")
def weight_norm_backward(grad: Tensor, v: Tensor, g: Tensor, norms: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    along = (grad * v).sum_to_size(g.shape) / norms
    return (grad - v * (along / norms)) * (g / norms), along
