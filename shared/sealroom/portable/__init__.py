"""Float32 arithmetic that gives the same bits on every CPU. See docs/portable.md.

`backend` runs unchanged PyTorch code. The names in this package are the fused ops, layers and optimizer of `ops`. They
are loaded when the first is used, so that the back end does not pay for them, or at once if they must be compiled.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

from sealroom._base import kernel_cache

if TYPE_CHECKING:
    from sealroom.portable.ops import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        is_other = (name.startswith("_") and name != "__all__") or find_spec(f"{__name__}.{name}")
        if not is_other:
            public = {each: x for each, x in vars(import_module(f"{__name__}.ops")).items() if not each.startswith("_")}
            globals().update(public, __all__=list(public))
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        return __getattr__("__all__")


if not kernel_cache.is_warm():
    with kernel_cache.filling():
        import_module(f"{__name__}.ops")
