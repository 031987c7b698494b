"""Activations, softmax and their gradients."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from sealroom.portable.backend.formulas.common import backward_of
from sealroom.portable.backend.registry import replaces_any_float
from sealroom.portable.backend.stock import Kernel
from sealroom.portable.kernels.aten import activations
from sealroom.portable.kernels.aten.threads import ABSENT

_ROOT_TWO_OVER_PI = math.sqrt(2 / math.pi)


def _where_above(x: Tensor, bound: float, above: Tensor | float, otherwise: Tensor) -> Tensor:
    """`torch.where(x > bound, above, otherwise)`, which may write over `otherwise`. Stock's branches are far slower."""
    chosen, constant = (above, 0) if isinstance(above, Tensor) else (ABSENT, above)
    if x.dtype is not torch.float32 or any(y.stride() != x.stride() for y in (otherwise, chosen) if y is not ABSENT):
        return torch.where(x > bound, above, otherwise)
    activations.choose(x.numel() + 15 >> 4, x.numel(), x, chosen, otherwise, x.numel(), bound, constant)
    return otherwise


@replaces_any_float("elu")
def elu(x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Tensor:
    return _where_above(x, 0, x * scale, (x * input_scale).expm1().mul_(alpha * scale))


@replaces_any_float("elu_backward")
def elu_backward(grad: Tensor, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tensor) -> Any:
    if is_result and alpha < 0:
        return NotImplemented
    below = x + alpha * scale if is_result else (x * input_scale).exp().mul_(alpha * scale)
    return grad * _where_above(x, 0, scale, below.mul_(input_scale))


@replaces_any_float("softplus")
def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    scaled = x * beta
    return _where_above(scaled, threshold, x, scaled.exp().log1p().div_(beta))


@replaces_any_float("softplus_backward")
def softplus_backward(grad: Tensor, x: Tensor, beta: float, threshold: float) -> Tensor:
    scaled = x * beta
    return grad * _where_above(scaled, threshold, 1, scaled.sigmoid())


@replaces_any_float("mish_backward")
def mish_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = softplus(x, threshold=40).tanh()
    return grad * (gate + x * x.sigmoid() * (1 - gate * gate))


@replaces_any_float("log_sigmoid_forward")
def log_sigmoid(x: Tensor) -> tuple[Tensor, Tensor]:
    tail = x.abs().neg_().exp()
    return x.clamp(max=0) - tail.log1p(), tail


@replaces_any_float("glu")
def glu(x: Tensor, dim: int = -1) -> Any:
    if not x.ndim or x.shape[dim] % 2:
        return NotImplemented
    values, gates = x.tensor_split(2, dim)
    return values * gates.sigmoid()


@replaces_any_float("glu_backward")
def glu_backward(grad: Tensor, x: Tensor, dim: int) -> Tensor:
    values, gates = x.tensor_split(2, dim)
    opened = gates.sigmoid()
    return torch.cat([grad * opened, grad * values * opened * (1 - opened)], dim)


@replaces_any_float("gelu")
def gelu(x: Tensor, *, approximate: str = "none") -> Any:
    if approximate == "tanh":
        return x * (2 * _ROOT_TWO_OVER_PI * (x + 0.044715 * x * x * x)).sigmoid()
    return x * (x * -math.sqrt(0.5)).erfc() / 2 if approximate == "none" else NotImplemented


def _silu_backward(grad: Tensor, x: Tensor) -> Tensor:
    gate = x.sigmoid()
    return grad * gate * (1 + x * (1 - gate))


def _along_axis(formula: Callable[[Tensor, int], Tensor]) -> Kernel:
    """A softmax, given as a formula of logits whose largest is zero."""

    def softmax(x: Tensor, dim: int, half_to_float: bool) -> Any:
        if half_to_float or not x.numel():
            return NotImplemented
        return formula(x.contiguous() - x.amax(dim, keepdim=True), dim)

    return softmax


_FORMULAS: dict[str, Kernel] = {
    "mish": lambda x: x * softplus(x, threshold=40).tanh(),
    "gelu_backward": backward_of(gelu),
    "silu": lambda x: x * x.sigmoid(),
    "silu_backward": _silu_backward,
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "log_sigmoid_backward": lambda grad, x, _: grad * (-x).sigmoid(),
    "hardsigmoid": lambda x: functional.relu6(x + 3).div_(6),
    "hardsigmoid_backward": lambda grad, x: (grad / 6).masked_fill_(x.abs() >= 3, 0),
    "hardswish": lambda x: functional.relu6(x + 3).mul_(x).div_(6),
    "hardswish_backward": lambda grad, x: grad * (x / 3).add_(0.5).masked_fill_(x <= -3, 0).masked_fill_(x >= 3, 1),
    "_softmax": _along_axis(lambda x, dim: x.exp_().div_(x.sum(dim, keepdim=True))),
    "_log_softmax": _along_axis(lambda x, dim: x - x.exp().sum(dim, keepdim=True).log()),
    "_softmax_backward_data": lambda grad, y, dim, _: y * (grad - (grad * y).sum(dim, keepdim=True)),
    "_log_softmax_backward_data": lambda grad, y, dim, _: grad - y.exp() * grad.sum(dim, keepdim=True),
}
for _name, _formula in _FORMULAS.items():
    replaces_any_float(_name)(_formula)
