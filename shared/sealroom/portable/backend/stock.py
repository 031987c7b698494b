"""PyTorch's own CPU kernels, which stay within reach while others are registered in their place."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from typing import Any

import torch
from torch import Tensor

Kernel = Callable[..., Any]
_WIDEST = {bool: torch.bool, int: torch.int64, float: torch.float64, complex: torch.complex128}
NUMBERS = tuple(_WIDEST)
NARROW = (torch.float16, torch.bfloat16)


def _qualified(name: str) -> str:
    return name if "::" in name else f"aten::{name}"


@cache
def schema(name: str) -> torch.FunctionSchema:
    """The schema of an overload, such as `add.Tensor`. A name without a namespace is ATen's."""
    operator, _, overload = _qualified(name).partition(".")
    return torch._C._get_schema(operator, overload)


def registered(key: str) -> set[str]:
    """The qualified names of the overloads that have a kernel for a dispatch key."""
    return set(torch._C._dispatch_get_registrations_for_dispatch_key(key))


@cache
def delegates(name: str) -> bool:
    """Whether stock PyTorch has no CPU kernel for an overload, and expresses it in other operators.

    The answer is kept, so ask before a replacement is registered.
    """
    return not torch._C._dispatch_has_kernel_for_dispatch_key(_qualified(name), "CPU")


def is_composite(name: str) -> bool:
    """Whether autograd sees through an overload, and differentiates the operators that it calls."""
    has = torch._C._dispatch_has_kernel_for_dispatch_key
    return delegates(name) and has(_qualified(name), "CompositeImplicitAutograd")


@cache
def native(name: str, key: str = "CPU") -> Kernel:
    """Stock PyTorch's CPU kernel for an overload. Calls to it are not reported, so use it only where it is exact.

    Ask for it when your module is imported: after that, the dispatcher may hold the replacement.
    """
    delegates(name)
    dispatch_key = torch._C._dispatch_key_parse(key)
    call = torch.library.get_kernel(_qualified(name), dispatch_key).call_boxed
    keys = torch._C.DispatchKeySet(dispatch_key)

    def kernel(*args: Any, **kwargs: Any) -> Any:
        for x in args:
            if type(x) in NUMBERS:
                return call(keys, *_numbers_as_tensors(name, args), **kwargs)
        return call(keys, *args, **kwargs)

    return kernel


def native_product(name: str) -> Kernel:
    """`native`, for `mul` and `div`. These do not always bring a Python number to the dtype of the other operand."""
    kernel, divides = native(name), name.startswith("div")

    def as_float32(number: float) -> Tensor:
        return _as_tensor(number, repr(number), (torch.float32, True), torch.float32)

    def product(x: Any, y: Any, **kwargs: Any) -> Any:
        if type(x) not in NUMBERS and type(y) not in NUMBERS:
            return kernel(x, y, **kwargs)
        if type(y) in (float, int) and getattr(x, "dtype", None) is torch.float32:  # The commonest, in fewer steps.
            return kernel(x, as_float32(y), **kwargs)
        if divides and not kwargs.get("rounding_mode"):  # 256 must not wrap around beside a tensor of bytes.
            x, y = (float(each) if type(each) in (bool, int) else each for each in (x, y))
        if type(y) not in NUMBERS or (dtype := torch.result_type(x, y)) not in NARROW:
            return kernel(x, y, **kwargs)
        result = kernel(x, as_float32(y), **kwargs)
        return result if "out" in kwargs else result.to(dtype)  # If `x` has no axes, the result was promoted.

    return product


def _numbers_as_tensors(name: str, args: tuple[Any, ...]) -> list[Any]:
    """The dispatcher hands Python the 2 of `x + 2` as a number, but a kernel takes it back only as a tensor."""
    converted = list(args)
    for place in tensor_places(name):
        if place < len(args) and type(number := args[place]) in NUMBERS:
            other = next(tensors(args), None)
            like = None if other is None else (other.dtype, other.ndim > 0)
            converted[place] = _as_tensor(number, repr(number), like, torch.get_default_dtype())
    return converted


@lru_cache(1024)
def _as_tensor(number: Any, _text: str, like: tuple[torch.dtype, bool] | None, _default: torch.dtype) -> Tensor:
    """A number in the dtype that it takes beside a tensor. Its text tells -0.0 from 0.0, and 1 from True."""
    other = number if like is None else torch.empty([0] * like[1], dtype=like[0], device="cpu")
    wide = torch.uint64 if type(number) is int and number >= 2**63 else _WIDEST[type(number)]
    return torch.tensor(number, dtype=wide, device="cpu").to(torch.result_type(other, number))


@cache
def tensor_places(name: str) -> tuple[int, ...]:
    """The positions of the arguments that an overload declares as single tensors."""
    arguments = schema(name).arguments
    return tuple(i for i, x in enumerate(arguments) if str(x.type) in ("Tensor", "Optional[Tensor]"))


def tensors(values: Iterable[Any]) -> Iterator[Tensor]:
    """The tensors among some arguments or results, those in lists included."""
    for value in values:
        if isinstance(value, Tensor):
            yield value
        elif isinstance(value, list | tuple):
            yield from tensors(value)
