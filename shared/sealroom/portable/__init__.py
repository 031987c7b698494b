"""Float32 arithmetic that gives the same bits on every CPU.

Being written: `Rng(seed)`, `weights(module) -> dict[str, ndarray]`, `load_weights(module, arrays)`, `runtime()`,
and `with meter() as usage`, which fills `usage.flops`, `.largest_allocation`, `.largest_self_allocation`,
`.total_allocation` (bytes) and `.uncounted` (a set of operator names).
"""
