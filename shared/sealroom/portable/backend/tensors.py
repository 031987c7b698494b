"""Allocating tensors for kernels to fill, and bringing inputs into the layout that a kernel needs."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format

from sealroom.portable.kernels.aten.threads import ABSENT, thread_count

Result = Any  # What the operator returns, or `NotImplemented`.
Sizes = tuple[int, ...]
Axes = list[int] | Sizes | None

_CPU = torch.device("cpu")
_PLAIN_TYPES = (Tensor, torch.nn.Parameter)
_keys = torch._C._dispatch_keys
with torch.inference_mode():
    _PLAIN_KEYS = {_keys(torch.empty(0, device=_CPU)).raw_repr()}
with torch.inference_mode(False):
    _PLAIN_KEYS.add(_keys(torch.empty(0, device=_CPU)).raw_repr())


def empty(*shape: int) -> Tensor:
    """A contiguous float32 tensor on the CPU, whatever the program has made the default dtype and device."""
    return ABSENT.new_empty(*shape or [()])


def empty_in(layout: torch.memory_format, *shape: int) -> Tensor:
    return torch.empty(shape, dtype=torch.float32, device=_CPU, memory_format=layout)


def for_each_thread(items: int, work: int, *shape: int) -> Tensor:
    """Scratch memory of this shape for each thread that a kernel's call will use."""
    return empty(min(thread_count(work), items), *shape)


def integers(values: Sequence[int]) -> Tensor:
    return torch.tensor(values, dtype=torch.int64, device=_CPU)


def optional(x: Tensor | None) -> Tensor:
    """A contiguous tensor, or the one that tells a kernel that there is none."""
    return ABSENT if x is None else x.contiguous()


def fits(shape: tuple[int, ...], *tensors: Tensor | None) -> bool:
    """Whether each tensor that is there is float32 and has this shape."""
    return all(x is None or (x.shape == shape and x.dtype is torch.float32) for x in tensors)


def are_plain(*tensors: Any) -> bool:
    """Whether kernels can read these, above the dispatcher: dense float32 on the CPU, with no subclass or wrapper."""
    for x in tensors:
        if type(x) not in _PLAIN_TYPES or x.dtype is not torch.float32 or _keys(x).raw_repr() not in _PLAIN_KEYS:
            return False
    return True


def laid_out_like(model: Tensor, x: Tensor) -> Tensor:
    """`x`, broadcast and copied if need be, with the strides of `model`, which must have no gaps."""
    return x if x.stride() == model.stride() and x.shape == model.shape else torch.empty_like(model).copy_(x)


def memory_format(*tensors: Tensor) -> torch.memory_format:
    """The format that stock kernels give their result: channels last if any of the tensors is."""
    for x in tensors:
        if x.ndim in (4, 5) and x.stride(1) < x.stride(-1) + (x.shape[-1] == 1):
            found = suggest_memory_format(x)
            if found is not torch.contiguous_format:
                return found
    return torch.contiguous_format
