"""What several formulas need."""

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.stock import Kernel
from sealroom.portable.backend.tensors import memory_format


def in_float64(formula: Kernel) -> Kernel:
    """Computes in float64 and rounds once, for a formula whose steps would each lose a little."""

    @wraps(formula)
    def rounded(*args: Any, **kwargs: Any) -> Any:
        dtype = next(x.dtype for x in args if isinstance(x, Tensor))
        result = formula(*(x.double() if isinstance(x, Tensor) and x.dtype == dtype else x for x in args), **kwargs)
        if isinstance(result, tuple):
            return tuple(x.to(dtype) for x in result)
        return result if result is NotImplemented else result.to(dtype)

    return rounded


def as_tensor(x: Tensor | float, like: Tensor | float) -> Tensor:
    """One operand of two may be a number, which takes the other's dtype."""
    return x if isinstance(x, Tensor) else torch.full((), x, dtype=getattr(like, "dtype", None), device="cpu")


def in_format_of(result: Tensor, image: Tensor) -> Tensor:
    return result.contiguous(memory_format=memory_format(image))


def with_alpha(stock: Kernel) -> Kernel:
    """For a stock kernel that is exact unless `alpha` scales its last operand. That product is rounded first."""

    def kernel(*args: Any, alpha: float = 1) -> Any:
        return stock(*args) if alpha == 1 else stock(*args[:-1], args[-1] * alpha)

    return kernel


def gradients(forward: Callable[..., Tensor], grad: Tensor, *inputs: Tensor) -> Sequence[Tensor]:
    """Differentiates a formula from inside a backward operator, where autograd is otherwise switched off."""
    keys, exclude = torch._C.DispatchKey, torch._C._SetExcludeDispatchKeyGuard
    with exclude(keys.AutogradFunctionality, False), exclude(keys.ADInplaceOrView, False), torch.enable_grad():
        leaves = [x.detach().requires_grad_() for x in inputs]
        return torch.autograd.grad(forward(*leaves), leaves, grad.detach(), materialize_grads=True)


def backward_of(forward: Kernel) -> Kernel:
    """The backward operator that takes a gradient and then the arguments of `forward`, and differentiates the first."""
    return lambda grad, x, *args, **kwargs: gradients(lambda leaf: forward(leaf, *args, **kwargs), grad, x)[0]
