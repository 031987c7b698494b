"""Operators that multiply and then add. Stock kernels round once or twice as the CPU allows; these round twice."""

import torch
from torch import Tensor

from sealroom.portable.backend.formulas.common import with_alpha
from sealroom.portable.backend.registry import replaces_any_float
from sealroom.portable.backend.stock import native

_subtract = with_alpha(native("sub.Tensor"))
replaces_any_float("add.Tensor")(with_alpha(native("add.Tensor")))
replaces_any_float("sub.Tensor")(_subtract)
replaces_any_float("rsub.Tensor")(lambda a, b, **options: _subtract(b, a, **options))


@replaces_any_float("addcmul")
def add_product(x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Tensor:
    return x + a * value * b


@replaces_any_float("addcdiv")
def add_quotient(x: Tensor, a: Tensor, b: Tensor, *, value: float = 1) -> Tensor:
    return x + a * value / b


@replaces_any_float("lerp.Scalar", "lerp.Tensor")
def interpolate(start: Tensor, end: Tensor, weight: Tensor | float) -> Tensor:
    """It starts from the nearer end, so that weights of 0 and 1 are exact."""
    if isinstance(weight, Tensor):
        is_near_start = weight.abs() < 0.5
        return torch.where(is_near_start, start, end) + torch.where(is_near_start, weight, weight - 1) * (end - start)
    return start + weight * (end - start) if abs(weight) < 0.5 else end + (weight - 1) * (end - start)
