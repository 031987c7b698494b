"""The portable ops beside stock PyTorch's, on shapes that ACW does not use: `python benchmarks/ops.py`

Each figure is one forward and one backward pass on one thread. The op is its own autograd node, which is its worst
case: inside a fused function or `AdamW.minimize` it does not pay for a node.
"""

from collections.abc import Callable
from functools import partial

import torch
from arms import Row, cpu_seconds
from torch import Tensor
from torch.nn import functional

from sealroom import portable as ops

Op = Callable[..., Tensor]
IDS = torch.arange(4096) * 7 % 1000


def _attention(queries: Tensor, memory: Tensor) -> Tensor:
    heads = (x.unflatten(2, (4, -1)).transpose(1, 2) for x in (queries, *memory.chunk(2, 2)))
    return functional.scaled_dot_product_attention(*heads, is_causal=True).transpose(1, 2).flatten(2)


def _gru_gates(from_input: Tensor, from_state: Tensor, state: Tensor) -> Tensor:
    (r, z, n), (state_r, state_z, state_n) = from_input.chunk(3, 1), from_state.chunk(3, 1)
    return torch.lerp(torch.tanh(n + torch.sigmoid(r + state_r) * state_n), state, torch.sigmoid(z + state_z))


# The portable op, the stock op, and the operands' shapes in each case.
CASES: dict[str, tuple[Op, Op, list[list[tuple[int, ...]]]]] = {
    "linear": (
        ops.linear,
        torch.matmul,
        [[(1, 512), (512, 512)], [(64, 64), (64, 256)], [(4096, 500), (500, 2)], [(1024, 1024), (1024, 1024)]],
    ),
    "matmul": (ops.matmul, torch.matmul, [[(256, 32, 16), (256, 16, 32)], [(4096, 3, 2), (4096, 2, 3)]]),
    "attention": (
        partial(ops.attention, heads=4, causal=True),
        _attention,
        [[(128, 32, 64), (128, 32, 128)], [(16, 128, 128), (16, 128, 256)], [(1, 256, 64), (1, 256, 128)]],
    ),
    "softmax": (ops.softmax, partial(torch.softmax, dim=-1), [[(8192, 5)], [(256, 1000)], [(2, 50_000)]]),
    "cross_entropy": (
        partial(ops.cross_entropy, targets=IDS),
        partial(functional.cross_entropy, target=IDS),
        [[(4096, 1000)]],
    ),
    "layer_norm": (
        ops.layer_norm,
        lambda x, weight, bias: functional.layer_norm(x, weight.shape, weight, bias),
        [[(4096, 64), (64,), (64,)], [(256, 768), (768,), (768,)]],
    ),
    "gru_gates": (ops.gru_gates, _gru_gates, [[(512, 192), (512, 192), (512, 64)]]),
    "gelu": (ops.gelu, partial(functional.gelu, approximate="tanh"), [[(1024, 256)]]),
    "exp": (ops.exp, torch.exp, [[(1024, 256)]]),
    "multiply": (ops.multiply, torch.mul, [[(1024, 256), (1024, 256)], [(1024, 256), (1024, 1)]]),
    "total": (partial(ops.total, axis=-1), partial(torch.sum, dim=-1), [[(1024, 256)], [(131_072, 2)], [(1_000_000,)]]),
    "take": (lambda table: ops.take(table, IDS), partial(functional.embedding, IDS), [[(1000, 64)]]),
}


def _both_passes(op: Op, operands: list[Tensor]) -> float:
    grad = torch.ones_like(op(*operands))
    return cpu_seconds(lambda: torch.autograd.grad(op(*operands), operands, grad), 11)


def rows() -> list[Row]:
    torch.set_num_threads(1)
    rng, results = ops.Rng(0), []
    for name, (portable, stock, cases) in CASES.items():
        for shapes in cases:
            operands = [torch.from_numpy(rng.uniform(1, *shape)).requires_grad_() for shape in shapes]
            label = f"{name} {', '.join('x'.join(map(str, shape)) for shape in shapes)}"
            results.append(Row(label, _both_passes(stock, operands), _both_passes(portable, operands)))
    return results


def main() -> None:
    print(f"{'':42}{'stock, ms':>10}{'portable, ms':>14}{'ratio':>8}")
    for row in rows():
        print(f"{row.name:42}{row.stock_seconds * 1e3:10.2f}{row.portable_seconds * 1e3:14.2f}{row.ratio:8.2f}")


if __name__ == "__main__":
    main()
