"""Ops that move numbers without changing them."""

from collections.abc import Sequence
from math import prod
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from torch import Tensor

from sealroom.portable.kernels import indexing
from sealroom.portable.tape import FLOAT, NO_MATRIX, Array, Operand, Value, fused, lift, record

_INDEX = np.dtype(np.int64)


def as_indices(indices: ArrayLike) -> Array:
    """Integers of any width as int64. Floats are refused."""
    array = np.asarray(indices)
    return array if array.dtype is _INDEX else array.astype(_INDEX, casting="safe")


def as_rows(x: Array) -> Array:
    """A matrix whose rows are the last axis of `x`."""
    return x if x.ndim == 2 else x.reshape(-1, x.shape[-1])


@fused
def reshape(operand: Operand, *shape: int) -> Tensor:
    x = lift(operand)
    return record("reshape", x.data.reshape(*shape), (x,), lambda grad: x.add_grad(grad.reshape(x.data.shape)))


@fused
def transpose(operand: Operand, first: int, second: int) -> Tensor:
    x = lift(operand)
    out = x.data.swapaxes(first, second).copy()
    return record("transpose", out, (x,), lambda grad: x.add_grad(grad.swapaxes(first, second).copy()))


@fused
def part(operand: Operand, index: Any) -> Tensor:
    """`operand[index]`, for an index of integers, slices, None and `...`."""
    x = lift(operand)
    for entry in index if isinstance(index, tuple) else (index,):
        if not (entry is None or entry is ... or isinstance(entry, int | np.integer | slice)):
            raise TypeError("index with integers and slices, or use `take` for an array of indices")

    def backward(grad: Array) -> None:
        x.grad_buffer()[index] += grad

    return record("part", np.asarray(x.data[index], order="C"), (x,), backward)


Value.attach(reshape=reshape, transpose=transpose, __getitem__=part)


def _pieces(x: Array, sizes: Sequence[int], axis: int) -> list[Array]:
    pieces, leading, start = [], (slice(None),) * (axis % x.ndim), 0
    for size in sizes:
        pieces.append(np.ascontiguousarray(x[*leading, start : start + size]) if axis else x[start : start + size])
        start += size
    return pieces


@fused
def concatenate(operands: Sequence[Operand], axis: int = 0) -> Tensor:
    values = [lift(operand) for operand in operands]

    def backward(grad: Array) -> None:
        for value, piece in zip(values, _pieces(grad, [v.data.shape[axis] for v in values], axis), strict=True):
            value.add_grad(piece)

    return record("concatenate", np.concatenate([value.data for value in values], axis), values, backward)


@fused
def split(operand: Operand, sizes: Sequence[int], axis: int = 0) -> tuple[Tensor, ...]:
    x = lift(operand)
    if sum(sizes) != x.data.shape[axis] or min(sizes) < 0:
        raise ValueError(f"cannot split axis {axis} of {x.shape} into {list(sizes)}")
    return in_pieces(x, _pieces(x.data, sizes, axis), axis)


def in_pieces(x: Value, pieces: Sequence[Array], axis: int) -> tuple[Tensor, ...]:
    """`split`, for a caller that has already cut the data."""
    parts = [Value(piece, x.needs_grad) for piece in pieces]

    def backward(_: Array) -> None:
        grads = [part.grad_buffer() if part.grad is None else part.grad for part in parts]
        x.add_grad(np.concatenate(grads, axis), unshared=True)

    # One step gathers the gradients of all the parts. A placeholder makes sure that it runs.
    lift(record("split", x.data, (x,), backward)).grad = x.data
    return cast(tuple[Tensor, ...], tuple(parts))


@fused
def take(table: Operand, indices: ArrayLike) -> Tensor:
    """`table[indices]`: an embedding look-up, or a reordering of rows."""
    x, picks = lift(table), as_indices(indices)
    rows, entry = picks.ravel(), x.data.shape[1:]
    width = prod(entry)
    out = np.empty((len(rows), width), FLOAT)
    indexing.take_rows(x.data.reshape(len(x.data), width), rows, out)

    def backward(grad: Array) -> None:
        indexing.add_to_rows(grad.reshape(len(rows), width), rows, x.grad_buffer().reshape(len(x.data), width))

    return record("take", out.reshape(picks.shape + entry), (x,), backward)


@fused
def overwrite(registers: Operand, slots: ArrayLike, replacement: Operand) -> Tensor:
    """A copy of `registers` (rows, count * width) in which register `slots[i]` of row i is `replacement[i]`."""
    x, new, picks = lift(registers), lift(replacement), as_indices(slots)
    rows, width = new.data.shape
    if x.data.ndim != 2 or len(x.data) != rows or x.data.shape[1] % width or picks.shape != (rows,):
        raise ValueError(f"cannot write {new.shape} into {x.shape} at slots of shape {picks.shape}")
    out = np.empty(x.data.shape, FLOAT)
    indexing.exchange(x.data, picks, new.data, out, NO_MATRIX)

    def backward(grad: Array) -> None:
        kept, written = np.empty(grad.shape, FLOAT), np.empty((rows, width), FLOAT)
        indexing.exchange(grad, picks, np.zeros((rows, width), FLOAT), kept, written)
        x.add_grad(kept, unshared=True)
        new.add_grad(written, unshared=True)

    return record("overwrite", out, (x, new), backward)


@fused
def add_at(table: Operand, indices: ArrayLike, operand: Operand) -> Tensor:
    """A copy of the matrix `table` with `operand[i]` added to row `indices[i]`, for each i in turn."""
    base, x, rows = lift(table), lift(operand), as_indices(indices)
    if base.data.ndim != 2 or rows.ndim != 1 or x.shape != (len(rows), base.shape[1]):
        raise ValueError(f"cannot add {x.shape} to rows {rows.shape} of {base.shape}")
    out = base.data.copy()
    indexing.add_to_rows(x.data, rows, out)

    def backward(grad: Array) -> None:
        base.add_grad(grad)
        x.add_grad(grad[rows])

    return record("add_at", out, (base, x), backward, (x.data.size, 0))


def one_hot(symbols: ArrayLike, classes: int) -> Array:
    """A constant with one more axis than `symbols`."""
    picks = as_indices(symbols)
    if picks.size and not 0 <= picks.min() <= picks.max() < classes:
        raise IndexError(f"a symbol is negative or not below {classes}")
    out = np.zeros((*picks.shape, classes), FLOAT)
    out.ravel()[np.arange(0, out.size, classes) + picks.ravel()] = 1
    return out
