"""Losses and their gradients."""

from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.formulas.common import backward_of, gradients
from sealroom.portable.backend.registry import replaces_any_float

NONE, MEAN, SUM = range(3)  # ATen's numbers for the reductions of a loss.


def _reduced(losses: Tensor, reduction: int) -> Tensor:
    return losses if reduction == NONE else losses.mean() if reduction == MEAN else losses.sum()


def _spread(grad: Tensor, slopes: Tensor, reduction: int) -> Tensor:
    return slopes * (grad / slopes.numel() if reduction == MEAN else grad)


@replaces_any_float("mse_loss")
def squared_error(x: Tensor, target: Tensor, reduction: int = MEAN) -> Tensor:
    return _reduced((x - target).square(), reduction)


@replaces_any_float("mse_loss_backward")
def squared_error_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int) -> Tensor:
    return _spread(2 * grad, x - target, reduction)


def _huber(x: Tensor, target: Tensor, delta: float) -> Tensor:
    error = (x - target).abs()
    inner = error.clamp(max=delta)
    return inner * (error - inner / 2)


@replaces_any_float("huber_loss")
def huber(x: Tensor, target: Tensor, reduction: int = MEAN, delta: float = 1) -> Any:
    return _reduced(_huber(x, target, delta), reduction) if delta > 0 else NotImplemented


@replaces_any_float("huber_loss_backward")
def huber_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int, delta: float) -> Tensor:
    return _spread(grad, (x - target).clamp(-delta, delta), reduction)


@replaces_any_float("smooth_l1_loss")
def smooth_l1(x: Tensor, target: Tensor, reduction: int = MEAN, beta: float = 1) -> Any:
    if beta < 0:
        return NotImplemented
    return _reduced(_huber(x, target, beta) / beta if beta else (x - target).abs(), reduction)


@replaces_any_float("smooth_l1_loss_backward")
def smooth_l1_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Tensor:
    return _spread(grad, ((x - target) / beta).clamp(-1, 1) if beta else (x - target).sign(), reduction)


@replaces_any_float("binary_cross_entropy")
def binary_cross_entropy(x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN) -> Any:
    if x.shape != target.shape or not ((x >= 0) & (x <= 1) & (target >= 0) & (target <= 1)).all():
        return NotImplemented
    losses = (target - 1) * (-x).log1p().clamp(min=-100) - target * x.log().clamp(min=-100)
    return _reduced(losses if weight is None else losses * weight, reduction)


@replaces_any_float("binary_cross_entropy_backward")
def binary_cross_entropy_backward(
    grad: Tensor, x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: int = MEAN
) -> Tensor:
    slopes = (x - target) / ((1 - x) * x).clamp(min=1e-12)
    return _spread(grad, slopes if weight is None else slopes * weight, reduction)


def _classes(x: Tensor, target: Tensor, weight: Tensor | None, ignored: int) -> tuple[Tensor, Tensor]:
    """Each target, as an index along the axis of classes, and its weight."""
    is_ignored = target == ignored
    classes = target.long().masked_fill(is_ignored, 0)
    weights = x.new_ones(target.shape) if weight is None else weight[classes]
    return classes.unsqueeze(min(1, x.ndim - 1)), weights.masked_fill(is_ignored, 0)


@replaces_any_float("nll_loss_forward", "nll_loss2d_forward", saves=True)
def negative_log_likelihood(x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int) -> Any:
    axis = min(1, x.ndim - 1)
    target = target[0] if x.ndim == 1 and target.shape == (1,) else target
    if (
        not x.ndim
        or target.shape != x.shape[:axis] + x.shape[axis + 1 :]
        or target.dtype not in (torch.int64, torch.uint8)
    ):
        return NotImplemented
    is_known = ((target >= 0) & (target < x.shape[axis])) | (target == ignored)
    if not is_known.all() or (weight is not None and weight.shape != (x.shape[axis],)):
        return NotImplemented
    classes, weights = _classes(x, target, weight, ignored)
    losses = (x.gather(axis, classes).squeeze(axis) * -weights).masked_fill(target == ignored, 0)
    count = x.new_zeros(()) if reduction == NONE and x.ndim > 1 else weights.sum()
    return losses if reduction == NONE else losses.sum() / count if reduction == MEAN else losses.sum(), count


@replaces_any_float("nll_loss_backward", "nll_loss2d_backward")
def negative_log_likelihood_backward(
    grad: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, reduction: int, ignored: int, count: Tensor
) -> Tensor:
    target = target.view(()) if x.ndim == 1 else target
    classes, weights = _classes(x, target, weight, ignored)
    slopes = (-weights * (grad / count if reduction == MEAN else grad)).masked_fill(target == ignored, 0)
    return x.new_zeros(x.shape).scatter_(min(1, x.ndim - 1), classes, slopes.view(classes.shape))


@replaces_any_float("multi_margin_loss")
def multi_margin(
    x: Tensor, target: Tensor, p: float = 1, margin: float = 1, weight: Tensor | None = None, reduction: int = MEAN
) -> Any:
    if x.ndim > 2 or not x.numel() or target.ndim > 1 or p not in (1, 2):
        return NotImplemented
    rows, classes = x.reshape(-1, x.shape[-1] if x.ndim else 1), target.reshape(-1, 1)
    if len(classes) != len(rows) or (weight is not None and weight.numel() != rows.shape[1]):
        return NotImplemented
    losses = (margin - rows.gather(1, classes) + rows).relu().pow(p).scatter(1, classes, 0).mean(1)
    losses = losses if weight is None else losses * weight.view(-1)[classes[:, 0]]
    return _reduced(losses.view(target.shape), reduction)


replaces_any_float("multi_margin_loss_backward")(backward_of(multi_margin))


@replaces_any_float("multilabel_margin_loss_forward")
def multilabel_margin(x: Tensor, target: Tensor, reduction: int) -> Any:
    if x.ndim > 2 or not x.numel() or target.numel() != x.numel() or target.min() < -1:
        return NotImplemented
    rows = x.reshape(-1, x.shape[-1] if x.ndim else 1)
    is_listed = (target.reshape(rows.shape) < 0).cumsum(1) == 0  # A row's labels end at its first -1.
    labels = target.reshape(rows.shape) * is_listed
    is_target = torch.zeros_like(labels).scatter_add_(1, labels, is_listed.long()) > 0
    margins = (1 - rows.gather(1, labels)[:, :, None] + rows[:, None, :]).relu()
    losses = margins.masked_fill(is_target[:, None, :] | ~is_listed[:, :, None], 0).sum((1, 2)) / rows.shape[1]
    return _reduced(losses.view(x.shape[:-1]), reduction), is_target.to(x.dtype).view(target.shape)


@replaces_any_float("multilabel_margin_loss_backward")
def multilabel_margin_backward(grad: Tensor, x: Tensor, target: Tensor, reduction: int, _: Tensor) -> Tensor:
    return gradients(lambda x: multilabel_margin(x, target, reduction)[0], grad, x)[0]
