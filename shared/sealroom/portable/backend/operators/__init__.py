"""The replacements that have a fast float32 kernel, by family. Importing a module registers them."""

from sealroom.portable.backend.operators import (  # noqa: F401
    activations,
    attention,
    convolution,
    ctc,
    normalization,
    pooling,
    products,
    recurrent,
    softmax,
    sums,
    updates,
)
