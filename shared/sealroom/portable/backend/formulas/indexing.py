"""Operators that write or add at indices. Where indices repeat, they do so in the order given."""

import os
import threading
from functools import partial
from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.formulas.common import in_format_of, with_alpha
from sealroom.portable.backend.registry import ANY, replaces, replaces_any_float
from sealroom.portable.backend.stock import Kernel, native

_sort = native("sort.stable")
_SUM, _MEAN, _MAX = range(3)  # The modes of an embedding bag.

_switching = threading.RLock()  # The switch belongs to the process, so one thread could turn it off under another.
os.register_at_fork(before=_switching.acquire, after_in_parent=_switching.release, after_in_child=_switching.release)


def _in_one_thread(stock: Kernel, *args: Any, **kwargs: Any) -> Any:
    """These kernels share indices among threads, which then race, unless deterministic algorithms are asked for."""
    with _switching:
        usual = torch.are_deterministic_algorithms_enabled(), torch.is_deterministic_algorithms_warn_only_enabled()
        torch._C._set_deterministic_algorithms(True)
        try:
            return stock(*args, **kwargs)
        finally:
            torch._C._set_deterministic_algorithms(usual[0], warn_only=usual[1])


for _name in ("_index_put_impl_", "index_copy", "index_copy_"):
    replaces(_name, dtypes=ANY)(partial(_in_one_thread, native(_name)))

# These take the indices in order. They are listed so that half types, which they sum as the CPU allows, are widened.
for _name in ("scatter_add", "scatter_add_", "scatter_reduce.two", "index_reduce"):
    replaces_any_float(_name)(native(_name))
for _name in ("index_add", "index_add_"):
    replaces_any_float(_name)(with_alpha(native(_name)))


@replaces("put_", dtypes=ANY)
def put(x: Tensor, index: Tensor, source: Tensor, accumulate: bool = False) -> Any:
    if index.numel() != source.numel() or index.dtype != torch.int64:
        return NotImplemented
    return x.copy_(x.flatten().index_put((index.flatten(),), source.flatten(), accumulate).view(x.shape))


def _unpool(axes: int, x: Tensor, indices: Tensor, size: list[int], *_: Any) -> Any:
    if x.shape != indices.shape or len(size) != axes or x.ndim - axes not in (1, 2) or min(size) < 0:
        return NotImplemented
    out = x.new_zeros((*x.shape[:-axes], *size))
    out.flatten(-axes).scatter_(-1, indices.flatten(-axes), x.flatten(-axes))
    return in_format_of(out, x) if axes == 2 else out


replaces_any_float("max_unpool2d")(partial(_unpool, 2))
replaces_any_float("max_unpool3d")(partial(_unpool, 3))


@replaces("sort.stable", dtypes=ANY)
def sort(x: Tensor, *, stable: bool | None = None, **options: Any) -> Any:
    """Always stable. Otherwise the order of ties depends on the CPU's vector instructions."""
    return _sort(x, stable=True, **options)


@replaces_any_float("embedding_dense_backward")
def embedding_backward(grad: Tensor, indices: Tensor, count: int, padding: int, by_frequency: bool) -> Tensor:
    indices = indices.flatten()
    table = grad.new_zeros((count, grad.shape[-1])).index_add_(0, indices, grad.reshape(len(indices), grad.shape[-1]))
    if padding >= 0:
        table[padding] = 0
    return table / indices.bincount(minlength=count).clamp(min=1)[:, None] if by_frequency else table


@replaces_any_float("_embedding_bag", "_embedding_bag_forward_only")
def embedding_bag(
    table: Tensor,
    indices: Tensor,
    offsets: Tensor,
    by_frequency: bool = False,
    mode: int = _SUM,
    sparse: bool = False,
    weights: Tensor | None = None,
    has_last_offset: bool = False,
    padding: int = -1,
) -> Any:
    """Gives the result, each index's bag, each bag's size and, for maxima, the row that each came from."""
    count = len(offsets) - has_last_offset
    if table.ndim != 2 or indices.ndim != 1 or count < 1 or offsets[0] != 0 or offsets[-1] > len(indices):
        return NotImplemented
    if weights is not None and (mode != _SUM or weights.shape != indices.shape):
        return NotImplemented
    every_bag = torch.bucketize(torch.arange(len(indices), device="cpu"), offsets[:count].contiguous(), right=True) - 1
    is_kept = indices != padding
    bags, rows = every_bag[is_kept], table.index_select(0, indices[is_kept])
    out, sizes = table.new_zeros((count, table.shape[1])), bags.bincount(minlength=count)
    sources = torch.zeros_like(sizes)
    if mode == _MAX:
        places = bags[:, None].expand_as(rows)
        out.scatter_reduce_(0, places, rows, "amax", include_self=False)
        winners = torch.where(rows < out[bags], len(table), indices[is_kept, None].long())
        sources = torch.zeros_like(out, dtype=torch.int64).scatter_reduce_(
            0, places, winners, "amin", include_self=False
        )
    else:
        out.index_add_(0, bags, rows if weights is None else rows * weights[is_kept, None])
    if mode == _MEAN:
        out /= sizes.clamp(min=1)[:, None]
    return out, *(x.to(indices.dtype) for x in (every_bag, sizes, sources))


@replaces_any_float("_embedding_bag_backward")
def embedding_bag_backward(
    grad: Tensor,
    indices: Tensor,
    _: Tensor,
    bags: Tensor,
    sizes: Tensor,
    sources: Tensor,
    count: int,
    by_frequency: bool,
    mode: int,
    sparse: bool,
    weights: Tensor | None,
    padding: int = -1,
) -> Any:
    if sparse:
        return NotImplemented
    if mode == _MAX:
        return grad.new_zeros((count, grad.shape[1])).scatter_add_(0, sources.long(), grad * (sizes > 0)[:, None])
    rows = (grad / sizes.clamp(min=1)[:, None] if mode == _MEAN else grad).index_select(0, bags)
    return embedding_backward(
        rows if weights is None else rows * weights[:, None], indices, count, padding, by_frequency
    )


@replaces_any_float("_embedding_bag_per_sample_weights_backward")
def embedding_bag_weights_backward(
    grad: Tensor, table: Tensor, indices: Tensor, _: Tensor, bags: Tensor, mode: int, padding: int = -1
) -> Tensor:
    return (grad.index_select(0, bags) * table.index_select(0, indices)).sum(1).masked_fill_(indices == padding, 0)
