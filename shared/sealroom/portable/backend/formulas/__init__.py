"""Replacements for float32 and float64 that are written in other operators. Importing a module registers them.

Where `operators` has a kernel for the same overload, these serve only the cases that it leaves.
"""

from sealroom.portable.backend.formulas import (  # noqa: F401
    activations,
    arithmetic,
    attention,
    convolution,
    decomposed,
    distances,
    draws,
    elementary,
    fused_optimizers,
    indexing,
    interpolation,
    linear_algebra,
    losses,
    ranges,
    reductions,
)
