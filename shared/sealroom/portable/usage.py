"""Watches a computation: what it costs, and whether it strays from the portable ops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, Protocol

from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from sealroom.portable.capture import Array
from sealroom.portable.environment import UnportableError

# Torch operators that only move floats, or round each output once. Autograd itself needs `add` and the fills.
_EXACT = frozenset(
    {"_local_scalar_dense", "_to_copy", "_unsafe_view", "cat", "clone", "copy_", "detach", "lift_fresh", "stack"}
    | {"empty", "empty_like", "new_empty_strided", "fill_", "ones", "ones_like", "zero_", "zeros", "zeros_like"}
    | {"add", "add_", "sub", "sub_", "mul", "mul_", "neg", "select_backward", "slice_backward"}
)


class _Input(Protocol):
    data: Array
    grad: Array | None


@dataclass
class Usage:
    """What the ops declared, forward and backward. Allocations are bytes of outputs, saved arrays and gradients."""

    flops: int = 0  # Of products, sums and arithmetic, as executed; a multiply-add is two.
    largest_allocation: int = 0  # By one op, with the ops inside it if it is a scan.
    largest_self_allocation: int = 0  # By one op alone.
    total_allocation: int = 0
    uncounted: set[str] = field(default_factory=set)  # Operators that ran and declare no FLOPs.

    def count(self, flops: int, allocated: int) -> None:
        self.flops += flops
        self.total_allocation += allocated
        self.largest_self_allocation = max(self.largest_self_allocation, allocated)
        self.largest_allocation = max(self.largest_allocation, allocated)

    def count_op(
        self,
        name: str,
        data: Array,
        inputs: Sequence[_Input],
        backward: Callable[[Array], None],
        flops: tuple[int, int] | None,
        saved: int,
    ) -> Callable[[Array], None]:
        """Counts an op's forward pass, and returns a backward step that counts itself."""
        if flops is None:
            self.uncounted.add(name)
        forward_flops, backward_flops = flops or (0, 0)
        self.count(forward_flops, _new_bytes(data, [value.data for value in inputs]) + saved)

        def counted(grad: Array) -> None:
            old = [grad, *(value.grad for value in inputs)]
            backward(grad)
            self.count(backward_flops, sum(_new_bytes(value.grad, old) for value in inputs))

        return counted


def _new_bytes(array: Array | None, old: Sequence[Array | None]) -> int:
    """The size of an array, unless it is a view of an old one."""

    def memory(of: Array) -> int:
        return id(of if of.base is None else of.base)

    return 0 if array is None or memory(array) in {memory(x) for x in old if x is not None} else array.nbytes


current_usage: ContextVar[Usage | None] = ContextVar("usage", default=None)


class _InexactOperatorMode(TorchDispatchMode):
    """Reports each torch operator that computes on floats and is not known to be exact."""

    def __init__(self, report: Callable[[str], None]) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._report = report

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise the first operator imports torch's compiler, which takes a second.

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        result = func(*args, **kwargs)
        name = func.overloadpacket.__name__
        dtypes = {x.dtype for x in tree_leaves((args, result)) if isinstance(x, Tensor)}
        is_complex = any(dtype.is_complex for dtype in dtypes)
        # Only some CPUs fuse the multiply-add that `alpha` or a complex product makes, or negate a complex zero.
        may_differ = "alpha" in kwargs or (is_complex and name in ("mul", "mul_", "neg"))
        exact = func.is_view or (name in _EXACT and not may_differ)
        if not exact and (is_complex or any(dtype.is_floating_point for dtype in dtypes)):
            self._report(str(func.overloadpacket))
        return result


def strict() -> AbstractContextManager[Any]:
    """Inside this context, a torch operator whose bits may depend on the CPU raises `UnportableError`."""

    def refuse(name: str) -> None:
        raise UnportableError(f"{name} may give different bits on another CPU; use sealroom.portable's ops")

    return _InexactOperatorMode(refuse)


@contextmanager
def meter() -> Iterator[Usage]:
    """Collects the cost of the ops and optimizer steps run inside. It slows them, so take timings outside it."""
    usage = Usage()
    token = current_usage.set(usage)
    try:
        with _InexactOperatorMode(usage.uncounted.add):
            yield usage
    finally:
        current_usage.reset(token)
