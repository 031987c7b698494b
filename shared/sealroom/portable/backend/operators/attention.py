"""Scaled dot-product attention. With dropout, PyTorch builds it from products and a softmax instead."""

import math
from functools import lru_cache
from itertools import chain
from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.registry import replaces
from sealroom.portable.backend.tensors import Result, empty, fits, for_each_thread, integers
from sealroom.portable.kernels.aten import attention
from sealroom.portable.kernels.aten.attention import QUERIES
from sealroom.portable.kernels.aten.panels import panel_size, strip_size
from sealroom.portable.kernels.aten.threads import ABSENT
from sealroom.portable.kernels.lanes import LANES

_strides = lru_cache(256)(integers)


def _can_attend(queries: Tensor, keys: Tensor, values: Tensor, mask: Tensor | None, dropout: float) -> bool:
    if dropout or not queries.ndim == keys.ndim == 4 or 0 in queries.shape + keys.shape:
        return False
    batch, heads, _, size = queries.shape
    if not fits((batch, *keys.shape[1:3], size), keys, values) or heads % keys.shape[1]:
        return False
    return queries.dtype is torch.float32 and (mask is None or mask.dtype is torch.float32)


def _with_whole_rows(x: Tensor) -> Tensor:
    return x if x.stride(-1) == 1 else x.contiguous()


def _positions_first(batch: int, heads: int, positions: int, *rest: int) -> Tensor:
    return empty(batch, positions, heads, *rest).transpose(1, 2)


def _run(
    kernel: Any, items: int, tensors: list[Tensor], mask: Tensor | None, causal: bool, scale: float | None, copies: int
) -> None:
    """`tensors` start with the queries, keys and values. A thread's scratch holds `copies` of the keys and scores."""
    (batch, heads, count, size), (_, shared, length, _) = tensors[0].shape, tensors[1].shape
    if mask is not None:
        mask = _with_whole_rows(mask.expand(*mask.shape[:-1], length)).expand(batch, heads, count, length)
    tensors = [*map(_with_whole_rows, tensors[:3]), ABSENT if mask is None else mask, *tensors[3:]]
    strides = _strides(tuple(chain(*((0, 0, 0) if x is ABSENT else x.stride()[:3] for x in tensors))))
    scratch = copies * (panel_size(size, length) + QUERIES * strip_size(-(-length // LANES)))
    scratch += panel_size(length, size) + panel_size(QUERIES, size)
    work = batch * heads * count * length * (size + LANES) // 8
    options = heads, heads // shared, count, length, size, causal, 1 / math.sqrt(size) if scale is None else scale
    kernel(items, work, *tensors, strides, for_each_thread(items, work, scratch), scratch, *options)


@replaces("_scaled_dot_product_flash_attention_for_cpu", saves=True)
def attend(
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    dropout: float = 0,
    causal: bool = False,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Result:
    if not _can_attend(queries, keys, values, attn_mask, dropout):
        return NotImplemented
    batch, heads, count, _ = queries.shape
    out, log_sums = _with_whole_rows(torch.empty_like(queries)), _positions_first(batch, heads, count)
    items = batch * heads * -(-count // QUERIES)
    _run(attention.attend, items, [queries, keys, values, out, log_sums], attn_mask, causal, scale, 1)
    return out, log_sums


@replaces("_scaled_dot_product_flash_attention_for_cpu_backward")
def attend_backward(
    grad: Tensor,
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    out: Tensor,
    log_sums: Tensor,
    dropout: float,
    causal: bool,
    *,
    attn_mask: Tensor | None = None,
    scale: float | None = None,
) -> Result:
    if not _can_attend(queries, keys, values, attn_mask, dropout):
        return NotImplemented
    if not (fits(queries.shape, grad, out) and fits(queries.shape[:3], log_sums)):
        return NotImplemented
    grads = _positions_first(*queries.shape), *(_positions_first(*keys.shape).zero_() for _ in range(2))
    tensors = [queries, keys, values, _with_whole_rows(out), log_sums, _with_whole_rows(grad), *grads]
    _run(attention.attend_backward, keys.shape[0] * keys.shape[1], tensors, attn_mask, causal, scale, 2)
    return grads
