"""The operators that add a multiple of something. Stock kernels fuse the multiplication only on some CPUs."""

from functools import partial

import torch
from torch import Tensor

from sealroom.portable.backend.registry import replaces
from sealroom.portable.backend.stock import Kernel, native
from sealroom.portable.backend.tensors import Result
from sealroom.portable.kernels.aten import updates
from sealroom.portable.kernels.aten.updates import Update

_REAL, _ADD = (float, int), int(Update.ADD)


def _update(kind: int, in_place: bool, x: Tensor, y: Tensor, z: Tensor, value: float = 1) -> Result:
    """Runs the kernel if the tensors are contiguous and of one shape, and no input straddles the output."""
    if not (isinstance(y, Tensor) and x.shape == y.shape and x.is_contiguous() and y.is_contiguous()):
        return NotImplemented
    if type(value) not in _REAL or not (z is y or (z.shape == x.shape and z.is_contiguous())):
        return NotImplemented
    count = x.numel()
    if in_place:
        start, size = x.data_ptr(), 4 * count
        if 0 < abs(y.data_ptr() - start) < size or 0 < abs(z.data_ptr() - start) < size:
            return NotImplemented
    out = x if in_place else torch.empty_like(x)
    updates.update(count + 15 >> 4, count, out, x, y, z, count, kind, value)
    return out


def _add(stock: Kernel, sign: int, in_place: bool, x: Tensor, y: Tensor, *, alpha: float = 1) -> Result:
    if not isinstance(x, Tensor) or type(alpha) not in _REAL:
        return NotImplemented
    result = _update(_ADD, in_place, x, y, y, sign * alpha)
    return stock(x, y if alpha == 1 else y * alpha) if result is NotImplemented else result


def _lerp(in_place: bool, x: Tensor, end: Tensor, weight: float) -> Result:
    return _update(Update.LERP, in_place, x, end, end, weight)


for _suffix, _in_place in (("", False), ("_", True)):
    for _name, _sign in ((f"add{_suffix}.Tensor", 1), (f"sub{_suffix}.Tensor", -1)):
        replaces(_name)(partial(_add, native(_name), _sign, _in_place))
    replaces(f"lerp{_suffix}.Scalar")(partial(_lerp, _in_place))
    replaces(f"addcmul{_suffix}")(partial(_update, Update.ADDCMUL, _in_place))
    replaces(f"addcdiv{_suffix}")(partial(_update, Update.ADDCDIV, _in_place))
