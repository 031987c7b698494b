"""Sends each call of a replaced operator to the replacement for its dtypes, or else to stock PyTorch."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.registry import ANY, Replacement
from sealroom.portable.backend.stock import NARROW, Kernel, native, schema, tensor_places, tensors
from sealroom.portable.backend.uncovered import run_stock

_INDEX_TYPES = (torch.int64, torch.bool)
_INDEX_NAME = re.compile("index|indices|target|mask|offset|size|lengths|reserve")
_ALSO_PROMOTE = ("addr", "huber_loss", "mse_loss", "rsub", "smooth_l1_loss")
_UNDECLARED_WRITES = ("running_mean", "running_var")  # Batch norm's schema does not say that it updates these.

on_next_use: list[Callable[[], None]] = []  # Called once, before the next replaced operator runs.


class Route:
    """The ways to run one overload. `otherwise` takes the calls that no replacement does."""

    def __init__(self, name: str, replacements: Sequence[Replacement], otherwise: Kernel | None = None) -> None:
        self._name, self._replacements, self._native = name, replacements, native(name)
        self._otherwise = otherwise or partial(run_stock, name)
        self._adds = name in ("add.Tensor", "add_.Tensor")

    def kernel(self) -> Kernel:
        """What the dispatcher calls. It reaches a replacement in few steps when every tensor is float32."""
        first, general, float32 = self._replacements[0], self._general, torch.float32
        function, arguments = first.function, schema(self._name).arguments

        allowed = [
            (i, (float32,) if i in self._operands else (float32, *_INDEX_TYPES)) for i in tensor_places(self._name) if i
        ]
        is_direct = float32 in first.dtypes and not any(x.is_out for x in arguments)

        def unfiltered(*args: Any, **kwargs: Any) -> Any:
            if on_next_use:
                on_next_use.pop()()
            result = function(*args, **kwargs)
            return self._otherwise(*args, **kwargs) if result is NotImplemented else result

        def kernel(*args: Any, **kwargs: Any) -> Any:
            if on_next_use:
                on_next_use.pop()()
            if not is_direct or getattr(args[0], "dtype", None) is not float32 or "dtype" in kwargs:
                return general(args, kwargs)
            for place, dtypes in allowed:
                if place < len(args) and getattr(args[place], "dtype", float32) not in dtypes:
                    return general(args, kwargs)
            result = function(*args, **kwargs)
            return general(args, kwargs, skip=1) if result is NotImplemented else result

        return unfiltered if first.dtypes is ANY else kernel

    def _general(self, args: tuple[Any, ...], kwargs: dict[str, Any], skip: int = 0) -> Any:
        if self._adds and getattr(args[0], "dtype", None) is torch.int64 and type(args[1]) is int and not kwargs:
            return self._native(*args)  # A counter.
        if kwargs.get("dtype") and isinstance(args[0], Tensor) and not args[0].is_complex():
            if kwargs["dtype"].is_floating_point:
                args = (args[0].to(kwargs.pop("dtype")), *args[1:])
            elif kwargs["dtype"].is_complex:
                return self._otherwise(*args, **kwargs)
            else:
                return self._native(args[0].to(kwargs["dtype"]), *args[1:], **kwargs)
        dtypes = [x.dtype for x in tensors((args, *kwargs.values())) if x.is_floating_point() or x.is_complex()]
        if not dtypes:
            result = self._native(*args, **kwargs)
            floats = [x.dtype for x in tensors([result]) if x.is_floating_point() or x.is_complex()]
            if not floats:
                return result
            dtypes, args = floats[:1], self._converted(args, floats[0])  # Such as the square roots of integers.
        elif self._promotes:
            dtypes = [self._common_dtype(args)]
            if self._written and args[0].dtype != dtypes[0]:
                return self._otherwise(*args, **kwargs)
            if dtypes[0] not in NARROW:
                args = self._converted(args, dtypes[0])
        elif not all(x.is_floating_point() for x in tensors(args[i] for i in self._operands if i < len(args))):
            return self._otherwise(*args, **kwargs)
        computed = {torch.float32 if dtype in NARROW else dtype for dtype in dtypes}
        for replacement in self._replacements[skip:] if len(computed) == 1 else ():
            if computed.issubset(replacement.dtypes):
                if any(dtype in NARROW for dtype in dtypes):
                    result = self._widened(replacement, dtypes[0], args, kwargs)
                else:
                    result = replacement.function(*args, **kwargs)
                if result is not NotImplemented:
                    return result
        return self._otherwise(*args, **kwargs)

    @cached_property
    def _promotes(self) -> bool:
        """Whether operands of different dtypes are brought to a common one."""
        operator, _, overload = self._name.partition(".")
        tags = getattr(getattr(torch.ops.aten, operator), overload or "default").tags
        return torch.Tag.pointwise in tags or operator in _ALSO_PROMOTE

    @cached_property
    def _operands(self) -> list[int]:
        """The places of the tensors that are computed with, which indices and masks are not."""
        arguments = schema(self._name).arguments
        return [i for i in tensor_places(self._name) if self._promotes or not _INDEX_NAME.search(arguments[i].name)]

    @cached_property
    def _written(self) -> list[int]:
        arguments = enumerate(schema(self._name).arguments)
        return [i for i, x in arguments if x.is_write or x.name in _UNDECLARED_WRITES]

    def _common_dtype(self, args: tuple[Any, ...]) -> torch.dtype:
        """PyTorch's rule: floats outrank integers, and then tensors with axes outrank those without."""
        floats = [x for x in tensors(args) if x.is_floating_point() or x.is_complex()]
        dtype = torch.bool
        for x in [x for x in floats if x.ndim] or floats:
            dtype = torch.promote_types(dtype, x.dtype)
        is_complex = any(type(x) is complex for x in args) or any(x.is_complex() for x in floats)
        return torch.promote_types(dtype, torch.complex64) if is_complex else dtype

    def _converted(self, args: tuple[Any, ...], dtype: torch.dtype) -> tuple[Any, ...]:
        places = [i for i in tensor_places(self._name) if i not in self._written]
        return tuple(x.to(dtype) if i in places and isinstance(x, Tensor) else x for i, x in enumerate(args))

    def _widened(self, replacement: Replacement, dtype: torch.dtype, args: tuple[Any, ...], kwargs: Any) -> Any:
        """Computes in float32 and rounds once, as stock kernels do."""
        originals: dict[int, Tensor] = {}

        def widen(x: Tensor) -> Tensor:
            wide = x.float() if x.dtype in NARROW or self._promotes else x
            originals[id(wide)] = x
            return wide

        def narrow(x: Tensor) -> Tensor:
            return originals[id(x)] if id(x) in originals else x.to(dtype) if x.is_floating_point() else x

        wide_args = _mapped(widen, args)
        result = replacement.function(*wide_args, **{key: _mapped(widen, x) for key, x in kwargs.items()})
        if result is NotImplemented:
            return result
        for x in tensors(wide_args[i] for i in self._written if i < len(args)):
            originals[id(x)].copy_(x)
        return (narrow(result[0]), *result[1:]) if replacement.saves else _mapped(narrow, result)


def _mapped(function: Callable[[Tensor], Tensor], value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(_mapped(function, x) for x in value)
    return function(value) if isinstance(value, Tensor) else value


def other_forms(name: str, functional: Kernel) -> Iterator[tuple[str, Kernel]]:
    """The in-place and `out` overloads that match a functional one, each with a kernel that copies its result."""

    def inputs(of: torch.FunctionSchema) -> list[str]:
        return [str(x.type) for x in of.arguments if not x.is_out]

    operator, own = name.partition(".")[0], schema(name)
    if any(x.is_write for x in own.arguments) or not own.returns or str(own.returns[0].type) != "Tensor":
        return
    for base in (operator, f"{operator}_"):
        for other in torch._C._jit_get_schemas_for_operator(f"aten::{base}"):
            sibling = f"{base}.{other.overload_name}".rstrip(".")
            if inputs(other) == inputs(own) and torch._C._dispatch_has_kernel(f"aten::{sibling}"):
                if outs := [x.name for x in other.arguments if x.is_out]:
                    yield sibling, _into_outs(sibling, functional, outs)
                elif base != operator:
                    yield sibling, _in_place(sibling, functional)


def _in_place(name: str, functional: Kernel) -> Kernel:
    stock = native(name)

    def kernel(target: Tensor, *args: Any, **kwargs: Any) -> Any:
        if not (target.is_floating_point() or target.is_complex()):
            return stock(target, *args, **kwargs)
        result = functional(target, *args, **kwargs)
        if result.shape != target.shape or not torch.can_cast(result.dtype, target.dtype):
            return run_stock(name, target, *args, **kwargs)
        return target.copy_(result)

    return kernel


def _into_outs(name: str, functional: Kernel, outs: Sequence[str]) -> Kernel:
    native(name)
    takes_dtype = any(x.name == "dtype" and x.kwarg_only for x in schema(name).arguments)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        targets = [kwargs[out] for out in outs]
        options = {key: value for key, value in kwargs.items() if key not in outs}
        if takes_dtype and not targets[0].is_floating_point():
            options.setdefault("dtype", targets[0].dtype)
        results = functional(*args, **options)
        for target, result in zip(targets, results if len(outs) > 1 else [results], strict=True):
            if result is not None:
                if not torch.can_cast(result.dtype, target.dtype):
                    return run_stock(name, *args, **kwargs)
                if target.shape != result.shape:
                    target.resize_(result.shape)
                target.copy_(result)
        return tuple(targets) if len(outs) > 1 else targets[0]

    return kernel
