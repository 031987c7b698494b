"""Reports each operator that computes on floats with a stock kernel whose bits may depend on the CPU."""

import threading
import traceback
from collections.abc import Callable, Collection, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from sealroom.portable.backend.exact import family, is_exact, is_exact_for_reals
from sealroom.portable.backend.stock import Kernel, delegates, native, native_product, registered, tensors
from sealroom.portable.environment import UnportableError

_LIBRARIES = (str(Path(torch.__file__).parent), str(Path(__file__).parents[2]), "<frozen")
_UNWATCHED = ("c10d",)  # Namespaces. Collectives add in an order that the ranks fix, whatever their CPUs.
# The namespaces whose composites may compute for themselves. Elsewhere those are Python, or do no arithmetic.
_COMPUTING = ("aten", "quantized", "_quantized", "mkl", "mkldnn", "onednn", "sparse", "torchvision", "torchaudio")
_OTHER_LAYOUTS = ("SparseCPU", "SparseCsrCPU", "QuantizedCPU", "MkldnnCPU", "NestedTensorCPU")
_COMPOSITES = ("CompositeExplicitAutograd", "CompositeExplicitAutogradNonFunctional")
_HIDDEN_ARITHMETIC = ("choose_qparams_optimized", "fbgemm_")  # Composites to autograd, which compute for themselves.
_COMPLEX = (torch.complex32, torch.complex64, torch.complex128)

Registration = tuple[str, str, Kernel]  # An overload's qualified name, a dispatch key, and the kernel for them.
Listener = Callable[[str, torch.dtype], None]
listeners: list[Listener] = []  # The last is told the name and dtype of each uncovered operator.


class _Thread(threading.local):
    is_in_uncovered = False


_thread = _Thread()


def run_stock(name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Runs an ATen overload's stock kernel, and reports it unless it is exact for these arguments."""
    if is_exact(name) or delegates(name):
        return native(name)(*args, **kwargs)
    return _run_and_report(f"aten::{name}", native(name), *args, **kwargs)


def _report_if_complex(name: str) -> Kernel:
    """For an overload that is exact for real numbers. It is on the path of every `*`, so it does little else."""
    kernel = native_product(name) if family(name) in ("mul", "div") else native(name)

    def run(*args: Any, **kwargs: Any) -> Any:
        for x in (*args, *kwargs.values()):
            if type(x) is complex or getattr(x, "dtype", x) in _COMPLEX:
                return _run_and_report(f"aten::{name}", kernel, *args, **kwargs)
        return kernel(*args, **kwargs)

    return run


def _run_and_report(name: str, kernel: Kernel, /, *args: Any, **kwargs: Any) -> Any:
    """The kernel runs first, so that bad arguments get PyTorch's own error."""
    if _thread.is_in_uncovered:  # The operator that the user called is the one to name.
        return kernel(*args, **kwargs)
    _thread.is_in_uncovered = True
    try:
        result = kernel(*args, **kwargs)
    finally:
        _thread.is_in_uncovered = False
    inputs, outputs = list(tensors((args, *kwargs.values()))), list(tensors([result]))
    floats = [x for x in inputs + outputs if x.is_floating_point() or x.is_complex() or x.is_quantized]
    if floats and all(any(x.numel() for x in group) for group in (inputs, outputs) if group):
        cause = max(floats, key=Tensor.is_complex) if is_exact_for_reals(name.removeprefix("aten::")) else floats[0]
        listeners[-1](name.partition(".")[0], cause.dtype)
    return result


def watcher(qualified: str, key: str = "CPU") -> Registration:
    """A kernel that runs the one now registered, and reports it."""
    return qualified, key, partial(_run_and_report, qualified, native(qualified, key))


def watchers(replaced: Collection[str]) -> Iterator[Registration]:
    """One for each CPU kernel that is not replaced or exact."""
    on_cpu = registered("CPU")
    # A composite overload of an operator that has CPU kernels, such as `add.Scalar`, only calls one of those.
    known = {family(name) for name in (*on_cpu, *(f"aten::{name}" for name in replaced))}
    composites = {name for key in _COMPOSITES for name in registered(key) if family(name) not in known}
    hidden = {name for name in registered("CompositeImplicitAutograd") if name[6:].startswith(_HIDDEN_ARITHMETIC)}
    for qualified in on_cpu | {name for name in composites | hidden if name.partition("::")[0] in _COMPUTING}:
        namespace, _, name = qualified.partition("::")
        if namespace in _UNWATCHED or (namespace == "aten" and (name in replaced or is_exact(name))):
            continue
        if namespace == "aten" and is_exact_for_reals(name):
            yield qualified, "CPU", _report_if_complex(name)
        else:
            yield watcher(qualified)
    for key in _OTHER_LAYOUTS:
        for qualified in registered(key):
            if qualified.partition("::")[0] not in _UNWATCHED:
                yield watcher(qualified, key)


def refuse(operator: str, dtype: torch.dtype) -> None:
    """Raises an error that names the operator and the nearest line outside PyTorch."""
    frames = [frame for frame in traceback.extract_stack() if not frame.filename.startswith(_LIBRARIES)]
    place = f"\n  called from {frames[-1].filename}, line {frames[-1].lineno}: {frames[-1].line}" if frames else ""
    kind = str(dtype).removeprefix("torch.")
    raise UnportableError(f"{operator} on {kind} is not covered, so its bits may depend on the CPU{place}")
