"""The public names of the fused ops, layers and optimizer. Importing this loads all their kernels."""

# mypy: implicit-reexport
# ruff: noqa: F401
from sealroom.portable.arithmetic import (
    add,
    divide,
    exp,
    gelu,
    log,
    mean,
    multiply,
    relu,
    sigmoid,
    silu,
    sqrt,
    subtract,
    tanh,
    total,
)
from sealroom.portable.capture import Array
from sealroom.portable.environment import UnportableError, runtime
from sealroom.portable.kernels.jit import kernel
from sealroom.portable.layers import (
    MLP,
    Embedding,
    GRUCell,
    LayerNorm,
    Linear,
    Module,
    load_weights,
    parameter,
    weights,
)
from sealroom.portable.layout import concatenate, lookup, one_hot, overwrite, part, reshape, split, take, transpose
from sealroom.portable.optimizer import AdamW
from sealroom.portable.products import attention, linear, matmul
from sealroom.portable.recurrence import gru_gates, scan
from sealroom.portable.rng import Rng
from sealroom.portable.rowwise import choose, cross_entropy, layer_norm, softmax
from sealroom.portable.tape import Operand, frozen, fused, inference
from sealroom.portable.tracing import compute
from sealroom.portable.units import complex_product, pick_linear
from sealroom.portable.usage import Usage, meter, strict
