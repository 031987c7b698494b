"""Runs PyTorch's own operator samples, `op_db`, on the portable back end, forward and backward.

Each entry is covered, reported (it used an operator that is not covered) or wrong. A covered entry must agree with
stock PyTorch in float64, keep stock's dtypes, strides and errors, and give the same bits on each of the CPU targets.
"""

import argparse
import hashlib
import json
import random
import subprocess
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from unittest.mock import patch

import torch
from targets import TARGETS, environment, older_targets
from torch.testing._internal.common_methods_invocations import op_db
from torch.utils._pytree import tree_leaves, tree_map_only

from sealroom.portable import backend
from sealroom.portable.backend.formulas import draws

OUTSIDE = ("linalg.", "fft.", "sparse.", "special.")
TOLERANCES = {
    torch.float64: 5e-8,
    torch.float32: 2e-5,
    torch.bfloat16: 4e-2,
    torch.float16: 5e-3,
    torch.complex64: 2e-5,
}


@dataclass
class Entry:
    """What became of one entry's samples."""

    uncovered: set[str] = field(default_factory=set)
    faults: list[str] = field(default_factory=list)
    runs: list = field(default_factory=list)  # Each sample, its results, and whether their values are exempt.
    accepted: list = field(default_factory=list)  # The bad inputs that raised no error.
    digest: str = ""


def tensors(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def run(op, sample, dtype, wide=None):
    """The outputs, and then the gradients of a fixed weighting of them. `wide` takes the place of `dtype`."""

    def fresh(x):
        if x.layout != torch.strided:
            return x
        copy = torch.empty(0, dtype=x.dtype).set_(x.untyped_storage().clone(), x.storage_offset(), x.shape, x.stride())
        return (copy.to(wide) if wide and x.dtype == dtype else copy).requires_grad_(x.requires_grad)

    args, kwargs = tree_map_only(torch.Tensor, fresh, ((sample.input, *sample.args), sample.kwargs))
    results = op(*args, **kwargs)
    outputs = [x if isinstance(x, torch.Tensor) else torch.tensor(x) for x in tree_leaves(results) if x is not None]
    leaves = [x for x in tensors((args, kwargs)) if x.requires_grad]
    ends = [x for x in outputs if x.requires_grad and x.layout == torch.strided]
    weights = [(torch.arange(x.numel()) % 7 - 2).view(x.shape).to(x.dtype) for x in ends]
    grads = torch.autograd.grad(ends, leaves, weights, allow_unused=True) if ends and leaves else ()
    return [x.detach() for x in outputs], tensors(grads)


def bits(x):
    """NaNs count as one value, since CPUs differ in which NaN they make."""
    x = x.to_dense().resolve_conj().resolve_neg()
    x = torch.where(x.isnan(), torch.nan, x) if x.is_floating_point() else x
    return x.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8).numpy().tobytes()


def accepts(op, sample):
    with suppress(Exception):
        op(sample.input, *sample.args, **sample.kwargs)
        return True
    return False


def run_portably(op, dtype, most):
    entry, digest = Entry(), hashlib.sha256()
    has_gradient = op.supports_autograd and dtype in op.supported_backward_dtypes("cpu")
    with backend.enabled(strict=False) as in_making:
        torch.manual_seed(0)
        samples = list(islice(op.sample_inputs("cpu", dtype, requires_grad=has_gradient), 2000))
        for x in tensors([sample.input for sample in samples]) if "aten::_linalg_svd" in in_making else ():
            parts = torch.view_as_real(x) if x.is_complex() else x
            parts.detach().round_(decimals=2)  # Or the inputs themselves would differ between targets.
        if op.error_inputs_func and dtype == torch.float32:
            entry.accepted = [x for x in op.error_inputs("cpu") if accepts(op, x.sample_input)]
    for sample in random.Random(0).sample(samples, min(most, len(samples))):
        with backend.enabled(strict=False) as names, patch.object(draws, "_key", wraps=draws._key) as key:
            torch.manual_seed(1)
            try:
                results = run(op, sample, dtype)
            except Exception as error:
                results = error
        entry.uncovered |= names
        is_arbitrary = "empty" in op.name or op.name.startswith("resize")
        entry.runs.append((sample, results, key.called or is_arbitrary or bool(names)))
        if not (names or is_arbitrary):
            digest.update(b"".join(map(bits, tensors(results))))
    entry.digest = digest.hexdigest()[:16]
    return entry


def is_close(x, y, tolerance):
    x, y = (z.to_dense().to(torch.complex128 if x.is_complex() else torch.float64) for z in (x, y))
    scale = y.abs().nan_to_num(0, 0, 0).max().clamp(min=1).item() if y.numel() else 1
    return x.shape == y.shape and torch.allclose(x, y, tolerance, tolerance * scale, equal_nan=True)


def strides(x):
    return [step for step, size in zip(x.stride(), x.shape, strict=True) if size > 1] if x.numel() else []


def faults(op, sample, results, is_exempt, dtype):
    """How one sample's results differ from stock PyTorch's."""
    try:
        torch.manual_seed(1)
        stock = run(op, sample, dtype)
    except Exception:
        return
    if isinstance(results, Exception):
        yield f"it raises {results!r}"
        return
    exact = stock
    with suppress(Exception):
        exact = run(op, sample, dtype, torch.float64)
    for kind, *groups in zip(("output", "gradient"), results, stock, exact, strict=True):
        for ours, theirs, wide in zip(*groups, strict=True):
            if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                yield f"its {kind} is {ours.dtype} {ours.shape}, not {theirs.dtype} {theirs.shape}"
            elif kind == "output" and ours.layout == torch.strided and strides(ours) != strides(theirs):
                yield f"its output has strides {ours.stride()}, not {theirs.stride()}"
            # At a tie or a step, float64 may fall the other way, and stock's own result is the one to match.
            elif not is_exempt and not any(is_close(ours, x, TOLERANCES[dtype]) for x in (wide, theirs)):
                yield f"its {kind} is off by {(ours.double() - wide).abs().max():.2g}"


def sweep(ops, dtype, most):
    with backend.enabled(strict=False):  # Registering once is quicker.
        return {op.full_name: run_portably(op, dtype, most) for op in ops}


def digests_on(target, names, options):
    arguments = ["--digests", f"--dtype={options.dtype}", f"--samples={options.samples}", *names]
    command = [sys.executable, __file__, *arguments]
    return json.loads(subprocess.run(command, env=environment(target), stdout=subprocess.PIPE, check=True).stdout)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="entries of op_db; all of them by default")
    parser.add_argument("--dtype", default="float32", choices=[str(x).removeprefix("torch.") for x in TOLERANCES])
    parser.add_argument("--entries", type=int, help="run only a seeded sample of this many entries")
    parser.add_argument("--samples", type=int, default=2000, help="the most samples to run of each entry")
    parser.add_argument("--targets", nargs="*", default=older_targets(), choices=list(TARGETS))
    parser.add_argument("--digests", action="store_true", help="only print a hash of each entry's results")
    options = parser.parse_args()
    dtype = getattr(torch, options.dtype)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    ops = [op for op in op_db if op.supports_dtype(dtype, "cpu") and op.full_name in (options.names or [op.full_name])]
    ops = random.Random(0).sample(ops, options.entries) if options.entries else ops
    entries = sweep(ops, dtype, options.samples)
    if options.digests:
        print(json.dumps({name: entry.digest for name, entry in entries.items()}))
        return 0
    for op in ops:
        entry = entries[op.full_name]
        entry.faults += [f"{x} on {run[0].summary()}" for run in entry.runs for x in faults(op, *run, dtype)]
        entry.faults += [
            f"it does not raise {x.error_regex!r}" for x in entry.accepted if not accepts(op, x.sample_input)
        ]
    covered = [name for name, entry in entries.items() if not entry.uncovered]
    for target in options.targets:
        for name, digest in digests_on(target, covered, options).items():
            if digest != entries[name].digest:
                entries[name].faults.append(f"its bits differ on {target}")
    for name, entry in entries.items():
        if entry.uncovered:
            print(f"reported: {name} ({', '.join(sorted(entry.uncovered))})")
        if entry.faults:
            print(f"wrong: {name}: {entry.faults[0][:400]} ({len(entry.faults)} faults)")
    inside = [entry for name, entry in entries.items() if not name.startswith(OUTSIDE)]
    good = sum(not (entry.uncovered or entry.faults) for entry in inside)
    print(f"{good} of {len(inside)} entries outside linalg, fft, sparse and special are covered")
    print(f"{len(covered)} of all {len(entries)}, in {sum(len(entry.runs) for entry in entries.values())} samples")
    return any(entry.faults for entry in entries.values())


if __name__ == "__main__":
    sys.exit(main())
